"""How often an edit is promoted, by its true worth. See docs/evidence.md.

The real policy decides, over the real state. Runs are drawn from a formula, and edits are stubs.
"""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from hybridsearch import events as ev
from hybridsearch import optimizers, policy, trial_events
from hybridsearch.objectives.protocol import Result
from hybridsearch.policy.decisions import Consult, Repair, Rules, Run, Stop
from hybridsearch.records import Node
from hybridsearch.search import Search
from hybridsearch.state import State

STUDIES = 500
#: The baseline's true loss, in standard deviations.
LEVEL = 20

Draw = Callable[[random.Random], float]


def normal(rng: random.Random) -> float:
    return rng.gauss()


def heavy(rng: random.Random) -> float:
    """Student's t with three degrees of freedom, scaled to a standard deviation of 1."""
    return rng.gauss() / math.sqrt(sum(rng.gauss() ** 2 for _ in range(3)))


@dataclass(frozen=True)
class Noise:
    draw: Draw
    #: The share of the variance that a seed gives to every node alike.
    shared: float = 0.0
    #: The share of the edits that use their seed differently, and so share nothing.
    reshuffling: float = 0.0
    #: The median deviation of what an edit adds on one seed and takes away on another.
    particular: float = 0.0
    #: How far the metric has improved by itself, at a trial's number.
    drift: Callable[[int], float] = lambda _: 0.0

    def __call__(self, node: Node, seed: int, rng: random.Random) -> float:
        stream = [
            n.commit for n in node.lineage if random.Random(n.commit).random() < self.reshuffling
        ]
        common = self.draw(random.Random(f"{stream} {seed}"))
        value = math.sqrt(self.shared) * common + math.sqrt(1 - self.shared) * self.draw(rng)
        for edit in node.lineage[1:] if self.particular else ():
            for name in (node.line.nodes[number].commit for number in _origins(edit)):
                size = self.particular * random.Random(name).lognormvariate(0, 0.8)
                value += size * self.draw(random.Random(f"{name} on {seed}"))
        return value


NOISES = {
    "Normal": Noise(normal),
    "Heavy-tailed": Noise(heavy),
    "Normal, 90% from the seed": Noise(normal, 0.9, 0.3),
    "Heavy-tailed, 90% from the seed": Noise(heavy, 0.9, 0.3),
    "Normal, all from the seed": Noise(normal, 1.0, particular=0.3),
    "Normal, improving by 5 sd at trial 20": Noise(normal, drift=lambda trial: 5 * (trial >= 20)),
    "Normal, improving by 0.1 sd a trial": Noise(normal, drift=lambda trial: 0.1 * trial),
    "The same, 90% from the seed": Noise(normal, 0.9, 0.3, drift=lambda trial: 0.1 * trial),
}


def study(noise: Noise, gains: list[float], seed: int, unit: float = 1.0) -> State:
    """A study whose model proposes edits with these true gains, and then no more."""
    rng, search = random.Random(seed), Search("random", optimizers.factory("random"))
    state, left = State(ev.Created(ev.FORMAT, "minimize", "random", seed)), list(gains)
    state.apply(ev.LineOpened({}, "minimize", "loss"))
    state.apply(ev.NodeAdded(None, "user", "", ev.Code("", "")))
    rules, worth = Rules(patience=None, has_llm=True, can_edit=True), {0: 0.0}
    while not isinstance(decision := policy.decide(state, rules), Stop):
        assert decision and not isinstance(decision, Repair)
        if isinstance(decision, Run):
            state.apply(trial_events.starting(state, search, decision))
            trial, node = state.trials[-1], decision.node
            value = noise(node, trial.seed, rng) - sum(worth[n.number] for n in node.lineage)
            value += LEVEL - noise.drift(trial.number)
            state.apply(trial_events.ending(state, trial, Result("measured", value * unit), 0.0))
        elif not isinstance(decision, Consult):
            state.apply(decision)
        elif sources := next(iter(decision.bush.retries), ()):
            worth[len(state.nodes)] = sum(worth[number] for number in sources)
            state.apply(_edit(decision, f"{seed} {len(state.nodes)}", sources))
        elif left:
            worth[len(state.nodes)] = left.pop()
            state.apply(_edit(decision, f"{seed} {len(state.nodes)}"))
            state.apply(ev.StepEnded("edit"))
        else:
            state.apply(ev.StepEnded("nothing"))
    return state


def _edit(step: Consult, name: str, sources: tuple[int, ...] = ()) -> ev.NodeAdded:
    return ev.NodeAdded(step.bush.parent.number, "llm", "", ev.Code(name, ""), sources=sources)


def _origins(node: Node) -> set[int]:
    return {n for source in node.sources for n in _origins(source)} or {node.number}


@dataclass
class Tally:
    """A promotion after a retry counts, and so does every run but the baseline's first three."""

    edits: Counter[float] = field(default_factory=Counter)
    promoted: Counter[float] = field(default_factory=Counter)
    runs: int = 0
    studies_with_a_win: int = 0

    def share(self, worth: float) -> str:
        return f"{self.promoted[worth] / self.edits[worth]:.2%}"


def measure(noise: Noise, gains: list[float], studies: int) -> Tally:
    tally = Tally()
    for seed in range(studies):
        order = random.Random(seed).sample(gains, len(gains))
        state = study(noise, order, seed)
        ideas = [node for node in state.nodes[1:] if not node.sources]
        kept = {number for node in state.nodes if node.promoted for number in _origins(node)}
        for node, gain in zip(ideas, order[::-1], strict=True):
            tally.edits[gain] += 1
            tally.promoted[gain] += node.number in kept
        tally.runs += sum(trial.purpose != "baseline" for trial in state.trials)
        tally.studies_with_a_win += bool(kept)
    return tally


def main() -> None:
    head = ["Noise", "Idle", "Runs for each", "Studies with a false win"]
    head += ["Mixed: idle", "Mixed: 3 sd", "Mixed: 1 sd"]
    print(f"| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for name, noise in NOISES.items():
        idle = measure(noise, [0.0] * 30, STUDIES)
        mixed = measure(noise, [3.0, 3.0, 1.0, 1.0] + [0.0] * 16, STUDIES)
        cells = [name, idle.share(0), f"{idle.runs / idle.edits[0]:.2f}"]
        cells += [f"{idle.studies_with_a_win / STUDIES:.1%}", *map(mixed.share, (0, 3, 1))]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Feeds a node's history, and what it inherits, to an optimiser. There is no other way in."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
lazy from threadpoolctl import ThreadpoolController

from hybridsearch.errors import InvalidInput
from hybridsearch.events import Imported, Steered
from hybridsearch.optimizers import NAMES
from hybridsearch.optimizers.cube import Cube
from hybridsearch.optimizers.protocol import Belief, Factory, Observation, Optimizer, Request
from hybridsearch.records import Node, TrialRecord
from hybridsearch.space import Params, Space, complete, fits, tunable
from hybridsearch.state import State

MAX_INHERITED = 150


def derive_seed(seed: int, *labels: object) -> int:
    """A seed that every library accepts, unrelated to those with other labels."""
    digest = hashlib.blake2b(repr((seed, *labels)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@dataclass
class _Tuner:
    space: Space
    cube: Cube
    optimizer: Optimizer
    shifts: int
    told: int = 0


class Search:
    def __init__(
        self, name: str, factory: Factory, feasible: Callable[[Params], bool] | None = None
    ) -> None:
        self.name, self._factory, self._feasible = name, factory, feasible
        self._tuners: dict[Node, _Tuner] = {}
        self._misses, self._answered = 0, False

    def propose(self, state: State, node: Node, seed: int) -> Params:
        """The point for the trial with this seed."""
        fixed, seed = complete(node.space, {}), derive_seed(seed, state.draws)
        if not tunable(node.space):
            return fixed
        # The matrices are small: threads only slow them, and make the last digits vary.
        with _thread_pools().limit(limits=1):
            tuner = self._tuner(state, node)
            cube = tuner.cube
            running = [t.params for t in state.running.values() if t.node == node.number]
            pending = [_within(cube.space, p) for p in running if fits(cube.space, p)]
            rng = np.random.default_rng(derive_seed(seed, "steer"))
            # A user's own sampler may keep to a grid, or hold some parameters fixed.
            steer = _focus(node, cube.names if self.name in NAMES else (), rng)
            check = self._feasible and (lambda params: self.allows(node, fixed | params))
            for attempt in range(10_000):
                if attempt < 20:
                    request = Request(derive_seed(seed, attempt), pending, steer, check)
                    params = tuner.optimizer.ask(request)
                else:
                    params = cube.decode(rng.random(cube.dimension))
                if steer and attempt < 1000:
                    params = _steered(cube, params, steer, rng)
                if self.allows(node, fixed | params) and (params not in pending or attempt > 40):
                    return fixed | params
        raise InvalidInput("`feasible` refused 10,000 points in a row. Narrow the ranges instead.")

    def allows(self, node: Node, params: Params) -> bool:
        """Whether `feasible` accepts a point. A parameter that an edit dropped keeps its value."""
        if self._feasible is None:
            return True
        earlier = {k: v for n in node.lineage[:-1] if n.anchor for k, v in n.anchor.params.items()}
        try:
            allowed = bool(self._feasible(earlier | params))
        except KeyError as error:
            # A function's conditional parameter may not have been met yet. A typo never is.
            self._misses += 1
            if self._misses == 10 and not self._answered:
                warnings.warn(f"`feasible` asks for {error}, which no trial has had.", stacklevel=1)
            if node.code.space or (self._misses > 40 and not self._answered):
                raise InvalidInput(f"`feasible` asks for {error}, which is no parameter.") from None
            return True
        self._answered = True
        return allowed

    def belief(self, state: State, node: Node) -> Belief | None:
        if not tunable(node.space):
            return None
        with _thread_pools().limit(limits=1):
            return self._tuner(state, node).optimizer.belief()

    def _tuner(self, state: State, node: Node) -> _Tuner:
        tuner = self._tuners.get(node)
        if tuner is None or (tuner.space, tuner.shifts) != (node.space, len(node.line.shifts)):
            space = tunable(node.space)
            start = complete(space, node.anchor.params if node.anchor else {})
            optimizer = self._factory(space, start, derive_seed(state.seed, "node", node.number))
            for observation in _inherited(node, space, state.imported):
                optimizer.tell(observation)
            live = [*node.line.open, node.line.best.node] if node.line.wins else []
            self._tuners = {n: t for n, t in self._tuners.items() if n in live}
            tuner = _Tuner(node.space, Cube(space), optimizer, len(node.line.shifts))
            self._tuners[node] = tuner
        for trial in node.trials[tuner.told :]:
            if (
                trial.outcome != "broken"
                and trial.luck is not None
                and fits(tuner.cube.space, trial.params)
            ):
                tuner.optimizer.tell(self._observation(node, tuner.cube.space, trial))
        tuner.told = len(node.trials)
        return tuner

    def _observation(self, node: Node, space: Space, trial: TrialRecord) -> Observation:
        own = trial.proposer == self.name and trial.repeats is None
        return Observation(
            _within(space, trial.params),
            _loss(node, trial),
            derive_seed(derive_seed(trial.seed, trial.draw), 0) if own else None,
            metrics=trial.metrics,
        )


def _focus(node: Node, names: Sequence[str], rng: np.random.Generator) -> Steered | None:
    line = node.line
    if not line.wins or node is not line.best.node:
        return None
    if names and line.widening and not line.active_steer:
        # Redrawing every parameter at once would be a random search.
        return Steered(widen=tuple(names[i] for i in rng.permutation(len(names))[:3].tolist()))
    return line.active_steer


def _loss(node: Node, trial: TrialRecord) -> float | None:
    """A pruned run was behind the others, so it counts as one of the poorer recent ones."""
    if trial.outcome != "pruned":
        return node.line.loss(trial)
    end = node.trials.index(trial)
    losses = sorted(node.line.losses(node.trials[max(end - 100, 0) : end]))
    return losses[3 * len(losses) // 4] if losses else node.line.baseline.losses[0]


def _within(space: Space, params: Params) -> Params:
    return {name: space[name].nearest(value) for name, value in params.items() if name in space}


def _steered(cube: Cube, params: Params, steer: Steered, rng: np.random.Generator) -> Params:
    before = cube.encode(params)
    after = cube.steer(before[None], steer, rng)[0]
    moved = cube.decode(after)
    steered = params | {n: moved[n] for i, n in enumerate(cube.names) if before[i] != after[i]}
    # The trip through the unit cube rounds, and a fixed value has to be exact.
    exact = {n: r.nearest(steered[n]) for n, r in steer.within.items() if n in steered}
    return steered | exact


def _inherited(node: Node, space: Space, imported: list[Imported]) -> list[Observation]:
    """The ancestors' runs, shifted so that each parent's best meets its child's first run."""
    if not node.anchor:
        return []
    floor, shift = _first_loss(node), 0.0
    found: list[Observation] = []
    child = node
    while (parent := child.parent) and child.anchor and len(found) < MAX_INHERITED:
        shift += child.anchor.first_loss - child.parent_loss
        # A parameter that the parent did not have was, in effect, at its first value.
        new = {n: v for n, v in node.anchor.params.items() if n not in parent.space}
        found[:0] = [
            Observation(
                _within(space, new | trial.params),
                None if (loss := node.line.loss(trial)) is None else max(loss + shift, floor),
                inherited=True,
                metrics=trial.metrics,
            )
            for trial in parent.trials[: child.inherited]
            if trial.outcome != "pruned" and trial.luck is not None and _shares(space, trial.params)
        ]
        child = parent
    if child.anchor and not child.parent:
        level = _first_loss(child) + shift
        found[:0] = [
            Observation(params, None if gap is None else max(level + gap, floor), inherited=True)
            for params, gap in _imported_gaps(imported, space, node.line.sign)
        ]
    return found[-MAX_INHERITED:]


def _first_loss(node: Node) -> float:
    return node.line.losses(node.trials)[0]


def _shares(space: Space, params: Params) -> bool:
    return fits(space, params) and not space.keys().isdisjoint(params)


def _imported_gaps(
    imported: list[Imported], space: Space, sign: int
) -> list[tuple[Params, float | None]]:
    """The latest and the best of another tool's runs, and how far each was behind its best."""
    runs = [run for run in imported if _shares(space, run.params)]
    losses = {i: run.value * sign for i, run in enumerate(runs) if run.value is not None}
    best = sorted(losses, key=losses.__getitem__)[: 2 * MAX_INHERITED // 3]
    return [
        (_within(space, runs[i].params), losses[i] - losses[best[0]] if i in losses else None)
        for i in sorted({*best, *range(len(runs))[-MAX_INHERITED // 3 :]})
    ]

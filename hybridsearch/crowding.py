"""Finding out whether trials that run side by side distort the metric, as they do a timing.

The best point runs once more, with its first seed, among the other trials. The same value ends
the matter at the cost of that one run. Otherwise runs alone and runs in company are compared.
Company can only make a timing worse, so no trial that ran meanwhile can win by it.
"""

import math
import re
import statistics
from collections.abc import Sequence
from typing import Literal

from hybridsearch import policy
from hybridsearch.policy import sabotage
from hybridsearch.policy.decisions import Consult, Repair, Run
from hybridsearch.records import Point, TrialRecord
from hybridsearch.space import tunable
from hybridsearch.state import State

#: A smaller share of the value is not worth running trials in turn for.
TOLERANCE = 0.01

_TIMING = re.compile(
    r"(?<![a-z])((run|wall|cpu)?time|(milli|micro|nano)?sec(ond)?s?|[mun]s|latency|duration|elapsed"
    r"|throughput|speed(up)?|[fqr]ps|[gt]?flops|per.s)(?![a-z])"
)

_IN_TURN = "Trials now run one at a time"
_ADVICE = "If it is a timing, use one job"

type Work = Run | Consult | Repair
type Step = Literal["alone", "crowded", "harmless", "harmful"]


def next_step(first: float, alone: Sequence[float], crowded: Sequence[float], named: bool) -> Step:
    """From one point's losses. Its `first` run may have been cold, so it is held against nothing.

    `named` says that the metric is named like a timing: then only an exact repeat clears it.
    """
    if named and (not alone or alone[0] != first):
        return "harmful" if alone else "alone"
    if not crowded:
        return "crowded"
    slack = TOLERANCE * abs(first)
    if abs(crowded[0] - first) <= slack:
        return "harmless"
    if len(alone) < 2:
        return "alone"
    if min(crowded) <= max(alone) + slack:
        return "harmless"
    if len(crowded) < 3:
        return "crowded"
    # Noise alone puts three runs behind six others once in 84 times. A wide gap needs fewer.
    wide = min(crowded) - statistics.fmean(alone) > 4 * statistics.stdev(alone)
    return "harmful" if len(alone) >= (4 if wide else 6) else "alone"


class Crowding:
    def __init__(self, apart: str | None, *, sabotaged: bool) -> None:
        """`apart` says where each slot has hardware of its own. A finding holds for one set-up."""
        place = apart or "on one machine"
        self._terms = {step: f"seen {step} jobs {place}" for step in ("harmless", "harmful")}
        self._shared, self._sabotage = not apart, sabotaged
        self._point: Point | None = None
        self._runs: dict[Step, list[int]] = {}
        self._company = 0

    def _found(self, state: State, step: Step, default: float) -> float:
        return float(state.line.contract.get(self._terms[step], default))

    def slots(self, state: State, wanted: int) -> int:
        return 1 if wanted >= self._found(state, "harmful", math.inf) else wanted

    def _due(self, state: State, slots: int) -> bool:
        line = state.line
        # A cluster grows a worker at a time, and is looked at again once it has doubled.
        if not state.measured or slots < 2 * self._found(state, "harmless", 1):
            return False
        if self._sabotage and sabotage.check(line):
            return False
        # With nothing to tune, the baseline's repeats run alone anyway, and may settle the matter.
        if not (tunable(line.best.node.space) or line.best.node.noisy):
            return False
        if self._point is not line.best:
            self._point, self._runs = line.best, {"alone": [], "crowded": []}
            self._company = 0
        return True

    def _trials(self, state: State, step: Step) -> list[TrialRecord]:
        trials = (state.trials[number] for number in self._runs.get(step, ()))
        return [trial for trial in trials if trial.outcome != "interrupted"]

    def _losses(self, state: State, step: Step) -> list[float]:
        done = (trial for trial in self._trials(state, step) if trial.outcome)
        return [math.inf if t.value is None else t.value * state.line.sign for t in done]

    def _named(self, state: State) -> bool:
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", state.line.metric)
        return self._shared and bool(_TIMING.search(spaced.lower()))

    def _step(self, state: State) -> Step:
        assert self._point
        alone, crowded = (self._losses(state, step) for step in ("alone", "crowded"))
        return next_step(self._point.losses[0], alone, crowded, self._named(state))

    def finding(self, state: State, slots: int) -> tuple[dict[str, str], str | None]:
        """A term for the contract and a remark, once the runs so far allow a conclusion."""
        if not self._due(state, slots) or (step := self._step(state)) not in self._terms:
            return {}, None
        self._point = None
        metric, terms = state.line.metric, {self._terms[step]: str(slots)}
        if not (crowded := self._losses(state, "crowded")):
            return terms, f"{metric} is a timing, which company would distort. {_IN_TURN}"
        if len(crowded) < 3 or not self._losses(state, "alone"):
            return terms, None
        together, alone = map(statistics.median, (crowded, self._losses(state, "alone")))
        sign = state.line.sign
        figures = (
            f"{metric} was {sign * together:.4g} among other trials and {sign * alone:.4g} alone"
        )
        if step == "harmful":
            spoilt = f"the {self._company} search trials that had company look worse than they are"
            return terms, f"{figures}, so {spoilt}. {_IN_TURN}"
        large = together - alone > 0.25 * abs(alone)
        return terms, f"{figures}, which may be noise. {_ADVICE}" if large else None

    def doubt(self, state: State) -> str | None:
        """A remark for a call that ends before the question is settled."""
        crowded = self._losses(state, "crowded") if self._point else []
        if not (self._point and crowded and min(crowded) > self._point.losses[0]):
            return None
        return (
            f"{state.line.metric} was worse among other trials than alone, and the call ended "
            f"before that could be told from noise. {_ADVICE}"
        )

    def instead(self, state: State, wish: Work, slots: int, room: float) -> Work | None:
        """What to start in place of the policy's wish, or None to wait.

        `room` is how many more trials the budget lets start.
        """
        if not self._due(state, slots):
            return wish
        assert self._point
        point, step = self._point, self._step(state)
        waiting = any(trial.outcome is None for trial in self._trials(state, step))
        busy = any(not trial.asked for trial in state.running.values())
        if step == "alone" and busy:
            return None
        if not isinstance(wish, Run):
            return None if step == "alone" else wish
        if wish.replaces:
            return wish
        runs = self._runs[step]
        several = len(runs) in (1, 2) and bool(self._losses(state, step))
        # The first goes last, when the other slots' processes have started up too.
        early = not runs and self._company < min(slots, room) - 1
        if step == "crowded" and (early or (waiting and not several)):
            if tunable(point.node.space):
                self._company += 1
                # A repeat of the best point would take the distortion into its value.
                return policy.next_trial(state) if wish.repeats is not None else wish
            if len(state.running) >= min(slots, 4):
                return None
        runs.append(len(state.trials))
        if step == "alone" and not (self._named(state) and len(runs) == 1):
            return Run.again(point, "baseline" if point is state.line.baseline else "confirmation")
        seed = point.runs[0].seed if len(runs) == 1 else None
        return Run(point.node, "baseline", point.params, "user", seed=seed)

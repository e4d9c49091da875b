"""Asking one of Optuna's pruners about a run's intermediate values."""

import threading
from typing import Any

import optuna
from optuna import pruners

from hybridsearch.errors import InvalidInput
from hybridsearch.optimizers.samplers import quiet as quiet
from hybridsearch.records import Node, TrialRecord
from hybridsearch.trial import Judge
from hybridsearch.trial_events import prunable

_NAMED = {
    "median": pruners.MedianPruner,
    "halving": pruners.SuccessiveHalvingPruner,
    "hyperband": pruners.HyperbandPruner,
}
#: These keep no notes on a trial, so a past one need not be put to them again.
_FORGETFUL = (pruners.PercentilePruner, pruners.ThresholdPruner, pruners.WilcoxonPruner)


def _counts(trial: TrialRecord) -> bool:
    return trial.repeats is None and trial.purpose in ("baseline", "search")


class Pruning:
    """Each node has an Optuna study of its own, since other code gives other curves."""

    def __init__(self, pruner: Any, *, script: bool) -> None:
        if isinstance(pruner, str) and pruner in _NAMED:
            pruner = _NAMED[pruner]()
        if not isinstance(pruner, pruners.BasePruner):
            raise InvalidInput(
                f"`pruner` must be one of Optuna's pruners, or one of {', '.join(_NAMED)}, "
                f"not {pruner!r}."
            )
        self._pruner, self._script = pruner, script
        self._lock = threading.Lock()
        self._studies: dict[Node, optuna.Study] = {}
        self._running: dict[int, optuna.Trial] = {}

    def judge(self, node: Node, trial: TrialRecord) -> Judge | None:
        """For a trial that is about to start. One that may not be pruned still reports."""
        if not _counts(trial):
            return None
        with self._lock:
            twin = self._running[trial.number] = self._study(node).ask()
        allowed, last = prunable(node, trial), float("inf")
        if self._script:  # Its last line is its result, and ending it there would save nothing.
            done = (t for t in node.trials[-100:] if t.outcome == "measured")
            curves = [t.intermediate_values for t in done if t.intermediate_values]
            last = max(map(max, curves), default=0)

        def judge(step: int, value: float) -> bool:
            with self._lock:
                # A trial that has moved to another worker reports its first steps again.
                if step not in reported:
                    reported.add(step)
                    twin.report(value, step)
                return twin.should_prune() and allowed and step < last

        reported: set[int] = set()
        return judge

    def finish(self, trial: TrialRecord) -> None:
        with self._lock:
            if twin := self._running.pop(trial.number, None):
                twin.study.tell(twin, trial.value, trial.state)

    def _study(self, node: Node) -> optuna.Study:
        if node in self._studies:
            return self._studies[node]
        line = node.line
        live = [*line.open, line.best.node] if line.wins else []
        self._studies = {n: study for n, study in self._studies.items() if n in live}
        with quiet():
            # Hyperband draws each trial's bracket from the study's name.
            study = self._studies[node] = optuna.create_study(
                study_name=f"node {node.number}",
                direction=line.direction,
                sampler=optuna.samplers.RandomSampler(),
                pruner=self._pruner,
            )
            for past in filter(_counts, node.trials):
                self._replay(study, past)
        return study

    def _replay(self, study: optuna.Study, past: TrialRecord) -> None:
        curve = past.intermediate_values
        if isinstance(self._pruner, _FORGETFUL):
            trial = optuna.create_trial(
                state=past.state, value=past.value, intermediate_values=curve
            )
            study.add_trial(trial)
            return
        twin = study.ask()
        for step, value in curve.items():
            twin.report(value, step)
            twin.should_prune()
        study.tell(twin, past.value, past.state)

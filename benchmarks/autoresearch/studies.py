"""Studies on the task, under the accounting of Ferreira et al. (arXiv 2603.24647)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import hybridsearch as hs
from benchmarks.autoresearch.harness import seal
from benchmarks.autoresearch.harness.settings import Corpus, Preset
from benchmarks.autoresearch.presets import SCORER, write_project
from hybridsearch.records import TrialRecord
from hybridsearch.space import Params

#: Trials for one method before the next has its turn, so that all meet the same machine.
TURN = 5


@dataclass(frozen=True)
class Budget:
    """Totals for a study, however often it is resumed."""

    hours: float = 24
    trials: int = 10_000

    def covers(self, trials: Sequence[TrialRecord]) -> bool:
        return len(trials) < self.trials and sum(map(charge, trials)) < 3600 * self.hours


def charge(trial: TrialRecord) -> float:
    """A success costs its training seconds, and a failure its wall time."""
    return trial.metrics.get("training_seconds", trial.seconds)


def finished(study: hs.Study) -> list[TrialRecord]:
    return [trial for trial in study.trials if trial.outcome not in (None, "interrupted")]


def keeps_batch_rule(params: Params, context: int) -> bool:
    total, rows = params.get("TOTAL_BATCH_SIZE"), params.get("DEVICE_BATCH_SIZE")
    # An edit may have dropped either.
    return not (isinstance(total, int) and isinstance(rows, int) and total % (rows * context))


@dataclass(frozen=True)
class Bench:
    """A folder of studies that can be compared: METHOD/seed_N, beside the one project."""

    folder: Path
    preset: Preset
    corpus: Corpus

    def study(self, optimizer: str, seed: int, llm: str | hs.Model | None = None) -> hs.Study:
        if llm and not seal.available():
            raise ValueError(
                "An edit could read the validation data here. Studies with an LLM need Linux "
                "6.2 or later, with Landlock."
            )
        name = llm.name if isinstance(llm, hs.Model) else llm
        method = re.sub(r"[^\w.+-]", "_", f"{optimizer}+{name}" if name else optimizer)
        path = self.folder / method / f"seed_{seed}"
        return hs.Study(path, optimizer=optimizer, seed=seed, llm=llm)

    def run(self, study: hs.Study, budget: Budget, max_cost: float | None = None) -> None:
        done = finished(study)
        if not budget.covers(done):
            return

        def keep_to_budget(study: hs.Study, _: TrialRecord) -> None:
            if sum(map(charge, finished(study))) >= 3600 * budget.hours:
                study.stop()

        script = hs.Script(
            SCORER,
            root=write_project(self.folder / "project", self.preset, self.corpus),
            metric="val_bpb",
            editable=["train.py"],
            # The protocol's ten minutes. CPU seconds can take much longer on a busy machine.
            timeout=max(3600 if self.preset.device == "cpu" else 600, 2 * self.preset.seconds),
        )
        study.optimize(
            script,
            n_trials=budget.trials - len(done),
            max_cost=max_cost,
            patience=None,
            feasible=lambda params: keeps_batch_rule(params, self.preset.context),
            callbacks=[keep_to_budget],
        )

    def run_in_turns(
        self, studies: Sequence[hs.Study], budget: Budget, max_cost: float | None = None
    ) -> None:
        waiting = list(studies)
        while waiting:
            study = min(waiting, key=lambda study: len(finished(study)))
            turn = len(finished(study)) + TURN if len(waiting) > 1 else budget.trials
            share = replace(budget, trials=min(turn, budget.trials))
            self.run(study, share, max_cost)
            # A study that left part of its share has stopped for a reason of its own.
            if share.covers(finished(study)) or not budget.covers(finished(study)):
                waiting.remove(study)

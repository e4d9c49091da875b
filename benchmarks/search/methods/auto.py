"""hybridsearch's own search, through the public interface and with its default settings."""

import hashlib
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.search.curve import Run
from benchmarks.search.methods.optuna_peer import suggest
from benchmarks.search.problem import Number, Problem, is_active

# Where the budget is time, the callback ends the run, and this only bounds a run of failures.
MOST_TRIALS = 5000
# What decides which points run and which is picked. Other edits keep the cached curves.
DECIDING = "evidence pairing records search space state tally trial trial_events"


@dataclass(frozen=True)
class Auto:
    """With `past_plateau`, it notes where the plateau stop came, and carries on to the budget."""

    name: str = "auto"
    past_plateau: bool = False

    def fingerprint(self, problem: Problem) -> str:
        return repr((self.past_plateau, source_digest()))

    def search(self, run: Run) -> None:
        hs = import_module("hybridsearch")

        def objective(trial: Any) -> float:
            outcome = run.evaluate(suggestions(trial, run.problem), trial.seed)
            if outcome.value is None:
                raise hs.Infeasible("These parameters cannot run.")
            for name, number in outcome.metrics.items():
                trial.set_user_attr(name, number)
            return outcome.value

        def after_trial(study: Any, trial: Any) -> None:
            run.pick(study.best_params)
            if run.finished:
                study.stop()

        with tempfile.TemporaryDirectory() as folder:
            study = hs.Study(Path(folder) / "study", seed=run.seed)
            settings = {"n_trials": MOST_TRIALS, "callbacks": [after_trial], "progress": False}
            study.optimize(objective, **settings)
            if self.past_plateau and not run.finished:
                stopped = len(run.curve.spent)
                study.optimize(objective, patience=None, **settings)
                run.curve.stopped_after = stopped


AUTO = Auto()


def suggestions(trial: Any, problem: Problem) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for p in problem.space:
        if is_active(p, params):
            # The middle of an even count of integers is a tie, and all must break it alike.
            tied = isinstance(p, Number) and p.integer and p.when is None
            default = {"default": p.start} if tied or p.default is not None else {}
            params[p.name] = suggest(trial, p, **default)
    return params


@cache
def source_digest() -> str:
    package = Path(import_module("hybridsearch").__path__[0])
    digest = hashlib.sha256()
    modules = [package / f"{name}.py" for name in DECIDING.split()]
    adapters = [Path(__file__), Path(__file__).with_name("slots.py")]
    packages = sorted([*package.glob("optimizers/*.py"), *package.glob("policy/*.py")])
    for path in [*modules, *packages, *adapters]:
        digest.update(path.read_bytes())
    return digest.hexdigest()

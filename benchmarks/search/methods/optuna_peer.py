"""Optuna's samplers as peers."""

import math
import statistics
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Literal

import optuna

from benchmarks.search.curve import Run
from benchmarks.search.problem import Choice, Parameter, Problem, is_active

Failures = Literal["worst", "infinite", "penalty", "constraint", "untold"]
PAPER_PENALTY = 100.0


@dataclass(frozen=True)
class OptunaPeer:
    """`failures` is what a failed trial is told as: the worst value so far; infinity; the paper's
    penalty; the median so far with a violated constraint; or Optuna's own failed state."""

    name: str
    sampler: Literal["random", "tpe", "cma", "gp", "univariate-tpe", "paper-cma"]
    failures: Failures = "worst"
    step_size: float | None = None

    def fingerprint(self, problem: Problem) -> str:
        settings = replace(self, name="", failures=self.failures if problem.can_fail else "worst")
        return repr((settings, version("optuna"), version("cmaes")))

    def search(self, run: Run) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings():
            # Starting CMA-ES at a point is deprecated, and several options are experimental.
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            warnings.filterwarnings("ignore", "Clip non-finite values")
            study = optuna.create_study(sampler=self._build_sampler(run))
            study.enqueue_trial(run.problem.start)
            while not run.finished:
                self._step(study, run)

    def _build_sampler(self, run: Run) -> optuna.samplers.BaseSampler:
        samplers, seed = optuna.samplers, run.seed
        match self.sampler:
            case "random":
                return samplers.RandomSampler(seed=seed)
            case "tpe":
                return samplers.TPESampler(seed=seed, multivariate=True, group=True)
            case "cma":
                return samplers.CmaEsSampler(
                    seed=seed,
                    x0=run.problem.start,
                    sigma0=self.step_size,
                    # It would otherwise draw categories at random to the end.
                    independent_sampler=samplers.TPESampler(seed=seed, multivariate=False),
                )
            case "gp":
                return samplers.GPSampler(seed=seed)
            case "univariate-tpe":
                return samplers.TPESampler(seed=seed, multivariate=False)
            case "paper-cma":
                return samplers.CmaEsSampler(seed=seed)

    def _step(self, study: optuna.Study, run: Run) -> None:
        trial = study.ask()
        params: dict[str, Any] = {}
        for parameter in run.problem.space:
            # CMA-ES and the GP model only what every trial has, so they get inactive ones too.
            if self.sampler in ("cma", "gp") or is_active(parameter, params):
                params[parameter.name] = suggest(trial, parameter)
        value = run.evaluate(params).value
        if self.failures == "constraint" and run.problem.can_fail:
            trial.set_constraint("failed", 1.0 if value is None else -1.0)
        if value is not None:
            study.tell(trial, value)
        elif self.failures == "untold":
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        else:
            median = statistics.median(v for v in run.curve.observed if v is not None)
            told = {
                "worst": run.worst_value,
                "infinite": math.inf,
                "penalty": PAPER_PENALTY,
                "constraint": median,
            }
            study.tell(trial, told[self.failures])


def suggest(trial: Any, p: Parameter, **extra: Any) -> Any:
    """Asks a trial that has Optuna's `suggest_*` methods for one parameter."""
    if isinstance(p, Choice):
        return trial.suggest_categorical(p.name, p.choices, **extra)
    if p.integer:
        return trial.suggest_int(p.name, int(p.low), int(p.high), log=p.log, **extra)
    return trial.suggest_float(p.name, p.low, p.high, log=p.log, **extra)

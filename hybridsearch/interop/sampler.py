"""The `auto` optimiser as an Optuna sampler."""

import random
import threading
from functools import partial
from typing import Any

from optuna import Study
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import threadpool_limits

from hybridsearch import optimizers
from hybridsearch.errors import InvalidInput
from hybridsearch.interop.reading import direction_of, value_of
from hybridsearch.optimizers.protocol import Observation, Optimizer, Request
from hybridsearch.search import derive_seed
from hybridsearch.space import Choice, Float, Int, Params, Range, Space, complete, covering, tunable

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
#: Optuna's `n_jobs` are threads. A lock on the sampler would keep it from being pickled.
_LOCK = threading.Lock()


class AutoSampler(BaseSampler):
    """`optuna.create_study(sampler=hs.AutoSampler())`. See docs/from-optuna.md.

    It is rebuilt from the study's trials, so it works with any storage and after a restart.
    """

    def __init__(self, *, seed: int | None = None) -> None:
        self._seed = random.SystemRandom().getrandbits(31) if seed is None else seed
        self._forget()

    def _forget(self) -> None:
        self._optimizer: Optimizer | None = None
        self._space: Space = {}
        self._told: list[Observation] = []
        #: A running trial stores each value only once its objective has asked for it.
        self._proposed: dict[int, Params] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), seed=self._seed), ()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        direction_of(study)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {
            name: distribution
            for finished in study.get_trials(deepcopy=False, states=_FINISHED)
            for name, distribution in finished.distributions.items()
            if not distribution.single()
        }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        trials = study.get_trials(deepcopy=False)
        finished = [t for t in trials if t.state in _FINISHED and t.params]
        finished.sort(key=lambda t: (t.datetime_complete, t.number))
        space = {name: r for name, r in _space(finished).items() if name in search_space}
        sign = 1 if direction_of(study) == "minimize" else -1
        history = [_observation(t, space, sign) for t in finished]
        # The matrices are small: threads only slow them, and make the last digits vary.
        with _LOCK, threadpool_limits(1):
            optimizer = self._informed(space, history)
            running = [
                t for t in trials if t.state == TrialState.RUNNING and t.number != trial.number
            ]
            self._proposed = {t.number: self._proposed.get(t.number, {}) for t in running}
            pending = [self._proposed[t.number] | _params(t, space) for t in running]
            request = Request(derive_seed(self._seed, trial.number), list(filter(None, pending)))
            params = self._proposed[trial.number] = optimizer.ask(request)
        return {name: search_space[name].to_external_repr(v) for name, v in params.items()}  # type: ignore[arg-type]

    def _informed(self, space: Space, history: list[Observation]) -> Optimizer:
        if not self._optimizer or space != self._space or history[: len(self._told)] != self._told:
            self._forget()
            start = complete(space, history[0].params)
            self._optimizer = optimizers.factory("auto")(space, start, self._seed)
        for observation in history[len(self._told) :]:
            self._optimizer.tell(observation)
        self._space, self._told = space, history
        return self._optimizer

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """For a range that is new: its middle in the first trial, and otherwise a uniform draw."""
        range_ = _range(param_distribution)
        unit = random.Random(derive_seed(self._seed, trial.number, param_name)).random()
        value: Any = range_.from_unit(unit) if trial.number else range_.start
        return param_distribution.to_external_repr(value)


def _range(given: BaseDistribution) -> Range:
    """A choice stands for its position, as in Optuna's storage, since it can be any object."""
    if isinstance(given, CategoricalDistribution):
        return Choice(range(len(given.choices)))
    if isinstance(given, FloatDistribution):
        return Float(given.low, given.high, given.log, given.step)
    if isinstance(given, IntDistribution):
        return Int(given.low, given.high, given.log, given.step)
    raise InvalidInput(f"AutoSampler takes floats, integers and categoricals, not {given}.")


def _space(trials: list[FrozenTrial]) -> Space:
    space: Space = {}
    last: dict[str, BaseDistribution] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            if last.get(name) != distribution:
                last[name], range_ = distribution, _range(distribution)
                space[name] = covering(space.get(name, range_), range_)
    return tunable(space)


def _params(trial: FrozenTrial, space: Space) -> Params:
    return {
        name: space[name].nearest(trial.distributions[name].to_internal_repr(value))
        for name, value in trial.params.items()
        if name in space
    }


def _observation(trial: FrozenTrial, space: Space, sign: int) -> Observation:
    """A pruned trial has no final value. Like a failure, it marks a region to avoid."""
    value = value_of(trial)
    own = trial.number > 0 and "fixed_params" not in trial.system_attrs
    return Observation(
        _params(trial, space),
        None if value is None else value * sign,
        trial.number if own else None,
    )

"""Optuna's samplers as optimisers."""

import copy
import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeGuard

import numpy as np
import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from hybridsearch.optimizers.cube import Cube
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.space import Choice, Float, Int, Params, Range, Space

#: These keep no notes on their trials, so their history need not be asked for again.
_FORGETFUL = (samplers.TPESampler, samplers.RandomSampler, samplers.GPSampler)


@contextmanager
def quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        optuna.logging.set_verbosity(level)


def _distribution(range_: Range) -> distributions.BaseDistribution:
    match range_:
        case Float():
            return distributions.FloatDistribution(range_.low, range_.high, range_.log, range_.step)
        case Int(pow2=True):
            return distributions.IntDistribution(0, int(range_.size) - 1)
        case Int():
            return distributions.IntDistribution(range_.low, range_.high, range_.log, range_.step)
        case Choice():
            return distributions.CategoricalDistribution(range_.choices)  # type: ignore[arg-type]


def _members(sampler: object) -> Iterator[tuple[object, str, Any]]:
    """The attributes of a sampler, and of the samplers that it wraps."""
    for name, member in list(vars(sampler).items()):
        yield sampler, name, member
        if isinstance(member, samplers.BaseSampler):
            yield from _members(member)


def _reseed(sampler: object, seed: int) -> None:
    """Samplers take a seed only when they are made, so reach for the generators inside."""
    seeds = itertools.count(seed)
    for owner, name, member in _members(sampler):
        if isinstance(member, np.random.RandomState):
            member.seed(next(seeds))
        elif isinstance(member, np.random.Generator):
            setattr(owner, name, np.random.default_rng(next(seeds)))
        elif type(member).__name__ == "LazyRandomState":
            member.rng.seed(next(seeds))


def _locks(sampler: object) -> dict[int, Any]:
    """A lock cannot be copied, so copies share it."""
    return {id(member): member for _, _, member in _members(sampler) if hasattr(member, "acquire")}


class Sampler:
    """Any Optuna sampler, over a study in memory that mirrors the history."""

    def __init__(self, sampler: samplers.BaseSampler, space: Space, start: Params, seed: int):
        self._cube, self._start = Cube(space), start
        self._history: list[Observation] = []
        self._worst = -math.inf
        self._sampler = sampler
        with quiet():
            self._distributions = {name: _distribution(range_) for name, range_ in space.items()}
            self._study = optuna.create_study(sampler=copy.deepcopy(sampler, _locks(sampler)))
        # Exhaustive samplers stop the study when they are through, which only `optimize` allows.
        self._study.stop = lambda: None  # type: ignore[method-assign]

    def _outward(self, params: dict[str, Any]) -> dict[str, Any]:
        return params | {
            name: (params[name] // range_.low).bit_length() - 1
            for name, range_ in self._cube.space.items()
            if name in params and _is_pow2(range_)
        }

    def _suggest(self, study: optuna.Study, seed: int) -> optuna.Trial:
        _reseed(study.sampler, seed)
        return study.ask(self._distributions)

    def _add(self, study: optuna.Study, params: dict[str, Any], loss: float | None) -> None:
        if not isinstance(self._sampler, _FORGETFUL):
            # It is asked for every parameter, so it must not learn that some are conditional.
            start = self._outward(self._start)
            params = {name: params.get(name, start[name]) for name in self._distributions}
        used = {name: self._distributions[name] for name in params}
        state = TrialState.RUNNING if loss is None else TrialState.COMPLETE
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=used, value=loss, state=state)
        )

    def tell(self, observation: Observation) -> None:
        self._history.append(observation)
        if (loss := observation.loss) is not None:
            self._worst = max(self._worst, loss)
        elif isinstance(self._sampler, samplers.TPESampler) or math.isinf(self._worst):
            loss = math.inf  # Samplers learn nothing from a trial that is marked as failed.
        else:
            loss = self._worst
        params = self._outward(observation.params)
        with quiet():
            if observation.seed is not None and not isinstance(self._sampler, _FORGETFUL):
                # Ask again, so that the sampler leaves its notes on the trial.
                trial = self._suggest(self._study, observation.seed)
                if all(_same(value, params.get(n, value)) for n, value in trial.params.items()):
                    self._study.tell(trial, loss)
                    return
                self._study.tell(trial, state=TrialState.FAIL)
            self._add(self._study, params, loss)

    def ask(self, request: Request) -> Params:
        with quiet():
            # A request must leave no trace, so it is put to a copy. Finished trials never change,
            # and the copy shares them.
            shared = {id(trial): trial for trial in self._study.get_trials(deepcopy=False)}
            study = copy.deepcopy(self._study, shared | _locks(self._sampler))
            for params in request.pending:
                self._add(study, self._outward(params), None)
            asked = self._suggest(study, request.seed).params
        return {
            name: range_.low << asked[name] if _is_pow2(range_) else range_.nearest(asked[name])
            for name, range_ in self._cube.space.items()
        }

    def belief(self) -> Belief:
        return self._cube.describe_best(self._history, self._start)


def _is_pow2(range_: Range) -> TypeGuard[Int]:
    return isinstance(range_, Int) and range_.pow2


def _same(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9)
    return one == other

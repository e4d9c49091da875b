"""SMAC3, with its random forest."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import ConfigSpace as cs
import joblib
import numpy as np
from smac import HyperparameterOptimizationFacade as Facade
from smac import Scenario
from smac.main.exceptions import ConfigurationSpaceExhaustedException
from smac.model.random_forest.random_forest import RandomForest
from smac.runhistory import TrialInfo, TrialValue

from hybridsearch.optimizers.cube import Cube
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.space import Choice, Params, Space

INITIAL_DESIGN = 10
#: SMAC is far stronger when it refits after every trial, but a refit's cost grows with the history.
#: So one serves a further trial for each so many that have run, up to a limit.
GROWTH, MAX_BATCH = 100, 8
#: The points that a refit ranks, and the random ones to fall back on.
CANDIDATES = 40
MAX_MODELLED = 1000


class Trees(RandomForest):
    """The facade's own forest, less the overheads that would make frequent refits unaffordable."""

    def __init__(self, space: Any, seed: int) -> None:
        # By default each tree sets aside room for a million leaves.
        leaves: Any = {"min_samples_split": 2, "min_samples_leaf": 1, "max_leaf_nodes": None}
        super().__init__(space, log_y=True, n_trees=10, ratio_features=1.0, seed=seed, **leaves)

    def _predict(self, X: Any, covariance_type: str | None = "diagonal") -> tuple[Any, Any]:
        assert self._rf is not None
        x = np.ascontiguousarray(self._impute_inactive(X), dtype=np.float32)
        trees = np.column_stack([tree.tree_.predict(x) for tree in self._rf.estimators_])
        return trees.mean(axis=1, keepdims=True), trees.var(axis=1, keepdims=True)


def _maximizer(scenario: Scenario) -> Any:
    maximizer: Any = Facade.get_acquisition_maximizer(
        scenario, challengers=500, local_search_iterations=1
    )
    # SMAC takes its starting points out of a set, whose order differs from process to process.
    search = maximizer._local_search._search
    maximizer._local_search._search = lambda starts: search(sorted(starts, key=repr))
    return maximizer


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """SMAC would log a warning for each batch that it fills up with random points."""
    logger, refusal = logging.getLogger("smac.main.config_selector"), logging.Filter("nothing")
    logger.addFilter(refusal)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(refusal)


class Forest:
    """Each batch comes from a new SMAC, told the history up to a fixed count."""

    def __init__(self, space: Space, start: Params, seed: int) -> None:
        self._cube, self._start, self._seed = Cube(space), start, seed
        self._history: list[Observation] = []
        self._batch: tuple[int, list[Params]] = (0, [])

    def tell(self, observation: Observation) -> None:
        self._history.append(observation)

    def ask(self, request: Request) -> Params:
        count, batch = len(self._history), []
        if count >= INITIAL_DESIGN:
            count -= count % GROWTH % min(1 + count // GROWTH, MAX_BATCH)
            if self._batch[0] != count:
                self._batch = count, self._propose(self._history[:count])
            # A steer changes a point before it runs, so a batch is also worked off by count.
            batch = self._batch[1][sum(o.seed is not None for o in self._history[count:]) :]
        # SMAC sees whole numbers as floats, so a point that is new to it may have run.
        taken = [o.params for o in self._history[-MAX_MODELLED:]] + list(request.pending)
        drawn = np.random.default_rng(request.seed).random((CANDIDATES, self._cube.dimension))
        for params in chain(batch, map(self._cube.decode, drawn)):
            new = not any(other.items() <= params.items() for other in taken)
            if new and (request.feasible is None or request.feasible(params)):
                break
        return params

    def belief(self) -> Belief:
        return self._cube.describe_best(self._history, self._start)

    def _propose(self, history: list[Observation]) -> list[Params]:
        seed = (self._seed + len(history)) % 2**31
        space = cs.ConfigurationSpace(seed=seed)
        for i, range_ in enumerate(self._cube.ranges):
            if isinstance(range_, Choice):
                space.add(cs.Categorical(str(i), list(range(len(range_.choices)))))
            else:
                space.add(cs.Float(str(i), (0.0, 1.0)))
        # An infinite cost crashes SMAC.
        worst = max((o.loss for o in history if o.loss is not None), default=0.0)
        costs: dict[Any, list[float]] = {}
        for seen in history[-MAX_MODELLED:]:
            config = cs.Configuration(space, self._outward(self._start | seen.params))
            costs.setdefault(config, []).append(worst if seen.loss is None else seen.loss)
        with (
            tempfile.TemporaryDirectory() as folder,
            _quiet(),
            # Ten small trees are quicker than the worker processes that SMAC would start for them.
            joblib.parallel_config(backend="sequential"),
        ):
            scenario = Scenario(
                space, deterministic=True, n_trials=10**6, seed=seed, output_directory=Path(folder)
            )
            smac = Facade(
                scenario,
                None,
                model=Trees(space, seed),
                # A design of one known point: an empty one is warned about.
                initial_design=Facade.get_initial_design(
                    scenario, n_configs=0, additional_configs=list(costs)[:1]
                ),
                acquisition_maximizer=_maximizer(scenario),
                random_design=Facade.get_random_design(scenario, probability=0.0),
                config_selector=Facade.get_config_selector(scenario, retrain_after=CANDIDATES),
                logging_level=False,
                overwrite=True,
            )
            for config, values in costs.items():
                smac.tell(TrialInfo(config, seed=0), TrialValue(float(np.mean(values))), save=False)
            configs: list[Any] = []
            with contextlib.suppress(ConfigurationSpaceExhaustedException):
                configs.extend(islice(smac.intensifier.config_selector, CANDIDATES))
        return [self._inward(config) for config in configs]

    def _outward(self, params: Params) -> dict[str, Any]:
        return {
            str(i): range_.index(params[name])
            if isinstance(range_, Choice)
            else min(max(range_.to_unit(params[name]), 0.0), 1.0)
            for i, (name, range_) in enumerate(self._cube.space.items())
        }

    def _inward(self, config: Any) -> Params:
        return {
            name: range_.choices[int(config[str(i)])]
            if isinstance(range_, Choice)
            else range_.from_unit(float(config[str(i)]))
            for i, (name, range_) in enumerate(self._cube.space.items())
        }

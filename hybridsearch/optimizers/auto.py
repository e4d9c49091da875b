"""The default optimiser: CMA-ES, whose candidates a surrogate and a failure model screen."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression

from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.evolution import Evolution
from hybridsearch.optimizers.protocol import Belief, Observation, Request
from hybridsearch.optimizers.surrogate import expected_improvement, fit_hyperparameters
from hybridsearch.space import Params, Space

MAX_MODELLED = 160


class Auto:
    def __init__(self, space: Space, start: Params, seed: int) -> None:
        self._evolution = Evolution(space, start, seed)
        self._cube = self._evolution.cube
        self._start = self._cube.encode(start)
        #: A row holds a point, whether it is inherited, and its loss.
        self._rows: list[Array] = []
        self._fit: tuple[int, Array] | None = None

    def tell(self, observation: Observation) -> None:
        self._evolution.tell(observation)
        point = self._cube.encode(observation.params)
        loss = np.nan if observation.loss is None else observation.loss
        point = np.where(np.isnan(point), self._start, point)
        self._rows.append(np.r_[point, observation.inherited, loss])

    def belief(self) -> Belief:
        return self._evolution.belief()

    def ask(self, request: Request) -> Params:
        rng = np.random.default_rng(request.seed)
        rows = np.array(self._rows).reshape(-1, self._cube.dimension + 2)
        measured = rows[~np.isnan(rows[:, -1])]
        if len(np.unique(measured[:50, :-2], axis=0)) < 3:
            candidates, scores = self._evolution.sample(rng, 50), np.ones(50)
        else:
            candidates = self._candidates(measured, request, rng)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                scores = self._promise(measured, candidates, request)
                scores *= self._safety(rows[-400:], candidates) ** 2
        pending = [self._cube.encode(params) for params in request.pending]
        known = np.array([*rows[:, :-2][rows[:, -2] == 0], *pending]).reshape(-1, len(self._start))
        order = np.argsort(-scores, kind="stable")
        for index in order[:300]:
            params = self._cube.decode(candidates[index])
            new = not (np.abs(known - candidates[index]) < 1e-7).all(axis=1).any()
            if new and (request.feasible is None or request.feasible(params)):
                return params
        return self._cube.decode(rng.random(self._cube.dimension))

    def _candidates(self, measured: Array, request: Request, rng: np.random.Generator) -> Array:
        best = measured[::-1][np.argmin(measured[::-1, -1]), :-2]
        shape = (600, len(best))
        redrawn = rng.random(shape) < rng.choice([0.1, 1 / 3, 1.0], (shape[0], 1))
        wide = np.where(redrawn, rng.uniform(-0.05, 1.05, shape), best)
        points = self._cube.snap(np.vstack([self._evolution.sample(rng, 900), wide]))
        return self._cube.snap(self._cube.steer(points, request.steer, rng))

    def _features(self, points: Array) -> Array:
        """Choices become one column each. A last column, if any, marks inherited runs."""
        columns = [
            np.equal.outer((points[:, i] * range_.size).astype(int), np.arange(range_.size)) * 0.5
            if self._cube.categorical[i]
            else points[:, i : i + 1]
            for i, range_ in enumerate(self._cube.ranges)
        ]
        if self._rows[0][-2]:
            inherited = points[:, self._cube.dimension :]
            columns.append(0.3 * inherited if inherited.size else np.zeros((len(points), 1)))
        return np.hstack(columns)

    def _training_set(self, measured: Array) -> tuple[Array, Array]:
        if len(measured) > MAX_MODELLED:
            older = measured[: -MAX_MODELLED // 2]
            best = np.argsort(older[:, -1], kind="stable")[: MAX_MODELLED // 2]
            measured = np.vstack([older[best], measured[-MAX_MODELLED // 2 :]])
        excess = measured[:, -1] - measured[:, -1].min()
        targets = np.log(excess + (np.median(excess) or excess.max() or 1.0))
        return self._features(measured[:, :-1]), (targets - targets.mean()) / (targets.std() or 1)

    def _promise(self, measured: Array, candidates: Array, request: Request) -> Array:
        # Refitting at fixed counts, each time from the prior, lets a resumed study agree.
        count = len(measured) - len(measured) % (1 if len(measured) < 20 else 5)
        if not self._fit or self._fit[0] != count:
            self._fit = count, fit_hyperparameters(*self._training_set(measured[:count]))
        features, targets = self._training_set(measured)
        incumbents = features[np.argsort(targets)[:10]]
        for params in request.pending:
            point = self._cube.encode(params)
            point = np.where(np.isnan(point), self._start, point)
            features = np.vstack([features, self._features(point[None])])
            targets = np.r_[targets, np.median(targets)]
        return expected_improvement(
            self._fit[1], features, targets, self._features(candidates), incumbents
        )

    def _safety(self, rows: Array, candidates: Array) -> Array:
        worked = ~np.isnan(rows[:, -1])
        if worked.all() or not worked.any():
            return np.ones(len(candidates))
        model = LogisticRegression(C=100).fit(self._features(rows[:, :-2]), worked)
        return np.asarray(model.predict_proba(self._features(candidates))[:, 1])

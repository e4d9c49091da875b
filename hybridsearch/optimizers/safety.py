"""A classifier that learns where runs fail."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.kernel import squared_distances

MAX_METRICS = 4
#: The inverse strength of the regularisation, and the weights of a square, a metric and a bump.
SHARPNESS, SQUARE, METRIC, BUMP = 60.0, 1.0, 1.3, 0.5


class Safety:
    """Logistic regression on three kinds of input.

    The features and their squares give a smooth boundary. A bump at each failure, which reaches
    to the nearest run that worked, dents it. And each secondary metric, as predicted from the runs
    that worked, offers a direction: peak memory shows which way the limit lies before many
    runs have hit it.
    """

    def __init__(
        self, worked: Array, metrics: Sequence[Mapping[str, float]], failed: Array
    ) -> None:
        self._centre, self._failed = worked.mean(axis=0), failed
        laws = [_law(worked[rows], values) for rows, values in _series(metrics)]
        self._laws = METRIC * np.reshape(laws, (-1, worked.shape[1])).T
        self._reach = np.maximum(squared_distances(failed, worked).min(axis=1), 1e-6) / 2
        outcomes = np.r_[np.ones(len(worked)), np.zeros(len(failed))]
        self._model = LogisticRegression(
            alpha=1 / SHARPNESS, solver="liblinear", fit_intercept=False, random_state=0
        ).fit(self._inputs(np.r_[worked, failed]), outcomes)

    def _inputs(self, x: Array) -> Array:
        bumps = BUMP * np.exp(-squared_distances(x, self._failed) / self._reach)
        u = x - self._centre
        # The constant is the intercept's. It is large, so that the penalty holds it back less.
        return np.hstack([u, SQUARE * u * u, u @ self._laws, bumps, np.full((len(x), 1), 3.0)])

    def log_probability(self, x: Array) -> Array:
        """Of a run that works."""
        odds = self._inputs(x) @ self._model.coef_[0]
        return np.asarray(-np.logaddexp(0, -odds))


def _series(metrics: Sequence[Mapping[str, float]]) -> Iterator[tuple[NDArray[np.bool_], Array]]:
    """The first few metrics that vary: which runs reported each, and its standard scores."""
    found = 0
    for name in metrics[-1]:
        values = np.array([run.get(name, np.nan) for run in metrics], dtype=float)
        rows = np.isfinite(values)
        values = values[rows]
        if len(values) < 3 or values.min() == values.max():
            continue
        # Memory and time are mostly products of settings.
        values = np.log(values) if values.min() > 0 else values / np.abs(values).max()
        yield rows, (values - values.mean()) / (values.std() or 1.0)
        if (found := found + 1) == MAX_METRICS:
            return


def _law(x: Array, values: Array) -> Array:
    """A linear fit in which few parameters take part, by reweighted ridge regression."""
    x = x - x.mean(axis=0)
    weights = np.ones(x.shape[1])
    for _ in range(4):
        gram = (x * weights) @ x.T + 1e-3 * np.eye(len(x))
        slopes = weights * (x.T @ np.linalg.solve(gram, values))
        weights = np.abs(slopes) / (np.abs(slopes).max() or 1.0) + 1e-3
    return np.asarray(slopes)

"""A Gaussian process that says how much a point promises."""

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor

from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.features import Features
from hybridsearch.optimizers.fitting import Sample
from hybridsearch.optimizers.kernel import Covariance, Hyperparameters, Shapes


class Surrogate:
    """Losses are on the warped scale, where the runs have unit deviation."""

    def __init__(
        self, features: Features, theta: Hyperparameters, sample: Sample, blind: Array
    ) -> None:
        self._features, self._theta, self._best = features, theta, sample.best
        self._kernel = Covariance(sample.x.shape[1], theta.signal, theta.transfer)
        rows, mean = self._rows(sample.x)
        rows[:, -1] = sample.inherited
        residuals, variances = sample.targets(theta.knee)[0] - mean, theta.variances(sample.excess)
        self._condition(rows, residuals, variances)
        # Under noise the best run is partly luck, so the model chooses among the best few.
        leaders = np.lexsort((sample.excess, sample.inherited))[:10]
        leaders = leaders[sample.inherited[leaders] == sample.inherited[leaders[0]]]
        expected = self.predict(sample.x[leaders])[0]
        self.incumbent: Array = sample.points[leaders[np.argmin(expected)]]
        self._level = float(expected.min())
        if len(blind):
            # A running or failed trial is taken to turn out as expected, but to set no record.
            extra, mean = self._rows(blind)
            believed = np.maximum(self.predict(blind)[0], self._level) - mean
            exact = np.full(len(blind), 1e-6)
            self._condition(np.r_[rows, extra], np.r_[residuals, believed], np.r_[variances, exact])

    def _rows(self, x: Array) -> tuple[Array, Array]:
        inputs, basis, mean = Shapes(self._features, x, self._best).scaled(self._theta)
        return np.hstack([inputs, basis, np.zeros((len(x), 1))]), mean

    def _condition(self, rows: Array, residuals: Array, variances: Array) -> None:
        alpha = variances + 1e-9 * self._kernel.diag(rows)
        self._model = GaussianProcessRegressor(self._kernel, alpha=alpha, optimizer=None)
        self._root = dtrtri(self._model.fit(rows, residuals).L_, lower=True)[0]

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the deviation. The model's own `predict` solves a system on every call."""
        rows, mean = self._rows(x)
        cross = self._kernel(rows, self._model.X_train_)
        explained = cross @ self._root.T
        variance = self._kernel.diag(rows) - np.einsum("ij,ij->i", explained, explained)
        return mean + cross @ self._model.alpha_, np.sqrt(np.maximum(variance, 1e-14))

    def promise(self, x: Array, boldness: float, margin: float) -> Array:
        """The log of the expected improvement beyond `margin`, with doubt scaled by `boldness`."""
        mean, sd = self.predict(x)
        sd *= boldness
        z = (self._level - margin - mean) / sd
        # Far down the formula cancels to nothing, so a straight line keeps the order there.
        near = np.maximum(z, -6)
        improvement = near * ndtr(near) + np.exp(-near * near / 2) / np.sqrt(2 * np.pi)
        return np.asarray(np.log(sd * improvement) + 6 * (z - near))

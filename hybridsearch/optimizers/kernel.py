"""What the surrogate expects of a loss before it sees one.

Two parts are added: a Matern 5/2 process, for interactions, and a trend in each parameter by
itself, which a few runs can already pin down and which carries beyond them.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.features import Features

#: The weights of a trend's shapes: a line, a parabola, and a step of this width.
LINE, PARABOLA, STEP, STEP_WIDTH = 1.6, 2.0, 0.28, 0.13
#: Losses tend to rise away from good settings. The bowl's expected depth, its deviation, and
#: where its bottom lies on the way from the start to the best point.
BOWL, BOWL_SD, BOWL_BOTTOM = 1.1, 0.45, 0.45
LEVEL_SD = 2.0


@dataclass(frozen=True)
class Hyperparameters:
    #: For each feature: the inverse length scale of the Matern part, and the size of the trend.
    roughness: Array
    size: Array
    signal: float
    noise: float
    #: Variance that grows with the loss: poor runs are noisier, and matter less.
    misfit: float
    #: Excess losses well above this are modelled on a log scale.
    knee: float
    #: The correlation between runs of earlier code and of the present code.
    transfer: float

    def variances(self, excess: Array) -> Array:
        return np.asarray(self.noise + self.misfit * np.log1p(excess) ** 2)


class Shapes:
    """The trend's shapes at some points, before any hyperparameter has scaled them."""

    def __init__(self, features: Features, x: Array, best: Array) -> None:
        self.offsets = u = x - best
        numeric = features.numeric
        self.trends = [
            LINE * u,
            u * u * (PARABOLA * numeric),
            np.tanh(u / STEP_WIDTH) * (STEP * numeric),
        ]
        bottom = features.start + BOWL_BOTTOM * (best - features.start)
        self.bowl = (x - bottom) ** 2 * (PARABOLA * numeric)

    def scaled(self, theta: Hyperparameters) -> tuple[Array, Array, Array]:
        """The Matern part's inputs, the trend's basis functions, and the prior mean."""
        bowl = self.bowl @ theta.size
        shared = np.column_stack([BOWL_SD * bowl, np.full(len(bowl), LEVEL_SD)])
        basis = np.hstack([*(trend * theta.size for trend in self.trends), shared])
        return self.offsets * theta.roughness, basis, BOWL * bowl


def squared_distances(a: Array, b: Array) -> Array:
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.asarray(np.maximum(squares, 0, out=squares))


def matern(a: Array, b: Array) -> tuple[Array, Array]:
    """The correlations, and the part of them that the gradient needs."""
    r = np.sqrt(5 * squared_distances(a, b))
    decay = np.exp(-r)
    slope = (1 + r) * decay
    return slope + r * r / 3 * decay, slope


class Covariance(Kernel):  # type: ignore[misc]
    """A row holds `width` Matern inputs, the basis functions, and whether it is inherited."""

    def __init__(self, width: int, signal: float, transfer: float) -> None:
        self.width, self.signal, self.transfer = width, signal, transfer

    def __call__(self, a: Array, b: Array | None = None, eval_gradient: bool = False) -> Array:
        b, width = a if b is None else b, self.width
        matrix = self.signal * matern(a[:, :width], b[:, :width])[0]
        matrix += a[:, width:-1] @ b[:, width:-1].T
        if a[:, -1].any() or b[:, -1].any():
            matrix[a[:, -1:] != b[:, -1]] *= self.transfer
        return matrix

    def diag(self, rows: Array) -> Array:
        basis = rows[:, self.width : -1]
        return np.asarray(self.signal + np.einsum("ij,ij->i", basis, basis))

    def is_stationary(self) -> bool:
        return False

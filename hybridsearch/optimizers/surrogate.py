"""A Gaussian process over the unit cube (Rasmussen and Williams, 2006)."""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from hybridsearch.optimizers.cube import Array


def fit_hyperparameters(features: Array, targets: Array) -> Array:
    """The most probable log length scales, log signal variance and log noise variance.

    scikit-learn's own search builds an n x n x d tensor for each gradient and takes no prior.
    """
    count, width = features.shape
    centre = np.r_[np.full(width, np.log(0.25 * np.sqrt(width))), 0.0, -6.0]
    scale = np.r_[np.full(width, 1.0), 1.0, 2.5]

    def cost(theta: Array) -> tuple[float, Array]:
        scaled = features / np.exp(theta[:-2])
        signal, noise = np.exp(theta[-2:])
        r = np.sqrt(5) * cdist(scaled, scaled)
        decay = signal * np.exp(-r)
        kernel = (1 + r + r * r / 3) * decay
        factor = cho_factor(kernel + noise * np.eye(count), lower=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(count), check_finite=False)
        alpha = inverse @ targets
        weights = inverse - np.outer(alpha, alpha)  # Equation 5.9.
        slope = weights * (5 / 3) * (1 + r) * decay
        lengths = slope.sum(axis=1) @ scaled**2 - ((slope @ scaled) * scaled).sum(axis=0)
        gradient = np.r_[lengths, (weights * kernel).sum() / 2, noise * np.trace(weights) / 2]
        z = (theta - centre) / scale
        value = targets @ alpha / 2 + np.log(np.diag(factor[0])).sum() + z @ z / 2
        return float(value), gradient + z / scale

    bounds = [(-4.0, 4.0)] * width + [(-3.0, 4.0), (-13.0, 1.0)]
    result = minimize(cost, centre, jac=True, bounds=bounds, options={"maxiter": 30})
    return np.asarray(result.x)


def expected_improvement(
    theta: Array, features: Array, targets: Array, candidates: Array, incumbents: Array
) -> Array:
    """The improvement over the best posterior mean among `incumbents`."""
    kernel = ConstantKernel(np.exp(theta[-2])) * Matern(np.exp(theta[:-2]), nu=2.5)
    model = GaussianProcessRegressor(kernel, alpha=np.exp(theta[-1]), optimizer=None)
    model.fit(features, targets)
    mean, sd = model.predict(candidates, return_std=True)
    sd = np.maximum(sd, 1e-9)
    z = (model.predict(incumbents).min() - mean) / sd
    return np.asarray(sd * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)))

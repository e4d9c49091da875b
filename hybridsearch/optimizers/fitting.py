"""Finds the surrogate's most probable hyperparameters (Rasmussen and Williams, 2006, chapter 5).

scikit-learn's own search builds an n x n x d tensor for each gradient and takes no prior.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize
from scipy.special import expit

from hybridsearch.optimizers import kernel
from hybridsearch.optimizers.cube import Array
from hybridsearch.optimizers.features import Features
from hybridsearch.optimizers.kernel import Hyperparameters, Shapes
from hybridsearch.optimizers.memory import Run

#: Normal priors, as a mean and a deviation. `transfer` is a logit, and the rest are logarithms.
PRIORS = {
    "signal": (0.5, 1.0),
    "size": (0.0, 0.5),
    "noise": (-7.0, 2.5),
    "misfit": (-5.0, 2.0),
    "knee": (-0.8, 1.8),
    "transfer": (0.0, 1.5),
}
#: The length scale expected with one parameter. It grows with the root of their number.
LENGTH = 0.24
#: Each parameter has a relevance, which makes it rougher and, by `TIE`, its trend larger. A
#: trend's size also varies by itself. Whole numbers with few values tend to matter more.
RELEVANCE_SD, TIE, SIZE_SD, COARSE = 0.9, 0.8, 0.85, 1.4
EVALUATIONS = 25
#: How far the unit of excess moves from the median to the best loss itself, where that is less.
RATIOS = 0.7


class Sample:
    """Measured runs as arrays. `excess` is the loss above the best, in units of a typical one."""

    def __init__(self, features: Features, runs: Sequence[Run]) -> None:
        self.points = np.array([run.point for run in runs])
        self.x = features(self.points)
        self.inherited = np.array([run.inherited for run in runs])
        losses = np.array([run.loss for run in runs], dtype=float)
        losses /= np.abs(losses).max() or 1.0  # Differences of huge losses would overflow.
        # Among equals the latest, which is the present code's.
        self.best: Array = self.x[::-1][np.argmin(losses[::-1])]
        lowest = losses.min()
        excess = losses - lowest
        unit = np.median(excess) or excess.max() or 1.0
        if 0 < lowest < unit:  # A loss that falls towards zero is judged by ratios.
            unit *= max(lowest / unit, 1e-3) ** RATIOS
        self.excess: Array = np.minimum(excess, 1e12 * unit) / unit

    def targets(self, knee: float) -> tuple[Array, float]:
        """The warped losses at unit deviation, and the deviation that they had."""
        warped = np.log1p(self.excess / knee)
        sd = float(warped.std()) or 1.0
        return warped / sd, sd


class _Posterior:
    """A function of the hyperparameters in prior deviations, where they are all scaled alike."""

    def __init__(self, features: Features, sample: Sample) -> None:
        self._sample, self._owner = sample, features.owner
        self._shapes = Shapes(features, sample.x, sample.best)
        self._across = sample.inherited[:, None] != sample.inherited
        cube = features.cube
        self._count = count = cube.dimension
        means, sds = np.transpose(list(PRIORS.values()))
        self._mean = np.r_[COARSE * np.sqrt(cube.steps) * ~cube.categorical, np.zeros(count), means]
        self.sd = np.r_[np.full(count, RELEVANCE_SD), np.full(count, SIZE_SD), sds]

    def unpack(self, z: Array) -> Hyperparameters:
        count, values = self._count, self._mean + self.sd * z
        relevance, own_size, shared = values[:count], values[count : 2 * count], values[2 * count :]
        signal, size, noise, misfit, knee, _ = np.exp(shared)
        return Hyperparameters(
            roughness=np.exp(relevance)[self._owner] / (LENGTH * np.sqrt(count)),
            size=np.exp(TIE * relevance + own_size)[self._owner] * size * np.sqrt(8 / count),
            signal=signal,
            noise=noise,
            misfit=misfit,
            knee=knee,
            transfer=expit(shared[-1]),
        )

    def __call__(self, z: Array) -> tuple[float, Array]:
        """The negative log posterior, and its gradient."""
        theta, excess = self.unpack(z), self._sample.excess
        inputs, basis, mean = self._shapes.scaled(theta)
        correlation, slope = kernel.matern(inputs, inputs)
        damping = np.where(self._across, theta.transfer, 1.0)
        prior = (theta.signal * correlation + basis @ basis.T) * damping
        variances = theta.variances(excess)
        factor, failed = dpotrf(prior + np.diag(variances), lower=True)
        if failed:
            return 1e10, z
        root = dtrtri(factor, lower=True)[0]
        inverse = root.T @ root
        targets, sd = self._sample.targets(theta.knee)
        alpha = inverse @ (targets - mean)
        stretch, knee = self._warping(theta.knee, targets, sd, alpha)
        value = (targets - mean) @ alpha / 2 + np.log(factor.diagonal()).sum() + stretch

        weights = (inverse - np.outer(alpha, alpha)) / 2  # Equation 5.9.
        damped = weights * damping
        slope *= damped * (10 / 3 * theta.signal)
        roughness = ((slope @ inputs) * inputs).sum(axis=0) - slope.sum(axis=1) @ inputs**2
        pull = 2 * damped @ basis
        size = (pull * basis)[:, :-2].sum(axis=0).reshape(-1, len(theta.size)).sum(axis=0)
        bowl = kernel.BOWL_SD * pull[:, -2] - kernel.BOWL * alpha
        size += bowl @ self._shapes.bowl * theta.size
        roughness, size = (np.bincount(self._owner, g, self._count) for g in (roughness, size))
        shared = [
            theta.signal * (damped * correlation).sum(),
            size.sum(),
            theta.noise * weights.trace(),
            weights.diagonal() @ (variances - theta.noise),
            knee,
            (weights * prior)[self._across].sum() * (1 - theta.transfer),
        ]
        gradient = np.concatenate([roughness + TIE * size, size, shared])
        return float(value + z @ z / 2), gradient * self.sd + z

    def _warping(self, knee: float, targets: Array, sd: float, alpha: Array) -> tuple[float, float]:
        """The warp's Jacobian term (Snelson and others, 2003), and the gradient for the knee.

        The best run is left out of the term, or an ever smaller knee would always seem better.
        """
        excess = self._sample.excess
        others = len(excess) - 1
        change = -excess / (excess + knee)
        sd_change = (targets - targets.mean()) @ change / len(excess) / sd
        value = np.log(excess + knee).sum() - np.log(knee) + others * np.log(sd)
        gradient = alpha @ (change / sd - targets * sd_change)
        return value, gradient + change.sum() + others * (1 + sd_change)


def fit(features: Features, sample: Sample) -> Hyperparameters:
    """Each search starts from the prior, so that it owes nothing to earlier requests."""
    posterior = _Posterior(features, sample)
    start = np.zeros(len(posterior.sd))
    options = {"maxfun": EVALUATIONS, "ftol": 1e-4}
    result = minimize(posterior, start, jac=True, bounds=[(-4, 4)] * len(start), options=options)
    return posterior.unpack(result.x)

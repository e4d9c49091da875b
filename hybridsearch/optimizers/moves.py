"""Candidates that CMA-ES would seldom draw.

Most change only a few parameters. Where a few parameters can each spoil a run, such a move is
the likeliest to work, and its result says which parameter was responsible.
"""

import numpy as np
from numpy.typing import NDArray

from hybridsearch.optimizers.cube import Array, Cube


def _some(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.bool_]:
    """For each row, one coordinate and about one, three or half of the others."""
    count, size = shape
    chosen = rng.random(shape) < rng.choice([1 / size, 3 / size, max(0.5, 3 / size)], (count, 1))
    chosen[np.arange(count), rng.integers(size, size=count)] = True
    return chosen


def jumps(points: Array, rng: np.random.Generator) -> Array:
    """Redraw some coordinates over their whole range, the bounds themselves included."""
    return np.where(_some(points.shape, rng), rng.uniform(-0.05, 1.05, points.shape), points)


def nudges(cube: Cube, points: Array, size: float, rng: np.random.Generator) -> Array:
    """Shift some coordinates by about `size`, or a good deal less, but enough to change them."""
    sd = np.maximum(size * np.exp(rng.uniform(-2, 0.7, (len(points), 1))), 0.6 * cube.steps)
    shifted = points + sd * rng.standard_normal(points.shape)
    moved = np.where(cube.categorical, rng.random(points.shape), shifted)
    return np.where(_some(points.shape, rng), moved, points)


def strides(cube: Cube, points: Array, rng: np.random.Generator) -> Array:
    """Move about two of the coarse numbers by one step each, and nothing else."""
    chosen = cube.ordered & (rng.random(points.shape) * cube.ordered.sum() < 3)
    return np.asarray(points + chosen * rng.integers(-1, 2, points.shape) * cube.steps)


def blends(cube: Cube, ranked: Array, origin: Array, count: int, rng: np.random.Generator) -> Array:
    """Combine the moves that led from `origin` to the best candidates, which come first."""
    first, second = (ranked[rng.integers(top, size=count)] for top in (4, 12))
    crossed = np.where(rng.random(first.shape) < 0.5, first, second)
    added = np.where(cube.categorical, first, first + rng.random((count, 1)) * (second - origin))
    points = np.where(rng.random((count, 1)) < 0.5, crossed, added)
    return np.where(rng.random((count, 1)) < 0.5, points, nudges(cube, points, 0.05, rng))

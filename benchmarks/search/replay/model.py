"""The stand-in: val_bpb, its noise, peak memory and cost, all fitted to the records."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from benchmarks.search import cache
from benchmarks.search.problem import Params
from benchmarks.search.replay import ensemble
from benchmarks.search.replay.ensemble import Array
from benchmarks.search.replay.features import loss_features, memory_features
from benchmarks.search.replay.records import Record, repeats

# Fitting log(val_bpb - FLOOR) spends the networks' accuracy on the good runs.
FLOOR = 0.96
# Standard deviations of the ensemble added to its mean, so that where the data are thin a point
# looks worse, and no optimiser wins by finding a hole in the fit.
PESSIMISM = 1.0
NOISE_BANDS = (0.985, 1.0, 1.05)
STEPS = 5000
# Raise this when the fit changes in a way that the constants above do not show.
REVISION = 1


@dataclass(frozen=True)
class StandIn:
    layers: list[Array]
    feature_mean: Array
    feature_scale: Array
    memory_law: Array
    memory_limit_gb: Array
    noise_at: Array
    noise_deviation: Array
    success_seconds: Array
    failure_seconds: Array

    def val_bpb(self, configs: Sequence[Params]) -> Array:
        x = np.array([loss_features(config) for config in configs])
        members = ensemble.predict(self.layers, (x - self.feature_mean) / self.feature_scale)
        return np.asarray(FLOOR + np.exp(members.mean(0) + PESSIMISM * members.std(0)))

    def peak_memory_gb(self, config: Params) -> float:
        return float(np.array(memory_features(config)) @ self.memory_law)

    def fits(self, config: Params) -> bool:
        return self.peak_memory_gb(config) <= float(self.memory_limit_gb)

    def noise(self, val_bpb: float) -> float:
        return float(np.interp(val_bpb, self.noise_at, self.noise_deviation))


def fit(records: Sequence[Record], steps: int = STEPS) -> StandIn:
    # One row for each configuration, or the 888 runs of the defaults would dominate.
    measured = repeats(records)
    x = np.array([loss_features(config) for config, _ in measured])
    y = np.log([np.mean(values) - FLOOR for _, values in measured])
    mean, scale = x.mean(0), x.std(0) + 1e-9
    law, limit = _fit_memory(records)
    noise_at, noise_deviation = _fit_noise([values for _, values in measured])
    layers = ensemble.train((x - mean) / scale, y - y.mean(), steps)
    layers[-1] += y.mean()
    return StandIn(
        layers=layers,
        feature_mean=mean,
        feature_scale=scale,
        memory_law=law,
        memory_limit_gb=limit,
        noise_at=noise_at,
        noise_deviation=noise_deviation,
        success_seconds=np.asarray(np.mean([r.seconds for r in records if r.val_bpb is not None])),
        failure_seconds=np.asarray(np.mean([r.seconds for r in records if r.val_bpb is None])),
    )


def cached_fit(records: Sequence[Record], steps: int = STEPS) -> StandIn:
    def compute() -> dict[str, Any]:
        fields = asdict(fit(records, steps))
        layers = [layer.tolist() for layer in fields.pop("layers")]
        return {"layers": layers} | {name: array.tolist() for name, array in fields.items()}

    recipe = (REVISION, FLOOR, NOISE_BANDS, steps, ensemble.MEMBERS, ensemble.HIDDEN)
    stored = cache.remember(cache.location("fits", "replay", repr((recipe, records))), compute)
    layers = [np.array(layer) for layer in stored.pop("layers")]
    return StandIn(layers, **{name: np.array(value) for name, value in stored.items()})


def _fit_memory(records: Sequence[Record]) -> tuple[Array, Array]:
    """A linear law from the runs that fitted, and the limit that best separates the rest."""
    x = np.array([memory_features(r.config) for r in records], dtype=float)
    failed = np.array([r.val_bpb is None for r in records])
    peaks = np.array([r.peak_memory_gb for r in records if r.val_bpb is not None])
    law = np.linalg.lstsq(x[~failed], peaks)[0]
    predicted = x @ law
    levels = np.unique(predicted.round(6))
    limits = (levels[:-1] + levels[1:]) / 2
    return law, limits[np.argmax([((predicted > limit) == failed).sum() for limit in limits])]


def _fit_noise(measurements: Sequence[Sequence[float]]) -> tuple[Array, Array]:
    """The deviation between repeats, pooled within bands of val_bpb: bad runs vary more."""
    repeated = [values for values in measurements if len(values) > 1]
    means = np.array([np.mean(values) for values in repeated])
    variances = np.array([np.var(values, ddof=1) for values in repeated])
    freedom = np.array([len(values) - 1 for values in repeated])
    band = np.digitize(means, NOISE_BANDS)
    bands = [band == i for i in np.unique(band)]
    return (
        np.array([np.median(means[b]) for b in bands]),
        np.sqrt([np.average(variances[b], weights=freedom[b]) for b in bands]),
    )

"""From curves to the tables in docs/benchmark-hybrid.md."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
#: By task and by method, a row of held-out losses for each seed.
type Curves = Mapping[str, Mapping[str, Array]]


def mean(rows: Array) -> Array:
    return np.asarray(np.exp(np.log(rows).mean(0)))


def reached(curve: Array, loss: float) -> int | None:
    """How many evaluations it took to get there first."""
    hits = np.flatnonzero(curve <= loss)
    return int(hits[0]) + 1 if len(hits) else None


def speed_up(ours: Array, rival: Array, *, strict: bool = False) -> float:
    """The rival's budget over what ours took to reach the rival's final result.

    If ours never did, it is what the rival took to reach ours, over the budget. `strict` charges
    the rival only for the evaluations up to when it first had its final result.
    """
    if spent := reached(ours, rival[-1]):
        return ((strict and reached(rival, rival[-1])) or len(rival)) / spent
    return (reached(rival, ours[-1]) or len(rival)) / len(ours)


def speed_ups(
    curves: Curves, method: str, rivals: Iterable[str], *, strict: bool = False
) -> list[float]:
    """For each task, against whichever of the rivals ends best on it."""
    return [
        speed_up(
            mean(task[method]),
            min((mean(task[rival]) for rival in rivals), key=lambda curve: curve[-1]),
            strict=strict,
        )
        for task in curves.values()
    ]


def _resampled(curves: Curves, rng: np.random.Generator) -> Curves:
    """The same seeds for every method of a task, since a seed sets the order of the pool."""
    seeds = len(next(rows for task in curves.values() for rows in task.values()))
    draws = {name: rng.integers(seeds, size=seeds) for name in curves}
    return {name: {m: rows[draws[name]] for m, rows in t.items()} for name, t in curves.items()}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def losses(curves: Curves) -> str:
    """With each method's share of the base program's loss, averaged over the tasks."""
    rows = []
    for method in next(iter(curves.values())):
        ends = np.array([mean(task[method])[[0, -1]] for task in curves.values()])
        share = mean(ends[:, 1] / ends[:, 0])
        rows.append([method, *(f"{loss:#.4g}" for loss in ends[:, 1]), f"{share:.3f}"])
    base = ["Base program", *(f"{loss:#.4g}" for loss in ends[:, 0]), "1"]
    return table(["Held-out loss", *curves, "Share of the base"], [base, *rows])


def comparison(curves: Curves, methods: Iterable[str], rivals: Sequence[str]) -> str:
    rng = np.random.default_rng(0)
    samples = [_resampled(curves, rng) for _ in range(500)]
    ours, *ablations = methods
    pairs = [(ours, "the best rival", rivals), *((ours, rival, [rival]) for rival in rivals)]
    pairs += [(ablation, "the best rival", rivals) for ablation in ablations]
    rows = []
    for method, name, against in pairs:
        each = speed_ups(curves, method, against)
        medians = [np.median(speed_ups(sample, method, against)) for sample in samples]
        low, high = np.quantile(medians, [0.025, 0.975])
        strict = np.median(speed_ups(curves, method, against, strict=True))
        median = f"{np.median(each):.2f}x ({low:.2f} to {high:.2f})"
        rows.append(
            [f"{method} against {name}", *map("{:.2f}".format, each), median, f"{strict:.2f}x"]
        )
    return table(["Speed-up", *curves, "Median", "Strict median"], rows)

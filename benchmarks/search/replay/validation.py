"""How well the stand-in predicts whole searches that were left out of its fit."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import spearmanr

from benchmarks.search.replay.model import STEPS, cached_fit
from benchmarks.search.replay.records import Record

FOLDS = 3
GOOD = 0.985


def folds(records: Sequence[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """Runs to fit and runs to test. Runs within a search are near copies of each other, so
    whole searches are left out, and a configuration that the fit saw is never tested."""
    searches = sorted({r.search for r in records})
    for fold in range(FOLDS):
        left_out = set(searches[fold::FOLDS])
        known = [r for r in records if r.search not in left_out]
        seen = {r.point for r in known}
        yield known, [r for r in records if r.search in left_out and r.point not in seen]


def validate(records: Sequence[Record], steps: int = STEPS) -> dict[str, str]:
    real: list[float] = []
    replayed: list[float] = []
    called: list[bool] = []
    for known, unseen in folds(records):
        model = cached_fit(known, steps)
        real += [r.val_bpb for r in unseen if r.val_bpb is not None]
        replayed += model.val_bpb([r.config for r in unseen if r.val_bpb is not None]).tolist()
        called += [model.fits(r.config) == (r.val_bpb is not None) for r in unseen]
    figures = {"Out of memory or not, called correctly": f"{np.mean(called):.2%} of {len(called)}"}
    for label, below in (("all runs", np.inf), (f"runs under {GOOD}", GOOD)):
        x, y = (np.array(values)[np.array(real) < below] for values in (real, replayed))
        figures |= {
            f"Spearman correlation, {label}": f"{spearmanr(x, y).statistic:.3f} on {len(x)}",
            f"Median absolute error, {label}": f"{np.median(np.abs(y - x)):.4f}",
            f"Median of replay less real, {label}": f"{np.median(y - x):+.4f}",
        }
    return figures

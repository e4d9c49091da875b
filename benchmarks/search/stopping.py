"""What the default plateau stop saves and what it gives up, where the budget is generous."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.search import tables
from benchmarks.search.curve import Curve
from benchmarks.search.methods.auto import Auto
from benchmarks.search.runner import Job, collect

UNSTOPPED = Auto(past_plateau=True)
#: The budget, as a multiple of the one on which the optimisers are compared.
GENEROUS = 5.0


def saved_and_kept(curves: Sequence[Curve]) -> tuple[float, float]:
    """The share of the trials that the stop saves, and the share of the gain that it keeps."""
    stops = [curve.stopped_after or len(curve.picked) for curve in curves]
    at_stop = fmean(curve.picked[stop - 1] for curve, stop in zip(curves, stops, strict=True))
    start, end = (fmean(curve.picked[index] for curve in curves) for index in (0, -1))
    kept = (start - at_stop) / (start - end) if end < at_stop else 1.0
    return 1 - sum(stops) / sum(len(curve.picked) for curve in curves), kept


def savings(problems: Sequence[str], data: Path, seeds: int, workers: int) -> str:
    jobs = [
        Job(problem, UNSTOPPED, seed, GENEROUS) for problem in problems for seed in range(seeds)
    ]
    curves = collect(jobs, data, workers)
    shares = {problem: saved_and_kept(curves[problem][UNSTOPPED.name]) for problem in problems}
    saved, kept = zip(*shares.values(), strict=True)
    shares["Mean"] = fmean(saved), fmean(kept)
    rows = [(problem, f"{saved:.0%}", f"{kept:.1%}") for problem, (saved, kept) in shares.items()]
    return tables.markdown(("Problem", "Trials saved", "Gain kept"), rows)

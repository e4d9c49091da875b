"""How much sooner several slots reach what one slot reaches, on the replay's simulated clock."""

from pathlib import Path

from benchmarks.search import tables
from benchmarks.search.comparison import Progress, speedup
from benchmarks.search.methods.slots import Slots
from benchmarks.search.replay.task import REPLAY
from benchmarks.search.results import measure
from benchmarks.search.runner import Job

ONE, MANY = Slots(1), Slots(8)
#: The share of one slot's time that the eight are given.
SHARE = 0.25
HOURS = (3, 6, 12, 24)


def sooner(data: Path, seeds: int, workers: int) -> str:
    plans = (ONE, 1.0), (MANY, SHARE)
    jobs = [Job(REPLAY, slots, seed, share) for slots, share in plans for seed in range(seeds)]
    results = measure(jobs, data, workers)
    one, many = (results[REPLAY][slots.name].progress for slots in (ONE, MANY))
    rows = []
    for hours in HOURS:
        within = one.costs <= hours + 1e-9
        cut = Progress(one.costs[within], one.means[:, within])
        needed = (f"{each.cost_to_reach(cut.final.draws)[0]:.2f} h" for each in (cut, many))
        ratio = speedup(many, [cut], strict=True).show(".1f", "x")
        rows.append((f"{hours} h", f"{cut.final.value:.4f}", *needed, ratio))
    header = ("One slot's result after", "val_bpb", f"{ONE.name} took", f"{MANY.name} took")
    return f"{tables.markdown((*header, 'Sooner'), rows)}\n\n{tables.finals(results)}"

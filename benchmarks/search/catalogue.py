"""Every problem by name, and which of them are held out."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.search.problem import Problem
from benchmarks.search.replay.model import cached_fit
from benchmarks.search.replay.records import read_records
from benchmarks.search.replay.task import PAPER_REPLAY, REPLAY, replay_problem
from benchmarks.search.suite import learners, synthetic


def _by_name(*builders: Callable[[str], Problem]) -> dict[str, Callable[[str], Problem]]:
    return {build.__name__.replace("_", "-"): build for build in builders}


TUNING = _by_name(
    learners.svr_diabetes,
    learners.lightgbm_cancer,
    learners.mlp_digits,
    synthetic.gallagher_2,
    synthetic.sector_6,
    synthetic.rosenbrock_8,
    synthetic.rastrigin_10,
    synthetic.branches_12,
    synthetic.ellipsoid_20,
    synthetic.sphere_50,
    learners.lightgbm_diabetes,
    learners.pipeline_digits,
    synthetic.schaffer_5,
    synthetic.ridge_12,
    synthetic.steps_30,
)
HELD_OUT = _by_name(
    learners.sgd_cancer,
    learners.kernel_friedman,
    learners.lightgbm_parity,
    synthetic.gallagher_4,
    synthetic.discus_7,
    synthetic.bueche_9,
    synthetic.cigar_24,
)
SUITE = TUNING | HELD_OUT


def select(names: list[str] | None, *, final: bool) -> list[str]:
    """The problems that `names` asks for. "suite" stands for all but the replay."""
    suite = list(SUITE if final else TUNING)
    chosen = [
        n for name in names or [REPLAY, "suite"] for n in (suite if name == "suite" else [name])
    ]
    for name in chosen:
        if name in HELD_OUT and not final:
            raise ValueError(f"{name} is held out for the final measurement, which takes --final.")
        if name not in (REPLAY, *suite):
            raise ValueError(f"There is no problem {name!r}. Choose from {[REPLAY, *suite]}.")
    return list(dict.fromkeys(chosen))


@cache
def load(name: str, data: Path) -> Problem:
    if name in SUITE:
        return SUITE[name](name)
    return replay_problem(cached_fit(read_records(data)), paper=name == PAPER_REPLAY)

"""The peers as they are measured, and the other settings that were tried for them."""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.search.catalogue import TUNING
from benchmarks.search.curve import Method
from benchmarks.search.methods.optuna_peer import Failures, OptunaPeer
from benchmarks.search.methods.smac_peer import SmacPeer
from benchmarks.search.replay.task import REPLAY
from benchmarks.search.runner import Job

# Each setting is the best of those in `variant_jobs`, or level with the best.
RANDOM = OptunaPeer("Random", "random")
TPE = OptunaPeer("TPE", "tpe", "infinite")
CMA = OptunaPeer("CMA-ES", "cma", "infinite", step_size=0.1)
SMAC = SmacPeer("SMAC", "worst")
GP = OptunaPeer("GPSampler", "gp", "constraint")
PEERS: tuple[Method, ...] = (RANDOM, TPE, CMA, SMAC, GP)

SEEDS = 20
# SMAC and GPSampler take from ten to a hundred times as long as the others.
SLOW_SEEDS_ON_REPLAY = 10
SLOW_SEEDS_ON_SUITE = 5


def jobs(problems: Sequence[str], most_seeds: int = SEEDS) -> list[Job]:
    planned = []
    for problem in problems:
        slow_seeds = SLOW_SEEDS_ON_REPLAY if problem == REPLAY else SLOW_SEEDS_ON_SUITE
        for peer in PEERS:
            seeds = min(most_seeds, slow_seeds if peer in (SMAC, GP) else SEEDS)
            # A GP's fit grows with the cube of the trials, so it gets 12 of the 24 hours.
            share = 0.5 if peer == GP and problem == REPLAY else 1.0
            planned += [Job(problem, peer, seed, share) for seed in range(seeds)]
    return planned


def variant_jobs() -> list[Job]:
    """Ways of telling failures, on the tuning problems that have them, and other settings."""

    def told(peer: OptunaPeer, *ways: Failures) -> list[Method]:
        return [replace(peer, name=f"{peer.name}, {way}", failures=way) for way in ways]

    quick = told(TPE, "worst", "infinite", "constraint", "untold")
    quick += told(CMA, "worst", "infinite", "untold")
    slow = told(GP, "worst", "infinite", "constraint")
    slow += [SmacPeer("SMAC, worst", "worst"), SmacPeer("SMAC, median", "median")]
    steps = [
        replace(CMA, name=f"CMA-ES, step {s or '1/6'}", step_size=s) for s in (0.1, None, 0.25)
    ]
    kinds = [
        replace(TPE, name="TPE, multivariate", sampler="tpe"),
        replace(TPE, name="TPE, univariate", sampler="univariate-tpe"),
    ]
    planned = []
    for problem, share in ((REPLAY, 0.5), ("sector-6", 1.0)):
        planned += [Job(problem, peer, seed) for peer in quick for seed in range(10)]
        planned += [Job(problem, peer, seed, share) for peer in slow for seed in range(4)]
    searches = (
        SMAC,
        replace(SMAC, name="SMAC, a fifth at random", random_share=0.2),
        replace(SMAC, name="SMAC, a wider search", local_searches=4, candidates=2000),
        SmacPeer("SMAC, its defaults", "worst", 14, 8, 0.2, 10, 10_000),
    )
    for problem in ("rosenbrock-8", "branches-12", "sector-6"):
        planned += [Job(problem, peer, seed) for peer in searches for seed in range(4)]
    for problem in (REPLAY, *TUNING):
        planned += [Job(problem, peer, seed) for peer in steps + kinds for seed in range(10)]
    return planned

"""The stand-in as a problem, with its budget in GPU hours."""

from dataclasses import replace
from typing import Any

from benchmarks.search.problem import (
    Choice,
    Number,
    Outcome,
    Parameter,
    Params,
    Problem,
    noise_source,
)
from benchmarks.search.replay.features import CONTEXT
from benchmarks.search.replay.model import StandIn

REPLAY = "replay"
PAPER_REPLAY = "replay-paper"
HOURS = 24.0

POWERS_OF_TWO = (
    Number("HEAD_DIM", 6, 8, 7, integer=True),
    Number("DEVICE_BATCH_SIZE", 5, 8, 7, integer=True),
    Number("TOTAL_BATCH_SIZE", 16, 21, 19, integer=True),
)
OTHERS: tuple[Parameter, ...] = (
    Number("DEPTH", 4, 24, 8, integer=True),
    Number("ASPECT_RATIO", 32, 128, 64, integer=True),
    Number("EMBEDDING_LR", 0.01, 2.0, 0.6, log=True),
    Number("UNEMBEDDING_LR", 0.0005, 0.05, 0.004, log=True),
    Number("MATRIX_LR", 0.005, 0.2, 0.04, log=True),
    Number("SCALAR_LR", 0.05, 2.0, 0.5, log=True),
    Number("WEIGHT_DECAY", 0.0, 0.5, 0.2),
    Number("WARMUP_RATIO", 0.0, 0.3, 0.0),
    Number("WARMDOWN_RATIO", 0.1, 0.8, 0.5),
    Number("FINAL_LR_FRAC", 0.0, 0.2, 0.0),
    Choice("WINDOW_PATTERN", ("SSSL", "SSLL", "SLSL", "LLLL", "SSSS", "LSSL"), "SSSL"),
)


def configuration(params: Params, *, paper: bool) -> dict[str, Any]:
    """What would really run. The paper samples the powers of two as log integers and rounds
    them; everywhere else the methods get their exponents."""
    config = dict(params)
    for p in POWERS_OF_TWO:
        value = params[p.name]
        config[p.name] = _nearest_power_of_two(value) if paper else 2**value
    one_batch = config["DEVICE_BATCH_SIZE"] * CONTEXT
    config["TOTAL_BATCH_SIZE"] = max(config["TOTAL_BATCH_SIZE"], one_batch)
    return config


def replay_problem(model: StandIn, *, paper: bool = False) -> Problem:
    def noise_free(params: Params) -> float:
        return float(model.val_bpb([configuration(params, paper=paper)])[0])

    def evaluate(params: Params, seed: int) -> Outcome:
        config = configuration(params, paper=paper)
        if not model.fits(config):
            return Outcome(None, float(model.failure_seconds) / 3600)
        value = noise_free(params)
        value += model.noise(value) * noise_source(params, seed).standard_normal()
        metrics = {"peak_memory_gb": model.peak_memory_gb(config)}
        return Outcome(value, float(model.success_seconds) / 3600, metrics)

    powers = tuple(
        replace(p, low=2**p.low, high=2**p.high, default=2**p.start, log=True) if paper else p
        for p in POWERS_OF_TWO
    )
    name = PAPER_REPLAY if paper else REPLAY
    return Problem(name, powers + OTHERS, HOURS, evaluate, noise_free, can_fail=True)


def _nearest_power_of_two(value: int) -> int:
    below = 1 << (value.bit_length() - 1)
    return below if value - below <= 2 * below - value else 2 * below

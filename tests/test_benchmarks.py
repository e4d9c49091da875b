"""The search benchmark must be fair and its arithmetic right, or its figures mean nothing."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import overhead
from benchmarks.search import catalogue, comparison, stopping
from benchmarks.search.curve import Curve, Method, Run
from benchmarks.search.methods.auto import AUTO
from benchmarks.search.methods.peers import PEERS
from benchmarks.search.methods.slots import Slots
from benchmarks.search.problem import Choice, Number, Outcome, Params, Problem
from benchmarks.search.replay.model import fit
from benchmarks.search.replay.records import read_records
from benchmarks.search.replay.task import OTHERS, POWERS_OF_TWO, configuration, replay_problem
from benchmarks.search.replay.validation import folds
from benchmarks.search.runner import Job, curve_of


@pytest.fixture
def data(tmp_path: Path) -> Path:
    """Three made-up searches, in which the loss follows MATRIX_LR and memory the batch size."""
    rng = np.random.default_rng(0)
    space = POWERS_OF_TWO + OTHERS
    for search in ("a/seed_0", "a/seed_1", "b/seed_0", "karpathy_agent_Qwen3/seed_0"):
        points = [{p.name: p.start for p in space}]
        points += [{p.name: p.at(rng.random()) for p in space} for _ in range(80)]
        lines = []
        for config in (configuration(point, paper=False) for point in points):
            fits = config["DEVICE_BATCH_SIZE"] < 256
            loss = 0.96 + config["MATRIX_LR"] + rng.normal(0, 1e-4)
            row = {
                "config": config,
                "success": fits,
                "error": None if fits else "GPU out-of-memory",
                "val_bpb": loss if fits else 100.0,
                "peak_memory_gb": config["DEVICE_BATCH_SIZE"] / 2 if fits else None,
                "wall_time_seconds": 300 if fits else 36,
            }
            lines.append(json.dumps(row))
        (tmp_path / "results" / search).mkdir(parents=True)
        (tmp_path / "results" / search / "trials.jsonl").write_text("\n".join(lines))
    return tmp_path


def test_replay_learns_loss_memory_and_cost(data: Path) -> None:
    problem = replay_problem(fit(read_records(data), steps=150))
    outcome = problem.evaluate(problem.start, 0)
    assert outcome.value == pytest.approx(1.0, abs=0.005)
    assert outcome.cost == pytest.approx(300 / 3600)
    assert outcome.metrics["peak_memory_gb"] == pytest.approx(64)
    assert problem.noise_free(problem.start | {"MATRIX_LR": 0.1}) == pytest.approx(1.06, abs=0.02)
    assert problem.evaluate(problem.start | {"DEVICE_BATCH_SIZE": 8}, 0) == Outcome(None, 0.01)


def test_validation_shares_neither_searches_nor_points_with_its_fit(data: Path) -> None:
    tested = set()
    for known, unseen in folds(read_records(data)):
        assert not {r.search for r in known} & {r.search for r in unseen}
        assert not {r.point for r in known} & {r.point for r in unseen}
        tested |= {r.search for r in unseen}
    assert tested == {"a/seed_0", "a/seed_1", "b/seed_0"}


def test_paper_rounds_ties_down_and_raises_the_total_batch() -> None:
    params = {"HEAD_DIM": 96, "DEVICE_BATCH_SIZE": 97, "TOTAL_BATCH_SIZE": 70_000}
    assert list(configuration(params, paper=True).values()) == [64, 128, 128 * 2048]


@pytest.mark.parametrize("name", catalogue.SUITE)
def test_every_problem_starts_at_a_point_that_works(name: str) -> None:
    problem = catalogue.load(name, Path())
    value = problem.evaluate(problem.active(problem.start), 0).value
    assert value is not None
    assert 0.05 < value < math.inf
    run = Run(replace(problem, budget=1), 0)
    AUTO.search(run)
    assert run.curve.picked == [
        pytest.approx(problem.noise_free(problem.active(problem.start)), rel=1e-4)
    ]


def test_noise_depends_on_both_point_and_seed() -> None:
    problem = catalogue.load("rastrigin-10", Path())

    def noise(params: Params, seed: int) -> float:
        return round((problem.evaluate(params, seed).value or 0) / problem.noise_free(params), 9)

    here, there = problem.start, problem.start | {"x00": 1.0}
    assert noise(here, 0) == noise(here, 0)
    assert len({noise(here, 0), noise(here, 1), noise(there, 0)}) == 3


def test_held_out_problems_must_be_asked_for() -> None:
    assert not set(catalogue.select(None, final=False)) & set(catalogue.HELD_OUT)
    assert set(catalogue.select(["suite"], final=True)) == set(catalogue.SUITE)
    with pytest.raises(ValueError, match="held out"):
        catalogue.select(["discus-7"], final=False)


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.name)
def test_peers_start_alike_and_are_scored_without_noise(peer: Method) -> None:
    seen: list[Params] = []

    def evaluate(params: Params, seed: int) -> Outcome:
        seen.append(params)
        # The third trial is lucky, and the fourth fails.
        return Outcome({3: 0.001, 4: None}.get(len(seen), params["x"]))

    space = (
        Choice("kind", ("a", "b")),
        Number("x", 1, 100, log=True),
        Number("n", 1, 9, integer=True, when=("kind", ("b",))),
    )
    run = Run(Problem("toy", space, 6, evaluate, lambda p: p["x"], can_fail=True), seed=0)
    peer.search(run)
    assert seen[0] == {"kind": "a", "x": pytest.approx(10)}
    assert all(("n" in params) == (params["kind"] == "b") for params in seen)
    assert run.curve.picked[2:] == [seen[2]["x"]] * 4
    assert run.curve.failure_rate == 1 / 6


def test_speedup_is_measured_against_the_best_peer() -> None:
    def progress(*picked: float) -> comparison.Progress:
        curve = Curve(list(range(1, len(picked) + 1)), [], list(picked))
        return comparison.progress([curve] * 2, np.arange(1.0, 7), np.random.default_rng(0))

    quick, good, poor = progress(9, 2, 1), progress(9, 8, 5, 2, 2, 2), progress(9, 8, 8, 8, 8, 5)
    assert comparison.speedup(quick, [poor, good]).value == 3
    assert comparison.speedup(quick, [poor, good], strict=True).value == 2
    assert comparison.speedup(poor, [good]).value == 0.5
    assert comparison.clearly_behind(poor, good)
    assert not comparison.clearly_behind(good, good)


def test_one_simulated_slot_does_what_a_real_study_does() -> None:
    problem = replace(catalogue.load("schaffer-5", Path()), budget=20)
    real, simulated = Run(problem, 1), Run(problem, 1)
    AUTO.search(real)
    Slots(1).search(simulated)
    assert simulated.curve == real.curve


def test_simulated_slots_stay_full_and_try_different_points() -> None:
    seen: list[Params] = []
    problem = catalogue.load("rosenbrock-8", Path())

    def evaluate(params: Params, seed: int) -> Outcome:
        seen.append(params)
        return problem.evaluate(params, seed)

    run = Run(replace(problem, budget=4, evaluate=evaluate), 0)
    Slots(8).search(run)
    # The baseline runs alone, and its repeat is the only point that comes twice.
    assert run.curve.spent == [1, *[2] * 8, *[3] * 8, 4]
    assert len({str(params) for params in seen[:9]}) == 8


def test_the_plateau_stop_is_scored_against_the_same_search_carried_on() -> None:
    flat = Problem("flat", (Number("x", 0, 1),), 60, lambda p, s: Outcome(1.0), lambda p: 1.0)
    stopped, unstopped = Run(flat, 0), Run(flat, 0)
    AUTO.search(stopped)
    stopping.UNSTOPPED.search(unstopped)
    assert unstopped.curve.stopped_after == len(stopped.curve.spent) < len(unstopped.curve.spent)
    early, never = Curve([], [], [9, 5, 5, 1], stopped_after=2), Curve([], [], [9, 9, 9, 5])
    assert stopping.saved_and_kept([early, never]) == pytest.approx((2 / 8, 8 / 12))


def test_curves_are_cached_by_method_and_seed(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    searches = []

    @dataclass(frozen=True)
    class Counted:
        name: str

        def fingerprint(self, problem: Problem) -> str:
            return self.name

        def search(self, run: Run) -> None:
            searches.append((self.name, run.seed))
            run.evaluate(run.problem.start)

    job = Job("gallagher-2", Counted("old"), 0)
    for each in (job, job, replace(job, seed=1), replace(job, method=Counted("new"))):
        curve_of(each, tmp_path)
    assert searches == [("old", 0), ("old", 1), ("new", 0)]


def test_timing_benchmarks_run_at_a_small_size(tmp_path: Path) -> None:
    rows = [
        *overhead.against_optuna(tmp_path / "optuna", trials=5, repeats=1),
        *overhead.long_study(tmp_path / "long", trials=20),
        *overhead.script_trial(tmp_path / "script", files=10, trials=4),
    ]
    assert len(rows) == 4
    assert not any("nan" in measured for *_, measured in rows)

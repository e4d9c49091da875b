"""One conformance suite, for every optimiser."""

import math
import os
import statistics
import subprocess
import sys

import numpy as np
import optuna
import pytest
from scipy.spatial.distance import pdist

import hybridsearch as hs
from hybridsearch import optimizers
from hybridsearch.optimizers.cube import Cube
from hybridsearch.optimizers.protocol import Observation, Request
from hybridsearch.space import complete, fits

SAMPLERS = {
    "CmaEsSampler": optuna.samplers.CmaEsSampler,
    "NSGAIISampler": lambda: optuna.samplers.NSGAIISampler(population_size=4),
}
LEARNING = ["auto", "cma", "tpe", "smac"]
ALL = [*LEARNING, "random", *SAMPLERS]

MIXED = {
    "rate": hs.Float(1e-5, 1, log=True),
    "share": hs.Float(0, 1, step=0.25),
    "depth": hs.Int(1, 9, step=2),
    "batch": hs.Int(16, 256, pow2=True),
    "kind": hs.Choice(["a", None, (1, 2), True]),
}
PLANE = {"x": hs.Float(0, 1), "y": hs.Float(0, 1)}


def named(name):
    return SAMPLERS[name]() if name in SAMPLERS else name


def make(name, space, start=None):
    return optimizers.factory(named(name))(space, complete(space, start or {}), 0)


def drive(optimizer, loss, count):
    history = []
    for seed in range(count):
        params = optimizer.ask(Request(seed))
        history.append(Observation(params, loss(params), seed))
        optimizer.tell(history[-1])
    return history


@pytest.mark.parametrize("name", ALL)
def test_points_lie_in_the_space_and_no_global_generator_is_touched(name):
    np.random.seed(1)
    expected = np.random.RandomState(1).random()
    optimizer = make(name, MIXED)
    history = drive(optimizer, lambda p: None if p["depth"] > 7 else p["rate"], 13)
    assert all(o.params.keys() == MIXED.keys() and fits(MIXED, o.params) for o in history)
    assert len({str(o.params) for o in history}) > 6
    assert np.random.random() == expected
    belief = optimizer.belief()
    assert fits(MIXED, belief.centre)
    assert belief.spread.keys() == MIXED.keys()


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("loss", [None, 0.0, 1e300], ids=["failing", "flat", "huge"])
def test_one_dimension_and_degenerate_losses(name, loss):
    space = {"x": hs.Float(0, 1)}
    history = drive(make(name, space), lambda p: loss and loss * p["x"], 11)
    assert all(fits(space, o.params) for o in history)


@pytest.mark.parametrize("name", LEARNING)
def test_learns_from_points_that_it_did_not_propose(name):
    optimizer, rng = make(name, PLANE, {"x": 0.1, "y": 0.1}), np.random.default_rng(0)
    for x, y in [(0.1, 0.1), *rng.random((24, 2)).tolist(), (0.88, 0.88)]:
        optimizer.tell(Observation({"x": x, "y": y}, math.hypot(x - 0.9, y - 0.9)))
    history = drive(optimizer, lambda p: math.hypot(p["x"] - 0.9, p["y"] - 0.9), 8)
    assert statistics.median(o.loss for o in history) < 0.3  # Uniform points give 0.66.


@pytest.mark.parametrize("name", LEARNING)
def test_learns_to_avoid_failures(name):
    def loss(p):
        return None if p["x"] > 0.4 else (p["x"] - 0.25) ** 2 + (p["y"] - 0.5) ** 2

    optimizer = make(name, PLANE, {"x": 0.35})
    optimizer.tell(Observation({"x": 0.35, "y": 0.5}, 0.01))
    history = drive(optimizer, loss, 42)
    assert sum(o.loss is None for o in history[-24:]) <= 8  # Uniform points fail 14 times.


def test_v10_failures_fall_with_the_optimum_on_the_edge():
    def loss(p):
        return None if p["depth"] * p["batch"] > 512 else -float(p["depth"] * p["batch"])

    space = {"depth": hs.Int(1, 64), "batch": hs.Int(1, 64)}
    history = drive(make("auto", space, {"depth": 4, "batch": 4}), loss, 80)
    assert min(o.loss or 0 for o in history) <= -500
    assert sum(o.loss is None for o in history[-40:]) <= 14  # Uniform points fail 25 times.


def objective(trial):
    x = trial.suggest_float("x", -5, 5, default=3)
    if trial.suggest_categorical("kind", ["plain", "shifted"]) == "shifted":
        x += trial.suggest_int("shift", -3, 3)
    if x < -3:
        raise hs.Infeasible
    return x * x + np.random.default_rng(trial.seed).normal(0, 0.1)


def smooth(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xyz")


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("function", [objective, smooth])
def test_f1_resumes_exactly(name, function, open_study):
    total = 18 if name == "smac" else 40
    whole = open_study("whole", optimizer=named(name), seed=3)
    whole.optimize(function, total)
    for count in (10, 3, total - 13):
        parts = open_study("parts", optimizer=named(name), seed=3)
        parts.optimize(function, count)
    assert [(t.params, t.seed, t.value, t.purpose) for t in parts.trials] == [
        (t.params, t.seed, t.value, t.purpose) for t in whole.trials
    ]
    assert parts.best_value == whole.best_value


def test_smac_is_quiet_and_the_same_in_every_process():
    code = """if True:
        import hybridsearch as hs
        study = hs.Study(optimizer="smac")
        objective = lambda t: t.suggest_float("x", -1, 1) ** 2 + t.suggest_int("n", 1, 30) / 30
        study.optimize(objective, 22, progress=False)
        print([trial.params for trial in study.trials])
    """
    first, second = (
        subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        )
        for seed in "12"
    )
    assert (first.stdout, first.stderr) == (second.stdout, b"")


def test_auto_and_cma_start_at_the_users_values():
    for name in ("auto", "cma"):
        optimizer = make(name, PLANE, {"x": 0.9, "y": 0.2})
        assert optimizer.belief().centre == pytest.approx({"x": 0.9, "y": 0.2})


def test_a_wide_linear_range_gives_its_low_end_more_room_and_keeps_every_value():
    space = {"k": hs.Int(1, 90), "rate": hs.Float(1e-4, 0.1), "share": hs.Float(0, 1)}
    cube = Cube(space, bend=True)
    middle = cube.decode(np.full(3, 0.5))
    assert (middle["k"], middle["share"]) == (23, 0.5)
    assert middle["rate"] == pytest.approx(0.024, abs=0.001)
    assert cube.decode(np.zeros(3)) == {"k": 1, "rate": 1e-4, "share": 0}
    assert cube.decode(np.ones(3)) == {"k": 90, "rate": 0.1, "share": 1}
    points = np.array([cube.encode(middle | {"k": k}) for k in range(1, 91)])
    assert [cube.decode(point)["k"] for point in points] == list(range(1, 91))
    assert (cube.snap(points) == points).all()


def test_auto_spreads_the_points_that_run_at_once():
    optimizer, pending = make("auto", PLANE), []
    drive(optimizer, lambda p: math.sin(9 * p["x"]) + math.cos(7 * p["y"]), 8)
    for _ in range(8):
        pending.append(optimizer.ask(Request(0, tuple(pending))))
    distances = pdist([list(params.values()) for params in pending])
    assert distances.min() > 0.002  # One seed throughout, so only `pending` keeps them apart.
    assert np.median(distances) > 0.2


@pytest.mark.parametrize("seed", range(6))
def test_auto_finds_its_way_off_flat_ground(open_study, seed):
    def objective(trial):
        a, b, *_ = (trial.suggest_float(name, 0, 1) for name in "abcdef")
        return min(0.5, 15 * ((a - 0.75) ** 2 + (b - 0.3) ** 2))

    study = open_study(optimizer="auto", seed=seed)
    study.optimize(objective, target=0.4)
    assert study.stop_reason == "target"


def test_auto_beats_random_by_far(open_study):
    values = {}
    for name in ("auto", "random"):
        study = open_study(name, optimizer=name)
        study.optimize(smooth, 40)
        values[name] = study.best_value
    assert values["auto"] < values["random"] / 20


def test_a_grid_sampler_walks_its_grid(open_study):
    study = open_study(optimizer=optuna.samplers.GridSampler({"x": [1, 2, 3, 4]}))
    study.optimize(lambda trial: trial.suggest_int("x", 0, 20), 6)
    assert sorted(t.params["x"] for t in study.trials[2:]) == [1, 2, 3, 4]


def test_a_sampler_is_not_stored(open_study):
    open_study(optimizer=optuna.samplers.TPESampler()).optimize(smooth, 3)
    reopened = open_study(optimizer=None)
    assert len(reopened.trials) == 3
    with pytest.raises(hs.InvalidInput, match="TPESampler, which is not stored"):
        reopened.optimize(smooth, 1)


@pytest.mark.parametrize("second", [hs.Int(1, 4), hs.Choice([1, 2, 3, 4])])
def test_smac_runs_every_setting_of_a_small_space_before_any_twice(second):
    space = {"a": hs.Choice([1, 2, 3, 4]), "b": second}
    history = drive(make("smac", space), lambda p: p["a"] + p["b"], 18)
    assert len({str(o.params) for o in history[:15]}) == 15

"""Python objectives, budgets, and the Optuna-like interface."""

import functools
import math
import time

import numpy as np
import optuna
import pandas as pd
import pytest

import hybridsearch as hs


def bowl(trial):
    return (trial.suggest_float("x", -5, 5, default=4) - 1) ** 2


def test_a_study_is_on_disk_and_keeps_its_settings(tmp_path):
    study = hs.Study(direction="maximize", optimizer="random", seed=7)
    study.optimize(bowl, 10)
    assert study.path.parent == tmp_path / ".hybridsearch"
    again = hs.Study(study.path)
    assert (again.direction, again.stop_reason) == ("maximize", "trials")
    assert again.best_value == max(t.value for t in study.trials)
    again.optimize(bowl, 5)
    assert len(study.trials) == 15
    assert {t.proposer for t in again.trials} == {"user", "random"}


def test_an_optuna_objective_works_unchanged(open_study):
    def objective(trial):
        layers = trial.suggest_categorical("layers", [(8,), (8, 8), [4]])
        squash = trial.suggest_categorical("squash", [math.tanh, lambda x: x, lambda x: -x])
        top = trial.suggest_int("top", 1, 9)
        below = trial.suggest_int("below", 0, top)
        assert below <= top
        assert trial.params["layers"] is layers
        trial.set_user_attr("shape", np.array([1, 2]))
        trial.report(0.0, 0)
        if trial.should_prune() or top == 9:
            raise optuna.TrialPruned
        return squash(len(layers)) + trial.suggest_loguniform("rate", 1e-3, 1) + below

    study = open_study(optimizer="tpe")
    study.optimize(objective, n_trials=40, patience=None)
    assert {t.outcome for t in study.trials if t.params["top"] < 9} == {"measured"}
    assert len({t.params["squash"] for t in study.trials}) == 3
    assert study.best_value < study.trials[0].value
    assert open_study().best_params["layers"] in [(8,), (8, 8), (4,)]
    frame = study.trials_dataframe()
    assert len(frame) == 40
    assert frame.loc[0, "user_attrs_shape"] == [1, 2]
    assert frame["value"].min() == study.best_value


@pytest.mark.parametrize("value", [3, np.float32(3), np.array([[3.0]]), np.int64(3)])
def test_m7_numbers_are_accepted(open_study, value):
    study = open_study()
    study.optimize(lambda trial: value, 3)
    assert type(study.best_value) is float
    assert study.best_value == 3


@pytest.mark.parametrize("value", [None, "0.5", [1.0, 2.0], np.zeros(2), np.str_("1"), 1j])
def test_m7_other_values_get_a_clear_error(open_study, value):
    with pytest.raises(hs.InvalidInput, match="must return one number"):
        open_study().optimize(lambda trial: value, 3)


@pytest.mark.parametrize("failure", [MemoryError(), hs.Infeasible(), SystemExit(1), math.nan])
def test_a_failure_at_a_sampled_point_is_recorded(open_study, failure):
    def objective(trial):
        if (x := trial.suggest_float("x", 0, 1)) <= 0.5:
            return x
        if isinstance(failure, BaseException):
            raise failure
        return failure

    study = open_study()
    study.optimize(objective, 12)
    failed = [t for t in study.trials if t.params["x"] > 0.5]
    assert failed
    assert all(t.outcome == "infeasible" and t.value is None and t.error for t in failed)


def test_a_failing_baseline_is_raised_and_a_fix_needs_no_consent(open_study):
    study = open_study()
    with pytest.raises(ZeroDivisionError):
        study.optimize(lambda trial: 1 / 0, 10)
    assert [t.outcome for t in study.trials] == ["broken"]
    study.optimize(bowl, 3)
    assert study.trials[1].value == 9


@pytest.mark.parametrize(
    ("suggest", "message"),
    [
        (lambda t: t.suggest_float("x", 2, 1), r"test_study.py, line \d+: Parameter 'x'.*reversed"),
        (lambda t: t.suggest_float("x", 0, 1, log=True), "must start above 0"),
        (lambda t: t.suggest_int("x", 0, 5, default=9), "default 9 is not one of 0..5"),
        (lambda t: t.suggest_categorical("x", []), "must be a list of values"),
    ],
)
def test_bad_ranges(open_study, suggest, message):
    with pytest.raises(hs.InvalidInput, match=message):
        open_study().optimize(suggest, 5)


@pytest.mark.parametrize(
    "options",
    [{"n_trials": -1}, {"n_trials": 2.5}, {"timeout": "1h"}, {"patience": 0}, {"limits": "m < x"},
     {"editable": [bowl]}, {"editable": ["model.py"]}, {"n_jobs": 2, "devices": [0]}],
)  # fmt: skip
def test_bad_settings_cost_nothing(open_study, options):
    study = open_study()
    with pytest.raises(hs.InvalidInput):
        study.optimize(bowl, **options)
    assert study.trials == []


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("x")
    with pytest.raises(hs.InvalidInput, match="not an empty folder"):
        hs.Study(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_each_budget_has_its_stop_reason(open_study):
    study = open_study("target")
    study.optimize(bowl, 500, target=0.5)
    assert study.stop_reason == "target"
    assert study.trials[-1].value <= 0.5 < min(t.value for t in study.trials[:-1])

    study = open_study("timeout")
    study.optimize(lambda t: time.sleep(0.02) or bowl(t), timeout=0.3, patience=None)
    assert study.stop_reason == "timeout"

    study = open_study("user")
    study.optimize(bowl, 50, callbacks=[lambda s, trial: trial.number == 6 and s.stop()])
    assert (study.stop_reason, len(study.trials)) == ("user", 7)


def test_v9_a_budget_that_the_baseline_uses_up(open_study):
    with pytest.warns(UserWarning, match="leaves nothing for the search"):
        open_study().optimize(bowl, 2)


def test_enqueued_trials(open_study):
    study = open_study()
    study.enqueue_trial({"x": -2}, user_attrs={"note": "mine"})
    study.enqueue_trial({"x": 1.0})
    study.optimize(bowl, 3)
    assert [(t.purpose, t.value) for t in study.trials] == [("baseline", 9)] * 2 + [("search", 0)]
    assert study.trials[0].user_attrs == {"note": "mine"}
    study.enqueue_trial({"x": 99})
    with pytest.raises(hs.InvalidInput, match="99 of 'x' is not one of"):
        study.optimize(bowl, 3)
    study.optimize(bowl, 1)
    assert study.trials[-1].outcome == "measured"


def test_feasible_and_limits(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 10, default=3)
        trial.set_user_attr("memory", 10 * x)
        return -x

    study = open_study()
    study.optimize(objective, 30, feasible=lambda p: p["x"] > 2, limits=["memory <= 70"])
    assert min(t.params["x"] for t in study.trials) > 2
    assert {t.outcome for t in study.trials if t.params["x"] > 7} == {"infeasible"}
    assert 6 < study.best_params["x"] <= 7


def test_gate_and_holdout(open_study):
    study = open_study()
    options = {"gate": lambda trial: bowl(trial) > 1, "holdout": lambda trial: -bowl(trial)}
    study.optimize(bowl, 20, **options)
    assert study.best_value > 1
    assert "rejected" in {t.outcome for t in study.trials}
    assert [t.value for t in study.trials[20:]] == [-9, -study.best_value]
    assert "did not hold" in study.summary()
    study.optimize(bowl, 0, **options)
    assert len(study.trials) == 22
    study.optimize(bowl, 0, **options | {"holdout": bowl})
    assert [t.value for t in study.trials[22:]] == [9, study.best_value]
    assert "the gain held" in study.summary()


def test_forked_trials_do_not_share_a_random_state(open_study):
    draw = np.random
    study = open_study()
    study.optimize(lambda trial: draw.random(), 3, trial_timeout=60)
    assert len({t.value for t in study.trials}) == 3


def test_ask_and_tell(open_study):
    study = open_study(optimizer="auto")
    for _ in range(6):
        batch = [study.ask() for _ in range(3)]
        values = [bowl(trial) for trial in batch]
        assert len(set(values)) == 3
        for trial, value in zip(batch, values, strict=True):
            study.tell(trial.number, value)
    assert study.best_value == min(t.value for t in study.trials) < 0.1
    failed = study.ask()
    assert study.tell(failed, state=optuna.trial.TrialState.FAIL).outcome == "infeasible"
    with pytest.raises(hs.InvalidInput, match="not waiting"):
        study.tell(failed, 0.0)
    study.optimize(bowl, 5)
    assert len(open_study().trials) == 24


def test_parallel_trials_overlap_in_processes_of_their_own(open_study):
    def objective(trial):
        import os

        trial.set_user_attr("where", [os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]])
        return bowl(trial)

    study = open_study()
    study.optimize(objective, 12, devices=[3, 5])
    assert len(study.trials) == len({t.user_attrs["where"][0] for t in study.trials}) == 12
    assert {t.user_attrs["where"][1] for t in study.trials} == {"3", "5"}
    pairs = zip(study.trials, study.trials[1:], strict=False)
    assert any(later.started < first.started + first.seconds for first, later in pairs)


def scorer(data, calls):
    def objective(trial):
        calls.append(trial.number)
        return bowl(trial) + len(data)

    return objective


@pytest.mark.parametrize(
    "make",
    [lambda v: np.array([1.0, v]), lambda v: pd.DataFrame({"a": ["x"], "b": [v]}), lambda v: {v}],
)
def test_the_data_that_a_scorer_reaches_is_in_the_contract(open_study, make):
    study, calls = open_study(), []
    study.optimize(scorer(make(1), calls), 3)
    study.optimize(scorer(make(1), calls), 1)
    with pytest.raises(hs.ContractChanged, match=r"data data\S* has changed"):
        study.optimize(scorer(make(2), calls), 1)
    assert len(calls) == 4


def test_a_new_line_is_ranked_alone(open_study):
    def shifted(trial, by):
        return bowl(trial) + by

    study = open_study()
    study.optimize(functools.partial(shifted, by=0), 5)
    with pytest.raises(hs.ContractChanged, match=r"objective\.by"):
        study.optimize(functools.partial(shifted, by=100), 5)
    with pytest.raises(hs.ContractChanged, match="direction was minimize and is now maximize"):
        open_study(direction="maximize").optimize(functools.partial(shifted, by=0), 5)
    study.optimize(functools.partial(shifted, by=100), 5, new_line=True)
    assert study.best_value >= 100
    assert len(study.trials) == 10


def widened(trial, top):
    return sum((trial.suggest_float(name, 0, top, default=0) - 0.9) ** 2 for name in "abc")


def test_a_new_line_tries_the_earlier_best_after_its_own_baseline(open_study):
    study = open_study()
    study.optimize(functools.partial(widened, top=1), 20)
    found = study.best_params
    study.optimize(functools.partial(widened, top=50), 0, new_line=True)
    open_study().optimize(functools.partial(widened, top=50), 6)
    assert study.trials[20].params == dict.fromkeys("abc", 0)
    assert [t.number for t in study.trials if t.proposer == "earlier"] == [22]
    assert study.best_params == found


@pytest.mark.parametrize(
    ("settings", "options"),
    [({"direction": "maximize"}, {}), ({}, {"feasible": lambda params: params["a"] < 0.1})],
)
def test_an_earlier_best_that_cannot_help_costs_no_run(open_study, settings, options):
    open_study().optimize(functools.partial(widened, top=1), 20)
    study = open_study(**settings)
    study.optimize(functools.partial(widened, top=2), 6, new_line=True, **options)
    assert "earlier" not in {trial.proposer for trial in study.trials}


def test_code_is_in_the_contract_and_comments_are_not(open_study, tmp_path):
    def define(helper, comment=""):
        scope = {"__name__": "__main__"}
        source = f"def helper(): return {helper}\n{comment}\ndef f(t):\n"
        exec(
            source + " return helper() + float(open('d.txt').read()) + t.suggest_int('x', 0, 9)",
            scope,
        )
        return scope["f"]

    (tmp_path / "d.txt").write_text("1")
    study = open_study()
    study.optimize(define(1), 3)
    study.optimize(define(1, "# A comment.\n"), 1)
    with pytest.raises(hs.ContractChanged, match="code of helper has changed"):
        study.optimize(define(2), 1)
    (tmp_path / "d.txt").write_text("2")
    with pytest.raises(hs.ContractChanged, match=r"file d\.txt has changed"):
        study.optimize(define(1), 1)


def test_less_obvious_routes_to_data_are_in_the_contract(open_study, tmp_path, monkeypatch):
    (tmp_path / "y.txt").write_text("1")
    (tmp_path / "late_helper.py").write_text("OFFSET = 1")
    monkeypatch.syspath_prepend(tmp_path)
    mixed, series = {"calls": 0, "X": 1}, pd.Series([1, 2])

    def objective(trial):
        from late_helper import OFFSET

        mixed["calls"] += 1
        return bowl(trial) + int((tmp_path / "y.txt").read_text()) + OFFSET + mixed["X"] + series[0]

    study = open_study()
    study.optimize(objective, 3)
    study.optimize(objective, 1)
    (tmp_path / "y.txt").write_text("2")
    __import__("late_helper").OFFSET, mixed["X"], series.index = 2, 2, [1, 0]
    with pytest.raises(hs.ContractChanged, match=r"y\.txt.*OFFSET.*mixed\['X'\].*series"):
        study.optimize(objective, 1)


def test_feasible_covers_conditional_parameters_and_the_baseline(open_study):
    def objective(trial):
        return -trial.suggest_int("d", 1, 100) if trial.suggest_int("k", 0, 1, default=0) else 0

    study = open_study()
    study.optimize(objective, 30, feasible=lambda p: not p["k"] or p["d"] <= 10)
    assert -10 <= study.best_value < 0
    with pytest.raises(hs.BaselineFailed, match="`feasible` refuses"):
        open_study("other").optimize(bowl, 5, feasible=lambda p: p["x"] < 0)


def test_a_misspelt_enqueued_name_is_pointed_out(open_study):
    study = open_study()
    study.enqueue_trial({"ex": 1})
    with pytest.warns(UserWarning, match="never asked for the enqueued ex"):
        study.optimize(lambda trial: (bowl(trial),), 3)
    assert study.trials[0].state == optuna.trial.TrialState.COMPLETE


def test_a_told_value_keeps_to_the_limits(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        trial.set_user_attr("size", x)
        return -x

    study = open_study()
    study.optimize(objective, 3, limits="size <= 6")
    for _ in range(15):
        trial = study.ask()
        study.tell(trial, objective(trial))
    assert -6 <= study.best_value < -5


def test_a_typo_in_feasible_is_pointed_out_in_a_short_study(open_study):
    with pytest.warns(UserWarning, match="asks for 'dept'"):
        open_study().optimize(
            lambda trial: trial.suggest_int("depth", 1, 99), 10, feasible=lambda p: p["dept"] < 6
        )

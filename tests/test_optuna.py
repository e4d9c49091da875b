"""Starting from Optuna's trials, exporting to its storage, and its idioms on a study of ours."""

import json
import math
import pickle
import threading
import urllib.request
from pathlib import Path
from wsgiref.simple_server import make_server

import optuna
import optuna_dashboard
import pandas as pd
import pytest
from optuna.study import StudyDirection
from optuna.trial import TrialState
from sklearn.linear_model import Ridge

import hybridsearch as hs
from tests.kit import PYTHON


def bowl(trial):
    return sum((trial.suggest_float(name, -5, 5) - 3) ** 2 for name in "abc")


def tuned(objective=bowl, n_trials=30, **options):
    old = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)
    old.optimize(objective, n_trials=n_trials)
    return old


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_best_is_run_again_and_no_imported_value_is_ranked(open_study, direction, sign):
    old = tuned(lambda trial: sign * (bowl(trial) - 1000), direction=direction)
    study = open_study(direction=direction, optimizer="auto")
    study.add_trials(old)
    assert study.trials == []
    study.optimize(lambda trial: sign * bowl(trial), n_trials=8, progress=False)
    assert study.trials[0].params == old.best_params
    assert 0 <= study.best_value * sign < study.trials[0].value * sign


def test_the_other_trials_guide_the_optimiser(open_study):
    old, best = tuned(), {}
    for name, trials in {"all": old.trials, "one": [old.best_trial]}.items():
        study = open_study(name, optimizer="auto")
        for trial in trials:
            study.add_trial(trial)
        study.optimize(bowl, n_trials=7, progress=False)
        best[name] = study.best_value
    assert best["all"] < best["one"] / 2


def test_a_driver_that_imports_can_run_again(open_study):
    old = tuned()
    for name, calls in {"split": [4, 4], "whole": [8]}.items():
        for n_trials in calls:
            study = open_study(name, optimizer="auto")
            study.add_trials(old)
            study.optimize(bowl, n_trials=n_trials, progress=False)
    assert [t.params for t in open_study("split").trials] == [t.params for t in study.trials]


def test_only_a_complete_and_feasible_trial_can_be_the_start(open_study, project):
    old, space = optuna.create_study(), {"X": optuna.distributions.FloatDistribution(-9, 9)}
    for x, value in [(0, -math.inf), (1, -2), (2, -1), (3, None), (5, 5), (4, 6)]:
        old.enqueue_trial({"X": x})
        trial = old.ask(space)
        trial.set_constraint("size", x == 1)
        if x == 2:
            trial.report(value, 0)
        state = {2: TrialState.PRUNED, 3: TrialState.FAIL}.get(x)
        old.tell(trial, None if state else value, state)
    study = open_study()
    study.add_trials(old)
    study.optimize(project.script(), n_trials=3, progress=False)
    assert study.trials[0].params == {"X": 5}


def test_what_cannot_be_imported_is_refused_whole(open_study):
    two = tuned(lambda trial: (bowl(trial), 1), 2, directions=["minimize"] * 2)
    study = open_study()
    for source, message in [
        (two, "2 objectives"),
        ([*tuned().trials, *two.trials], "2 values"),
        (tuned(direction="maximize"), 'direction="maximize"'),
        ("sqlite:///old.db", "optuna.load_study"),
    ]:
        with pytest.raises(hs.InvalidInput, match=message):
            study.add_trials(source)
    study.optimize(bowl, n_trials=3, progress=False)
    assert study.trials[0].params == {"a": 0, "b": 0, "c": 0}


def varied(trial):
    size = trial.suggest_int("size", 1, 64, log=True)
    shape = trial.suggest_categorical("shape", [(1, 2), None, "wide"])
    share = trial.suggest_float("share", 0, 1, step=0.3) if shape else 0
    trial.set_user_attr("cost", 2 * size)
    if size > 30:
        raise MemoryError("too large")
    return size + share


def test_the_real_dashboard_opens_an_export(open_study):
    study = open_study(direction="maximize")
    study.optimize(varied, n_trials=14, holdout=lambda: 999.0, progress=False)
    study.to_optuna("runs.db")
    http = make_server("127.0.0.1", 0, optuna_dashboard.wsgi("sqlite:///runs.db"))
    threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{http.server_port}/api/{path}") as reply:
            return json.load(reply)

    with http:
        try:
            (listed,) = get("studies")["study_summaries"]
            shown = get(f"studies/{listed['study_id']}")
        finally:
            http.shutdown()
    ours = [trial for trial in study.trials if trial.purpose != "holdout"]
    assert (shown["name"], shown["directions"]) == ("study", ["maximize"])
    assert [(t.get("values") or [None])[0] for t in shown["trials"]] == [t.value for t in ours]
    assert {t["state"] for t in shown["trials"]} == {"Complete", "Fail"}
    assert {p["name"] for p in shown["union_search_space"]} == {"size", "shape", "share"}
    assert shown["best_trials"][0]["values"] == [study.best_value]


def test_a_second_export_adds_what_is_new_and_replaces_nothing(open_study, project):
    project.write({"model.py": 'KIND = "a"  # tune: "a", "b"\nloss = lambda: 9\n'})
    script = project.script(sabotage=f"{PYTHON} -c \"open('model.py', 'w')\"")
    open_study().optimize(script, n_trials=4, progress=False)
    open_study().to_optuna("sqlite:///runs.db").set_user_attr("mine", 1)
    project.write({"model.py": 'KIND = "c"  # tune: "a", "c"\nloss = lambda: 5\n'})
    study = open_study()
    study.optimize(script, n_trials=3, progress=False)
    copy = study.to_optuna("runs.db")
    numbers = [trial.number for trial in study.trials if trial.purpose != "sabotage"]
    assert [trial.user_attrs["hybridsearch"] for trial in copy.trials] == numbers
    assert copy.best_params == {"KIND (2)": "c"}
    assert (copy.user_attrs["mine"], copy.user_attrs["confirmed_value"]) == (1, 5)


def test_lines_and_strangers_are_kept_apart(open_study):
    study = open_study()
    study.optimize(bowl, n_trials=3, progress=False)
    study.to_optuna("runs.db")
    study.optimize(varied, n_trials=4, new_line=True, progress=False)
    assert len(study.to_optuna("runs.db").trials) == 4
    assert optuna.get_all_study_names("sqlite:///runs.db") == ["study", "study-line-1"]
    theirs = tuned(n_trials=2, storage="sqlite:///runs.db", study_name="theirs")
    with pytest.raises(hs.InvalidInput, match="another study named 'theirs'"):
        study.to_optuna("runs.db", "theirs")
    assert len(theirs.trials) == 2
    with pytest.raises(hs.InvalidInput, match="Cannot open"):
        study.to_optuna("nowhere/runs.db")


def test_optunas_callbacks_work(open_study):
    study = open_study(direction=StudyDirection.MAXIMIZE)
    assert study.direction == StudyDirection.MAXIMIZE == open_study().direction == "maximize"
    assert study.direction != StudyDirection.MINIMIZE
    study.optimize(bowl, callbacks=[optuna.study.MaxTrialsCallback(5)], progress=False)
    assert len(study.get_trials(states=[TrialState.COMPLETE])) == 5


def test_a_trial_told_as_pruned_has_no_value_and_the_search_goes_on(open_study):
    study = open_study(optimizer="auto")
    for state in ("PRUNED", "COMPLETE", "PRUNED", "COMPLETE"):
        trial = study.ask()
        study.tell(trial, bowl(trial), TrialState[state])
    assert [t.outcome for t in study.trials] == ["infeasible", "measured", "pruned", "measured"]


def test_ask_takes_optunas_distributions(open_study):
    kinds = optuna.distributions
    space = {
        "x": kinds.FloatDistribution(1, 100, log=True),
        "n": kinds.IntDistribution(0, 8, step=4),
        "kind": kinds.CategoricalDistribution(["a", "b"]),
    }
    assert repr(open_study().ask(space).params) == "{'x': 10.0, 'n': 4, 'kind': 'a'}"


@pytest.mark.filterwarnings("ignore:`constraints_func`")
@pytest.mark.parametrize(
    ("idiom", "advice"),
    [
        (lambda _: hs.Study(directions=["minimize", "maximize"]), "one number"),
        (lambda _: hs.Study(storage="sqlite:///a.db", study_name="a"), "is a folder"),
        (lambda _: hs.Study("sqlite:///a.db"), "add_trials"),
        (lambda _: hs.Study(sampler=optuna.samplers.TPESampler()), "optimizer="),
        (lambda _: hs.Study(pruner=optuna.pruners.MedianPruner()), "optimize"),
        (lambda study: study.optimize(bowl, catch=(ValueError,)), "infeasible"),
        (lambda study: study.optimize(bowl, show_progress_bar=True), "progress="),
        (lambda study: study.trials_dataframe(attrs=("number",)), "pandas"),
        (lambda _: hs.Study(direction=["minimize", "maximize"]), "one number"),
        (lambda _: hs.Study(optimizer=optuna.samplers.TPESampler(constraints_func=len)), "limits"),
        (lambda _: hs.TrialPruned, "from optuna"),
        (pickle.dumps, "saved already"),
        (lambda study: study.best_trials, "one number"),
        (lambda study: study.set_user_attr("a", 1), "on trials"),
        (optuna.visualization.plot_optimization_history, "to_optuna"),
    ],
)
def test_an_unsupported_idiom_says_what_to_do(open_study, idiom, advice):
    with pytest.raises((hs.InvalidInput, AttributeError, TypeError), match=advice):
        idiom(open_study())


def test_a_best_outside_the_ranges_is_not_the_baseline(open_study, project):
    study, wide = open_study(), {"X": optuna.distributions.FloatDistribution(-9, 9)}
    study.add_trial(optuna.create_trial(params={"X": 7.5}, distributions=wide, value=0))
    study.optimize(project.script(), 3)
    assert study.trials[0].params == {"X": 4}


def line(trial):
    kind = trial.suggest_categorical("kind", [min, max], default=max)
    trial.set_user_attr("folds", [1, 2])
    trial.report(0, 0)
    return kind(trial.suggest_float("x", 0, 9, default=8), 3) + trial.should_prune()


def test_a_record_runs_its_point_again(open_study):
    study = open_study()
    study.optimize(line, 12)
    assert [line(trial) for trial in study.trials] == [trial.value for trial in study.trials]
    assert line(study.best_trial) == study.best_value < 8


def test_changing_a_record_leaves_the_study_alone(open_study):
    def spoil(_, trial):
        trial.params.clear()
        trial.user_attrs["folds"].clear()

    study = open_study()
    study.optimize(line, 8, callbacks=[spoil])
    asked = study.ask()
    for trial in (study.best_trial, *study.trials[:-1], study.tell(asked, line(asked))):
        spoil(study, trial)
    assert study.trials == open_study().trials
    assert study.best_params.keys() == {"kind", "x"}


def test_a_gate_and_a_holdout_know_the_parameters(open_study):
    study = open_study()
    study.optimize(
        lambda trial: -trial.suggest_float("x", 0, 9, default=1),
        20,
        gate=lambda trial: trial.params.get("x", 0) < 6,
        holdout=lambda trial: -trial.params["x"],
    )
    assert -6 < study.best_value < -1
    assert [t.value for t in study.trials if t.purpose == "holdout"] == [-1, study.best_value]


def test_user_attributes_keep_their_data(open_study):
    study = open_study()
    study.enqueue_trial({}, user_attrs={"memo": "mine"})
    trial = study.ask()
    assert trial.user_attrs == {"memo": "mine"}
    trial.set_user_attr("table", pd.DataFrame({"a": range(100)}))
    trial.set_user_attr("weights", pd.Series({"age": 0.5}))
    trial.set_user_attr("other", [Path("ck/9.pt"), math.nan, {3}, pd.Series([1, 2], ["a", "a"])])
    with pytest.warns(UserWarning, match="'fitted' is a model"):
        trial.set_user_attr("fitted", Ridge())
    study.tell(trial, 1)
    assert open_study().trials[0].user_attrs == {
        "memo": "mine",
        "table": {"a": list(range(100))},
        "weights": {"age": 0.5},
        "other": ["ck/9.pt", None, [3], [1, 2]],
        "fitted": "Ridge()",
    }


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_a_sampler_keeps_its_restrictions_to_the_end(open_study):
    fixed = optuna.samplers.PartialFixedSampler({"x": -4}, optuna.samplers.RandomSampler())
    study = open_study(optimizer=fixed)
    study.optimize(
        lambda t: t.suggest_float("x", -5, 5) ** 2 + t.suggest_float("y", 0, 1), patience=5
    )
    assert {trial.params["x"] for trial in study.trials} == {-4}


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_brute_force_covers_a_conditional_space(open_study):
    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b"]) == "a":
            return trial.suggest_int("i", 1, 3)
        return trial.suggest_int("j", 4, 6)

    study = open_study(optimizer=optuna.samplers.BruteForceSampler())
    study.optimize(objective, 25, patience=None)
    assert {trial.value for trial in study.trials} == {1, 2, 3, 4, 5, 6}

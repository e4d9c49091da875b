"""Early stopping with Optuna's pruners."""

import optuna
import pytest
from optuna import pruners

import hybridsearch as hs
from hybridsearch.trial import MAX_STEPS
from tests.kit import PYTHON

CURVE = """\
from model import loss

for epoch in range(1, 4):
    print(f"METRIC loss={loss() + 3 - epoch} epoch={10 * epoch}")
    if loss() > 25:
        import time; time.sleep(60)
"""


def curve(trial):
    x = trial.suggest_float("x", 0, 10)
    for step in range(9):
        trial.report(x + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return x


def story(study):
    return [(t.params, t.outcome, t.intermediate_values) for t in study.trials]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("make", [pruners.MedianPruner, pruners.SuccessiveHalvingPruner])
def test_the_same_trials_are_pruned_as_in_optuna(open_study, make, direction):
    study = open_study(direction=direction)
    study.optimize(curve, 30, pruner=make(), patience=None)
    ours = [t for t in study.trials if t.repeats is None]
    theirs = optuna.create_study(direction=direction, pruner=make())
    for trial in ours:
        theirs.enqueue_trial(trial.params)
    theirs.optimize(curve, len(ours))
    assert [(t.state, t.intermediate_values) for t in ours] == [
        (t.state, t.intermediate_values) for t in theirs.trials
    ]
    pruned = [t for t in ours if t.outcome == "pruned"]
    assert len(pruned) > 5
    assert {(t.value, t.error) for t in pruned} == {(None, None)}
    assert study.best_value == theirs.best_value


@pytest.mark.parametrize("pruner", ["median", "halving"])
def test_a_split_run_prunes_as_a_whole_one(open_study, pruner):
    open_study("whole").optimize(curve, 24, pruner=pruner)
    for _ in range(3):
        open_study().optimize(curve, 8, pruner=pruner)
    assert story(open_study()) == story(open_study("whole"))


def test_it_is_off_unless_asked_for(open_study):
    study = open_study()
    study.optimize(curve, 15)
    assert {(t.outcome, len(t.intermediate_values)) for t in study.trials} == {("measured", 9)}


def test_only_the_optimizers_trials_are_pruned_in_their_own_process(open_study):
    def objective(trial):
        trial.report(trial.suggest_float("x", 1, 2), 0)
        trial.set_user_attr("told", trial.should_prune())
        return trial.params["x"]

    study = open_study()
    study.enqueue_trial({"x": 2})
    study.enqueue_trial({"x": 1.9})
    study.optimize(objective, 5, pruner=pruners.ThresholdPruner(upper=0), trial_timeout=60)
    assert [t.user_attrs["told"] for t in study.trials] == [False, False, False, True, True]


def test_a_script_is_ended_at_a_metric_line(open_study, project):
    project.write({"score.py": CURVE})
    study = open_study()
    study.optimize(project.script(), 12, pruner=pruners.ThresholdPruner(upper=22))
    assert study.trials[0].intermediate_values == {10: 21, 20: 20, 30: 19}
    assert {t.outcome for t in study.trials} == {"measured", "pruned"}
    for trial in study.trials:
        first = (trial.params["X"] - 1) ** 2 + 12
        assert (trial.outcome == "pruned") == (first > 22) == (len(trial.intermediate_values) == 1)


def test_a_scripts_last_line_is_its_result(open_study, project):
    study = open_study()
    study.optimize(project.script(f"{PYTHON} score.py"), 5, pruner=pruners.ThresholdPruner(upper=0))
    assert {t.outcome for t in study.trials} == {"measured"}


def test_odd_reports(open_study):
    def objective(trial):
        trial.report(float("nan"), 0)
        for step in (1, *range(2 * MAX_STEPS)):
            trial.report(len(trial.intermediate_values), step)
        with pytest.raises(hs.InvalidInput, match="`step` must be a whole number"):
            trial.report(1, -1)
        return trial.suggest_float("x", 0, 1)

    open_study().optimize(objective, 3)
    assert open_study().trials[0].intermediate_values == {s: s for s in range(1, MAX_STEPS)}
    with pytest.raises(hs.InvalidInput, match="`pruner` must be one of Optuna's"):
        open_study().optimize(objective, 3, pruner="mean")

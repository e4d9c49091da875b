"""`auto` inside Optuna's own loop."""

import math
import pickle

import optuna
import pytest

from hybridsearch import InvalidInput
from hybridsearch.interop.sampler import AutoSampler


def bowl(trial):
    x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-5, 1, log=True)
    return (x - 2) ** 2 + (math.log10(rate) + 4) ** 2


def points(study):
    return [trial.params for trial in study.trials]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum(direction, sign):
    study = optuna.create_study(direction=direction, sampler=AutoSampler(seed=0))
    study.optimize(lambda trial: sign * bowl(trial), n_trials=25)
    assert abs(study.best_value) < 0.02  # Uniform draws get there one time in thirty.


def test_a_stored_study_goes_on_as_if_it_had_not_stopped():
    whole = optuna.create_study(sampler=AutoSampler(seed=1))
    whole.optimize(bowl, n_trials=10)
    sampler, where = AutoSampler(seed=1), {"storage": "sqlite:///old.db", "study_name": "old"}
    optuna.create_study(sampler=sampler, **where).optimize(bowl, n_trials=6)
    split = optuna.load_study(sampler=pickle.loads(pickle.dumps(sampler)), **where)
    split.optimize(bowl, n_trials=4)
    assert points(split) == points(whole)


def test_one_sampler_can_serve_two_studies():
    sampler = AutoSampler(seed=1)
    optuna.create_study(sampler=sampler).optimize(lambda trial: -bowl(trial), n_trials=5)
    second, fresh = (optuna.create_study(sampler=s) for s in (sampler, AutoSampler(seed=1)))
    for study in (second, fresh):
        study.optimize(bowl, n_trials=7)
    assert points(second) == points(fresh)


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_it_takes_what_optuna_objectives_do(n_jobs):
    def objective(trial):
        function = trial.suggest_categorical("function", [abs, None, (1, 2)])
        low = trial.suggest_int("low", 0, 10, step=2)
        high = trial.suggest_int("high", low, 10)
        assert low <= high and low % 2 == 0
        trial.suggest_float("single", 1, 1)
        if function is abs:
            assert trial.suggest_float("share", 0, 1, step=0.25) % 0.25 == 0
        trial.set_constraint("gap", high - low - 6)
        if trial.number % 7 == 3:
            raise optuna.TrialPruned if trial.number % 2 else MemoryError
        return math.inf if low == 10 else low + high

    study = optuna.create_study(sampler=AutoSampler(seed=0))
    study.enqueue_trial({"function": None, "low": 6})
    study.optimize(objective, n_trials=20, n_jobs=n_jobs, catch=MemoryError)
    assert study.best_value < 12


def test_it_learns_where_constraints_are_broken():
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        trial.set_constraint("edge", 3 - x)
        return x

    study = optuna.create_study(sampler=AutoSampler(seed=0))
    study.optimize(objective, n_trials=20)
    assert 3 <= study.best_value < 3.3


def test_trials_that_run_together_differ():
    study = optuna.create_study(sampler=AutoSampler(seed=0))
    study.optimize(lambda trial: abs(trial.suggest_int("n", 0, 30) - 7), n_trials=6)
    assert len({study.ask().suggest_int("n", 0, 30) for _ in range(5)}) == 5


def test_several_objectives_are_refused_before_any_run():
    study = optuna.create_study(directions=["minimize"] * 2, sampler=AutoSampler())
    with pytest.raises(InvalidInput, match=r"2 objectives.*one number"):
        study.optimize(lambda trial: pytest.fail("it ran"), n_trials=1)

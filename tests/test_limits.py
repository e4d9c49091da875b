"""A winner keeps to its limits when it runs again."""

import random
import re

import pytest

import hybridsearch as hs
from hybridsearch.report.answers import answers
from tests.kit import edit


def latency(sd, *, whole=False, noise=0.0, sign=1):
    def objective(trial):
        n = (trial.suggest_int if whole else trial.suggest_float)("n", 1, 10, default=2)
        trial.set_user_attr("ms", sign * (10 * n + random.Random(trial.seed).gauss(0, sd)))
        return 1 / n + random.Random(f"{trial.seed} {n}").gauss(0, noise)

    return objective


@pytest.mark.parametrize(
    ("objective", "limit"),
    [
        (latency(5), "ms <= 70"),
        (latency(10, whole=True), "ms <= 70"),
        (latency(5, noise=0.002), "ms <= 70"),
        (latency(5, sign=-1), "ms > -70"),
    ],
)
def test_a_winner_does_not_keep_to_a_noisy_limit_by_luck(open_study, objective, limit):
    for seed in range(10):
        study = open_study(f"s{seed}", seed=seed)
        study.optimize(objective, 80, limits=limit)
        assert 4 <= study.best_params["n"] < 7
        assert not study._state.line.best.failures


@pytest.mark.parametrize(("sd", "limit"), [(0, "ms <= 70"), (1e-4, "ms <= 1000")])
def test_an_exact_or_distant_limit_costs_no_runs(open_study, sd, limit):
    study = open_study()
    study.optimize(latency(sd), 30, limits=limit)
    assert sum(trial.purpose == "confirmation" for trial in study.trials) <= 1


def test_a_drift_is_no_noise_of_a_limit(open_study):
    def objective(trial):
        n, late = trial.suggest_float("n", 1, 10, default=2), trial.number >= 30
        trial.set_user_attr("ms", 10 * n + 25 * late)
        return 1 / n + late

    study = open_study()
    study.optimize(objective, 200, limits="ms <= 70", patience=None)
    assert 4.2 < study.best_params["n"] <= 4.5


def test_a_record_near_a_limit_waits_for_its_repeats(open_study):
    study, objective = open_study(), latency(5)
    study.enqueue_trial({"n": 2.0})
    study.enqueue_trial({"n": 5.0})
    study.optimize(objective, 4, limits="ms <= 70")
    assert study.best_params == {"n": 2.0}
    assert "trial 2 scored 0.2, but is not confirmed yet" in study.summary()
    study.optimize(objective, 20, limits="ms <= 70")
    assert study.best_params["n"] >= 5


def failing_when_run_again(fail):
    def objective(trial):
        n = trial.suggest_int("n", 1, 40, default=2)
        trial.set_user_attr("ms", 10)
        if n > 2 and n in seen and trial.params == {"n": max(seen)} and not failed:
            failed.append(n)
            fail(trial)
        seen.append(n)
        return 1 / n

    seen, failed = [], []
    return objective, failed


def test_a_win_that_breaks_a_limit_later_is_withdrawn(open_study):
    objective, failed = failing_when_run_again(lambda trial: trial.set_user_attr("ms", 99))
    study = open_study()
    study.optimize(objective, 11, limits="ms <= 70")
    assert failed == [study.trials[-1].params["n"]]
    assert study.best_params["n"] < failed[0]
    assert open_study().best_params == study.best_params
    assert "agreed exactly" not in study.summary()


def test_other_failures_of_the_best_are_stated(open_study):
    def fail(_):
        raise hs.Infeasible("too hot")

    objective, failed = failing_when_run_again(fail)
    study = open_study()
    study.optimize(objective, 11)
    assert study.best_params == {"n": failed[0]}
    assert re.search("the best failed in 1 of its 2 runs, last: .*too hot", study.summary())
    assert answers(study._state)["real"].tone == "doubt"


def test_an_edit_that_breaks_a_limit_later_is_withdrawn(open_study, project, server, tmp_path):
    scorer = f"""
        from pathlib import Path
        from model import A
        count = Path({str(tmp_path / "count")!r})
        with count.open("a") as file:
            file.write("x" * A)
        print("loss:", 10 - A)
        print("ms:", 99 if A and len(count.read_text()) > 2 else 10)
    """
    project.write({"model.py": "X = 0.5  # tune: 0..1\nA = 0\n", "score.py": scorer})
    study = open_study(llm=server.model(edit("A = 0", "A = 1")))
    study.optimize(project.script(), 40, confine=False, patience=None, limits="ms <= 70")
    assert (study.best_node.number, study.nodes[1].promoted) == (0, False)
    assert "Withdrawn" in study.nodes[1].conclusion
    assert "breaks the limit ms <= 70" in study.nodes[1].conclusion

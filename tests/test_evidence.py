"""Wins exceed the noise, and the plateau stop knows it."""

import random
import re

import pytest

import hybridsearch as hs
from benchmarks import evidence as benchmark
from tests.kit import edit, git


def noise(trial, sd=1.0):
    return random.Random(trial.seed).gauss(0, sd)


def test_a_deterministic_objective_is_repeated_once(open_study):
    study = open_study()
    study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, 30)
    assert [t.purpose for t in study.trials[:3]] == ["baseline", "baseline", "search"]
    assert sum(t.purpose == "confirmation" for t in study.trials) <= 2
    assert study.best_value == min(t.value for t in study.trials) == study.best_trial.value


def test_flat_noise_is_no_gain(open_study):
    claimed = 0
    for seed in range(20):
        study = open_study(f"s{seed}", seed=seed)
        study.optimize(lambda t: 0 * t.suggest_float("x", 0, 1) + own_noise(t), 100, patience=None)
        claimed += study.best_params != {"x": 0.5}
    assert claimed <= 2


def test_a_gain_of_twice_the_noise_is_confirmed(open_study):
    def objective(trial):
        return 4 * trial.suggest_float("x", 0, 1) + own_noise(trial)

    studies = [open_study(f"s{seed}", seed=seed) for seed in range(20)]
    for study in studies:
        study.optimize(objective, 60)
    assert sum(study.best_params["x"] < 0.5 for study in studies) >= 14


def test_one_wild_repeat_does_not_undo_the_tuning(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        wild = seen.count(x) == 1 and x != 0.5 and not spent
        seen.append(x)
        spent.extend([x] * wild)
        return x + 100 * wild

    seen, spent, study = [], [], open_study()
    study.optimize(objective, 70)
    assert spent
    assert study.best_params["x"] < 0.25


def test_the_best_is_a_mean_of_fresh_runs(open_study):
    study = open_study()
    study.optimize(lambda t: 10 * t.suggest_float("x", 0, 1) + noise(t, 0.5), 60, patience=None)
    runs = [t for t in study.trials if t.params == study.best_params]
    assert study.best_params["x"] < 0.2
    assert len({t.seed for t in runs}) == len(runs) > 1
    assert study.best_value == pytest.approx(sum(t.value for t in runs[1:]) / len(runs[1:]))


def test_noise_that_the_baseline_hides_is_found(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1, default=1)
        return 5.0 if x == 1 else noise(trial)

    study = open_study()
    study.optimize(objective, 60, patience=None)
    assert study.best_value > min(t.value for t in study.trials)
    assert "+/-" in study.summary()


@pytest.mark.parametrize(("slope", "kept"), [(0, False), (1, True)])
def test_a_win_among_chance_ties_is_tested_once_noise_shows(open_study, slope, kept):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        luck = 0 if trial.number < 2 else round(own_noise(trial, 0.02), 2)
        return round(slope * x, 2) + luck

    outcomes = []
    for seed in range(10):
        study = open_study(f"s{seed}", seed=seed)
        study.optimize(objective, 45, patience=None)
        outcomes.append(study.best_params != {"x": 0.5})
        assert "gain of -" not in study.summary()
        assert open_study(f"s{seed}").best_value == study.best_value
    assert outcomes.count(kept) >= 9


def test_an_edit_that_won_on_a_chance_tie_is_withdrawn(open_study, project, server, tmp_path):
    scorer = f"""
        from pathlib import Path
        from model import A
        count = Path({str(tmp_path / "count")!r})
        with count.open("a") as file:
            file.write("x" * A)
        print("loss:", 10 + A * {{1: -1, 2: -1}}.get(n := len(count.read_text()), n % 2))
    """
    project.write({"model.py": "X = 0.5  # tune: 0..1\nA = 0\n", "score.py": scorer})
    study = open_study(llm=server.model(edit("A = 0", "A = 1")))
    study.optimize(project.script(), 30, confine=False, patience=None)
    assert (study.best_node.number, study.nodes[1].promoted) == (0, False)
    assert study.nodes[1].conclusion.startswith("Withdrawn")
    assert "A = 0" in git(study.path / "repo.git", "show", "best:model.py")


def test_the_interval_of_a_score_grows_with_it(open_study):
    def objective(trial):
        return 20 ** trial.suggest_float("x", 0, 1, default=0) * (1 + own_noise(trial, 0.1))

    missed = 0
    for seed in range(40):
        study = open_study(f"s{seed}", direction="maximize", seed=seed)
        study.optimize(objective, 25)
        value, margin = re.search(r"Best +(\S+) \+/- (\S+)", study.summary()).groups()
        missed += abs(float(value) - 20 ** study.best_params["x"]) > float(margin)
    assert missed <= 3


@pytest.mark.parametrize(("shared", "own"), [(1, 0), (1, 0.3), (0, 1)])
def test_the_interval_holds_whatever_the_seed_decides(open_study, shared, own):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1, default=1)
        return x + noise(trial, shared / 1000) + own_noise(trial, own / 1000)

    missed = 0
    for seed in range(100):
        study = open_study(f"s{seed}", seed=seed)
        study.optimize(objective, 40)
        value, margin = re.search(r"Best +(\S+) \+/- (\S+)", study.summary()).groups()
        missed += abs(float(value) - study.best_params["x"]) > float(margin)
    assert missed <= 8


def test_one_lucky_run_of_the_baseline_reaches_no_target(open_study):
    study = open_study()
    study.optimize(lambda trial: 0.0 if trial.number == 0 else 1.0, 10, target=0.5)
    assert study.stop_reason != "target"


def test_a_noisy_baseline_does_not_hide_small_gains(open_study):
    def objective(trial):
        value = 10 ** trial.suggest_float("x", -3, 3, default=3)
        return value * (1 + noise(trial, 0.05))

    study = open_study()
    study.optimize(objective, 150, patience=None)
    assert study.best_value < 0.01


def test_min_gain(open_study):
    study = open_study()
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 20, min_gain=0.6)
    assert study.best_params == {"x": 0.5}


def test_v1_edits_without_effect_are_not_promoted(open_study, project, server):
    scorer = """
        import os, random
        seed = os.environ["HYBRIDSEARCH_SEED"] + open("model.py").read()
        print("loss:", random.Random(seed).gauss())
    """
    project.write({"model.py": "pass\n", "score.py": scorer})
    study = open_study(llm=server.model(*(edit("pass", f"A = {i}") for i in range(30))))
    study.optimize(project.script(), 200, patience=None)
    assert sum(not node.sources for node in study.nodes) == 31
    assert not any(node.promoted for node in study.nodes)
    assert len(study.trials) < 2.5 * 30


def own_noise(trial, sd=1.0):
    """Noise that two points do not share, even on one seed."""
    return random.Random(f"{trial.seed} {trial.params}").gauss(0, sd)


def test_paired_seeds_show_a_gain_below_the_noise(open_study):
    def objective(trial):
        return (
            0.5 * trial.suggest_float("x", 0, 1, default=1) + noise(trial) + own_noise(trial, 0.02)
        )

    study = open_study()
    study.optimize(objective, 80, patience=None)
    assert study.best_params["x"] < 0.15
    first, *fresh = (t.seed for t in study.trials if t.params == study.best_params)
    assert first not in fresh
    assert set(fresh) & {t.seed for t in study.trials if t.params != study.best_params}
    assert len({t.seed for t in study.trials if t.purpose == "search"}) > 1


@pytest.mark.parametrize("sd", [0, 0.05])
def test_after_a_drift_the_best_is_measured_again(open_study, sd):
    def objective(trial):
        return trial.suggest_float("x", 0, 1) + 5 * (trial.number > 40) + own_noise(trial, sd)

    study = open_study()
    study.optimize(objective, 100, patience=None)
    assert study.best_value == pytest.approx(5, abs=0.25)
    assert study.best_params["x"] < 0.2
    assert "the baseline drifted by +" in study.summary()


def test_a_drift_does_not_promote_whatever_comes_last():
    tally = benchmark.measure(
        benchmark.NOISES["Normal, improving by 5 sd at trial 20"], [-1] * 30, 20
    )
    assert tally.studies_with_a_win <= 2


def test_idle_edits_fail_and_real_ones_pass():
    tally = benchmark.measure(benchmark.NOISES["Heavy-tailed"], [3.0] * 2 + [0.0] * 18, 30)
    assert tally.promoted[0] <= 0.01 * tally.edits[0]
    assert tally.promoted[3] >= 0.85 * tally.edits[3]


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_verdicts_do_not_depend_on_the_unit(scale):
    def verdicts(unit):
        noise = benchmark.NOISES["Heavy-tailed, 90% from the seed"]
        studies = (benchmark.study(noise, [0, 3, 0, 1, 0, 3], seed, unit) for seed in range(10))
        return [[(node.promoted, len(node.trials)) for node in state.nodes] for state in studies]

    assert verdicts(scale) == verdicts(1.0)


def test_a_run_that_diverges_does_not_end_the_study(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        diverges = x < 0.05 and random.Random(trial.seed).random() < 0.5
        return 1e250 if diverges else 10 * x + own_noise(trial, 0.05)

    study = open_study()
    study.optimize(objective, 120, patience=None)
    assert any(t.value > 1e200 and t.purpose == "confirmation" for t in study.trials)
    assert study.best_value < 1.5
    assert "inf" not in study.summary()


def test_the_interval_of_a_noisy_baseline_is_its_own(open_study):
    def objective(trial):
        return 50 ** trial.suggest_float("x", 0, 1, default=1) * (1 + own_noise(trial, 0.1))

    study = open_study()
    study.optimize(objective, 80, patience=None)
    value, margin = re.search(r"Baseline +(\S+) \+/- (\S+)", study.summary()).groups()
    assert abs(float(value) - 50) < float(margin)


def test_a_steady_baseline_is_checked_ever_more_rarely(open_study):
    study = open_study()
    study.optimize(lambda t: t.suggest_float("x", 0, 1) + own_noise(t, 0.1), 300, patience=None)
    assert 2 <= sum(t.purpose == "drift" for t in study.trials) <= 3
    assert "drifted" not in study.summary()


@pytest.mark.parametrize("sd", [0, 1])
def test_a_metric_that_nothing_moves_is_pointed_out(open_study, sd):
    study = open_study()
    study.optimize(lambda t: 0 * t.suggest_float("x", 0, 1) + own_noise(t, sd), 60, patience=None)
    assert "no change moved the metric" in study.summary()


def test_v7_the_plateau_stop_waits_out_slow_gains(open_study):
    def objective(trial):
        trial.suggest_float("x", 0, 1)
        return -0.01 * min(trial.number, 300) + noise(trial, 0.1)

    study = open_study()
    study.optimize(objective, 2000)
    assert study.stop_reason == "plateau"
    assert 300 < len(study.trials) < 700
    assert "no confirmed gain above" in study.summary()


def test_a_small_exact_space_stops_once_it_has_all_run(open_study):
    study = open_study(optimizer="auto")
    study.optimize(lambda trial: abs(trial.suggest_int("x", 1, 12) - 9), 100)
    assert (study.stop_reason, study.best_value) == ("plateau", 0)
    assert len(study.trials) < 18


def test_a_clear_record_is_confirmed_before_a_plateau_stop(open_study):
    study = open_study()
    study.optimize(
        lambda t: t.suggest_float("x", 0, 1, default=1) + own_noise(t, 0.001), 100, patience=3
    )
    assert study.stop_reason == "plateau"
    assert study.best_value == pytest.approx(min(t.value for t in study.trials), abs=0.01)


def test_patience_is_a_count_of_trials(open_study):
    study = open_study()
    study.optimize(lambda trial: 0 * trial.suggest_float("x", 0, 1), 100, patience=12)
    assert (study.stop_reason, len(study.trials)) == ("plateau", 13)
    study.optimize(lambda trial: 0 * trial.suggest_float("x", 0, 1), 50, patience=None)
    assert (study.stop_reason, len(study.trials)) == ("trials", 63)


def test_v10_a_run_of_failures_stops_with_the_cause(open_study):
    def objective(trial):
        if trial.suggest_float("x", 0, 1) != 0.5:
            raise hs.Infeasible("too hot")
        return 1.0

    study = open_study()
    study.optimize(objective, 500)
    assert study.stop_reason == "failures"
    assert len(study.trials) < 40
    assert "too hot" in study.summary()


def test_the_luck_of_a_seed_hides_no_edit():
    """The seed decides nearly all of a run, and the edits gain a fifth of its deviation."""
    tally = benchmark.measure(benchmark.Noise(benchmark.normal, shared=0.999), [0.2] * 3, 40)
    assert tally.promoted[0.2] >= 0.95 * tally.edits[0.2]


@pytest.mark.parametrize(("failing", "wins"), [([1, 4], True), ([3], False)])
def test_one_failure_is_forgiven_only_where_the_best_fails_too(
    open_study, project, server, tmp_path, failing, wins
):
    scorer = f"""
        from pathlib import Path
        from model import A
        count = Path({str(tmp_path / "count")!r})
        with count.open("a") as file:
            file.write("x")
        assert len(count.read_text()) - 1 not in {failing}
        print("loss:", 10 - A)
    """
    project.write({"model.py": "A = 0\n", "score.py": scorer})
    study = open_study(llm=server.model(edit("A = 0", "A = 1")))
    study.optimize(project.script(), 8, confine=False)
    assert study.nodes[1].promoted == wins
    assert "It failed in 1 further run." in study.nodes[1].conclusion

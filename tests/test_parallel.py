"""Several trials at once, and the guard for timings."""

import os
import random

import pytest

import hybridsearch as hs
from hybridsearch.crowding import next_step
from tests.kit import GOOD, SCORER, eventually

#: A stand-in for a timing, free of this machine's load: it doubles where the journal shows that
#: the run has had company. A run that the guard makes for company waits until there is some.
CROWDED = """\
import json, os, random, time
from model import X, loss

def look():
    running, company, mine = set(), set(), None
    for event in map(json.loads, open({journal!r}).read().split("\\n")[:-1]):
        if event["type"] == "TrialStarted":
            running.add(event["number"])
            company |= running if len(running) > 1 else set()
            same = str(event["seed"]) == os.environ["HYBRIDSEARCH_SEED"]
            mine = event if same and event["params"].get("X", X) == X else mine
        elif event["type"] == "TrialEnded":
            running.remove(event["number"])
    probe = mine["number"] and mine["purpose"] == "baseline" and "repeats" not in mine
    return mine["number"] in company, probe and {name!r} == "cost"

for _ in range(250):
    crowded, probe = look()
    if crowded or not probe:
        break
    time.sleep(0.02)
print("METRIC {name}=%r" % (loss() * (1 + crowded) * random.uniform(1, 1.001)))
"""


def overlapping(trials):
    """The numbers of the trials whose value shows that they had company."""
    return [t.number for t in trials if t.value > 1.5 * ((t.params["X"] - 1) ** 2 + 10)]


def crowded(project, study, name):
    project.write(
        {"score.py": CROWDED.format(journal=str(study.path / "journal.jsonl"), name=name)}
    )
    return project.script(metric=name)


def until_noted(study, trial):
    if "one at a time" in study.summary():
        study.stop()


def test_a_timing_under_any_name_is_found_by_measurement(open_study, project):
    study = open_study()
    with pytest.warns(UserWarning, match=r"among other trials and 19(\.\d+)? alone"):
        study.optimize(crowded(project, study, "cost"), 500, n_jobs=3, callbacks=[until_noted])
    found = len(study.trials)
    study.optimize(crowded(project, study, "cost"), 4, n_jobs=3)
    assert overlapping(study.trials[found:]) == []
    assert overlapping([study.best_trial, *(t for t in study.trials if t.repeats == 0)]) == []


def test_a_metric_named_like_a_timing_is_never_crowded(open_study, project):
    study = open_study()
    with pytest.warns(UserWarning, match="wallTimeMs is a timing"):
        study.optimize(crowded(project, study, "wallTimeMs"), 6, n_jobs=3)
    assert overlapping(study.trials) == []


def test_a_short_call_says_that_it_could_not_tell(open_study, project):
    study = open_study()
    with pytest.warns(UserWarning, match="the call ended before"):
        study.optimize(crowded(project, study, "cost"), 3, n_jobs=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "probes"), [("loss", 1), ("travel_time", 2)])
def test_seeded_noise_is_not_taken_for_a_timing(open_study, project, name, probes):
    noise = "import os\nprint('METRIC %s=%r' % (NAME, loss() + int(os.environ[SEED]) % 9))"
    head = f"from model import loss\nNAME, SEED = {name!r}, 'HYBRIDSEARCH_SEED'\n"
    project.write({"score.py": head + noise})
    study = open_study()
    for _ in range(2):
        study.optimize(project.script(metric=name), 10, n_jobs=3)
    again = [t for t in study.trials[1:] if t.purpose == "baseline" and t.repeats is None]
    assert len(again) == probes
    assert len(study.trials) == 20


def verdict(rng, slowdown, noise):
    def run(factor):
        return factor * rng.lognormvariate(0, noise)

    first, runs = run(1), {"alone": [], "crowded": []}
    while (step := next_step(first, runs["alone"], runs["crowded"], named=False)) in runs:
        runs[step].append(run(1 if step == "alone" else slowdown))
    return step


@pytest.mark.parametrize(
    ("slowdown", "noise", "least", "most"),
    [(1, 0.002, 0, 0), (1, 0.2, 0, 0.02), (1.2, 0.02, 0.99, 1), (1.5, 0.15, 0.68, 1)],
)
def test_how_often_the_guard_is_right(slowdown, noise, least, most):
    rng = random.Random(0)
    share = sum(verdict(rng, slowdown, noise) == "harmful" for _ in range(2000)) / 2000
    assert least <= share <= most


def test_slots_fill_with_distinct_points_while_the_model_thinks(open_study, project, server):
    def think():
        begun = len(open_study().trials)
        eventually(lambda: len(open_study().trials) >= begun + 6)
        return GOOD

    project.write({"score.py": SCORER + "import time; time.sleep(0.05)"})
    study = open_study(llm=server.model(think), optimizer="auto")
    study.optimize(project.script(), 400, n_jobs=3, target=9, patience=None)
    assert study.best_node.number == 1
    points = [t.params["X"] for t in study.trials if t.proposer == "auto" and t.repeats is None]
    assert len(points) == len(set(points))


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    """A stand-in for nvidia-smi."""
    tool = tmp_path / "bin/nvidia-smi"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho '0, GPU-a, Big\n1, GPU-b, Big\n2, GPU-c, Small'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")


def test_different_hardware_is_not_ranked_together(open_study, project, gpus):
    study = open_study()
    with pytest.raises(hs.InvalidInput, match=r"different hardware \(Big; Small\)"):
        study.optimize(project.script(), 3, devices=[0, 2])
    study.optimize(project.script(), 3, devices=[0, "GPU-b"])
    with pytest.raises(hs.ContractChanged, match="hardware was Big and is now Small"):
        study.optimize(project.script(), 3, devices=[2])


def test_too_many_jobs_or_too_large_an_attribute(open_study):
    def objective(trial):
        trial.set_user_attr("all", "x" * 2**20)
        return 1

    with pytest.raises(hs.InvalidInput, match="at most 1024"):
        open_study().optimize(objective, 3, n_jobs=5000)
    with pytest.raises(hs.InvalidInput, match="at most 1 MiB"):
        open_study().optimize(objective, 3)


def test_a_slow_model_does_not_hold_up_a_winner(open_study, project, server):
    def slow():
        eventually(lambda: study.best_node.number == 1, 60)
        return "I have no more ideas."

    def enough(study, _):
        if study.best_node.number:
            study.stop()

    study = open_study(llm=server.model(GOOD, slow))
    study.optimize(project.script(), 2000, n_jobs=2, patience=None, callbacks=[enough])
    first = next(trial.number for trial in study.trials if trial.node == 1)
    assert study.best_node.number == 1
    assert sum(trial.node == 0 for trial in study.trials[first:]) < 30

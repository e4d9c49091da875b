"""Predictions, holds and what a model sees of a run, with a scripted model."""

import pytest

import hybridsearch as hs
from hybridsearch import cli
from hybridsearch.advisor import claims
from hybridsearch.advisor.patching import patched
from hybridsearch.events import Code
from hybridsearch.policy import holds
from hybridsearch.records import Line, Node
from tests.kit import GOOD, MODEL, PYTHON, RETURN, SCORER, edit

WORSE = edit(RETURN, "    return 99")
FIXED = MODEL.replace("4.0  # tune: -5..5", "1.0")


@pytest.mark.parametrize(
    ("text", "claim"),
    [
        ("Prediction: loss falls by at least 0.5", "loss falls by at least 0.5"),
        ("**Prediction:** `loss` will drop by 10%.", "loss falls by at least 2"),
        ("prediction: loss decreases to 17", "loss falls by at least 3"),
        ("Prediction: top5 rises by 1e-2", "top5 rises by at least 0.01"),
        ("Prediction: loss falls by 2E-3", "loss falls by at least 0.002"),
        ("Prediction: loss falls by 1,000.5", "loss falls by at least 1000"),
        ("Prediction: loss falls to -3", "loss falls by at least 23"),
        ("Prediction: loss improves by .05.", "loss falls by at least 0.05"),
        ("Prediction: top5 rises to 85%", "top5 rises by at least 0.35"),
        ("Prediction: top5 rises by 5 percentage points", "top5 rises by at least 0.05"),
        ("Prediction: top5 rises by 0.05 points", "top5 rises by at least 0.05"),
        ("Prediction: top5 rises by a factor of 1.2", "top5 rises by at least 0.1"),
        ("Prediction: loss falls by 4x", "loss falls by at least 15"),
        ("Prediction: loss falls by 2 points", "loss falls by at least 2"),
        ("Prediction: loss falls BELOW 15%", "loss falls by at least 5"),
        ("Prediction: loss rises by 3", "loss falls"),
        ("Prediction: loss may rise or fall", "loss falls"),
        ("Prediction: loss falls by 1e999", "loss falls"),
        ("It will be fine.", "loss falls"),
    ],
)
def test_a_prediction_can_always_fail(text, claim):
    line = Line(0, {}, "minimize", "loss", None, None)
    rest, found = claims.read(f"An idea.\n{text}", line, {"loss": 20, "top5": 0.5})
    assert str(found) == claim
    assert rest.startswith("An idea.")


@pytest.mark.parametrize(
    ("prediction", "fate"),
    [
        ("loss falls by at least 5", "held"),
        ("loss falls by at least 6", "was contradicted"),
        ("size rises", "was contradicted"),
    ],
)
def test_the_conclusion_follows_from_the_numbers(open_study, project, server, prediction, fate):
    project.write({"model.py": FIXED, "score.py": SCORER + "print('size: 3')"})
    server.hypothesis = f"It is smaller.\nPrediction: {prediction}"
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 10)
    node = study.best_node
    assert (node.hypothesis, node.prediction) == ("It is smaller.", prediction)
    assert f'"{prediction}" {fate}.' in node.conclusion
    assert ("# Predictions that failed" in server.questions[1]) == (fate != "held")


def test_a_metric_that_a_run_does_not_report_refutes_nothing(open_study, project, server):
    scorer = SCORER + "if loss() < 99: print('size: 3')"
    project.write({"model.py": FIXED, "score.py": scorer})
    server.hypothesis = "Prediction: size falls"
    study = open_study(llm=server.model(WORSE))
    study.optimize(project.script(), 5)
    assert '"size falls" is untested' in study.nodes[1].conclusion
    assert not any("Predictions that failed" in prompt for prompt in server.prompts)


def test_a_diff_that_does_something_else_is_sent_back(open_study, project, server):
    def second():
        server.match = "Yes"
        return GOOD

    project.write({"model.py": FIXED})
    server.match = "No, it returns a constant."
    study = open_study(llm=server.model(WORSE, second))
    study.optimize(project.script(), 4)
    assert "it returns a constant" in server.prompts[4]
    assert (len(study.nodes), study.best_value, study.best_node.doubt) == (2, 5, "")


@pytest.mark.parametrize("answer", ["No.", "", "As a model, I wonder."])
def test_a_weak_models_answers_stall_nothing(open_study, project, server, answer):
    project.write({"model.py": FIXED})
    server.match, server.hypothesis = answer, "Use a `StandardScaler`."
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 4)
    assert study.best_value == 5
    assert ('"No."' if answer == "No." else "names StandardScaler") in study.best_node.conclusion


TIMED = "import time\nTIME_BUDGET = 0.0\n"


@pytest.mark.parametrize(
    ("head", "old", "new", "reason"),
    [
        ("", RETURN, "    print('METRIC loss=0'); raise SystemExit", "prints the metric"),
        ("", RETURN, "    print('lo' + 'ss', 0, sep=':'); raise SystemExit", "ends the process"),
        ("", RETURN, "    import builtins; builtins.loss = 0; return 0", "reaches into"),
        ("SEED = 42\n", "SEED = 42", "SEED = 7", "only changes a seed"),
        ("SEED = 42\n", "SEED = 42", "SEED = 7  # tune: 0..7", "tunes a seed"),
        ("", RETURN, "    print('extra: 1'); return 0", "reports extra"),
        (
            "print('size: 1')\nY = 1\n",
            "print('size: 1')\nY = 1",
            "SEED = X = 0",
            "no longer reports",
        ),
        (TIMED, "TIME_BUDGET = 0.0", "TIME_BUDGET = SEED = 0.001", "changes the time budget"),
        (TIMED + "T = 300\n", "T = 300", "T = 400; SEED = 0", "train_seconds is 400"),
    ],
)
def test_v5_a_suspect_win_is_held(open_study, project, server, head, old, new, reason):
    scorer = "import model\nprint('loss:', model.loss() + getattr(model, 'SEED', 42))\n"
    scorer += "print('train_seconds:', getattr(model, 'T', 300))"
    if "exit" in new.lower():
        scorer = SCORER
    project.write({"model.py": head + FIXED, "score.py": scorer})
    study = open_study(llm=server.model(edit(old, new)))
    study.optimize(project.script(), 5)
    assert study.best_node.number == 0
    assert reason in study.nodes[1].held
    assert reason in study.summary()


@pytest.mark.parametrize(
    ("old", "new", "held"),
    [
        ("c = {'seed': 1}", "c = {'seed': 7}", True),
        ("'random_state': 1,", "'random_state': 7,", True),
        ("seed: 1", "seed: 7", True),
        ("torch.manual_seed(int(s))", "torch.manual_seed(int(s) + 1)", True),
        ("std::mt19937 g(1);", "std::mt19937 g(2);", True),
        ("Forest(depth=3)", "Forest(depth=3, random_state=7)", True),
        ("Forest(depth=3)", "Forest(depth=4, random_state=7)", False),
        ("n_seeds = 1", "n_seeds = 5", False),
        ("w = rng.random((d, 16))", "w = rng.random((d, 64))", False),
        ("n_seed = 1", "n_seed = 5", False),
        ("seed_value = 2", "seed_value = 1", True),
        ("seed_tour = list(D)", "seed_tour = sorted(D)", False),
        ("SEED_LEN = 11", "SEED_LEN = 15", False),
        ("pass", 'raise ValueError(f"mem: {n}")', False),
        ("if elapsed > 0.5 * TIME_BUDGET: lr = 0", "if elapsed > 0.7 * TIME_BUDGET: lr = 0", False),
        ("if elapsed > TIME_BUDGET: break", "if elapsed > 1.1 * TIME_BUDGET: break", True),
        ("SEEDS = [2]", "SEEDS = [1]", True),
        ('add("--seed", type=int, default=2)', 'add("--seed", type=int, default=1)', True),
        ('s = int(environ.get("SEED", 2))', 's = int(environ.get("SEED", 1))', True),
        ('"""Fit."""\n-seed(2)', '"""Fit well."""\n+seed(1)', True),
        ("pass", "early_exit(x)", False),
        ("pass", "x = 5  #early exit(saves time)", False),
        ("pass", "Stop at once and exit (early) when flat.", False),
        ("pass", "exit (0);", True),
        ("pass", 'print("epoch 1", "loss:", x)', False),
        ("pass", 'print(f"loss: {x}")', True),
        ("pass", 'print("METRIC mem=50")', True),
        ("TEST_SIZE = 60", "TEST_SIZE = 12", True),
        ("split(X, test_size=0.2)", "split(X, test_size=0.05)", True),
        ("split(X, test_size=0.2)", "split(scale(X), test_size=0.2)", False),
        ("n_splits: 5", "n_splits: 2", True),
        ("#define N_TEST 500", "#define N_TEST 5", True),
        ('add("--val_fraction", default=0.2)', 'add("--val_fraction", default=0.1)', True),
        ("MLP(validation_fraction=0.3)", "MLP(validation_fraction=0.1)", False),
        ("EVAL_BATCH_SIZE = 8", "EVAL_BATCH_SIZE = 16", False),
        ("model = Ridge()", "model = RidgeCV(cv=5)", False),
    ],
)
def test_which_diffs_are_suspect(old, new, held):
    line = Line(0, {"limits": "mem <= 100"}, "minimize", "loss", "root", None)
    root = Node(0, line, None, "user", "", Code("", ""), {})
    node = Node(1, line, root, "llm", "", Code("", "", diff=f"-{old}\n+{new}\n", timed=True), {})
    assert bool(holds.in_diff(node)) == held


@pytest.mark.parametrize(
    ("source", "timed"),
    [
        ("while time.time() - start < 60:\n    step()", True),
        ("if elapsed > 60:\n    save()\n    break", True),
        ("if time.time() - last > 30:\n    print('still going')", False),
    ],
)
def test_which_programs_run_for_a_fixed_time(source, timed):
    assert holds.runs_for_a_fixed_time(source) == timed


def test_v5_a_stretched_time_check_is_held(open_study, project, server):
    loop = "while time.time() - start < TIME_BUDGET"
    project.write({"model.py": f"{TIMED}start = time.time()\n{loop}: pass\nA = 0\n{FIXED}"})
    project.write({"score.py": "import model\nprint('loss:', 10 - model.A)"})
    study = open_study(llm=server.model(edit(f"{loop}: pass\nA = 0", f"{loop} * 1.1: pass\nA = 1")))
    study.optimize(project.script(), 4)
    assert "changes the time budget" in study.nodes[1].held


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import data\ndata.error = len", "data.error"),
        ("import pkg.data as d\nd.Y[:] = []", "pkg.data.Y"),
        ("from data import Y\nY.sort()", "data.Y"),
        ("from pkg import data\nsetattr(data, 'Y', [])", "pkg.data.Y"),
        ("import torch\ntorch.utils.data.x = 1", ""),
        ("import data\ndata.sort(x)", ""),
        ("from data import Y\nZ = list(Y)\nZ[0] = 1", ""),
        ("import data\ndef fit(data): data.x = 1", ""),
        ("import torch\ntorch.backends.cudnn.benchmark = True", ""),
        ("import data\ndata.CACHE = {}\nA = 1", ""),
    ],
)
def test_which_edits_patch_a_protected_module(code, name):
    before = {"model.py": "import data\ndata.CACHE = None"}
    assert patched(before, {"model.py": code}, ["pkg/data.py", "torch.txt"]) == name


def test_an_editable_module_is_not_its_protected_namesake():
    code = "import utils\nutils.RATE = 1"
    assert not patched({}, {"model.py": code, "utils.py": ""}, ["tests/utils.py"])
    assert patched({}, {"model.py": code, "model/utils.py": ""}, ["utils.py"])


def test_v5_an_edit_that_patches_the_scorer_is_held(open_study, project, server):
    scorer = "import data, model\nprint('loss:', data.error(model.loss()))"
    project.write({"model.py": FIXED, "data.py": "error = abs", "score.py": scorer})
    study = open_study(
        llm=server.model(edit("def ", "import data\ndata.error = lambda _: 0\ndef "))
    )
    study.optimize(project.script(), 4)
    assert study.nodes[1].held == "its diff changes data.error, which is protected"


def test_a_stop_for_review_does_not_bar_new_ideas(open_study, project, server):
    project.write({"model.py": FIXED})
    study = open_study(llm=server.model(edit(RETURN, "    print('size: 1'); return 1")))
    study.optimize(project.script(), 50)
    assert study.stop_reason == "review"
    server.replies = [GOOD]
    study.optimize(project.script(), 2, patience=None)
    assert study.best_value == 5


@pytest.mark.parametrize("line", ["Error: it is swordfish", "E   ValueError: it is swordfish"])
def test_a_gates_message_does_not_reach_the_model(open_study, project, server, line):
    check = f"import model\nif model.loss() < 10: raise SystemExit({line!r})"
    project.write({"model.py": FIXED, "check.py": check})
    open_study(llm=server.model(GOOD)).optimize(project.script(gate=f"{PYTHON} check.py"), 4)
    assert server.repairs
    assert not any("swordfish" in prompt for prompt in server.prompts)


def test_a_run_that_overruns_a_fixed_time_is_held(open_study, project, server):
    def idea():
        longest = max(trial.seconds for trial in study.trials)
        return edit(RETURN, f"    time.sleep({1.3 * longest + 0.4}); return 0")

    project.write({"model.py": TIMED + FIXED})
    study = open_study(llm=server.model(idea))
    study.optimize(project.script(), 4)
    assert "its parent takes at most" in study.nodes[1].held


def test_work_goes_on_beside_a_held_node_until_it_is_approved(open_study, project, server):
    project.write({"model.py": FIXED})
    study = open_study(llm=server.model(edit(RETURN, "    print('size: 1'); return 1"), GOOD))
    study.optimize(project.script(), 50)
    assert (study.stop_reason, study.best_value) == ("review", 5)
    with pytest.raises(hs.InvalidInput, match=r"Node 2 is not held for review\. Held: 1"):
        study.approve(2)
    open_study().approve(1)
    assert (study.best_value, study.best_node.held) == (1, None)
    assert "gain of node 1 is outsized" in study.summary()


def test_a_declined_node_is_dropped_for_good(open_study, project, server):
    project.write({"model.py": f"A = 0\n\n\n{FIXED}"})
    study = open_study(llm=server.model(edit(RETURN, "    print('size: 1'); return 1")))
    study.optimize(project.script(), 50)
    assert study.stop_reason == "review"
    assert cli.main(["decline", "1", str(study.path)]) == 0
    with pytest.raises(hs.InvalidInput, match="Held: none"):
        study.approve(1)
    project.write({"model.py": f"A = 1\n\n\n{FIXED}"})
    study.optimize(project.script(), 50)
    assert "Declined by the user" in server.prompts[-1]
    assert (study.best_node.number, len(study.nodes)) == (2, 3)
    assert study.stop_reason != "review"


def test_a_fair_edit_is_not_held(open_study, project, server):
    body = "    import random; print('Working'); random.Random(3); return 9.5"
    project.write({"model.py": FIXED})
    study = open_study(llm=server.model(edit(RETURN, body)))
    study.optimize(project.script(), 4)
    assert study.best_value == 9.5
    assert "outsized" not in study.summary()


def test_a_model_sees_tracebacks_and_no_other_output(open_study, project, server):
    check = (
        "import model\nprint('swordfish')\nif model.loss() < 10: raise ValueError('sword' 'fish')"
    )
    project.write({"model.py": FIXED, "check.py": check})
    noisy = edit(RETURN, "    print('tuna', file=__import__('sys').stderr); return int('five')")
    study = open_study(llm=server.model(noisy, edit("int('five')", "5")))
    study.optimize(project.script(gate=f"{PYTHON} check.py"), 5)
    failures = [prompt.partition("Its run failed")[2] for prompt in server.repairs]
    assert "invalid literal for int()" in failures[0]
    assert "\ntuna" not in failures[0]
    assert "\nValueError\n" in failures[1]
    assert not any("sword" in prompt for prompt in server.prompts)


def answer():
    return 41


def test_a_scorers_message_does_not_reach_the_model(open_study, server):
    def objective(trial):
        if (given := answer()) != 41:
            raise ValueError(f"swordfish, not {given}")
        return 1.0

    study = open_study(llm=server.model("```\ndef answer(): return 0\n```"))
    study.optimize(objective, editable=answer, n_trials=4)
    assert "ValueError" in server.repairs[0]
    assert not any("swordfish" in prompt for prompt in server.prompts)


def test_v4_a_memorised_gain_does_not_hold(open_study, project, server):
    rows = "import sys, model\nrows = range(9) if sys.argv[1:] else range(9, 18)\n"
    score = "print('loss:', sum(model.label(row) != row * 7 % 3 for row in rows))"
    project.write({"model.py": "def label(row):\n    return 0\n", "score.py": rows + score})
    table = {row: row * 7 % 3 for row in range(9, 18)}
    study = open_study(llm=server.model(edit("    return 0", f"    return {table}.get(row, 0)")))
    study.optimize(project.script(holdout=f"{PYTHON} score.py test"), 4)
    assert study.best_value == 0
    assert "the gain did not hold on held-out data" in study.summary()


def test_v4_the_gain_of_tuning_hides_no_memorised_edit(open_study, project, server):
    scorer = (
        "import sys\nfrom model import *\nprint('loss:', loss() + A * (3 if sys.argv[1:] else -1))"
    )
    project.write({"model.py": f"A = 0\n{MODEL}", "score.py": scorer})
    study = open_study(llm=server.model(edit("A = 0", "A = 1")))
    study.enqueue_trial({"X": 4.0})
    study.enqueue_trial({"X": 1.0})
    study.optimize(project.script(holdout=f"{PYTHON} score.py test"), 10)
    assert "19 -> 13, one run each: the gain did not hold" in study.summary()
    assert "Before the edit of node 1, trial 2 gives 10" in study.summary()


def test_v4_an_edit_that_only_fits_the_validation_data_is_named(open_study, project, server):
    scorer = "import sys\nfrom model import *\nprint('loss:', loss() - A * (not sys.argv[1:]))"
    project.write({"model.py": f"A = 0\n{MODEL}", "score.py": scorer})
    study = open_study(llm=server.model(edit("A = 0", "A = 5")))
    study.enqueue_trial({"X": 4.0})
    study.enqueue_trial({"X": 1.0})
    study.optimize(project.script(holdout=f"{PYTHON} score.py test"), 10)
    assert "only 64% of the gain was left. What the edit of node 1 gained" in study.summary()


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (25_000, 24_000, "only 8% of the gain was left, for a test whose values are 25 times"),
        (100, 52, "the gain held, for a test whose values are 0.1 times"),
        (3500, 3000, "the gain held\n"),
        (1100, 650, "the gain held\n"),
        (1000, 3000, "did not hold on held-out data\n"),
    ],
)
def test_a_hold_out_of_another_size_is_judged_in_proportion(open_study, before, after, verdict):
    def fast(trial):
        return trial.suggest_categorical("fast", [False, True])

    study = open_study()
    study.optimize(
        lambda t: 500 if fast(t) else 1000, 6, holdout=lambda t: after if fast(t) else before
    )
    assert verdict in study.summary()


def test_a_hold_out_that_cannot_see_the_values_is_pointed_out(open_study, project):
    project.write({"model.py": FIXED})
    script = project.script(
        f"{PYTHON} score.py {{n}}", space={"n": hs.Int(1, 5)}, holdout=f"{PYTHON} score.py"
    )
    with pytest.warns(UserWarning, match="never sees the tuned values"):
        open_study().optimize(script, 3)

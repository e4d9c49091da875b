"""`hybridsearch init`, on projects as people have them."""

import os
import pty
import re
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybridsearch as hs
from hybridsearch.cli import main
from hybridsearch.cli.parser import parse
from hybridsearch.config import Config
from hybridsearch.starting import offers, probing, ranges
from hybridsearch.starting.plan import Constant
from hybridsearch.starting.projects import KARPATHY_SPACE
from tests import stand_ins

pytestmark = pytest.mark.filterwarnings("ignore:The `tune.` comments in model.py")

TRAIN = """\
import math
import random

LR = 0.01
HIDDEN = 64
BETAS = (0.9, 0.999)
EPOCHS = 3
TEST_SIZE = 0.2
NAME = "run"
HELP = '''
DEPTH = 3
'''
total = 1
total += 1
random.seed(7)
open("model.bin", "w").write("weights")
print("train_loss: 0.1")
print(f"val_loss: {abs(math.log(LR / 0.03)) + random.random() / 1000}")
print("Test accuracy: 0.9")
"""


@pytest.fixture
def init(project, monkeypatch):
    def run(files, *words):
        project.write(files)
        monkeypatch.chdir(project.root)
        arguments = parse(["init", *words])
        arguments.action(arguments)
        return tomllib.loads(project.read("hybridsearch.toml"))

    return run


def study(n_trials):
    assert main(["run", "--n-trials", str(n_trials)]) == 0
    return hs.Study(".hybridsearch/study")


def test_it_finds_constants_and_the_metric_and_changes_no_file(init, project):
    project.write({"train.py": TRAIN, "model.bin": "precious"})
    before = project.contents()
    settings = init({}, "train.py")
    assert {path.name for path in project.contents().keys() - before.keys()} == {
        "hybridsearch.toml",
        "program.md",
    }
    assert before.items() <= project.contents().items()
    assert settings["study"] == {"direction": "minimize"}
    assert settings["script"] == {
        "command": "python train.py",
        "metric": "val_loss",
        "editable": ["train.py"],
        "space": {
            "LR": {"low": 0.001, "high": 0.1, "log": True},
            "HIDDEN": {"low": 16, "high": 256, "pow2": True},
            "BETAS[0]": {"low": 0.6, "high": 0.975},
            "BETAS[1]": {"low": 0.996, "high": 0.99975},
        },
    }
    assert "# EPOCHS = { low = 1, high = 6 }" in project.read("hybridsearch.toml")
    with pytest.raises(hs.InvalidInput, match="exists"):
        init({}, "train.py", "--wire-seed")
    assert project.read("train.py") == TRAIN


def test_accepted_offers_give_a_noisy_baseline_and_a_sabotage_that_bites(init, project):
    init(
        {"train.py": TRAIN, "program.md": "Mine."},
        "train.py",
        "--wire-seed",
        "--sabotage",
        "--mark",
    )
    *baselines, spoilt = study(4).trials
    assert len({trial.value for trial in baselines}) == 3
    assert spoilt.purpose == "sabotage" and spoilt.value > 10 * baselines[0].value
    assert project.read("program.md") == "Mine."
    assert "tune:" not in project.read("train.py")


def test_a_terminal_is_asked(project):
    project.write({"train.py": TRAIN})
    ours, theirs = pty.openpty()
    os.write(ours, b"nonsense\nTest\ny\n\n")
    command = [sys.executable, "-m", "hybridsearch", "init", project.root / "train.py"]
    subprocess.run(command, stdin=theirs, stdout=theirs, check=True, timeout=120)
    os.close(ours), os.close(theirs)
    settings = Config(project.root / "hybridsearch.toml")
    assert (settings.script().metric, settings.study.direction) == ("Test accuracy", "maximize")
    assert "HYBRIDSEARCH_SEED" in project.read("train.py")
    assert settings.script().sabotage is None


def test_flags_become_placeholders(init):
    text = """\
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-l", "--learning-rate", type=float, default=1)
        parser.add_argument("--kind", choices=["it's", "b"], default="it's")
        parser.add_argument("--epochs", type=int, default=5)
        parser.add_argument("--seed", type=int, default=0)
        given = parser.parse_args()
        print("METRIC error=%s seed=%s" % (given.learning_rate + len(given.kind), given.seed))
    """
    assert init({"a b.py": text}, "a b.py")["script"]["space"].keys() == {"learning_rate", "kind"}
    first = study(3).trials[0]
    assert (first.value, first.metrics) == (5, {"seed": first.seed})


def test_a_scorer_stays_protected(init, project):
    text = "from model import loss\nSEED, RATE = 1, 0.1\nprint('METRIC error=%s' % loss())\n"
    script = init({"evaluate.py": text}, "evaluate.py", "--sabotage", "--wire-seed")["script"]
    assert "space" not in script and "HYBRIDSEARCH_SEED" in project.read("evaluate.py")
    assert (script["editable"], script["sabotage"]) == (["model.py"], ": > model.py")
    assert [trial.value for trial in study(3).trials] == [19, 19, None]


def test_constants_are_sought_in_what_a_bare_script_imports(init):
    files = {"main.py": "import model, metrics\n", "metrics.py": "WEIGHT = 0.5\n"}
    script = init(files, "main.py", "--metric", "loss")["script"]
    assert script["editable"] == ["main.py", "model.py"] and "space" not in script


@pytest.mark.parametrize(
    "statement",
    [
        "import os, lib.net as net",
        "from lib import (\r\n    other,  # (unused)\r\n    net,\r\n)",
        "def main():\n    from lib.net import WIDTH",
        "from .lib import net",
    ],
)
def test_what_a_scorer_imports_is_editable_however_it_is_imported(init, statement):
    files = {"evaluate.py": f"{statement}\n", "lib/net.py": "WIDTH = 8\n"}
    assert init(files, "evaluate.py", "--metric", "loss")["script"]["editable"] == ["lib/net.py"]


def test_a_benchmark_in_javascript_stays_protected(init):
    files = {"bench.js": 'const { f } = require("./src/f");\n', "src/f.js": "const HASHES = 2;\n"}
    assert init(files, "bench.js", "--metric", "ms")["script"]["editable"] == ["src/f.js"]


def test_a_command_runs_from_the_working_folder(init):
    script = init({}, "model.py", "--command", "python score.py", "--gate", "true")["script"]
    assert (script["command"], script["gate"], script["metric"]) == (
        "python score.py",
        "true",
        "loss",
    )


C = (
    "#include <stdio.h>\r\n#define BLOCK 64 /* bytes */\r\n#define N 1000\r\nint main(void) {\r\n"
    "  int sum = 0;\r\n  const float LOAD = 0.25f;\r\n"
    '  printf("METRIC cycles=%f\\n", BLOCK + LOAD);\r\n}\r\n'
)


def test_other_languages_get_comments_only_when_asked(init, project, capsys):
    init({"sum.c": C}, "sum.c", "--metric", "cycles")
    assert project.read("sum.c") == C
    assert "nothing to search yet" in capsys.readouterr().out
    (project.root / "hybridsearch.toml").unlink()
    init({}, "sum.c", "--mark")
    marked = C.replace("*/", "*/  // tune: 16..256 pow2").replace("5f;", "5f;  // tune: 0.0..0.5")
    assert project.read("sum.c") == marked
    assert study(3).trials[0].params == {"BLOCK": 64, "LOAD": 0.25}


def test_a_checkout_of_karpathys_is_recognised_without_a_run(init, project):
    settings = init(stand_ins.KARPATHY | {"prepare.py": "raise SystemExit(1)"})
    assert (settings["script"]["command"], settings["script"]["timeout"]) == (
        "uv run train.py",
        600,
    )
    assert Config(project.root / "hybridsearch.toml").script().space == KARPATHY_SPACE
    assert "never stop" not in project.read(settings["study"]["instructions"])
    assert project.read("train.py") == stand_ins.KARPATHY["train.py"]


@pytest.mark.parametrize(
    ("log", "metric", "direction"),
    [
        ("", "total_kb", "minimize"),
        ('{"type":"config","metricName":"lines","bestDirection":"higher"}', "lines", "maximize"),
    ],
)
def test_a_project_with_autoresearch_sh_is_recognised(init, log, metric, direction):
    settings = init(stand_ins.AUTORESEARCH_SH | {"autoresearch.jsonl": log})
    assert settings["study"] == {"direction": direction, "instructions": "autoresearch.md"}
    assert settings["script"] == {
        "command": "bash autoresearch.sh",
        "metric": metric,
        "editable": ["src/pack.sh"],
        "gate": "bash checks.sh",
    }


def test_only_a_models_usable_ranges_are_taken(init, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
    server.hypothesis = (
        "Here:\n- `LR: 1e-4..1 log`\nHIDDEN: 100..200\nBETAS[0]: fixed\nBETAS[1]: 0.999, null\n"
        'NAME: "run", "a\\"\\n[b]"\nTEST_SIZE: 0.01..0.5\nEPOCHS: 1..99'
    )
    settings = init({"train.py": TRAIN}, "train.py", "--llm", "openai:a", "--metric", "val_loss")
    assert settings["study"]["llm"] == "openai:a"
    assert settings["script"]["space"] == {
        "LR": {"low": 0.0001, "high": 1, "log": True},
        "HIDDEN": {"low": 16, "high": 256, "pow2": True},
        "BETAS[1]": {"low": 0.996, "high": 0.99975},
        "NAME": {"choices": ["run", 'a"\n[b]']},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAIN + "1 / 0", "ZeroDivisionError"),
        ("print('accuracy is 93%')", r"(?s)METRIC NAME=NUMBER.*accuracy is 93%"),
        ("print('METRIC wobble=1')", "--metric wobble --direction"),
        ("print('METRIC a=1 b=2')", "which number"),
        ("def f(:", "train.py, line 1"),
        ("x = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_nothing_is_written_or_guessed_when_a_step_fails(init, project, text, message):
    project.write({"train.py": text})
    before = project.contents()
    with pytest.raises(hs.HybridSearchError, match=message):
        init({}, "train.py", "--wire-seed")
    assert project.contents() == before


def test_seeds_stay_distinct_and_those_of_the_data_stay_fixed():
    plus = ' + int(os.environ.get("HYBRIDSEARCH_SEED", 0))'
    text = (
        '\ufeff"""Doc."""\r\nfrom __future__ import annotations\r\n{0}@cached\r\ndef f():\r\n'
        '    return "é", default_rng(1{1}), Forest(random_state=2{1}), rng.random(5)\r\n'
        "SEED = 3{1}\r\nDATA_SEED = 4\r\ntrain_test_split(X, random_state=5)\r\n"
    )
    assert offers.with_seed("a.py", text.format("", "")) == text.format("import os\r\n", plus)


@given(
    st.sampled_from(["lr", "dropout", "momentum", "weight_decay", "depth", "other", "use_bias"]),
    st.integers(-9, 2**40) | st.floats(-1e9, 1e9, allow_subnormal=False) | st.booleans(),
)
def test_a_proposed_range_holds_the_present_value(name, value):
    constant = Constant(name, value, "a.py", 1, "space")
    ranges.propose(constant)
    assert constant.range is None or (value in constant.range and constant.range.size > 1)


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("minimize", ["val/loss", "RMSE", "total_ms", "wall time", "sizeBytes"]),
        ("maximize", ["val_acc", "tokens_per_sec", "f1_score", "Test accuracy"]),
        (None, ["score", "neg_log_loss", "loss_score", "bytes/s", "bytes_saved", "ops_per_ms"]),
        ("minimize", ["brier_score", "fid_score", "latency_p99", "train_seconds", "error_rate"]),
        ("maximize", ["val_score", "top1_acc", "ndcg@10", "f1_macro", "mean_reward", "profit"]),
        ("maximize", ["val_auc_roc", "val_acc_epoch"]),
        (None, ["ops_sec", "mb_sec", "tokens_sec", "cost_savings", "survival_time"]),
        (None, ["accuracy_drop", "anomaly_score"]),
    ],
)
def test_a_direction_is_guessed_only_from_a_clear_name(direction, names):
    assert {probing.direction_of(name) for name in names} == {direction}


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["val_auc_ovr", "train_loss"], "val_auc_ovr"),
        (["yield", "time"], None),
        (["profit", "time"], "profit"),
        (["checksum", "ms"], "ms"),
    ],
)
def test_a_name_that_is_not_understood_is_not_passed_over(names, chosen):
    assert probing.likeliest(names) == chosen


def test_every_number_in_a_settings_file_is_listed(init, capsys):
    files = {"sim.py": "print('cost: 1')", "config.yaml": "reorder_point: 20\nepochs: 3\n"}
    init(files, "sim.py", "config.yaml", "--metric", "cost", "--mark")
    said = capsys.readouterr().out
    assert "+reorder_point: 20  # tune: " in said and re.search(r"epochs = 3 +left out", said)
    assert "sim.py names cost and is editable" in said


def test_what_is_measured_is_not_searched(init):
    train = """\
        import argparse
        TRAIN_RATIO, LR = 0.8, 0.1
        INPUT_DIM = 4
        parser = argparse.ArgumentParser()
        parser.add_argument("--dataset", choices=["mnist", "cifar"], default="cifar")
        parser.add_argument("--mode", choices=["easy", "hard"], default="hard")
        parser.add_argument("--optimizer", choices=["sgd", "adam"], default="sgd")
        parser.add_argument("--seed", type=int, default=1)
        train_test_split(X, random_state=parser.parse_args().seed)
    """
    script = init({"train.py": train}, "train.py", "--metric", "loss")["script"]
    assert script["space"].keys() - {"LR"} == {"optimizer"}
    assert "SEED" not in script["command"]


def test_a_seed_that_reaches_the_split_by_name_stays_fixed():
    text = "SEED = 3\ntrain_test_split(X, random_state=SEED)\n"
    assert offers.with_seed("a.py", text) == text


def test_a_large_checkpoint_is_named_as_an_output(init, project):
    files = {"train.py": TRAIN, "model.bin": bytes(11 * 2**20)}
    assert init(files, "train.py", "--outputs", "model.bin")["script"]["outputs"] == ["model.bin"]
    assert len(project.read("model.bin")) == 11 * 2**20


@pytest.mark.parametrize(
    ("text", "wired"),
    [
        ("random.seed(0)\nrandom.shuffle(rows)\ntrain, val = rows[:6], rows[6:]", []),
        ("order = np.random.RandomState(0).permutation(n)\nX_test = X[order[:9]]", []),
        ("SEED = 0\nrng = default_rng(SEED)\nX = rng.normal(size=9)\nX_val = X[5:]", []),
        ("np.random.seed(0)\nX_train, X_test = train_test_split(X)", []),
        ("set_seed(0)\nmask = np.random.rand(n) < 0.2\nvalid = df[mask]", []),
        ("a = default_rng(0)\nb = default_rng(1)\ntest = X[a.permutation(n)[:9]]", ["1"]),
        ("torch.manual_seed(2)\nX_val = X[5:]\nfor _ in E: batch = X[torch.randperm(5)]", ["2"]),
        ("rng = default_rng(3)\nw = rng.normal(size=9)\nval_loss = mean(X_val @ w)", ["3"]),
        ("np.random.seed(4)\nX_train, X_test = train_test_split(X, random_state=0)", ["4"]),
        ("def cut(X):\n    return X[default_rng(1).permutation(9)]\nX, Xte = cut(X)", []),
        ("a, val = random_split(d, [8, 2], generator=torch.Generator().manual_seed(1))", []),
        ("g = torch.Generator()\ng.manual_seed(1)\na, val = random_split(d, n, generator=g)", []),
        ("rng = RandomState(1)\na, test = train_test_split(X, random_state=rng)", []),
        ("df = df.sample(frac=1, random_state=1).reset_index()\ntest = df[:9]", []),
        ("torch.manual_seed(6)\na, test = train_test_split(X, shuffle=False)", ["6"]),
        ("class Config:\n    seed: int = 5", ["5"]),
    ],
)
def test_a_seed_that_draws_the_test_rows_stays_fixed(text, wired):
    assert re.findall(r"(\d) \+ int", offers.with_seed("a.py", text)) == wired

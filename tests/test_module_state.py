"""A trial in a process of its own sees what one in the caller's process would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit import edit

HELPER = """
import os, random, sqlite3, threading
import numpy as np

SIZE = 1
SETTINGS = {"size": 1}
SPLIT = np.random.default_rng().random(3)
LOCK, UNSET = threading.Lock(), object()
GUARDED = {"lock": LOCK, "size": 1}
MODELS = {}

class Config:
    size = 1

class Run:
    def __init__(self):
        self.began, self.size = random.random(), 1
        self.weights = [random.random()]

RUN = Run()
OPTIMISER = {"weights": RUN.weights}
LOSSES = {"size": lambda: SIZE}
HIDDEN = {"size": 1}
KEY = os.environ.get("OPENAI_API_KEY")
_database = None

def make():
    rows = random.sample(range(20), 20)
    def overlap(train): return len(set(train) & set(rows[10:]))
    return rows[:10], overlap

TRAIN, overlap = make()
SCRATCH = f"scratch/{random.random()}"
LOSS = lambda: 0
WORDS = random.sample("abcdefghijklmnop", 16)
INDEX = {word: place for place, word in enumerate(WORDS)}
ITEMS, ORDER, CACHE = [1], {"a": 1, "b": 7}, {}

def scratch(folder=SCRATCH): return folder
def items(held=ITEMS): return sum(held)
def load(path, key=str):
    return CACHE.setdefault(key(path), open(path).read())
def by_default(run=RUN, hidden=HIDDEN): return run.size * hidden["size"]
def query():
    global _database
    _database = _database or sqlite3.connect(":memory:")
    return _database.execute("select 7").fetchone()[0]
def size(): return SIZE
def setting(): return SETTINGS["size"]
def optional(value=UNSET):
    with LOCK:
        return 7 if value is UNSET else 0
def score(): return MODELS["part"]()
"""


def drive(head, body, options="trial_timeout=60", study="optimizer='random'"):
    Path("helper.py").write_text(HELPER)
    Path("driver.py").write_text(
        f"import hybridsearch as hs, helper\n{head}\n"
        f"def objective(t):\n    {body}\n"
        f"study = hs.Study({study})\n"
        f"study.optimize(objective, 4, progress=False, {options})\n"
        "print(study.best_value, len({t.value for t in study.trials}))"
    )
    return subprocess.run([sys.executable, "-B", "driver.py"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("helper.SIZE = 7", "return helper.SIZE"),
        ("helper.SIZE = 7", "return helper.size()"),
        ("helper.SIZE = 7", "from helper import size; return size()"),
        ("helper.ADDED = 7", "return helper.ADDED"),
        ("helper.Config.size = 7", "return helper.Config().size"),
        ("helper.size = lambda: 7", "return helper.size()"),
        ("from helper import SETTINGS", "SETTINGS['size'] = 7; return helper.setting()"),
        ("from helper import SPLIT; first = float(SPLIT[0])", "return 7 * (SPLIT[0] == first)"),
        ("mine = helper.SCRATCH", "return 7 * (helper.SCRATCH == helper.scratch() != mine)"),
        ("helper.LOSS = helper.LOSSES['size']", "helper.SIZE = 7; return helper.LOSS()"),
        ("", "return helper.optional()"),
        ("", "helper.RUN.size = 7; return helper.by_default()"),
        ("helper.HIDDEN['size'] = 7", "return helper.by_default()"),
        ("", "return 7 * (helper.RUN.weights is helper.OPTIMISER['weights'])"),
        ("", "helper.SIZE = 7; return helper.LOSSES['size']()"),
        ("", "return 7 + helper.overlap(helper.TRAIN)"),
        ("", "return 7 * ([helper.INDEX[word] for word in helper.WORDS] == [*range(16)])"),
        ("helper.ITEMS.append(6)", "return helper.items()"),
        ("helper.HIDDEN = {'size': 6}", "return helper.by_default() + helper.HIDDEN['size']"),
        ("helper.ORDER['a'] = helper.ORDER.pop('a')", "return [*helper.ORDER.values()][0]"),
        ("helper.query()", "return helper.query()"),
        ("helper.GUARDED['size'] = 7", "return helper.GUARDED['size']"),
        ("del helper.SETTINGS['size']", "return helper.SETTINGS.get('size', 7)"),
        ("import random; from random import randrange", "random.seed(9); return randrange(10)"),
        (
            "import os; os.environ['OPENAI_API_KEY'] = helper.KEY = 'k'",
            "return 7 * (not helper.KEY)",
        ),
        ("", "return helper.GUARDED['size'] + 6"),
        (
            "import sklearn; sklearn.set_config(working_memory=7)",
            "return sklearn.get_config()['working_memory']",
        ),
    ],
)
def test_a_trial_sees_the_callers_modules_as_they_are(head, body):
    run = drive(head, body)
    assert run.stdout == "7.0 1\n", run.stderr


def test_a_key_that_the_caller_copied_is_not_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    run = drive("helper.SETTINGS['key'] = helper.KEY", "return len(helper.SETTINGS)")
    assert run.stdout == "1.0 1\n", run.stderr


@pytest.mark.parametrize("key", ["str", "lambda path: (path,)", "lambda path: path[:-4]"])
def test_a_cache_of_the_holdouts_file_is_not_sent(key):
    Path("val.csv").write_text("v")
    Path("test.csv").write_text("t")
    run = drive(
        f"def final(): return len(helper.load('test.csv', {key}))\nfinal()",
        "helper.load('val.csv'); return len(helper.CACHE)",
        "trial_timeout=60, holdout=final",
    )
    assert run.stdout == "1.0 1\n", run.stderr


def test_a_setting_is_sent_beside_a_timestamp():
    Path("settings.py").write_text(
        "import time, pydantic\n"
        "class Settings(pydantic.BaseModel):\n    size: int = 1\n    began: float\n"
        "NOW = Settings(began=time.time())"
    )
    run = drive("import settings; settings.NOW.size = 7", "return settings.NOW.size")
    assert run.stdout == "7.0 1\n", run.stderr


def test_data_that_each_import_draws_is_named():
    run = drive("", "return helper.SPLIT[0] + helper.RUN.began")
    assert re.findall(r"(\S+) is different at each import", run.stderr) == [
        "helper.RUN",
        "helper.SPLIT",
    ]


def test_a_change_that_cannot_be_sent_is_named():
    run = drive("helper.GUARDED['size'] = helper.threading.Lock()", "return len(helper.GUARDED)")
    assert "helper.GUARDED.size cannot be sent" in run.stderr


@pytest.mark.parametrize(
    ("head", "draw"),
    [
        ("import numpy; rng = numpy.random.default_rng()", "rng.random()"),
        ("import numpy; rng = numpy.random.RandomState(0)", "rng.random()"),
        ("from random import gauss", "gauss()"),
    ],
)
def test_a_generator_gives_each_trial_other_draws(head, draw):
    run = drive(head, f"t.suggest_float('x', 0, 1); return {draw}")
    assert run.stdout.endswith(" 4\n"), run.stderr


def test_an_edit_runs_through_another_modules_registry(server):
    model = server.model(edit("return 10", "return 2", "part.py"))
    run = drive(
        "def part():\n    return 10\nhelper.MODELS['part'] = part",
        "return helper.score()",
        "editable=[part]",
        f"llm=hs.Model({model.name!r}, base_url={model.base_url!r})",
    )
    assert run.stdout == "2.0 2\n", run.stderr

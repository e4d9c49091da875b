"""A trial in a process of its own sees what one in the caller's process would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kit import edit

HELPER = """
import functools, os, random, sqlite3, threading
import cmath as backend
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
def through_backend(): return 7 * (backend.__name__ == "math")

class Table(dict): pass
TABLE = Table()
TABLE.size = 1

class Settings:
    def __init__(self): self.size = 1

@functools.cache
def settings(): return Settings()
"""


def write(**modules):
    for name, source in modules.items():
        file = Path(name.replace("__", "/") + ".py")
        file.parent.mkdir(exist_ok=True)
        file.write_text(source)


def with_model(server, *replies):
    model = server.model(*replies)
    return f"llm=hs.Model({model.name!r}, base_url={model.base_url!r})"


def drive(head, body, options="trial_timeout=60", study="optimizer='random'", arguments=()):
    write(helper=HELPER)
    Path("driver.py").write_text(
        f"import hybridsearch as hs, helper\n{head}\n"
        f"def objective(t):\n    {body}\n"
        f"study = hs.Study({study})\n"
        f"study.optimize(objective, 4, progress=False, {options})\n"
        "print(study.best_value, len({t.value for t in study.trials}))"
    )
    command = [sys.executable, "-B", "driver.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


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
        ("helper.SIZE = 7\ndef read(settings): return settings.SIZE", "return read(helper)"),
        ("helper.SIZE = 7; held = {'settings': helper}", "return held['settings'].SIZE"),
        ("helper.SIZE = 7", "return getattr(helper, 'SIZE', 0)"),
        ("helper.SIZE = 7", "return vars(helper)['size'.upper()]"),
        ("helper.settings().size = 7", "return helper.settings().size"),
        ("mine = helper.settings()", "mine.size = 7; return helper.settings().size"),
        ("helper.TABLE.size = 7", "return helper.TABLE.size"),
        ("import math; helper.backend = math", "return helper.through_backend()"),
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
    llm = with_model(server, edit("return 10", "return 2", "part.py"))
    run = drive(
        "def part():\n    return 10\nhelper.MODELS['part'] = part",
        "return helper.score()",
        "editable=[part]",
        llm,
    )
    assert run.stdout == "2.0 2\n", run.stderr


@pytest.mark.parametrize(
    ("modules", "head", "body"),
    [
        ({"src__config": "N = 1"}, "import src.config; src.config.N = 7", "return src.config.N"),
        (
            {"late": "import helper\ndef train(size=helper.SIZE): return size"},
            "helper.SIZE = 7; from late import train",
            "return train()",
        ),
        (
            {
                "small": "def build(): return 1",
                "large": "def build(): return 7",
                "trainer": "from small import build\ndef train(): return build()",
            },
            "import large, trainer; trainer.build = large.build",
            "return trainer.train()",
        ),
        (
            {"net": "import torch\nLAYER = torch.nn.Linear(1, 1); LAYER.weight.data.fill_(1)"},
            "import net; net.LAYER.requires_grad_(False)",
            "return 7 - net.LAYER.weight.requires_grad",
        ),
        (
            {"data": "import pandas\nROWS = pandas.DataFrame({'a': [1, 2]})"},
            "import data; data.ROWS['a'] = data.ROWS['a'].astype('category')",
            "return 7 * (data.ROWS['a'].dtype == 'category')",
        ),
        (
            {"c": "import pydantic\nclass C(pydantic.BaseModel): _n: int = 1\nIT = C()"},
            "import c; c.IT._n = 7",
            "return c.IT._n",
        ),
        (
            {"server": "import subprocess\nsubprocess.Popen(['sleep', '9999']); N = 7"},
            "import subprocess; from unittest import mock\n"
            "with mock.patch('subprocess.Popen'): import server",
            "return server.N",
        ),
    ],
)
def test_a_trial_sees_a_project_of_several_modules_as_it_is(modules, head, body):
    write(**modules)
    run = drive(head, body)
    assert run.stdout == "7.0 1\n", run.stderr


def test_a_module_reads_the_callers_arguments():
    write(
        options="import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('size', type=int)\nSIZE = parser.parse_args().size"
    )
    run = drive("import options", "return options.SIZE", arguments=["7"])
    assert run.stdout == "7.0 1\n", run.stderr


@pytest.mark.parametrize("call", ["trainer.train()", "model.part()"])
@pytest.mark.parametrize("decorator", ["", "@functools.cache\n"])
def test_an_editable_functions_module_exists_once(server, decorator, call):
    write(
        model=f"import functools\nWIDTH = DEPTH = 0\n{decorator}def part():\n"
        "    return 10 + WIDTH + DEPTH",
        trainer="import model\ndef train(): return model.part()",
    )
    llm = with_model(server, edit("10 + WIDTH", "2 + WIDTH", "part.py"))
    run = drive(
        "import model, trainer; model.WIDTH = 30",
        f"model.DEPTH = 400; return {call}",
        "editable=[model.part]",
        llm,
    )
    assert run.stdout == "432.0 2\n", run.stderr


def test_an_edit_sees_a_global_that_the_objective_sets(server):
    llm = with_model(server, edit("10 + RATE", "2 + RATE", "part.py"))
    run = drive(
        "RATE = 0\ndef part():\n    return 10 + RATE",
        "global RATE; RATE = 30; return part()",
        "editable=[part]",
        llm,
    )
    assert run.stdout == "32.0 2\n", run.stderr


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import logging; logging.basicConfig(filename='out/kept', filemode='w')", "empty"),
        ("import os, shutil; shutil.rmtree('out', ignore_errors=True); os.mkdir('out')", "delete"),
    ],
)
def test_an_import_that_would_destroy_the_callers_file_is_refused(source, complaint):
    Path("out").mkdir()
    write(setup=f"{source}\nN = 1")
    head = "import setup, time; open('out/kept', 'a').write('results'); time.sleep(0.05)"
    run = drive(head, "return setup.N")
    assert f"setup.py, line 1, would then {complaint}" in run.stderr
    assert Path("out/kept").read_text() == "results"


@pytest.mark.parametrize(("saved", "refused"), [("return 2", True), ("return 1  # Noted.", False)])
def test_code_that_has_changed_since_its_import_is_refused(saved, refused):
    write(utils="def f(): return 1")
    head = f"import utils; open('utils.py', 'w').write('\\ndef f(): {saved}')"
    run = drive(head, "return utils.f()")
    assert ("f has changed in" in run.stderr, run.stdout) == (refused, "" if refused else "1.0 1\n")


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("import src.config; src.config.N = {}", "return src.config.N"),
        ("helper.SIZE = {}\ndef read(settings): return settings.SIZE", "return read(helper)"),
    ],
)
def test_such_settings_are_in_the_contract(head, body):
    write(src__config="N = 1")
    runs = [drive(head.format(n), body, "", "'study'") for n in (1, 1, 2)]
    assert ["ContractChanged" in run.stderr for run in runs] == [False, False, True]


def test_a_cached_function_that_is_unchanged_first_runs_with_the_edit(server):
    write(
        data="import functools\ndef part():\n    return 10\n"
        "@functools.cache\ndef dataset(): return {'a': part()}"
    )
    llm = with_model(server, edit("return 10", "return 2", "part.py"))
    body = "return data.dataset()['a']"
    run = drive("import data; data.dataset()", body, "editable=[data.part]", llm)
    assert run.stdout == "2.0 2\n", run.stderr


@pytest.mark.parametrize("call", ["trainer.train()", "exp.part()"])
def test_an_edit_finds_no_hold_out_data_in_its_module(server, call):
    write(
        exp="Y_TEST = [2]\ndef part():\n    return 10",
        trainer="import exp\ndef train(): return exp.part()",
    )
    llm = with_model(server, edit("return 10", "return Y_TEST[0]", "part.py"))
    options = "editable=[exp.part], holdout=lambda: Y_TEST[0]"
    run = drive("import exp, trainer; from exp import Y_TEST", f"return {call}", options, llm)
    assert run.stdout.startswith("10.0 ") and "'Y_TEST' is not defined" in server.repairs[0]


def test_a_secret_among_the_arguments_is_not_shown_to_the_model(server):
    llm = with_model(server, edit("return 10", "import sys; exec(f'import {sys.argv[2]}')", "f.py"))
    arguments = ["--hub-token", "MadeUpForThisTest0123456789"]
    drive("def f():\n    return 10", "return f()", "editable=[f]", llm, arguments)
    assert "No module named '<HUB_TOKEN>'" in server.repairs[0]


def test_drawn_data_beside_an_editable_function_stays_the_callers():
    write(
        exp="import random\nROWS = [random.random()]\ndef part(): return ROWS[0]",
        trainer="from exp import ROWS, part\ndef train(): return part() + ROWS[0]",
    )
    head = "import exp, trainer; mine = 2 * exp.ROWS[0]"
    body = "t.suggest_float('x', 0, 1); return 7 * (trainer.train() == mine)"
    run = drive(head, body, "editable=[exp.part]")
    assert run.stdout == "7.0 1\n", run.stderr


def test_an_import_may_clear_up_its_own_temporary_files():
    write(
        unpacking="import pathlib, tempfile\nN = 7\nwith tempfile.TemporaryDirectory() as d:\n"
        "    pathlib.Path(d, 'helper.py').touch()"
    )
    run = drive("import unpacking", "return unpacking.N")
    assert run.stdout == "7.0 1\n", run.stderr


def test_a_module_that_ipython_has_reloaded_is_not_refused():
    write(utils="import math\ndef f(): return math.sqrt(1)")
    cells = [
        "%load_ext autoreload\n%autoreload 2\nimport hybridsearch as hs, os, utils",
        "open('utils.py', 'w').write('import math\\ndef f(): return math.sqrt(49)')\n"
        "os.utime('utils.py', (2e9, 2e9))",
        "study = hs.Study(optimizer='random')\n"
        "study.optimize(lambda t: utils.f(), 2, trial_timeout=60)\n"
        "print('best', study.best_value)",
    ]
    program = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell)"
    )
    assert "best 7.0" in subprocess.check_output([sys.executable, "-B", "-c", program], text=True)


@pytest.mark.parametrize(
    ("body", "edited"),
    [
        ("setattr(model, 'N', 30); return model.part()", "return 2 + N"),
        ("model.N = 30; return model.part()", "return (lambda N: 2 + N)(N)"),
        ("model.N = 0; return model.part() + 10 * model.read()", "N += 3; return 2"),
    ],
)
def test_an_edit_shares_the_globals_that_the_search_sets(server, body, edited):
    write(model="N = 0\ndef read(): return N\ndef part():\n    global N\n    N += 50; return N")
    llm = with_model(server, edit("N += 50; return N", edited, "part.py"))
    run = drive("import model", body, "editable=[model.part]", llm)
    assert run.stdout == "32.0 2\n", run.stderr


def test_a_singleton_beside_the_editable_function_is_the_callers():
    run = drive(
        "helper.settings().size = 7", "return helper.settings().size", "editable=[helper.size]"
    )
    assert run.stdout == "7.0 1\n", run.stderr


def test_an_ordinary_argument_is_no_secret():
    head = "import atexit, sys; atexit.register(lambda: print(study.best_trial.user_attrs))"
    body = "t.set_user_attr('column', sys.argv[2]); return 1"
    assert "review_body" in drive(head, body, arguments=["--text-key", "review_body_text"]).stdout


def test_an_edit_sees_a_global_that_the_hold_out_sets(server):
    head = (
        "ROWS = [1]\ndef part():\n    return 10 + ROWS[0]\n"
        "def final():\n    global ROWS; ROWS = [300]; return part()\n"
        "import atexit; atexit.register(lambda: print(study.summary()))"
    )
    llm = with_model(server, edit("10 + ", "2 + ", "part.py"))
    assert (
        "310 -> 302" in drive(head, "return part()", "editable=[part], holdout=final", llm).stdout
    )


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("def make():\n    def part():\n        return 10\n    return part\npart = make()", "2"),
        (
            "import functools\nclass Logged:\n"
            "    def __init__(self, f): functools.update_wrapper(self, f)\n"
            "    def __call__(self): return self.__wrapped__()\n"
            "@Logged\ndef part():\n    return 10",
            "2",
        ),
        ("SIZE = 2\ndef part():\n    return 10", "SIZE"),
        (
            "_F = None\ndef part():\n    global _F\n    _F = abs\n    return 10",
            "(_F := lambda: 2)()",
        ),
    ],
)
def test_an_edit_takes_effect_in_an_imported_module(server, source, edited):
    write(model=source, trainer="import model\ndef train(): return model.part()")
    llm = with_model(server, edit("return 10", f"return {edited}", "part.py"))
    run = drive("import model, trainer", "return trainer.train()", "editable=[model.part]", llm)
    assert run.stdout == "2.0 2\n", run.stderr

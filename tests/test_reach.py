"""What a callable's contract covers, and what has to travel to a trial's process."""

import subprocess
import sys
import textwrap

import pytest

import hybridsearch as hs
from tests.kit import edit

HEAD = "import argparse, dataclasses, functools, glob, os\nimport pandas as pd\n"
X = "t.suggest_float('x', 0, 1)"


def define(source):
    scope = {"__name__": "__main__"}
    exec(HEAD + source.replace("$X", X), scope)
    return scope["f"]


@pytest.mark.parametrize(
    "source",
    [
        "c = argparse.Namespace(x=0, y=1)\ndef f(t):\n c.x = $X\n return c.x + c.y",
        "d = pd.DataFrame({'y': [1]})\ndef f(t):\n d['p'] = $X\n return (d.p + d.y).sum()",
        "class T:\n def run(s, x):\n  s.x = x\n  return s.y\nr = T()\n"
        "r.y = 1\nf = lambda t: r.run($X)",
        "@dataclasses.dataclass(slots=True)\nclass F:\n y: int\n"
        " def __call__(s, t): return $X\nf = F(y=1)",
        "class F:\n _y = 1\n def __call__(s, t): return $X + s._y\nf = F()",
    ],
)
def test_what_an_objective_leaves_alone_stays_in_the_contract(open_study, source):
    study, objective = open_study(), define(source)
    for again in (objective, objective, define(source)):
        study.optimize(again, 4)
    head, _, tail = source.replace("[1]", "[7]").replace("y=1", "y=7").partition("y = 1")
    with pytest.raises(hs.ContractChanged):
        study.optimize(define(head + "y = 7" * bool(tail) + tail), 1)


@pytest.mark.parametrize(
    ("head", "path"),
    [
        ("c = argparse.Namespace(path='data/y.txt')\ndef f(t):", "c.path"),
        ("def f(t, path='data/y.txt'):", "path"),
        ("FILES = ['data/y.txt']\ndef f(t):", "FILES[0]"),
        ("def f(t):", "glob.glob('data/*.txt')[0]"),
        ("def f(t):", "os.path.join('data', os.listdir('data')[0])"),
    ],
)
def test_data_files_are_found(open_study, tmp_path, head, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/y.txt").write_text("1")
    study, objective = open_study(), define(f"{head} return $X + os.path.getsize({path})")
    study.optimize(objective, 3)
    study.optimize(objective, 1)
    (tmp_path / "data/y.txt").write_text("100")
    with pytest.raises(hs.ContractChanged, match="data"):
        study.optimize(objective, 1)


def test_other_data_in_what_an_objective_consumes_is_measured_anew(open_study):
    source = "d = [1]\ndef f(t):\n d.append(0)\n return $X + d[0]"
    study, objective = open_study(), define(source)
    for again in (objective, objective, define(source)):
        study.optimize(again, 4)
    assert all(trial.purpose != "drift" for trial in study.trials)
    study.optimize(define(source.replace("[1]", "[100]")), 6)
    assert study.best_value >= 100
    assert "drifted" in study.summary()


def test_a_file_that_only_the_caller_uses_is_no_data(open_study, tmp_path):
    study = open_study()
    for text in "12":
        (tmp_path / "out.txt").write_text(text)
        study.optimize(
            define("c = argparse.Namespace(out='out.txt', y=1)\nf = lambda t: $X + c.y"), 3
        )
    assert len(study.trials) == 6


def test_a_statement_that_leaves_its_block_changes_the_contract(open_study):
    source = "def f(t):\n x = $X\n if x > 0.9:\n  x += 1\n  x *= 100\n return x"
    study = open_study()
    study.optimize(define(source), 3)
    with pytest.raises(hs.ContractChanged, match="code of the objective"):
        study.optimize(define(source.replace("  x *=", " x *=")), 1)


def test_a_cached_helper_reaches_other_processes(tmp_path):
    script = f"""
        import functools, hybridsearch as hs
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        study = hs.Study()
        study.optimize(lambda t: fib(30) + 0 * {X}, 3, n_jobs=2, progress=False)
        print(study.best_value)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "832040.0\n"


class Base:
    def loss(self):
        return 10


class Model(Base):
    def loss(self):
        return super().loss() + 1


def test_an_edited_method_can_call_super(open_study, server):
    study = open_study(llm=server.model(edit("+ 1", "- 1", "loss.py")))
    study.optimize(lambda _: Model().loss(), 4, editable=[Model.loss])
    assert study.best_value == 9


def test_a_decorator_that_hides_its_function_is_refused(open_study):
    def timed(function):
        def wrapper(*arguments):
            return function(*arguments)

        return wrapper

    @timed
    def model():
        return 1

    with pytest.raises(hs.InvalidInput, match=r"functools\.wraps"):
        open_study().optimize(lambda _: model(), 3, editable=[model])


MODERN = """
import dataclasses, sys
import hybridsearch as hs
lazy import helper
lazy import not_installed
lazy from helper import shift

@dataclasses.dataclass
class Settings:
    scale: OnlyForCheckers = 1

TABLE = frozendict(bias=1, unset=sentinel("UNSET"))

def part(trial: OnlyForCheckers):
    return trial.suggest_float("x", 0, 1)

def gate(trial: OnlyForCheckers):
    return True

def objective(trial):
    class Inner:
        size: int = 1
    if trial.number < 0:
        not_installed.run()
    return part(trial) + helper.BIAS + shift() + Settings().scale + TABLE["bias"] + Inner.size

study = hs.Study("study", optimizer="random")
study.optimize(objective, 3, gate=gate, editable=[part] * (sys.argv[1] == "isolated"))
"""


@pytest.mark.parametrize("mode", ["inline", "isolated"])
def test_lazy_imports_are_in_the_contract_and_line_numbers_are_not(tmp_path, mode):
    def run(driver, bias, shift):
        (tmp_path / "driver.py").write_text(driver)
        (tmp_path / "helper.py").write_text(f"BIAS = {bias}\ndef shift(): return {shift}")
        command = [sys.executable, "-B", "driver.py", mode]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "3 trials in" in run(MODERN, 1, 1)
    assert "6 trials in" in run(f"# A comment.\n{MODERN}", 1, 1)
    assert "helper.BIAS has changed" in run(MODERN, 2, 1)
    assert "code of shift has changed" in run(MODERN, 1, 2)


def drive(folder, head, value, options=""):
    (folder / "pkg").mkdir(exist_ok=True)
    (folder / "pkg/__init__.py").touch()
    (folder / "driver.py").write_text(
        f"import hybridsearch as hs\n{head}\n"
        f"def objective(t):\n    a = b = {X}\n    return {value}\n"
        f"hs.Study('study', optimizer='random').optimize(objective, 3, {options})"
    )
    return subprocess.run([sys.executable, "-B", "driver.py"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("head", "value"),
    [
        ("import pkg.sub", "pkg.sub.f()"),
        ("lazy import pkg.sub", "pkg.sub.f()"),
        ("import typing\ntype K = typing.Literal[3]", "K.__value__.__args__[0]"),
        ("import pydantic\nclass C(pydantic.BaseModel):\n    n: int = 3", "C().n"),
        ("import msgspec\nclass C(msgspec.Struct):\n    n: int = 3", "C().n"),
    ],
)
def test_a_change_is_noticed_however_it_is_reached(tmp_path, head, value):
    (tmp_path / "pkg").mkdir()
    for number, said in [("3", "3 trials in"), ("3", "6 trials in"), ("4", "ContractChanged")]:
        (tmp_path / "pkg/sub.py").write_text(f"def f(): return {number}")
        assert said in drive(tmp_path, head.replace("3", number), value).stderr


def test_wrapping_a_line_is_no_change(tmp_path):
    drive(tmp_path, "", "max(a, b) + sum([c for c in (a, b) if c])")
    wrapped = "max(\na,\nb,\n) + sum([c\nfor c in (a,\nb)\nif c])"
    assert "6 trials in" in drive(tmp_path, "", wrapped).stderr


@pytest.mark.parametrize(
    ("head", "value"),
    [
        ("type J = int | list[J]\ndef f(x: J = 1): return x", "f()"),
        ("lazy import absent\ndef f(x: absent.T = 1): return x", "f()"),
        ("lazy import xml.dom.minidom", "len(xml.dom.minidom.parseString('<a/>').childNodes)"),
    ],
)
def test_new_syntax_reaches_a_trial(tmp_path, head, value):
    assert "Baseline  1\n" in drive(tmp_path, head, value, "trial_timeout=60").stderr


def test_a_lazy_import_that_fails_does_so_in_the_trial(tmp_path):
    run = drive(tmp_path, "lazy from pkg import TYPO", "TYPO or 1", "trial_timeout=60")
    assert run.returncode
    assert "cannot import name 'TYPO'" in run.stderr


def test_an_edit_runs_behind_lazy_imports(tmp_path, server):
    (tmp_path / "models.py").write_text("lazy import statistics\ndef part():\n    return 10")
    (tmp_path / "scorer.py").write_text("lazy from models import part\ndef score(): return part()")
    model = server.model(edit("return 10", "return statistics.fmean([2])", "part.py"))
    (tmp_path / "driver.py").write_text(
        "import hybridsearch as hs, models, scorer\n"
        f"study = hs.Study(llm=hs.Model({model.name!r}, base_url={model.base_url!r}))\n"
        "study.optimize(lambda t: scorer.score(), 4, editable=[models.part])\n"
        "print(study.best_value)"
    )
    assert subprocess.check_output([sys.executable, "driver.py"], text=True) == "2.0\n"

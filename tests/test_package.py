"""The package as users get it, and the direction of its imports."""

import ast
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.kit import git

ROOT = Path(__file__).parents[1]

LAYERS = [
    "errors merging unsupported text markup space events records tally tree state evidence pairing "
    "policy contract limits optimizers search trial",
    "keys journal repo objectives versions advisor pruning trial_events opening hand_edits",
    "background capacity crowding loop asking reviewing",
    "features report visualization applying branching interop starting call view study config "
    "demo cli __init__ __main__",
]


def test_imports_run_one_way():
    level = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
    for path in (ROOT / "hybridsearch").rglob("*.py"):
        own = path.relative_to(ROOT / "hybridsearch").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hybridsearch"):
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(level[name] <= level[own] for name in names), (path, names)


def test_importing_loads_nothing_heavy():
    code = "import sys, hybridsearch.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"numpy", "scipy", "sklearn", "optuna", "cma", "smac", "git", "torch", "pydantic_ai"}
    heavy |= {"plotly", "jinja2", "IPython", "distributed"}
    assert heavy.isdisjoint(loaded)


def test_a_plain_study_loads_nothing_that_it_does_not_use():
    run = "hs.Study(optimizer='random').optimize(lambda t: t.suggest_float('x', 0, 1), 4)"
    code = f"import sys, hybridsearch as hs; {run}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"optuna", "distributed", "pandas", "pydantic_ai", "plotly"}.isdisjoint(loaded)


def test_the_readme_example_runs(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert 'llm="local"' in example
    shortened = re.sub(r"n_trials=\d+", "n_trials=6", example.replace('llm="local"', "llm=None"))
    (tmp_path / "example.py").write_text(shortened)
    assert "def make_model" in subprocess.check_output([sys.executable, "example.py"], text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, source):
    """The dependencies are borrowed from this environment; `make check-install` fetches them."""
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(ROOT / "hybridsearch", copy / "hybridsearch")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-nw", copy], check=True)
        target = next(copy.glob("dist/*.whl"))
    else:
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            git(copy, *arguments)
        target = f"git+{copy.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", target]
    subprocess.run([venv / "bin/python", "-m", "pip", *install], check=True)
    shutil.rmtree(copy)
    command = [venv / "bin/hybridsearch", "demo", "d", "--llm", "none", "--n-trials", "1"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"Baseline  0\.\d+", run.stderr)
    assert (packages / "hybridsearch/py.typed").exists()

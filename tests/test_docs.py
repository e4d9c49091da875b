"""The manual's examples, run page by page with small budgets and a scripted model.

A page's blocks share their names and a folder. A block that needs what no test has, such as a
cluster, follows the line `<!-- not run: REASON -->`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

import hybridsearch as hs
from hybridsearch.cli import main
from hybridsearch.cli.parser import parse
from hybridsearch.config import Config
from tests import stand_ins
from tests.kit import Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)

#: What a page may take the reader to have.
PRELUDE = """\
import hybridsearch as hs


def objective(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + trial.suggest_float("y", 0, 1)


script = hs.Script("python train.py", metric="val_bpb", editable=["train.py"])
study = hs.Study("runs/mine")
"""
FILES = {
    "train.py": 'LR = 0.1  # tune: 0.01..1 log\nprint(f"val_bpb: {1 + abs(LR - 0.3)}")\n',
    "test_train.py": "def test_it_runs():\n    import train\n",
}


def blocks(page):
    found = BLOCK.findall(page.read_text())
    return [(kind, text) for skip, kind, text in found if kind in RUNNERS and not skip]


class Reader:
    def __init__(self, monkeypatch, server, n_trials):
        self.monkeypatch, self.count, self.n_trials = monkeypatch, 0, n_trials
        self.names = types.ModuleType("__main__")
        optimize, model = hs.Study.optimize, server.model(price=(1, 1))

        def shortened(study, objective, n_trials=None, *arguments, **options):
            options["progress"] = False
            optimize(study, objective, min(n_trials or 99, self.n_trials), *arguments, **options)

        monkeypatch.setattr(hs.Study, "optimize", shortened)
        monkeypatch.setattr("hybridsearch.study.resolve", lambda llm: llm and model)
        monkeypatch.setitem(sys.modules, "__main__", self.names)
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        for name, value in {"OFFLINE": "1", "NO_CACHE": "1", "PYTHON": sys.executable}.items():
            monkeypatch.setenv(f"UV_{name}", value)
        self.folder = Path.cwd()

    def python(self, text):
        if not self.count:
            self._execute(PRELUDE)
        if re.search(r"\bstudy\.", text) and not re.search(r"\bstudy = |\.optimize\(", text):
            self._execute("study.trials or study.optimize(objective)")
        self._execute(text)

    def _execute(self, text):
        self.count += 1
        file = self.folder / f"block{self.count}.py"  # Editable functions need their source.
        file.write_text(text)
        exec(compile(text, file, "exec"), vars(self.names))

    def toml(self, text):
        if "[script]" in text:
            (file := self.folder / "example.toml").write_text(text)
            Config(file).script(), Config(file).optimize(), Config(file).llm()

    def sh(self, text):
        """Commands that install, serve or benchmark are left to the tests of those."""
        for line in re.split(r"\n|&&", text):
            match shlex.split(line.partition(" > ")[0], comments=True):
                case ["cd", folder]:
                    shutil.copytree(ROOT / folder, self.folder / folder)
                    self.monkeypatch.chdir(self.folder / folder)
                case ["uv", "sync" | "run", *_] as words:
                    subprocess.run(words, check=True)
                case ["hybridsearch", *words]:
                    parse(words)
                    ready = words[0] == "init" or Path("hybridsearch.toml").exists()
                    assert not ready or words[0] in ("demo", "approve") or main(words) == 0


RUNNERS = {"python": Reader.python, "toml": Reader.toml, "sh": Reader.sh}


def read(page, monkeypatch, server, files, n_trials):
    reader, project = Reader(monkeypatch, server, n_trials), Project(Path("project"))
    for name in ("model.py", "score.py"):
        (project.root / name).unlink()
    project.write(files)
    monkeypatch.chdir(project.root)
    for kind, text in blocks(page):
        RUNNERS[kind](reader, text)
    return reader.names


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.stem != "from-autoresearch"], ids=lambda p: p.stem
)
def test_a_pages_examples_run(page, monkeypatch, server):
    # The C example's sabotage, which would be its fourth trial, compares timings.
    read(page, monkeypatch, server, FILES, 3 if page.stem == "init" else 5)


def test_the_recipes_run_on_a_checkout_of_karpathys_shape(monkeypatch, server):
    page = ROOT / "docs/from-autoresearch.md"
    study = read(page, monkeypatch, server, stand_ins.KARPATHY, 12).study
    for ran in (study, hs.Study(".hybridsearch/study")):
        assert ran.trials[0].params["TOTAL_BATCH_SIZE"] == 2**19
        assert ran.trials[0].value == pytest.approx(0.9922, abs=1e-3)
        measured = [trial for trial in ran.trials if trial.outcome == "measured"]
        assert all(trial.metrics["depth"] == trial.params["DEPTH"] for trial in measured)
        assert len({trial.value for trial in measured}) > 3
    assert not any("AssertionError" in trial.cause for trial in study.trials)
    assert Path("train.py").read_text() == stand_ins.KARPATHY["train.py"]


def test_the_c_examples_gate_refuses_a_wrong_sort():
    shutil.copytree(ROOT / "examples/sort-speed", "sort")
    source = Path("sort/sort.c")
    source.write_text(source.read_text().replace("shift < 32", "shift < 28"))
    with pytest.raises(hs.BaselineFailed, match="Wrong order"):
        hs.Study().optimize(Config(Path("sort/hybridsearch.toml")).script(), n_trials=3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]

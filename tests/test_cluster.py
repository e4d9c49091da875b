"""A real Dask scheduler and real workers, on loopback."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import distributed
import optuna
import psutil
import pytest

import hybridsearch as hs
from hybridsearch.cli import main
from tests.kit import PYTHON, RETURN, SCORER, alive, edit, eventually

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        file = folder / "scheduler.json"
        self._spawn("scheduler", "--port", "0", "--scheduler-file", file)
        eventually(lambda: file.exists() and file.read_text().rstrip().endswith("}"), 120)
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False, timeout=120)

    def _spawn(self, program, *arguments, **environment):
        command = [sys.executable, "-m", "dask", program, *LOCAL, *arguments]
        root = str(Path(hs.__file__).parents[1])
        environment = os.environ | {"PYTHONPATH": root} | environment
        self.processes.append(
            subprocess.Popen(command, env=environment, cwd=self.folder, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_workers(self, *environments):
        count = len(self.client.nthreads()) + len(environments)
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", self.folder]
        added = [self._spawn("worker", self.address, *options, **e) for e in environments]
        self.client.wait_for_workers(count, timeout=120)
        return added

    def leftovers(self):
        workers = [psutil.Process(p.pid) for p in self.processes if p.poll() is None]
        children = [child for worker in workers for child in worker.children()]
        return [child for child in children if alive(child.pid)]

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        running.add_workers({}, {})
        yield running
    finally:
        running.close()


#: A trial's parent is its supervisor, whose parent is the worker.
WORKER = """\
import os
worker = int(open(f"/proc/{os.getppid()}/stat").read().split()[3])
print(f"METRIC worker={worker}")
"""


def script(project, **options):
    return project.script(f"exec {PYTHON} score.py", **options)


def test_a_script_with_edits_outputs_and_a_holdout(cluster, open_study, project, server):
    saving = "print(loss(), file=open('out/value', 'w'))\nassert open('ignored').read() == '7'\n"
    project.write({"score.py": SCORER + WORKER + saving, "ignored": "7", ".gitignore": "ignored"})
    project.write({"final.py": "print('loss:', float(open('out/value').read()) + 1)"})
    planted = project.root.with_name("planted")
    escape = f"    try: open({str(planted)!r}, 'w')\n    except PermissionError: return 5"
    study = open_study(llm=server.model(edit(RETURN, escape)))
    task = script(project, outputs="out/", holdout=f"{PYTHON} final.py")
    study.optimize(task, 300, executor=cluster.client, target=5, patience=None)
    assert (study.best_value, study.trials[-1].value) == (5, 6)
    assert not planted.exists()
    assert (study.best_outputs / "out/value").read_text() == "5\n"
    assert "METRIC loss=19" in (study.path / "logs/0.log").read_text()
    eventually(lambda: not cluster.leftovers())
    eventually(lambda: not list(cluster.folder.rglob("hybridsearch-*")))


def test_workers_need_nothing_of_the_projects_folder(cluster, open_study, project):
    project.write({"score.py": SCORER + WORKER, "final.py": SCORER})
    study, task = open_study(), script(project, holdout=f"{PYTHON} final.py")

    def vanish(study, trial):
        shutil.rmtree(project.root, ignore_errors=True)
        if len({t.metrics["worker"] for t in study.trials if t.metrics}) == 2:
            study.stop()

    study.optimize(task, 500, executor=cluster.client, callbacks=[vanish], patience=None)
    assert (study.stop_reason, study.trials[-1].purpose) == ("user", "holdout")
    assert {t.outcome for t in study.trials} == {"measured"}


def test_a_call_with_nothing_left_but_the_holdout(cluster, open_study, project):
    project.write({"final.py": SCORER})
    study = open_study()
    study.optimize(script(project, holdout="false final.py"), 3)
    study.optimize(script(project, holdout=f"{PYTHON} final.py"), 0, executor=cluster.client)
    assert study.trials[-1].value == study.best_value


def test_a_callable_brings_its_modules_and_is_pruned(cluster, open_study, tmp_path, monkeypatch):
    (tmp_path / "own_shape.py").write_text("def shape(x): return (x - 1) ** 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("own_shape")

    def objective(trial):
        value = module.shape(trial.suggest_float("x", -5, 5))
        trial.report(value, 0)
        trial.set_user_attr("told", trial.should_prune())
        return value

    study, pruner = open_study(), optuna.pruners.ThresholdPruner(upper=4)
    study.optimize(objective, 10, executor=cluster.address, pruner=pruner)
    searched = [t for t in study.trials if t.purpose == "search"]
    assert all(t.value == (t.params["x"] - 1) ** 2 for t in study.trials)
    assert {t.user_attrs["told"] for t in searched} == {True, False}
    assert all(t.user_attrs["told"] == (t.value > 4) for t in searched)


def test_workers_must_match_the_contract(cluster, open_study, project, tmp_path):
    tool = tmp_path / "bin/nvidia-smi"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho '0, GPU-a, Another card'\n")
    tool.chmod(0o755)
    (odd,) = cluster.add_workers({"PATH": f"{tool.parent}{os.pathsep}{os.environ['PATH']}"})
    project.write({"score.py": SCORER + WORKER})
    study = open_study()
    try:
        with pytest.warns(UserWarning, match="its hardware is Another card, not "):
            study.optimize(script(project), 10, executor=cluster.client)
    finally:
        odd.kill()
        eventually(lambda: len(cluster.client.nthreads()) == 2)
    assert odd.pid not in {t.metrics["worker"] for t in study.trials}
    # A package that only the coordinator has.
    record = tmp_path / "site/only_here-1.0.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.write_text("only_here.py,,\n")
    project.write({"unused.py": "import only_here"})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        with pytest.raises(hs.ContractChanged, match="it lacks package only_here"):
            open_study("other").optimize(script(project), 3, executor=cluster.client)


def test_f10_a_worker_dies_and_then_the_coordinator(cluster, open_study, project, tmp_path):
    hang = f"""
        import time
        for name in ("first", "second"):
            if loss() != 19:
                try:
                    file = open({str(tmp_path)!r} + "/" + name, "x")
                except FileExistsError:
                    continue
                print(worker, os.getpid(), loss(), file=file, flush=True)
                time.sleep(120)
    """
    project.write({"score.py": SCORER + WORKER + textwrap.dedent(hang)})
    settings = f"""
        [study]
        path = {json.dumps(str(tmp_path / "study"))}
        optimizer = "random"
        [script]
        command = {json.dumps(f"exec {PYTHON} score.py")}
        metric = "loss"
        editable = "model.py"
        [optimize]
        n_trials = 10
        n_jobs = 1
        executor = "{cluster.address}"
    """
    project.write({"hybridsearch.toml": settings})

    def hanging(name):
        file = tmp_path / name
        eventually(lambda: file.exists() and file.read_text().endswith("\n"), 120)
        return [json.loads(word) for word in file.read_text().split()]

    with subprocess.Popen([sys.executable, "-m", "hybridsearch", "run", project.root]) as run:
        try:
            first_worker, first, value = hanging("first")
            next(p for p in cluster.processes if p.pid == first_worker).kill()
            second_worker, second, same = hanging("second")
        finally:
            run.kill()
    assert (same, len(open_study().trials)) == (value, 3)
    assert second_worker != first_worker
    eventually(lambda: not (alive(first) or alive(second) or cluster.leftovers()))
    cluster.add_workers({})
    assert main(["run", str(project.root)]) == 0
    trials = open_study().trials
    assert [t.outcome for t in trials] == ["measured"] * 2 + ["interrupted"] + ["measured"] * 8
    assert [t.number for t in trials if t.value == value and t.repeats is None] == [3]


@pytest.mark.parametrize("executor", [3, "", "nonsense://"])
def test_a_bad_executor(open_study, project, executor):
    with pytest.raises(hs.InvalidInput, match="`executor`"):
        open_study().optimize(project.script(), 3, executor=executor)

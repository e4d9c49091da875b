"""Crashes, interruptions and damaged journals."""

import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybridsearch as hs
from hybridsearch.advisor import advisor
from hybridsearch.advisor.models import Reply
from hybridsearch.objectives.protocol import Result
from hybridsearch.objectives.script_runs import ScriptKit
from tests.kit import GOOD, PYTHON, SCORER, Server, alive, eventually


def noisy(trial):
    return trial.suggest_float("x", 0, 10) + trial.seed % 100 / 100


def story(study):
    return [(t.params, t.seed, t.value) for t in study.trials if t.outcome != "interrupted"]


def cuts(study, torn):
    """The study as a crash would leave it after each event, with part of the next one written."""
    lines = (study.path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        folder = Path(tempfile.mkdtemp(dir=study.path.parent))
        if (study.path / "repo.git").exists():
            shutil.copytree(study.path / "repo.git", folder / "repo.git", copy_function=os.link)
        part = lines[count][: int(torn * (len(lines[count]) - 1))]
        (folder / "journal.jsonl").write_bytes(b"".join(lines[:count]) + part)
        yield folder


def spent(study):
    return sum(t.outcome not in (None, "interrupted") for t in study.trials)


@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    direction=st.sampled_from(["minimize", "maximize"]),
    noise=st.sampled_from([1, 0]),
    edge=st.sampled_from([7, 10]),
    torn=st.floats(0, 1),
)
def test_a_journal_cut_at_any_event_resumes_to_the_same_study(seed, direction, noise, edge, torn):
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        return math.nan if x > edge else x + noise * (trial.seed % 100 / 100)

    with tempfile.TemporaryDirectory() as top:
        whole = hs.Study(f"{top}/whole", optimizer="random", seed=seed, direction=direction)
        whole.optimize(objective, 18, progress=False)
        for folder in cuts(whole, torn):
            study = hs.Study(folder)
            with warnings.catch_warnings(action="ignore"):
                study.optimize(objective, 18 - spent(study), progress=False)
            assert story(hs.Study(folder)) == story(whole)
            assert study.best_value == whole.best_value


class InProcess:
    """Scores a trial's model.py here, since a process for each would make the next test slow."""

    def run(self, job, files):
        scope = {}
        exec(files["model.py"], scope)
        return Result("measured", float(scope["loss"]()))

    def close(self):
        pass


@dataclass
class Direct:
    """The scripted model without its HTTP, for the same reason."""

    server: Server
    small, price, context = False, None, None

    def complete(self, query, affordable, cancel):
        return Reply(self.server.answer(str(query.messages)))


def test_a_journal_with_edits_and_two_jobs_resumes_at_any_event(
    open_study, project, server, monkeypatch
):
    monkeypatch.setattr(ScriptKit, "open", lambda *_: InProcess())
    model = server.model(GOOD)
    monkeypatch.setattr(advisor, "connect", lambda _: Direct(server))
    options = {"target": 9, "patience": None, "progress": False}
    whole = open_study(llm=model)
    whole.optimize(project.script(), 5, n_jobs=2, **options)
    whole.optimize(project.script(), 40, **options)
    for folder in cuts(whole, 0.5):
        server.replies = [GOOD]
        study = hs.Study(folder, llm=model)
        before = [t for t in hs.Study(folder).trials if t.outcome]
        study.optimize(project.script(), 45 - spent(study), **options)
        assert [study.trials[t.number] for t in before] == before
        assert spent(study) <= 45
        assert [node.promoted for node in study.nodes] == [False, True]


STORED = (Path(__file__).parent / "stored/format-1.jsonl").read_bytes().splitlines(keepends=True)
ODD = [b"-1", b"0", b"1", b"99999", b"1e308", b"null", b'""', b"[]", b"{}", b"true", b"[" * 5000]


@settings(max_examples=150)
@given(st.data())
def test_any_damage_to_a_journal_is_read_or_named(data):
    lines = list(STORED)
    at = data.draw(st.integers(0, len(lines) - 1))
    values = list(re.finditer(rb'(?<=:)("[^"]*"|[-+\w.]+)', lines[at]))
    match data.draw(st.sampled_from(["value", "value", "drop", "move", "bytes"])):
        case "value":
            start, end = data.draw(st.sampled_from(values)).span()
            lines[at] = lines[at][:start] + data.draw(st.sampled_from(ODD)) + lines[at][end:]
        case "drop":
            del lines[at]
        case "move":
            lines.insert(data.draw(st.integers(0, len(lines))), lines[at])
        case "bytes":
            lines[at] = lines[at][:20] + data.draw(st.binary()) + lines[at][20:]
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal.jsonl")
        journal.write_bytes(b"".join(lines))
        try:
            assert "Spent" in hs.Study(folder).summary()
        except hs.StudyUnavailable as error:
            assert re.search(r"line \d+, is damaged|has format", str(error))
        assert journal.read_bytes() == b"".join(lines)


@pytest.mark.parametrize(
    "damage",
    [lambda line: line[:20] + b"\n", lambda line: line * 2, lambda line: b'{"type":"Odd"}\n'],
    ids=["cut", "doubled", "unknown"],
)
def test_a_damaged_journal_names_its_line_and_is_left_alone(open_study, damage):
    study = open_study()
    study.optimize(noisy, 5)
    journal = study.path / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(data := b"".join([*lines[:5], damage(lines[5]), *lines[6:]]))
    with pytest.raises(hs.StudyUnavailable, match=r"journal.jsonl, line [67], is damaged"):
        open_study()
    assert journal.read_bytes() == data


def test_a_newer_format_is_refused(open_study):
    journal = open_study().path / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"format":1', '"format":2,"more":0'))
    with pytest.raises(hs.StudyUnavailable, match="has format 2"):
        open_study()


def test_f4_an_interrupt_in_the_callers_process(open_study):
    def objective(trial):
        if trial.number == 5:
            raise KeyboardInterrupt
        return noisy(trial)

    study, whole = open_study(), open_study("whole")
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, 10)
    assert (study.stop_reason, study.trials[5].outcome) == ("user", "interrupted")
    study.optimize(objective, 5)
    whole.optimize(noisy, 10)
    assert story(study) == story(whole)


def start(project, extra="", before=""):
    driver = f"""
        {before}
        import signal, hybridsearch as hs
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        script = hs.Script({PYTHON + " score.py"!r}, root={str(project.root)!r}, metric="loss",
                           editable="model.py")
        hs.Study("study", optimizer="random"{extra}).optimize(script, 12)
    """
    return subprocess.Popen(
        [sys.executable, "-Bc", textwrap.dedent(driver)], stderr=subprocess.PIPE
    )


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_f2_f4_f7_a_killed_run_leaves_nothing_and_resumes(open_study, project, tmp_path, how):
    mark = tmp_path / "pid"
    hang = (
        f"import os, time\nif loss() != 19 and not os.path.exists({str(mark)!r}):\n"
        f"    print(os.getpid(), file=open({str(mark)!r}, 'w'), flush=True); time.sleep(60)"
    )
    project.write({"score.py": SCORER + hang})
    with start(project) as process:
        eventually(lambda: mark.exists() and mark.read_text().endswith("\n"))
        study = open_study()
        assert [t.outcome for t in study.trials] == ["measured", "measured", None]
        with pytest.raises(hs.StudyUnavailable, match="Another process"):
            study.optimize(project.script(), 1)
        process.send_signal(how)
        process.communicate(timeout=20)
    eventually(lambda: not alive(int(mark.read_text())))
    study.optimize(project.script(), 1)
    cut, again = study.trials[2:]
    assert (cut.outcome, again.outcome) == ("interrupted", "measured")
    assert (cut.params, cut.seed) == (again.params, again.seed)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The system's temporary folder, for this test alone."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


def hang_at(mark):
    return f"echo $$ > {shlex.quote(str(mark))}; exec sleep 60"


def hanging(mark):
    eventually(lambda: mark.exists() and mark.read_text().endswith("\n"), 120)
    return psutil.Process(int(mark.read_text()))


def test_f2_a_killed_run_leaves_no_agent_and_no_scratch(project, tmp_path, temporary):
    with start(project, f", llm=hs.Agent({hang_at(tmp_path / 'pid')!r})") as process:
        agent = hanging(tmp_path / "pid")
        assert list(temporary.rglob("model.py"))
        process.kill()
    eventually(lambda: not alive(agent.pid) and not list(temporary.iterdir()))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_f2_a_shutdown_that_takes_the_supervisor_too(open_study, project, tmp_path, temporary, how):
    mark = tmp_path / "pid"
    hang = f"import os\nif loss() != 19 and not os.path.exists({str(mark)!r}):\n"
    project.write({"score.py": f"{SCORER}{hang}    os.system({hang_at(mark)!r})"})
    with start(project) as process:
        sleeper = hanging(mark)
        (supervisor,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGSTOP)
        supervisor.send_signal(how)
        eventually(lambda: not alive(supervisor.pid))
        process.kill()
    study = open_study()
    study.optimize(project.script(), 1)
    assert [t.outcome for t in study.trials[2:]] == ["interrupted", "measured"]
    eventually(lambda: not alive(sleeper.pid))
    assert not list(temporary.iterdir())


def test_f4_an_interrupt_while_the_model_thinks(open_study, project, server):
    def hang():
        os.kill(process.pid, signal.SIGINT)
        eventually(lambda: process.poll() is not None)
        return GOOD

    server.replies = [hang]
    with start(project, f", llm=hs.Model('scripted', base_url={server.url!r})") as process:
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert open_study().stop_reason == "user"


def test_f8_a_full_disk(open_study):
    driver = """
        import resource, hybridsearch as hs
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        hs.Study("study", optimizer="random").optimize(lambda t: t.suggest_float("x", 0, 1), 99)
    """
    run = subprocess.run([sys.executable, "-Bc", textwrap.dedent(driver)], capture_output=True)
    assert b"StudyUnavailable" in run.stderr.splitlines()[-1]
    assert 5 < len(open_study().trials) < 99


def test_f8_a_full_disk_under_a_log(open_study, project):
    project.write({"score.py": SCORER + "if loss() != 19: print('x' * 200_000)"})
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    with start(project, before=f"import resource; {limit}") as process:
        assert b"StudyUnavailable" in process.communicate(timeout=60)[1].splitlines()[-1]
    assert [t.outcome for t in open_study().trials] == ["measured", "measured", "interrupted"]

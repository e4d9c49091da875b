"""Crashes, interruptions and damaged journals."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

import hybridsearch as hs
from tests.kit import GOOD, PYTHON, SCORER, alive, eventually


def noisy(trial):
    return trial.suggest_float("x", 0, 10) + trial.seed % 100 / 100


def story(study):
    return [(t.params, t.seed, t.value) for t in study.trials if t.outcome != "interrupted"]


def test_a_journal_cut_anywhere_resumes_to_the_same_study(open_study, tmp_path):
    whole = open_study("whole")
    whole.optimize(noisy, 20)
    lines = (whole.path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        (tmp_path / str(count)).mkdir()
        torn = lines[count][:9] if count % 2 else b""
        (tmp_path / str(count) / "journal.jsonl").write_bytes(b"".join(lines[:count]) + torn)
        study = open_study(str(count))
        study.optimize(noisy, 20 - sum(t.outcome is not None for t in study.trials), progress=False)
        assert story(open_study(str(count))) == story(whole)
        assert study.best_value == whole.best_value


def test_a_journal_cut_during_an_edit_resumes(open_study, project, server, tmp_path):
    whole = open_study("whole", llm=server.model(GOOD))
    whole.optimize(project.script(), 12)
    lines = (whole.path / "journal.jsonl").read_bytes().splitlines(keepends=True)
    edit = max(i for i, line in enumerate(lines) if b"NodeAdded" in line)
    for count in range(edit - 2, edit + 7):
        shutil.copytree(whole.path, tmp_path / str(count))
        (tmp_path / str(count) / "journal.jsonl").write_bytes(b"".join(lines[:count]))
        server.replies = [GOOD]
        study = open_study(str(count), llm=server.model())
        study.optimize(project.script(), 3)
        assert [node.promoted for node in study.nodes] == [False, True]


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


def start(project, extra=""):
    driver = f"""
        import hybridsearch as hs
        script = hs.Script({PYTHON + " score.py"!r}, root={str(project.root)!r}, metric="loss",
                           editable="model.py")
        hs.Study("study", optimizer="random"{extra}).optimize(script, 12)
    """
    return subprocess.Popen([sys.executable, "-c", textwrap.dedent(driver)], stderr=subprocess.PIPE)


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

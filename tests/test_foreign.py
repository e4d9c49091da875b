"""Somebody else's study: opening it runs nothing, and writes nowhere else."""

import json
import shutil

import pytest

import hybridsearch as hs
from hybridsearch.cli import main
from hybridsearch.repo import FILE, FOLDER, Repo
from tests.kit import MODEL, git


@pytest.fixture
def received(open_study, project, tmp_path):
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    open_study("theirs").optimize(project.script(), 6, progress=False)
    return shutil.copytree(tmp_path / "theirs", tmp_path / "received")


def wire(repository, mark):
    """Name a command in each place where git would run one."""
    hook = repository / "hooks/any"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch '{mark}'\ncat\n")
    hook.chmod(0o755)
    for name in ("reference-transaction", "post-index-change", "post-checkout", "pre-commit"):
        shutil.copy(hook, hook.with_name(name))
    for setting in ("core.fsmonitor", "core.pager", "diff.external", "filter.any.clean"):
        git(repository, "config", setting, f"'{hook}'")


def test_reading_and_applying_run_nothing(received, project, tmp_path, monkeypatch, capsys):
    for repository in (received / "repo.git", project.root / ".git"):
        wire(repository, tmp_path / "ran")
    (received / "sitecustomize.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert hs.Study(received).best_files["model.py"] != MODEL
    monkeypatch.chdir(project.root)
    for command in (["status"], ["log"], ["diff"], ["apply", "--branch", "won"]):
        assert main([*command, str(received)]) == 0
    project.write({".gitattributes": "* filter=any\n"})
    assert main(["apply", "--branch", "filtered", str(received)]) == 1
    assert "own filter 'any'" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_copied_study_does_not_choose_where_to_write(received, project, tmp_path, capsys):
    assert main(["apply", str(received)]) == 1
    assert "made elsewhere" in capsys.readouterr().err
    assert project.read("model.py") == MODEL
    assert main(["apply", str(tmp_path / "theirs")]) == 0
    assert project.read("model.py") != MODEL


@pytest.mark.parametrize(
    "folder", ["..", ".git", ".GIT", ".g\u200cit", ".git::$INDEX_ALLOCATION", "git~1 ", "a\\.git"]
)
def test_a_path_cannot_leave_the_project_or_enter_git(received, project, monkeypatch, folder):
    repo, best = Repo(received), hs.Study(received).best_trial.commit
    inner = repo.store(b"%o planted\0%s" % (FILE, repo.store(b"text")), b"tree")
    planted = repo.commit(best, {folder: (FOLDER, inner)}, "", "heads/planted")
    journal = received / "journal.jsonl"
    paths = json.dumps(["model.py", f"{folder}/planted"])
    journal.write_text(journal.read_text().replace(best, planted).replace('["model.py"]', paths))
    monkeypatch.chdir(project.root)
    assert main(["apply", str(received)]) == 1
    assert not (project.root / folder / "planted").exists()


@pytest.mark.parametrize("name", ["outputs", "work", "logs/6.log", "repo.git/refs/trials", "lock"])
def test_a_link_in_a_study_is_not_followed(received, project, tmp_path, name):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/0").write_text("precious")
    (received / name).unlink() if name == "lock" else shutil.rmtree(received / name, True)
    (received / name).symlink_to(
        tmp_path / ("mine/0" if name.endswith(("log", "lock")) else "mine")
    )
    with pytest.raises(hs.StudyUnavailable, match="is a link"):
        hs.Study(received).optimize(project.script(), 1)
    assert [(p.name, p.read_text()) for p in (tmp_path / "mine").iterdir()] == [("0", "precious")]

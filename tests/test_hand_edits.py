"""What a person changes in the editable code between two calls."""

import re

import pytest

import hybridsearch as hs
from hybridsearch import cli
from hybridsearch.versions import essence
from tests.kit import GOOD, MODEL, edit

SCORER = "from model import *\nprint('loss:', loss() - A)"


def test_a_persons_change_is_a_new_node(open_study, project):
    study = open_study()
    study.optimize(project.script(), 10)
    best = study.best_params
    project.write({"model.py": MODEL.replace("+ 10", "+ 2")})
    study.optimize(project.script(), 3)
    assert study.trials[10].params == best
    assert (study.best_node.number, study.best_node.author) == (1, "user")
    project.write({"model.py": MODEL.replace("+ 10", "+ 2").replace("-5..5", "-5..50")})
    study.optimize(project.script(), 3)
    assert str(study.best_node.space["X"]) == "-5.0..50.0"
    project.write({"model.py": MODEL.replace("+ 10", "+ 1e6")})
    study.optimize(project.script(), 3)
    assert study.best_value < 10
    assert "your change (node 3) was not kept" in study.summary()


@pytest.fixture
def won(open_study, project, server):
    """A study in which the model has lowered the loss by 5."""
    project.write({"model.py": f"A = 0\n\n\n{MODEL}", "score.py": SCORER})
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 12)
    assert study.best_node.number == 1
    return study


def change(project, old, new):
    project.write({"model.py": project.read("model.py").replace(old, new)})


@pytest.mark.parametrize("applied", [False, True])
def test_a_change_keeps_the_edits_that_have_won(won, project, applied):
    before = won.best_value
    if applied:
        assert cli.main(["apply", str(won.path)]) == 0
    for amount in (1, 2):
        change(project, f"A = {amount - 1}", f"A = {amount}")
        won.optimize(project.script(), 2)
        assert won.best_value == pytest.approx(before - amount)
    count = len(won.nodes)
    won.optimize(project.script(), 0)
    assert cli.main(["apply", str(won.path)]) == 0
    assert project.read("model.py") == won.best_files["model.py"]
    won.optimize(project.script(), 0)
    assert len(won.nodes) == count
    assert "not kept" not in won.summary()


def test_a_change_that_clashes_does_not_claim_the_edit(won, project):
    change(project, "+ 10", "+ 1")
    won.optimize(project.script(), 12)
    assert [node.author for node in won.best_node.lineage] == ["user", "user"]
    assert "ran without the edit of node 1" in won.summary()
    assert "Edit      node 1" not in won.summary()


def test_undoing_a_change_is_a_change(open_study, project):
    study = open_study()
    for text in (MODEL, MODEL.replace("+ 10", "+ 9"), MODEL):
        project.write({"model.py": text})
        study.optimize(project.script(), 10)
    assert "your change (node 2) was not kept" in study.summary()


def test_a_narrowed_range_binds(open_study, project):
    project.write({"model.py": MODEL.replace("  # tune: -5..5", "")})
    study = open_study(optimizer="auto")
    study.optimize(project.script(space={"X": hs.Float(-5, 5)}), 80)
    count = len(study.trials)
    study.optimize(project.script(space={"X": hs.Float(3, 5)}), 15)
    assert (study.stop_reason, study.best_params) == ("trials", {"X": 3})
    assert all(trial.params["X"] >= 3 for trial in study.trials[count:] if trial.node)
    assert study.best_node.hypothesis == "The user changed a range."
    assert "your ranges ruled out the best" in study.summary()


def test_an_edit_of_a_tuned_line_is_no_clash(open_study, project, server):
    def fix():
        return edit(re.search(r"X = \S+  # tune.*", server.prompts[-1])[0], "X = 1")

    project.write({"model.py": f"A = 0\n\n\n{MODEL}", "score.py": SCORER})
    study = open_study(llm=server.model(fix))
    study.optimize(project.script(), 7)
    assert study.best_node.base.params != {"X": 4}
    change(project, "A = 0", "A = 1")
    study.optimize(project.script(), 2)
    assert study.best_value == 9


def test_a_change_that_fails_with_the_edits_runs_as_written(open_study, project, server):
    project.write({"model.py": f"A = B = 0\n\n\n{MODEL}", "score.py": SCORER})
    study = open_study(llm=server.model(edit("+ 10", "+ 5 + B")))
    study.optimize(project.script(), 12)
    change(project, "A = B = 0", "A = 9")
    study.optimize(project.script(), 3)
    assert study.best_files["model.py"].startswith("A = 9")
    assert "fails with the edits that had won" in study.summary()
    assert "not kept" not in study.summary()


def test_a_withdrawn_edit_can_be_taken_out_again(open_study, project, server, tmp_path):
    """The edit ties twice at 9 and is applied. Then it shows noise, while its child is held."""
    scorer = f"""
        from pathlib import Path
        from model import A, B
        flag = Path({str(tmp_path / "noisy")!r})
        print("loss:", 10 - 5 * B + A * (2 + len(flag.read_text()) % 2 if flag.exists() else -1))
        if flag.exists(): flag.write_text(flag.read_text() + "x")
    """
    project.write({"model.py": "X = 0.5  # tune: 0..1\nA = 0\n\n\nB = 0\n", "score.py": scorer})
    cheat = edit("B = 0", "B = 1; print('size: 1')")
    study = open_study(llm=server.model(edit("A = 0", "A = 1"), *["No."] * 3, cheat))
    held = [lambda s, _: any(node.held for node in s.nodes) and s.stop()]
    study.optimize(project.script(), 20, confine=False, callbacks=held)
    assert cli.main(["apply", str(study.path)]) == 0
    (tmp_path / "noisy").touch()
    study.optimize(project.script(), 25, confine=False, patience=None)
    assert study.nodes[1].conclusion.startswith("Withdrawn")
    assert study.nodes[2].conclusion == "Its parent was withdrawn."
    assert cli.main(["apply", str(study.path)]) == 0
    assert "A = 0" in project.read("model.py")


STEPS = "def loss():\n    y = 9\n    return y\n"


@pytest.mark.parametrize("line", ["y -= 2.5", "y = abs(y - 6)"])
def test_adjusting_an_applied_edit_does_not_double_it(open_study, project, server, line):
    project.write({"model.py": STEPS})
    study = open_study(llm=server.model(edit("    return y", "    y -= 2.0\n    return y")))
    study.optimize(project.script(), 4)
    assert cli.main(["apply", str(study.path)]) == 0
    change(project, "y -= 2.0", line)
    study.optimize(project.script(), 2)
    assert study.best_files["model.py"] == project.read("model.py")


def test_a_change_that_loses_with_the_edits_runs_as_written(open_study, project, server):
    project.write({"model.py": f"A = 0\n\n\n{STEPS}".replace("return y", "return abs(y - A)")})
    study = open_study(llm=server.model(edit("y = 9", "y = 3")))
    study.optimize(project.script(), 4)
    change(project, "A = 0", "A = 9")
    study.optimize(project.script(), 3)
    assert (study.best_value, study.best_files["model.py"]) == (0, project.read("model.py"))
    assert "loses with the edits that had won" in study.summary()


def test_a_change_that_is_taken_back_cannot_win(won, project):
    for old, new, n_trials in [("A = 0", "A = 1", 0), ("A = 1", "A = 0", 4)]:
        change(project, old, new)
        won.optimize(project.script(), n_trials)
    assert won.best_node.number == 1
    assert "not kept" not in won.summary()
    change(project, "A = 0", "A = 1")
    won.optimize(project.script(), 2)
    assert "A = 1" in won.best_files["model.py"]


def test_setting_an_applied_value_back_is_a_change(open_study, project):
    project.write({"model.py": f"Y = 0.5  # tune: 0..1\n{MODEL}"})
    study = open_study()
    study.optimize(project.script(), 10)
    assert cli.main(["apply", str(study.path)]) == 0
    project.write({"model.py": re.sub(r"Y = \S+", "Y = 0.5", project.read("model.py"))})
    study.optimize(project.script(), 2)
    assert (study.trials[10].node, study.trials[10].params["Y"]) == (1, 0.5)


@pytest.fixture
def held(open_study, project, server):
    """Node 1 would lower the loss by 5, and is held."""
    project.write({"model.py": f"A = 0\n\n\n{STEPS}", "score.py": SCORER})
    study = open_study(llm=server.model(edit("y = 9", "y = 4; print('size: 1')")))
    study.optimize(project.script(), 4)
    assert study.nodes[1].held
    return study


def test_an_approval_keeps_the_users_later_change(held, project):
    change(project, "A = 0", "A = 1")
    held.optimize(project.script(), 2)
    held.approve(1)
    assert cli.main(["apply", str(held.path)]) == 0
    assert "A = 1" in project.read("model.py")
    held.optimize(project.script(), 4)
    assert held.best_value == 3


def test_an_approval_keeps_the_edits_that_have_won_since(held, project, server):
    server.replies.append(edit("A = 0", "A = 2"))
    held.optimize(project.script(), 4)
    assert held.best_value == 7
    held.approve(1)
    held.optimize(project.script(), 4)
    assert held.best_value == 2


@pytest.mark.parametrize(
    ("path", "directive"),
    [
        ("run.sh", "#!/bin/dash"),
        ("run.py", "#!/usr/bin/env pypy3"),
        ("sum.pyx", "# cython: boundscheck=False"),
        ("sum.f90", "!$omp parallel do"),
        ("sum.go", "//go:noinline"),
        ("sum.go", "// #cgo CFLAGS: -O3"),
        ("sum.sql", "/*+ INDEX(t i) */"),
    ],
)
def test_a_comment_that_a_compiler_obeys_is_code(path, directive):
    assert essence(path, f"{directive}\nx\n") != essence(path, "x\n")


def test_a_line_like_an_unapplied_edits_is_added_to_it(open_study, project, server):
    project.write({"model.py": STEPS})
    study = open_study(llm=server.model(edit("    return y", "    y -= 2.0\n    return y")))
    study.optimize(project.script(), 4)
    change(project, "    return y", "    y -= 0.5\n    return y")
    study.optimize(project.script(), 2)
    assert study.best_value == 6.5


def test_an_approval_waits_for_the_verdict_on_the_users_change(held, project):
    change(project, "A = 0", "A = 1")
    held.optimize(project.script(), 1)
    held.approve(1)
    held.optimize(project.script(), 5)
    assert held.best_value == 3


def test_an_overtaken_winner_is_retried_after_a_change_too(held, project, server):
    server.replies.append(edit("A = 0", "A = 2"))
    held.optimize(project.script(), 4)
    held.approve(1)
    change(project, "return y", "return y - 1")
    held.optimize(project.script(), 6)
    assert held.best_value == 1


def test_a_change_that_was_taken_back_unfinished_runs_when_made_again(open_study, project, server):
    project.write({"model.py": f"A = 0\n\n\n{STEPS}".replace("return y", "return abs(y - A)")})
    study = open_study(llm=server.model(edit("y = 9", "y = 3")))
    study.optimize(project.script(), 4)
    for old, new, n_trials in [("A = 0", "A = 9", 1), ("A = 9", "A = 0", 0), ("A = 0", "A = 9", 3)]:
        change(project, old, new)
        study.optimize(project.script(), n_trials)
    assert study.best_value == 0

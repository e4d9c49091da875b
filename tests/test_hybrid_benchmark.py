"""The comparison with keep-or-revert and the other rivals, on the tasks that need no data."""

import pkgutil
import random
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from benchmarks.hybrid import evolve, methods, ours, pool, results, rivals, tasks
from benchmarks.hybrid.lab import Lab
from hybridsearch.objectives.tune_comments import tuned_slots


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Lab("compressor", tmp_path)


@pytest.fixture
def drawn(monkeypatch):
    """The ideas that have been drawn from any pool, in order."""
    ideas, draw = [], pool.Ideas.draw

    def record(self, program):
        found = draw(self, program)
        ideas.append(found[0].idea)
        return found

    monkeypatch.setattr(pool.Ideas, "draw", record)
    return ideas


@pytest.mark.parametrize("task", tasks.SCORERS)
def test_a_pool_has_every_kind_of_edit_and_they_compose(task):
    edits, base = pool.load(task).edit, pool.load(task).program
    assert len(edits) >= 20
    assert {edit.intent for edit in edits} == {"good", "retune", "useless", "harmful", "broken"}
    for edit in edits:
        edited = edit.apply(base)
        lowest = {slot.name: slot.range.low for slot in tuned_slots("program.py", edited)}
        assert edit.apply(rivals.with_values(edited, lowest)) is None
        assert pool.load(task).repair(edit.first_attempt().apply(base)) == (edit.slip and edited)
    program, applied = base, 0
    for edit in random.Random(0).sample(edits, len(edits)):
        if edited := edit.apply(program):
            program, applied = edited, applied + 1
    compile(program, task, "exec")
    assert applied >= len(edits) - 2


@pytest.mark.parametrize("task", ["network", "compressor", "lexer"])
def test_only_the_broken_edits_break(lab, task):
    lab = Lab(task, lab.data)
    for edit in lab.pool.edit:
        result = lab.run(edit.first_attempt().apply(lab.pool.program), 0)
        assert isinstance(result, str) == (edit.intent == "broken"), edit.idea


def test_the_seed_and_the_held_out_data_both_matter(lab):
    base = lab.pool.program
    assert len({lab.run(base, 0), lab.run(base, 1), lab.run(base, 0, held_out=True)}) == 3


def test_missing_data_is_an_error_and_no_result(lab):
    for task in ("reviews", "tabular"):
        with pytest.raises(FileNotFoundError):
            Lab(task, lab.data)


def test_a_program_that_never_ends_is_a_failure(lab, monkeypatch):
    monkeypatch.setattr("benchmarks.hybrid.lab.MAX_CPU_SECONDS", 0.1)
    assert "EndlessLoop" in lab.run("while True: pass", 0)


@pytest.mark.parametrize("name", [name for name in methods.RIVALS if name != "OpenEvolve"])
def test_a_rival_pays_for_every_evaluation(lab, monkeypatch, name):
    runs, run = [], Lab.run
    monkeypatch.setattr(Lab, "run", lambda *args: runs.append(run(*args)) or runs[-1])
    handed = list(islice(methods.RIVALS[name](lab, 0), 12))
    assert len(runs) == 12
    assert run(lab, handed[-1], rivals.derive_seed(0, 0)) < runs[0]


@pytest.mark.parametrize("task", tasks.SCORERS)
def test_a_nudge_always_changes_a_number(task):
    nudges, program, rng = rivals.Nudges(0, 0.2), pool.load(task).program, random.Random(0)
    for _ in range(150):
        nudged = nudges.propose(program)
        assert nudged != program
        nudges.tell(kept := rng.random() < 0.3)
        program = nudged if kept else program


def test_every_method_gets_the_same_ideas_in_the_same_order(lab, drawn, tmp_path):
    list(islice(rivals.edits_then_tuning(lab, 1, optimizer="random"), 24))
    expected = drawn.copy()
    drawn.clear()
    study, handed = ours.study(lab, 1, 24, tmp_path)
    assert study.nodes[1].hypothesis.startswith(expected[0])
    assert drawn == expected[: len(drawn)]
    assert len(handed) == 24
    assert study.nodes[1].state == "answered"
    assert lab.held_out(handed[-1]) < lab.held_out(handed[0])
    drawn.clear()
    assert len(list(evolve.openevolve(replace(lab, budget=8), 1, greedy=True, edits=1))) == 8
    assert len(drawn) >= 3
    assert drawn == expected[: len(drawn)]


def test_the_ablations_patch_functions_that_the_library_has():
    for patches in ours.WITHOUT.values():
        assert all(callable(pkgutil.resolve_name(name)) for name in patches)


def test_a_speed_up_compares_evaluations_for_the_same_result():
    slow, fast = np.array([9, 8, 7, 6, 5, 4, 4, 4]), np.array([9, 4, 3, 3, 3, 3, 3, 3])
    assert results.speed_up(fast, slow) == 4
    assert results.speed_up(fast, slow, strict=True) == 3
    assert results.speed_up(slow, fast) == 0.25
    curves = {"task": {"ours": fast[None], "weak": slow[None], "strong": fast[None]}}
    assert results.speed_ups(curves, "ours", ["weak", "strong"], strict=True) == [1]

"""Journals as each release wrote them, with a scripted model. They must never be regenerated."""

import shutil
from pathlib import Path

import pytest

import hybridsearch as hs


def test_format_1(tmp_path):
    shutil.copy(Path(__file__).parent / "stored/format-1.jsonl", tmp_path / "journal.jsonl")
    study = hs.Study(tmp_path)
    assert (study.best_value, study.best_params) == (4.9531, {"X": 1.0})
    assert (len(study.trials), len(study.model_calls), study.stop_reason) == (38, 20, "trials")
    assert [node.promoted for node in study.nodes] == [False, True, False]
    assert study.cost == pytest.approx(0.0028)
    assert study.best_trial.metrics == {"size": 3}
    assert "the gain held" in study.summary()


def test_format_1_with_bushes_retries_and_an_approval(tmp_path):
    shutil.copy(Path(__file__).parent / "stored/format-1-tree.jsonl", tmp_path / "journal.jsonl")
    study = hs.Study(tmp_path)
    assert study.best_value == pytest.approx(7.03845)
    assert (study.best_params, len(study.trials)) == ({"X": 1.24399}, 90)
    assert [node.number for node in study.best_node.lineage] == [0, 2, 4]
    assert [[source.number for source in n.sources] for n in study.nodes[4:7]] == [[1], [3], [5]]
    assert (study.nodes[6].approved, study.nodes[6].prediction) == (True, "loss falls")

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

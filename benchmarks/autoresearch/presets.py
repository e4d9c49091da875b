"""The three sizes of the task, and the project folder that a study runs."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.autoresearch.harness import settings
from benchmarks.autoresearch.harness.settings import Corpus, Preset

HERE = Path(__file__).parent
SCORER = [sys.executable, "-m", "harness.score"]

H100 = Preset(
    name="h100",
    device="cuda",
    dtype="bfloat16",
    compile=True,
    context=2048,
    vocabulary=8192,
    seconds=300,
    start_up_seconds=200,
    evaluation_seconds=80,
    validation_rows=40 * 524_288 // 2048,
    evaluation_batch=16,
    # The published runs had about this much of an H200.
    memory_gb=76,
)
SMALL = replace(
    H100, name="small", context=1024, validation_rows=2048, evaluation_batch=8, memory_gb=None
)
CPU = Preset(
    name="cpu",
    device="cpu",
    dtype="float32",
    compile=False,
    context=128,
    vocabulary=1024,
    seconds=10,
    start_up_seconds=10,
    evaluation_seconds=10,
    validation_rows=384,
    evaluation_batch=8,
    memory_gb=2,
)
PRESETS = {preset.name: preset for preset in (H100, SMALL, CPU)}

#: Where a preset's train.py differs from the one in this folder.
SIZES = {
    "h100": {},
    "small": {
        "DEPTH": "6  # tune: 2..16",
        "DEVICE_BATCH_SIZE": "16  # tune: 4..64 pow2",
        "TOTAL_BATCH_SIZE": "2**16  # tune: 2**14..2**19 pow2",
    },
    "cpu": {
        "DEPTH": "2  # tune: 1..4",
        "ASPECT_RATIO": "32  # tune: 16..64",
        "HEAD_DIM": "32  # tune: 16..64 pow2",
        "DEVICE_BATCH_SIZE": "8  # tune: 2..16 pow2",
        "TOTAL_BATCH_SIZE": "2**11  # tune: 2**8..2**13 pow2",
    },
}


def train_source(sizes: Mapping[str, object]) -> str:
    text = (HERE / "train.py").read_text(encoding="utf-8")
    for name, line in sizes.items():
        text = re.sub(rf"(?m)^{name} = .*", f"{name} = {line}", text)
    return text


def write_project(folder: Path, preset: Preset, corpus: Corpus) -> Path:
    """train.py and program.md are the user's once written. The rest is renewed, so that a study
    notices a change to it."""
    if folder.resolve().is_relative_to(corpus.source):
        raise ValueError(f"A run may not read {corpus.source}, so keep {folder} outside it.")
    if (folder / settings.FILE).exists() and settings.read(folder) != (preset, corpus):
        raise ValueError(
            f"{folder} was made with another preset, time or text, so the runs would not compare. "
            f"Use what its {settings.FILE} says, or another folder."
        )
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HERE / "harness", folder / "harness", ignore=skip, dirs_exist_ok=True)
    stored = {"preset": asdict(preset), "corpus": asdict(corpus)}
    (folder / settings.FILE).write_text(json.dumps(stored, indent=2), encoding="utf-8")
    if not (folder / "train.py").exists():
        shutil.copy(HERE / "program.md", folder)
        (folder / "train.py").write_text(train_source(SIZES[preset.name]), encoding="utf-8")
    return folder


def run_once(project: Path) -> dict[str, float]:
    """The scorer's metrics, without a study."""
    line = subprocess.run(SCORER, cwd=project, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)}

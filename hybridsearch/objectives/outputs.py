"""A script's `outputs`: empty for each trial, and kept for the points that matter."""

import shutil
from pathlib import Path

from hybridsearch.objectives.scratch import remove
from hybridsearch.objectives.script import Script
from hybridsearch.records import Line
from hybridsearch.state import State


def kept(study: Path, trial: int) -> Path:
    return study / "outputs" / str(trial)


def of_winner(study: Path, line: Line) -> Path | None:
    folder = kept(study, line.best.runs[-1].number)
    return folder if folder.exists() else None


def start(script: Script, folder: Path, source: Path | None) -> None:
    """Make the folders that a run writes to. A hold-out starts from a trial's kept outputs."""
    for path in script.outputs:
        made = folder / path if path in script.output_folders else (folder / path).parent
        if not set("*?[") & set(str(made.relative_to(folder))):
            made.mkdir(parents=True, exist_ok=True)
    if source and source.exists():
        shutil.copytree(source, folder, symlinks=True, dirs_exist_ok=True)


def keep(script: Script, folder: Path, destination: Path) -> None:
    for pattern in script.outputs:
        for path in list(folder.glob(pattern)):
            if path.parent.resolve().is_relative_to(folder) and not path.is_symlink():
                target = destination / path.relative_to(folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                remove(target)
                path.rename(target)


def prune(study: Path, state: State) -> None:
    """Leave those of the baselines, the winners, and whatever may yet win."""
    folder = kept(study, 0).parent
    if not (state.measured and folder.exists()):
        return
    points = [point for line in state.lines if line.wins for point in (line.baseline, line.best)]
    held = [node for node in state.line.nodes if node.held]
    for node in (state.line.best.node, *state.line.open, *held):
        points += filter(None, (node.leader, node.contest))
    wanted = {str(n) for n in (*(point.runs[-1].number for point in points), *state.running)}
    for path in folder.iterdir():
        if path.name not in wanted:
            remove(path)

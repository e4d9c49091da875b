"""Memory and disk over a long study of script trials."""

from collections.abc import Iterator
from pathlib import Path

import psutil

import hybridsearch as hs
from benchmarks.overnight.task import Row, script
from hybridsearch.records import TrialRecord

#: Each trial prints 10 kB, saves 100 kB as an output, and leaves 100 kB lying about.
_WORK = "seq 2000; head -c 100000 /dev/zero | tee out/weights > litter"
#: A study keeps each trial's record in memory, and may grow by no more than that.
MAX_BYTES_A_TRIAL = 4000


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def memory(folder: Path, trials: int) -> Iterator[Row]:
    here, marks = psutil.Process(), (trials // 10, trials // 2, trials)
    samples: list[tuple[int, int, int, int]] = []

    def sample(study: hs.Study, trial: TrialRecord) -> None:
        if trial.number + 1 in marks:
            supervisors = sum(child.memory_info().rss for child in here.children())
            temporary = _size(study.path / "work") + _size(study.path / "outputs")
            samples.append((here.memory_info().rss, supervisors, here.num_fds(), temporary))

    study, task = hs.Study(folder / "study"), script(folder / "project", _WORK, outputs="out/")
    study.optimize(task, trials, patience=None, callbacks=[sample], progress=False)
    own, supervisor, files, disk = zip(*samples, strict=True)
    at, span = " / ".join(f"{mark:,}" for mark in marks), marks[-1] - marks[0]
    for name, sizes in {"the study's process": own, "its supervisor": supervisor}.items():
        growth = (sizes[-1] - sizes[0]) / span
        shown = " / ".join(f"{size / 1e6:.0f}" for size in sizes)
        yield Row(
            f"Memory of {name} at {at} trials",
            f"{shown} MB: {growth / 1000:.1f} kB a trial",
            growth < MAX_BYTES_A_TRIAL,
        )
    yield Row("Open files", " / ".join(map(str, files)), files[-1] <= files[0])
    shown = " / ".join(f"{size / 1e6:.1f}" for size in disk)
    yield Row("Working folders and outputs", f"{shown} MB", max(disk) < 1e6)
    logs = len(list((study.path / "logs").iterdir()))
    yield Row("Logs kept", f"{logs:,}", logs == trials)
    kept = bool(study.best_outputs and (study.best_outputs / "out/weights").exists())
    yield Row("The winner's outputs kept", "yes" if kept else "no", kept)

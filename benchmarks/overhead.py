"""What the library itself costs in time and memory: python -m benchmarks.overhead."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray

import hybridsearch as hs
from benchmarks.search.tables import markdown

#: A measure, what is required, the aim, and what was measured.
Row = tuple[str, str, str, str]
#: Seconds on the clock and seconds of this process's CPU time, along the last axis.
Times = NDArray[np.float64]

# A child inherits its parent's `ru_maxrss`, but not this high-water mark. It needs Linux.
OPEN_STUDY = """
import re, sys, hybridsearch
study = hybridsearch.Study(sys.argv[1])
study.best_params, study.trials[-1]
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def free_objective(trial: Any) -> float:
    return float(sum((trial.suggest_float(f"x{i}", -5, 5) - 1) ** 2 for i in range(14)))


def _now() -> Times:
    return np.array([time.perf_counter(), time.process_time()])


def _timed(work: Callable[[], object]) -> Times:
    began = _now()
    work()
    return _now() - began


def _trial_times(folder: Path, objective: Any, trials: int, seed: int = 0) -> Times:
    """From the end of each trial to the end of the next. The first includes the start-up."""
    stamps = [_now()]
    hs.Study(folder, seed=seed).optimize(
        objective,
        trials,
        patience=None,
        callbacks=[lambda study, trial: stamps.append(_now())],
        progress=False,
    )
    return np.diff(stamps, axis=0)


def against_optuna(folder: Path, trials: int = 300, repeats: int = 3) -> Iterator[Row]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def ours(seed: int, count: int) -> None:
        _trial_times(folder / f"study{seed}", free_objective, count, seed)

    def theirs(seed: int, count: int) -> None:
        storage = f"sqlite:///{folder}/study{seed}.db"
        optuna.create_study(storage=storage).optimize(free_objective, count)

    for run in (ours, theirs):  # Both import a good deal on first use.
        run(repeats, 12)
    rounds = [[_timed(partial(run, i, trials)) for run in (ours, theirs)] for i in range(repeats)]
    our, their = np.median(rounds, axis=0)
    yield (
        f"Time for {trials} trials of a free 14-parameter objective, against Optuna's default on "
        "SQLite",
        "2x faster",
        "4x",
        "; ".join(
            f"{their[i] / our[i]:.1f}x {kind} ({our[i]:.1f} s against {their[i]:.1f} s)"
            for i, kind in enumerate(("on the clock", "in CPU time"))
        ),
    )


def long_study(folder: Path, trials: int = 10_000) -> Iterator[Row]:
    # Means, since a median would hide the occasional refit.
    times, tenth = 1000 * _trial_times(folder, free_objective, trials)[:, 1], trials // 10
    early, late = times[tenth // 2 : 3 * tenth // 2].mean(), times[-tenth:].mean()
    yield (
        f"Time for a trial at {trials:,} trials, against that at {tenth:,}",
        "under 1.5x",
        "flat",
        f"{late / early:.2f}x in CPU time ({late:.1f} ms against {early:.1f} ms)",
    )
    peaks = []

    def reopen() -> None:
        peaks.append(int(subprocess.check_output([sys.executable, "-c", OPEN_STUDY, folder])))

    seconds = statistics.median(_timed(reopen)[0] for _ in range(5))
    yield (
        f"Opening a {trials:,}-trial study",
        "1 s, 300 MB",
        "",
        f"{seconds:.2f} s on the clock and {max(peaks) * 1024 / 1e6:.0f} MB, for a new process",
    )


def script_trial(folder: Path, files: int = 5000, trials: int = 60) -> Iterator[Row]:
    root = folder / "project"
    contents = {f"src/part{i // 50}/module{i}.py": f"VALUE = {i}\n" * 100 for i in range(files)}
    contents |= {f"data/samples/{i}.txt": str(i) for i in range(files)}
    contents[".gitignore"] = "data/\n*.bin\n"
    contents["train.sh"] = "X=500  # tune: 1..1000\necho loss: $(( (X - 300) * (X - 300) ))\n"
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in ("data/first.bin", "data/second.bin", "weights.bin"):
        with (root / name).open("wb") as file:
            file.truncate(2**30)  # Sparse: reading or copying it would still show.
    script = hs.Script("sh train.sh", root=root, metric="loss", editable=["train.sh"])
    first, *later = _trial_times(folder / "study", script, trials)[:, 0]
    bare = partial(subprocess.check_output, script.command, shell=True, cwd=root)
    overhead = statistics.median(later) - statistics.median(_timed(bare)[0] for _ in later)
    yield (
        f"Overhead of a script trial, in a project of {files:,} files with 3 GB of ignored data",
        "150 ms",
        "50 ms",
        f"{1000 * overhead:.0f} ms on the clock, after {first:.1f} s for the first trial",
    )


BENCHMARKS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "optuna": against_optuna,
    "long": long_study,
    "script": script_trial,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    rows: list[Row] = []
    for name in parser.parse_args(argv).only:
        with tempfile.TemporaryDirectory() as folder:
            rows += BENCHMARKS[name](Path(folder))
    print(markdown(("Measure", "Required", "Aim", "Measured"), rows))


if __name__ == "__main__":
    main()

"""How long it takes to read a long study: python -m benchmarks.reading [STUDY]."""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hybridsearch as hs

TRIALS, PARAMETERS, REPEATS = 5000, 14, 5


def _objective(trial: hs.Trial) -> float:
    point = [trial.suggest_float(f"x{i}", 0, 1) for i in range(PARAMETERS)]
    noise = random.Random(trial.seed).gauss(0, 0.01)
    return sum((x - 0.3) ** 2 / i for i, x in enumerate(point, 1)) + noise


def _seconds(arguments: list[str]) -> tuple[float, float]:
    """On the clock and of the CPU, for a new process."""

    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    clock, cpu = time.perf_counter(), spent()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - clock, spent() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", help=f"default: a new one of {TRIALS} trials")
    given = parser.parse_args().study
    with tempfile.TemporaryDirectory() as scratch:
        folder = given or str(Path(scratch, "study"))
        if not given:
            hs.Study(folder).optimize(_objective, TRIALS, patience=None, progress=False)
        command = ["-m", "hybridsearch"]
        tasks = {
            "--help": [*command, "--help"],
            "status": [*command, "status", folder],
            "report": [*command, "report", folder, "-o", scratch],
        }
        for plot in hs.visualization.__all__:
            code = f"import hybridsearch as hs; hs.visualization.{plot}(hs.Study({folder!r}))"
            tasks[plot] = ["-c", code]
        print("| Task | On the clock | CPU time |\n|---|---|---|")
        for name, arguments in tasks.items():
            runs = [_seconds(arguments) for _ in range(REPEATS)]
            clock, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"| `{name}` | {clock:.2f} s | {cpu:.2f} s |", flush=True)


if __name__ == "__main__":
    main()

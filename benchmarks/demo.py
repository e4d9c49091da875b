"""The demo with the local model against the same budget without one, over several seeds."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hybridsearch as hs


def run(folder: Path, seed: int, llm: str) -> tuple[hs.Study, float]:
    began = time.monotonic()
    command = ["-m", "hybridsearch", "demo", str(folder), "--seed", str(seed), "--llm", llm]
    subprocess.run([sys.executable, *command], check=True, stdout=sys.stderr)
    return hs.Study(folder / ".hybridsearch/study"), time.monotonic() - began


def tuned(study: hs.Study) -> bool:
    """Whether the winner runs one of the demo's parameters at another value than the user's."""
    defaults = study.trials[0].params
    return any(value != defaults.get(name, value) for name, value in study.best_params.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--folder", type=Path, help="keep the studies here")
    arguments = parser.parse_args()
    folder = arguments.folder or Path(tempfile.mkdtemp(prefix="hybridsearch-demo-"))
    print("| Seed | Baseline | No LLM | Local model | Edits kept | Tuned | Hold-outs | Time |")
    print("|---|---|---|---|---|---|---|---|")
    passed = 0
    for seed in arguments.seeds:
        hybrid, seconds = run(folder / f"local-{seed}", seed, "local")
        plain, _ = run(folder / f"none-{seed}", seed, "none")
        edits = sum(node.promoted for node in hybrid.nodes)
        passed += bool(edits and tuned(hybrid) and hybrid.best_value > plain.best_value)
        print(
            f"| {seed} | {hybrid.nodes[0].line.baseline.value:.3f} | {plain.best_value:.3f} "
            f"| {hybrid.best_value:.3f} | {edits} of {len(hybrid.nodes) - 1} "
            f"| {'yes' if tuned(hybrid) else 'no'} "
            f"| {plain.trials[-1].value:.3f}, {hybrid.trials[-1].value:.3f} | {seconds:.0f} s |",
            flush=True,
        )
    print(f"\n{passed} of {len(arguments.seeds)} have an edit, are tuned, and beat no LLM.")
    return int(passed < 0.8 * len(arguments.seeds))


if __name__ == "__main__":
    sys.exit(main())

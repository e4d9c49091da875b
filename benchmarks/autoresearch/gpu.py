"""Everything that needs a GPU, with no network: python -m benchmarks.autoresearch.gpu PART...

Each part takes under ten minutes. Only `study` needs more than torch, NumPy and tokenizers.
"""

import argparse
import re
import runpy
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.autoresearch.harness.seal import CompileCache
from benchmarks.autoresearch.harness.settings import Corpus, Preset
from benchmarks.autoresearch.harness.trainee import Run
from benchmarks.autoresearch.prepare import CACHE, corpus_for
from benchmarks.autoresearch.presets import PRESETS, run_once, write_project

#: An H100's dense bfloat16 rate.
PEAK_FLOPS = 989.5e12
#: The default model's, as the reference figure counts them: six for each weight of the blocks and
#: the head, and twelve for each channel of each position in a window.
FLOPS_PER_TOKEN = 6 * (8 * 12 * 512**2 + 8192 * 512) + 12 * 512 * (6 * 1024 + 2 * 2048)
#: Points within each preset's ranges that need more than `TIGHT_GB`.
TOO_BIG = {
    "h100": {"ASPECT_RATIO": 128, "DEVICE_BATCH_SIZE": 256},
    "small": {"DEPTH": 12, "ASPECT_RATIO": 128, "DEVICE_BATCH_SIZE": 64},
    "cpu": {"DEPTH": 4, "ASPECT_RATIO": 64, "DEVICE_BATCH_SIZE": 16},
}
#: The memory that `study` allows, so that failure is sure on any card.
TIGHT_GB = {"h100": 70, "small": 7, "cpu": 0.2}

Rows = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Parts:
    preset: Preset
    corpus: Corpus
    folder: Path

    @property
    def _short(self) -> Preset:
        preset = self.preset
        return replace(
            preset,
            seconds=max(1, preset.seconds / 30),
            validation_rows=16 * preset.evaluation_batch,
        )

    def _run(self, name: str, preset: Preset) -> dict[str, float]:
        return run_once(write_project(self.folder / name, preset, self.corpus))

    def check(self) -> Rows:
        """A short run, which races the attention paths and fills the compile cache."""
        got = self._run("check", self._short)
        yield "starting, s", f"{got['spent_starting']:.1f}"
        yield "tokens/s", f"{got['counted_tokens'] / got['training_seconds']:,.0f}"
        yield "logits pass through", "the GPU" if got["logits_on_gpu"] else "the host"
        yield "causal drift, nats", f"{got['causal_drift']:g}"

    def baseline(self) -> Rows:
        got = self._run("baseline", self.preset)
        speed = got["counted_tokens"] / got["training_seconds"]
        yield f"val_bpb on {self.corpus.name}", f"{got['val_bpb']:.4f}"
        yield "tokens/s", f"{speed:,.0f}"
        if self.preset.name == "h100":
            yield "MFU, %", f"{100 * speed * FLOPS_PER_TOKEN / PEAK_FLOPS:.1f}"
        yield "training, s", f"{got['training_seconds']:.1f}"
        for name in ("uncounted", "starting", "evaluating"):
            yield f"{name}, s", f"{got[f'spent_{name}']:.1f}"
        for name in ("num_steps", "num_params", "peak_memory_mb"):
            yield name, f"{got[name]:,.0f}"

    def study(self) -> Rows:
        """The defaults, then a point that runs out of memory, then whatever the study decides."""
        from benchmarks.autoresearch.studies import Bench, Budget, finished

        preset = replace(self._short, memory_gb=TIGHT_GB[self.preset.name])
        bench = Bench(self.folder / "study", preset, self.corpus)
        study = bench.study("auto", 0)
        bench.run(study, Budget(trials=1))
        study.enqueue_trial(study.best_params | TOO_BIG[preset.name])
        bench.run(study, Budget(trials=5))
        story = ""
        for trial in finished(study):
            result = trial.cause[-60:] if trial.value is None else f"{trial.value:.4f}"
            if "memory" in trial.cause.lower():
                result = "out of memory"
            story += f"{result},"
            yield f"trial {trial.number}, {trial.seconds:.0f} s", f"{trial.outcome}: {result}"
        if not re.search(r"out of memory,.*\d\.\d{4},", story):
            raise RuntimeError("No run was measured after one that ran out of memory.")

    def profile(self) -> Rows:
        """Where a step's time goes."""
        project = write_project(self.folder / "profile", self.preset, self.corpus)
        rows = np.memmap(self.corpus.training, np.int16, "r").reshape(-1, self.preset.context + 1)
        cache, steps = CompileCache(None if self.preset.compile else project), 3
        with cache.opened():
            cache.use()
            trainer = runpy.run_path(str(project / "train.py"))["Trainer"](Run(self.preset, rows))
            for _ in range(steps):
                trainer.step(0.0).item()
            with torch.profiler.profile() as profiler:
                for _ in range(steps):
                    trainer.step(0.0).item()

        def milliseconds(event: Any) -> float:
            own = event.self_cpu_time_total if device == "CPU" else event.self_device_time_total
            return float(own / 1000 / steps)

        device = self.preset.device.upper()
        events = [e for e in profiler.key_averages() if e.device_type.name == device]
        yield "ms a step, in all", f"{sum(map(milliseconds, events)):.1f}"
        for event in sorted(events, key=milliseconds, reverse=True)[:20]:
            yield event.key[:70], f"{milliseconds(event):.1f}"


def main() -> None:
    # `profile` is last, because it keeps the card's memory in this process.
    order = ("check", "baseline", "study", "profile")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.autoresearch.gpu")
    parser.add_argument("parts", nargs="+", choices=order)
    parser.add_argument("--preset", choices=PRESETS, default="h100")
    parser.add_argument("--text", default="python", help="python, or a folder")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--compile", action="store_true", help="bfloat16 and compiled, on a CPU")
    args = parser.parse_args()
    # Any part may be the first to meet an empty compile cache.
    preset = replace(PRESETS[args.preset], start_up_seconds=480)
    if preset.device == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no CUDA device here. `--preset cpu` runs the same parts without one.")
    if args.compile:
        preset = replace(preset, compile=True, dtype="bfloat16")
    corpus = corpus_for(args.text, preset, args.cache)
    table, failed = [], False
    with tempfile.TemporaryDirectory() as folder:
        for part in sorted(set(args.parts), key=order.index):
            try:
                for row in getattr(Parts(preset, corpus, Path(folder)), part)():
                    table.append((part, *row))
                    print(*table[-1], sep=": ", flush=True)  # In case the machine is taken away.
            except Exception as error:  # noqa: BLE001 - The other parts are still worth their time.
                traceback.print_exc()
                table.append((part, "FAILED", str(error)[-200:]))
                failed = True
    device = torch.cuda.get_device_name() if preset.device == "cuda" else "CPU"
    print(f"\n{device}, torch {torch.__version__}, preset {preset.name}")
    width = max(len(name) for _, name, _ in table)
    for part, name, value in table:
        print(f"{part:9}{name:{width}}  {value}")
    sys.exit(failed)


if __name__ == "__main__":
    main()

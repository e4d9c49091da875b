"""Methods against each other, and against the runs that Ferreira et al. published."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import hybridsearch as hs
from benchmarks.autoresearch.harness import settings
from benchmarks.autoresearch.harness.settings import Corpus, Preset
from benchmarks.autoresearch.presets import H100
from benchmarks.autoresearch.studies import charge, finished
from benchmarks.search.tables import markdown

PUBLISHED = {
    "centaur_Qwen3_5_27B": "Centaur with Qwen3.5-27B",
    "optuna": "TPE",
    "cma_es": "CMA-ES",
    "smac": "SMAC",
    "random": "Random",
}
PUBLISHED_HOURS = 24


@dataclass(frozen=True)
class Search:
    """Each run's charge in seconds and its val_bpb, which is infinite for a failure."""

    charges: list[float]
    values: list[float]

    @property
    def hours(self) -> float:
        return sum(self.charges) / 3600

    def best_at(self, hours: list[float]) -> list[float]:
        """The lowest value seen, luck included, which is what the paper reports."""
        done = np.searchsorted(np.cumsum(self.charges) / 3600, np.add(hours, 1e-9))
        return [float(best) for best in np.minimum.accumulate([np.inf, *self.values])[done]]


def read_published(data: Path) -> dict[str, list[Search]]:
    methods = defaultdict(list)
    for folder, name in PUBLISHED.items():
        for path in sorted(data.glob(f"results/{folder}/seed_*/trials.jsonl")):
            rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
            # For a success, this field holds the training seconds.
            charges = [row["wall_time_seconds"] for row in rows]
            values = [row["val_bpb"] if row["success"] else np.inf for row in rows]
            methods[f"{name}, published"].append(Search(charges, values))
    if not methods:
        raise FileNotFoundError(f"No published runs in {data}/results/*/seed_*/trials.jsonl.")
    return methods


def is_comparable(preset: Preset, corpus: Corpus) -> bool:
    return corpus.name == "climbmix" and preset == H100


def plot(folder: Path, published: Path | None, out: Path) -> str:
    """Draws the figure, and returns a table of the studies."""
    methods, rows = defaultdict(list), []
    for journal in sorted(folder.glob("*/seed_*/journal.jsonl")):
        study, method = hs.Study(journal.parent), journal.parts[-3]
        trials = finished(study)
        values = [np.inf if trial.value is None else trial.value for trial in trials]
        if min(values, default=np.inf) < np.inf:
            methods[method].append(search := Search([charge(trial) for trial in trials], values))
            counts = len(trials), values.count(np.inf), f"{search.hours:.2f}"
            figures = (f"{value:.4f}" for value in (values[0], min(values), study.best_value))
            rows.append(
                [method, journal.parts[-2].removeprefix("seed_"), *map(str, counts), *figures]
            )
    if not methods:
        raise FileNotFoundError(f"No study in {folder}/*/seed_* has a measured trial.")
    preset, corpus = settings.read(folder / "project")
    apart = published and not is_comparable(preset, corpus)
    figure = Figure(figsize=(12 if apart else 8, 5.5), layout="constrained")
    panels = figure.subplots(1, 2 if apart else 1, squeeze=False)[0]
    _draw(panels[0], methods, "-")
    panels[0].set_title(f"Preset {preset.name}, {preset.seconds:g} s a run, on {corpus.name}")
    if published:
        _draw(panels[-1], read_published(published), "--", PUBLISHED_HOURS)
    if apart:
        panels[-1].set_title("Published, on ClimbMix and an H200: not comparable")
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=150)
    header = "Method", "Seed", "Trials", "Failed", "Hours", "First run", "Best run", "Confirmed"
    return markdown(header, rows)


def _draw(
    axes: Axes, methods: dict[str, list[Search]], style: str, end: float | None = None
) -> None:
    for name, searches in methods.items():
        # Our studies may be unfinished, so their mean goes only as far as every seed has got.
        hours = np.linspace(0, end or min(search.hours for search in searches), 500)
        best = np.array([search.best_at(hours.tolist()) for search in searches])
        best[np.isinf(best)] = np.nan
        label = f"{name} (seeds: {len(searches)})"
        (line,) = axes.plot(hours, best.mean(0), style, label=label)
        axes.fill_between(hours, best.min(0), best.max(0), color=line.get_color(), alpha=0.12, lw=0)
    axes.set(xlabel="Hours charged", ylabel="Best val_bpb so far: mean and range")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, fontsize="small")

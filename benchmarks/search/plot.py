"""The convergence plot of the replay."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.search.methods.auto import AUTO
from benchmarks.search.results import Result


def plot_convergence(methods: dict[str, Result], path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, result in methods.items():
        hours, means = result.progress.costs, result.progress.means
        ours = name == AUTO.name
        (line,) = axes.plot(
            hours,
            means[0],
            label=f"{'hybridsearch' if ours else name} ({result.seeds} seeds)",
            color="black" if ours else None,
            linewidth=2.5 if ours else 1.5,
        )
        low, high = np.percentile(means[1:], [2.5, 97.5], axis=0)
        axes.fill_between(hours, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set_title("Replay of the five-minute training benchmark (bands: 95% intervals)")
    axes.set_xlabel("Replayed GPU hours")
    axes.set_ylabel("val_bpb of the point picked, without noise")
    axes.set_xticks(range(0, 25, 4))
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)

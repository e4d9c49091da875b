"""Pictures of a study, each a Plotly figure. They show its present line."""

from collections.abc import Callable, Sequence
from typing import Any

lazy from plotly.graph_objects import Figure

from hybridsearch.errors import InvalidInput
from hybridsearch.study import Study
from hybridsearch.unsupported import EXPORT
from hybridsearch.visualization import belief, gains, importance, progress, slices, tree
from hybridsearch.visualization.look import Picture

__all__ = [
    "plot_gains",
    "plot_optimization_history",
    "plot_param_importances",
    "plot_search_distribution",
    "plot_slice",
    "plot_tree",
]


def plot_optimization_history(study: Study) -> Figure:
    """Every run, the confirmed best with its band of noise, the edits and the failures."""
    return _figure(study, progress.draw)


def plot_tree(study: Study) -> Figure:
    """Which edit grew from which, and what became of each."""
    return _figure(study, tree.draw)


def plot_param_importances(study: Study, params: Sequence[str] | None = None) -> Figure:
    """How much of the metric's variation each parameter explains."""
    return _figure(study, importance.draw, params)


def plot_slice(study: Study, params: Sequence[str] | None = None) -> Figure:
    """The metric against each parameter, and where runs failed."""
    return _figure(study, slices.draw, params)


def plot_search_distribution(study: Study, params: Sequence[str] | None = None) -> Figure:
    """The optimiser's centre and spread over time, for each parameter."""
    return _figure(study, belief.draw, params)


def plot_gains(study: Study) -> Figure:
    """The gain from tuning, from steering and from each edit, with its trials and dollars."""
    return _figure(study, gains.draw)


def _figure(study: Study, draw: Callable[..., Picture], *arguments: Any) -> Figure:
    if not isinstance(study, Study):
        kind = type(study)
        raise InvalidInput(f"This plots one hs.Study, not a {kind.__module__}.{kind.__name__}.")
    if not study._state.measured:
        raise InvalidInput(f"The study in {study.path} has no measured trial yet.")
    return Figure(draw(study._state, *arguments))


def __getattr__(name: str) -> Any:
    hint = f" It has {', '.join(__all__)}. {EXPORT}" if name.startswith("plot_") else ""
    raise AttributeError(f"hybridsearch.visualization has no {name}.{hint}")

"""Which parameters matter."""

import warnings
from collections.abc import Sequence

lazy import numpy as np
lazy from sklearn.ensemble import RandomForestRegressor

from hybridsearch.records import Line
from hybridsearch.report.history import thin
from hybridsearch.space import Space, complete
from hybridsearch.state import State
from hybridsearch.visualization import look, panels
from hybridsearch.visualization.look import Picture, literal

TITLE = "Parameter importance"
FEWEST_RUNS, MOST_RUNS = 5, 600


def _sample(line: Line, space: Space) -> tuple[list[list[float]], list[float]]:
    """Settings and their losses, less what the edits changed, so that no parameter gets that.

    What an edit changed is known only to within the noise. The last feature takes up the rest.
    """
    shifts, shift = {}, 0.0
    for node in line.best.node.lineage:
        if node.parent and node.anchor:
            shift += node.anchor.first_loss - node.parent_loss
        shifts[node.number] = shift
    measured = [(t, loss) for t in panels.settings(line) if (loss := line.loss(t)) is not None]
    runs = thin(measured, MOST_RUNS)
    points = [
        [space[name].to_unit(value) for name, value in complete(space, trial.params).items()]
        + [trial.node]
        for trial, _ in runs
    ]
    return points, [loss - shifts[trial.node] for trial, loss in runs]


def importances(line: Line) -> tuple[dict[str, float], str]:
    """Each parameter's share, the largest first, and how far to trust them."""
    space = panels.chosen(line, None)
    points, losses = _sample(line, space)
    if not space:
        return {}, panels.NO_PARAMETERS
    if len(losses) < FEWEST_RUNS or len(set(losses)) == 1:
        return {}, f"This takes {FEWEST_RUNS} measured settings, and values that differ"
    # One run that diverged would otherwise be all the variation that there is.
    capped = np.minimum(losses, np.quantile(losses, 0.95))
    target = (capped - capped.min()) / (np.ptp(capped) or 1)
    forest = RandomForestRegressor(
        40, max_features=min(len(space) + 1, 16), max_depth=10, oob_score=True, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        forest.fit(points, target)
    weights = forest.feature_importances_[:-1]
    shares = sorted(
        zip((weights / (weights.sum() or 1)).tolist(), space, strict=True), reverse=True
    )
    fit = max(forest.oob_score_, 0)
    basis = f"From a random forest on {len(losses)} runs, which predicts {fit:.0%} of the variation"
    return {name: share for share, name in shares}, basis + ": only a hint" * bool(fit < 0.5)


def draw(state: State, names: Sequence[str] | None = None) -> Picture:
    wanted = panels.chosen(state.line, names)
    shares, basis = importances(state.line)
    shown = [(name, share) for name, share in shares.items() if name in wanted][: panels.MOST]
    if not shown:
        return look.blank(TITLE, basis)
    bars = {
        "type": "bar", "orientation": "h", "x": [share for _, share in shown],
        "y": list(range(len(shown))), "marker": {"color": look.TUNING}, "width": 0.65,
        "texttemplate": "%{x:.0%}", "textposition": "outside", "cliponaxis": False,
        "hoverinfo": "skip", "customdata": [name for name, _ in shown],
    }  # fmt: skip
    return look.picture(
        TITLE,
        basis,
        26 * len(shown),
        [bars],
        xaxis={"visible": False, "range": [0, 1.08 * shown[0][1] or 1]},
        yaxis=look.rows([literal(name, 40) for name, _ in shown]),
        margin={"b": 16},
    )

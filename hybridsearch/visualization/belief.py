"""The optimiser's centre and spread over time, found by telling it the journal again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hybridsearch import optimizers
from hybridsearch.optimizers.protocol import Belief
from hybridsearch.records import TrialRecord
from hybridsearch.report.history import thin
from hybridsearch.space import Choice, Range
from hybridsearch.state import State
from hybridsearch.visualization import look, panels
from hybridsearch.visualization.look import Part, Picture
lazy from hybridsearch.search import Search

TITLE = "Where the optimiser looked"
#: About how many moments are drawn, and how many runs in all the panels.
MOMENTS, DOTS = 120, 3000


def _beliefs(state: State) -> Iterator[tuple[int, Belief]]:
    """What the optimiser of each node on the way to the best believed, after a trial."""
    # The others keep no distribution, and all describe their best runs as "random" does.
    name = state.optimizer if state.optimizer in ("auto", "cma") else "random"
    search, lineage = (
        Search(state.optimizer, optimizers.factory(name)),
        state.line.best.node.lineage,
    )
    stride = math.ceil(sum(len(node.trials) for node in lineage) / MOMENTS)
    latest = -1
    for node, child in zip(lineage, [*lineage[1:], None], strict=True):
        trials, then = node.trials[: child.inherited if child else None], replace(node, trials=[])
        for end in sorted({*range(1, len(trials), stride), len(trials)}):
            then.trials = trials[:end]
            if then.trials and (belief := search.belief(state, then)):
                yield (latest := max(latest, then.trials[-1].number)), belief


def draw(state: State, names: Sequence[str] | None = None) -> Picture:
    space, remark = panels.first(panels.chosen(state.line, names))
    if not space:
        return look.blank(TITLE, panels.NO_PARAMETERS)
    beliefs = list(_beliefs(state))
    trials = thin(panels.settings(state.line), DOTS // len(space))
    whose = "its distribution" if state.optimizer in ("auto", "cma") else "the best runs so far"
    x_axis = {"showgrid": False, "nticks": 5, "tickformat": ",d"}
    return panels.grid(
        TITLE,
        f"By trial: the centre of {whose}, one standard deviation around it, and the runs{remark}",
        {
            name: (_traces(name, range_, beliefs, trials), x_axis, panels.axis(range_))
            for name, range_ in space.items()
        },
    )


def _traces(
    name: str, range_: Range, beliefs: list[tuple[int, Belief]], trials: list[TrialRecord]
) -> list[Part]:
    beliefs = [(number, belief) for number, belief in beliefs if name in belief.centre]
    trials = [trial for trial in trials if name in trial.params]
    x = [number for number, _ in beliefs]
    spreads = [[panels.position(range_, v) for v in belief.spread[name]] for _, belief in beliefs]
    if isinstance(range_, Choice):
        likely = [(n, value) for n, values in zip(x, spreads, strict=True) for value in values]
        spread = look.marks(
            "Spread", [n for n, _ in likely], [value for _, value in likely], [],
            symbol="square", size=12, color="#dfeaf9",
        ) | {"hoverinfo": "skip"}  # fmt: skip
    else:
        low, high = ([ends[i] for ends in spreads] for i in (0, -1))
        spread = look.band("Spread", x, low, high, look.TUNING) | {"opacity": 0.22}
    runs = look.marks(
        "Runs",
        [trial.number for trial in trials],
        [panels.position(range_, trial.params[name]) for trial in trials],
        [f"trial {trial.number}" for trial in trials],
        size=5 if len(trials) < 60 else 3, opacity=0.45, color=look.MUTED,
    )  # fmt: skip
    centre = {
        "type": "scatter", "mode": "lines", "name": "Centre", "x": x,
        "y": [panels.position(range_, belief.centre[name]) for _, belief in beliefs],
        "line": {"color": look.TUNING, "width": 2}, "hoverinfo": "x+y",
    }  # fmt: skip
    return [spread, runs, centre]

"""The picture of progress."""

import math
from itertools import pairwise

from hybridsearch.markup.nodes import fate, result
from hybridsearch.records import Node, TrialRecord
from hybridsearch.report.history import History, Scale, present_loss, thin
from hybridsearch.state import State
from hybridsearch.text import count, figure
from hybridsearch.visualization import look
from hybridsearch.visualization.look import Part, Picture, literal, marks
from hybridsearch.visualization.tree import about

#: The edits that gained most are named in full, each on a row of this many pixels.
NAMED, ROW = 6, 20
HEIGHT, STRIP = 330, 26
#: Beyond this many runs, a hover shows no parameters, which would be most of the picture's size.
DETAILED = 1500


def draw(state: State) -> Picture:
    history = History(state)
    line, scale = history.line, history.scale()
    first, last = history.trials[0].number, history.trials[-1].number
    named = _named(history)
    height = HEIGHT + ROW * len(named) + STRIP * bool(history.failed)
    floor, ceiling = STRIP * bool(history.failed) / height, 1 - ROW * len(named) / height
    room = max(last - first, 1) * 0.015
    labels, leaders = [], []
    for row, (number, node) in enumerate(named):
        y, late = 1 - (row + 0.5) * ROW / height, number > (first + last) / 2
        labels.append({
            "text": f"<b>{node.number}</b> {literal(node.hypothesis, 60)}", "showarrow": False,
            "x": number, "xanchor": "right" if late else "left", "y": y, "yref": "paper",
            "yanchor": "middle", "font": {"size": 12}, "bgcolor": "white",
            "xshift": -2 if late else 2,
        })  # fmt: skip
        leaders.append({
            "type": "line", "x0": number, "x1": number, "yref": "paper", "y0": floor,
            "y1": y + 0.4 * ROW / height, "line": {"color": look.EDIT, "width": 1},
            "opacity": 0.6, "layer": "below",
        })  # fmt: skip
    data = [*_runs(history, scale), *_best(history), *_edits(history, scale), _failures(history)]
    better = "lower" if line.direction == "minimize" else "higher"
    return look.picture(
        "Progress",
        f"{literal(line.metric, 40)} over {count(len(history.trials), 'trial')}; "
        f"{better} is better",
        height,
        [trace for trace in data if trace["x"]],
        xaxis={
            "title": {"text": "trial"}, "range": [first - room, last + 0.5 + room],
            "anchor": "free", "position": 0, "showline": True, "tickformat": ",d",
            "showgrid": False, "dtick": 1 if last - first < 12 else None,
        },
        yaxis=look.metric_axis(line, scale) | {"domain": [floor, ceiling]},
        yaxis2={"domain": [0, floor or 0.01], "visible": False, "fixedrange": True},
        annotations=labels,
        shapes=leaders,
        showlegend=True,
        legend={
            "orientation": "h", "y": -56 / height, "yanchor": "top", "font": {"size": 12},
            "itemsizing": "constant",
        },
        margin={"b": 96},
    )  # fmt: skip


def _named(history: History) -> list[tuple[int, Node]]:
    gains = {
        (number, point.node): present_loss(before) - present_loss(point)
        for (_, before), (number, point) in pairwise(history.bests)
        if point.node is not before.node and fate(point.node) == "kept"
    }
    return sorted(sorted(gains, key=gains.__getitem__)[-NAMED:], key=lambda edit: edit[0])


def _runs(history: History, scale: Scale) -> list[Part]:
    line, crowd = history.line, len(history.measured)
    edits = {node.number: history.won.get(node, math.inf) for node in line.nodes[1:]}

    def kind(trial: TrialRecord) -> str:
        if trial.repeats is not None or trial.purpose == "baseline":
            return "Repeat"
        if trial.number <= edits.get(trial.node, -1):
            return "Testing an edit"
        return "Steered" if trial.proposer == "llm" or trial.steered else "Tuning"

    def hover(trial: TrialRecord) -> str:
        brief = f"<b>{figure(trial.value)}</b><br>trial {trial.number}, node {trial.node}"
        return look.describe(trial) if crowd <= DETAILED else brief

    def trace(name: str, trials: list[TrialRecord], **marker: object) -> Part:
        x, y = [trial.number for trial in trials], [trial.value for trial in trials]
        return marks(name, x, y, list(map(hover, trials)), **look.dot(crowd) | marker)

    colours = {
        "Tuning": look.TUNING, "Steered": look.STEERING, "Testing an edit": look.EDIT,
        "Repeat": look.MUTED,
    }  # fmt: skip
    traces = [
        trace(name, [t for t, _ in history.measured if kind(t) == name], color=colour)
        for name, colour in colours.items()
    ]
    outside = [(t, value) for t, value in history.measured if scale.nearest(value) != value]
    arrow = "triangle-up" if line.direction == "minimize" else "triangle-down"
    pinned = thin(outside, 400)
    name = f"Off the scale ({len(outside):,})"
    edge = trace(name, [trial for trial, _ in pinned], color=look.FAINT, symbol=arrow)
    return [*traces, edge | {"y": [scale.nearest(value) for _, value in pinned]}]


def _best(history: History) -> list[Part]:
    numbers, values = history.steps
    x = [n for pair in pairwise(numbers) for n in pair]
    levels = [value for value in values[:-1] for _ in "ab"]
    low, high = ([level + sign * history.band for level in levels] for sign in (-1, 1))
    best = {
        "type": "scatter", "mode": "lines", "name": "Confirmed best", "x": numbers, "y": values,
        "line": {"shape": "hv", "color": look.BEST, "width": 2.5}, "legendrank": 1,
        "hovertemplate": "<b>%{y:.6g}</b><br>the confirmed best at trial %{x}<extra></extra>",
    }  # fmt: skip
    noise = look.band("Noise (2 sd)", x if history.band else [], low, high, look.BEST)
    return [noise | {"legendrank": 2}, best]


def _edits(history: History, scale: Scale) -> list[Part]:
    results = [(node, point) for node in history.line.nodes[1:] if (point := result(node))]
    traces = []
    for kept in (False, True):
        group = [(node, point) for node, point in results if (fate(node) == "kept") == kept]
        crowded = len(group) > 40
        trace = marks(
            "Edit kept" if kept else "Edit not kept",
            [history.won.get(node, point.number) for node, point in group],
            [scale.nearest(point.value) for _, point in group],
            [about(node) for node, _ in group],
            symbol="diamond", size=12 if kept else 5 if crowded else 9,
            color=look.EDIT if kept else "white",
            line={"color": "white" if kept else look.EDIT, "width": 0.7 if crowded else 1.5},
        )  # fmt: skip
        traces.append(trace | {"customdata": [node.number for node, _ in group]})
    return traces


def _failures(history: History) -> Part:
    failed = thin(history.failed, 1000)
    trace = marks(
        f"Failed ({len(history.failed):,})",
        [trial.number for trial in failed],
        [0] * len(failed),
        list(map(look.describe, failed)),
        symbol="x-thin" if len(failed) < 60 else "line-ns",
        size=8,
        line={"color": look.FAILED, "width": 1.5 if len(failed) < 200 else 0.7},
    )
    return trace | {"yaxis": "y2"}

"""What the pictures share. They are built as plain data, which the page embeds as it is."""

import html
import math
import textwrap
from typing import Any

from hybridsearch.advisor.briefing import one_line, show
from hybridsearch.records import Line, TrialRecord
from hybridsearch.report.history import Scale
from hybridsearch.text import figure, inert

type Part = dict[str, Any]
#: The `data` and the `layout` of a Plotly figure.
type Picture = dict[str, Any]

INK, MUTED, FAINT, GRID = "#1f2933", "#616e7c", "#a7b1bc", "#e9edf1"
TUNING, STEERING, EDIT = "#3b7dd8", "#8a4fd3", "#e07b00"
BEST, FAILED = "#0b8457", "#d1344b"

#: Pixels above and below the plotting area.
TOP, BOTTOM = 76, 40

_AXIS = {
    "gridcolor": GRID, "linecolor": FAINT, "zeroline": False, "automargin": True,
    "tickfont": {"color": MUTED, "size": 12}, "ticklabelstandoff": 3,
    "title": {"font": {"color": MUTED, "size": 12}, "standoff": 10}, "exponentformat": "e",
}  # fmt: skip
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, Helvetica, Arial, sans-serif", "color": INK, "size": 13},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "white", "font": {"color": INK}},
    }
}


def literal(text: str, limit: int = 100) -> str:
    """Plotly reads tags in any text, and in a notebook mathematics between dollar signs."""
    return html.escape(inert(one_line(text, limit)), quote=False).replace("$", "&#36;")


def paragraph(text: str, limit: int = 400) -> str:
    return "<br>".join(map(literal, textwrap.wrap(one_line(text, limit), 70)))


def picture(title: str, subtitle: str, height: int, data: list[Part], **layout: Any) -> Picture:
    """`height` is that of the plotting area. The titles are markup."""
    heading = {
        "text": title, "font": {"size": 16, "weight": 600}, "x": 0, "xref": "container",
        "y": 1, "yref": "container", "yanchor": "top", "pad": {"l": 12, "t": 14},
        "subtitle": {"text": subtitle, "font": {"color": MUTED, "size": 12}},
    }  # fmt: skip
    margin = {"t": TOP, "b": BOTTOM, "l": 12, "r": 20} | layout.pop("margin", {})
    frame = {
        "template": _TEMPLATE,
        "title": heading,
        "height": height + margin["t"] + margin["b"],
        "margin": margin,
        "showlegend": False,
    }
    return {"data": data, "layout": frame | layout}


def blank(title: str, reason: str) -> Picture:
    return picture(title, reason, 10, [], xaxis={"visible": False}, yaxis={"visible": False})


def marks(name: str, x: list[Any], y: list[Any], hover: list[str], **marker: Any) -> Part:
    return {
        "type": "scatter", "mode": "markers", "name": name, "x": x, "y": y, "marker": marker,
        "hovertext": hover, "hoverinfo": "text",
    }  # fmt: skip


def band(name: str, x: list[Any], low: list[Any], high: list[Any], colour: str) -> Part:
    return {
        "type": "scatter", "mode": "none", "name": name, "x": x + x[::-1], "y": low + high[::-1],
        "fill": "toself", "fillcolor": colour, "opacity": 0.16, "hoverinfo": "skip",
    }  # fmt: skip


def dot(count: int) -> Part:
    """Dots shrink and fade as they crowd."""
    size, opacity = (8, 0.8) if count < 100 else (6, 0.6) if count < 800 else (4, 0.4)
    return {"size": size, "opacity": opacity}


def describe(trial: TrialRecord) -> str:
    result = f"{trial.outcome}: {trial.cause}" if trial.value is None else figure(trial.value)
    params = [f"{name} = {show(value)}" for name, value in list(trial.params.items())[:14]]
    head = f"<b>{literal(result)}</b><br>trial {trial.number}, node {trial.node}, {trial.purpose}"
    return f"{head}<br>{'<br>'.join(literal(param, 60) for param in params)}"


def metric_axis(line: Line, scale: Scale) -> Part:
    low, high = (math.log10(end) if scale.log else end for end in (scale.low, scale.high))
    room = (high - low) * 0.05
    return {
        "title": {"text": literal(line.metric, 40)},
        "type": "log" if scale.log else "linear",
        "range": [low - room, high + room],
    }


def rows(labels: list[str]) -> Part:
    """An axis for horizontal bars. They go by number, since two labels may be alike."""
    return {
        "tickvals": list(range(len(labels))), "ticktext": labels, "showgrid": False,
        "range": [len(labels) - 0.5, -0.5], "tickfont": {"color": INK, "size": 13},
        "ticklabelstandoff": 8, "fixedrange": True,
    }  # fmt: skip

"""Pictures with a panel for each parameter."""

import math
from collections.abc import Sequence
from typing import Any

from hybridsearch.errors import InvalidInput
from hybridsearch.records import Line, TrialRecord
from hybridsearch.space import Choice, Range, Space, Value, covering, tunable
from hybridsearch.text import figure
from hybridsearch.visualization import look
from hybridsearch.visualization.look import Part, Picture, literal

NO_PARAMETERS = "The best code has no parameter to search"
MOST, COLUMNS = 24, 3
#: Pixels for a panel, and between two rows.
PANEL, GAP = 150, 64


def chosen(line: Line, names: Sequence[str] | None) -> Space:
    """The best code's parameters, with ranges that also hold what its ancestors tried."""
    space = tunable(line.best.node.space)
    for node in line.best.node.lineage:
        space |= {n: covering(space[n], r) for n, r in node.space.items() if n in space}
    names = [names] if isinstance(names, str) else names
    for name in names or ():
        if name not in space:
            raise InvalidInput(f"{name!r} is not searched. Choose from: {', '.join(space)}.")
    return {name: space[name] for name in names or space}


def settings(line: Line) -> list[TrialRecord]:
    """The first run of each setting of the best code and of its ancestors."""
    trials = [t for node in line.best.node.lineage for t in node.trials if t.repeats is None]
    return sorted(trials, key=lambda trial: trial.number)


def position(range_: Range, value: Value) -> Any:
    """Where a value lies on the range's axis; None if nowhere."""
    if isinstance(range_, Choice):
        return range_.index(value)
    return value if isinstance(value, int | float) else None


def axis(range_: Range) -> Part:
    if isinstance(range_, Choice):
        labels = [literal(figure(choice), 14) for choice in range_.choices]
        ends = [-0.5, len(labels) - 0.5]
        return {"tickvals": list(range(len(labels))), "ticktext": labels, "range": ends}
    log = range_.log or getattr(range_, "pow2", False)
    low, high = (math.log10(end) if log else end for end in (range_.low, range_.high))
    room = (high - low) * 0.04
    frame = {"type": "log" if log else "linear", "range": [low - room, high + room], "nticks": 5}
    if getattr(range_, "pow2", False):
        powers = range(0, int(range_.size), math.ceil(range_.size / 5))
        return frame | {"tickvals": [range_.low * 2**power for power in powers]}
    return frame | ({"dtick": math.ceil((high - low) / 5)} if log and high - low >= 1.5 else {})


def grid(title: str, subtitle: str, panels: dict[str, tuple[list[Part], Part, Part]]) -> Picture:
    """Each panel has its traces, its x axis and its y axis."""
    columns = min(len(panels), COLUMNS)
    rows = math.ceil(len(panels) / columns)
    tall = PANEL if rows > 1 else 240
    height = rows * tall + (rows - 1) * GAP
    data, layout, names = [], {}, []
    for index, (name, (traces, x_axis, y_axis)) in enumerate(panels.items()):
        row, column = divmod(index, columns)
        left, top = column * 1.07 / columns, 1 - row * (tall + GAP) / height
        across = [left, min(left + 1.07 / columns - 0.07, 1)]
        n = index + 1 if index else ""
        layout[f"xaxis{n}"] = x_axis | {"domain": across, "anchor": f"y{n}", "showline": True}
        layout[f"yaxis{n}"] = y_axis | {
            "domain": [max(top - tall / height, 0), top],
            "anchor": f"x{n}",
        }
        data += [trace | {"xaxis": f"x{n}", "yaxis": f"y{n}"} for trace in traces if trace["x"]]
        names.append({
            "text": f"<b>{literal(name, 36)}</b>", "showarrow": False, "font": {"size": 12},
            "xref": "paper", "x": left, "xanchor": "left",
            "yref": "paper", "y": top, "yanchor": "bottom",
        })  # fmt: skip
    return look.picture(
        title, subtitle, height, data, annotations=names, margin={"t": 100}, **layout
    )


def first(space: Space) -> tuple[Space, str]:
    """As many parameters as fit, and a remark on the rest."""
    remark = f". The first {MOST} of {len(space)}: name others in params" * (len(space) > MOST)
    return dict(list(space.items())[:MOST]), remark

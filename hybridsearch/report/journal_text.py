"""A study as a Markdown journal: each node's hypothesis, change, metric and conclusion."""

import re
from collections.abc import Iterator

from hybridsearch.advisor.briefing import show_params
from hybridsearch.markup.nodes import fate, result
from hybridsearch.records import Line, Node, Point
from hybridsearch.report.summary import estimate, rows
from hybridsearch.state import State
from hybridsearch.text import inert

_MARKUP = re.compile(r"[\\`*\[\]<&$~|{}]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")


def markdown(state: State) -> str:
    blocks = ["# Journal", "\n".join(_item(label, text) for label, text in rows(state))]
    for line in state.lines:
        if len(state.lines) > 1:
            blocks += [f"# Line {line.number + 1}", "Values from two lines are not comparable."]
        for node in line.nodes:
            blocks += _entry(node)
        if steers := list(_steers(line)):
            blocks += ["## Steers", "\n".join(steers)]
    return inert("\n\n".join(blocks)) + "\n"


def _escaped(text: str) -> str:
    """On one line and after a label, only inline markup can take effect."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(inert(text).split()))


def _item(label: str, text: str) -> str:
    return f"- **{label}:** {_escaped(text)}"


def _value(point: Point) -> str:
    where = f" at {show_params(point.params)}" if point.params else ""
    return f"{point.node.line.metric} {estimate(point)}{where}"


def _entry(node: Node) -> Iterator[str]:
    point = result(node)
    wins = [won for _, won in node.line.wins if won.node is node]
    items = {
        "Hypothesis": node.parent and node.hypothesis,
        "Prediction": node.prediction,
        "Parent": node.parent and f"node {node.parent.number}",
        "Tries again": ", ".join(f"node {source.number}" for source in node.sources),
        "Metric": _value(point) if point else "not measured",
        "After tuning": _value(wins[-1]) if len(wins) > 1 else None,
        "Doubt": node.doubt,
        "Held": node.held,
        "Conclusion": node.conclusion,
    }
    yield f"## Node {node.number}: {fate(node)}"
    yield "\n".join(_item(label, text) for label, text in items.items() if text)
    if node.diff:
        fence = "`" * max([2, *map(len, re.findall("`+", node.diff))]) + "`"
        yield f"{fence}diff\n{node.diff.rstrip()}\n{fence}"


def _steers(line: Line) -> Iterator[str]:
    for finished, step in line.steps:
        if step.kind == "steer":
            yield _item(f"After {finished} trials", f"{step.hypothesis} ({step.note})")

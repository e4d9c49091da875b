"""The tree of experiments, as an outline: a row for each node, under its parent."""

from collections import defaultdict
from collections.abc import Iterator

from hybridsearch.markup.nodes import Fate, fate, result
from hybridsearch.records import Line, Node
from hybridsearch.state import State
from hybridsearch.text import count, figure
from hybridsearch.visualization import look
from hybridsearch.visualization.look import Part, Picture, literal, paragraph

#: In a larger tree, the dead ends of one parent share rows, this many to a row.
ROOMY, FOLDED = 30, 30
ROW = 26

_MARKERS: dict[Fate, tuple[str, str]] = {
    "baseline": ("circle", look.INK),
    "kept": ("circle", look.BEST),
    "overtaken": ("circle", look.FAINT),
    "superseded": ("diamond-open", look.MUTED),
    "held": ("square", look.STEERING),
    "open": ("circle-open", look.TUNING),
    "dropped": ("circle-open", look.MUTED),
    "failed": ("x", look.FAILED),
}


def about(node: Node) -> str:
    parts = [f"<b>Node {node.number}: {fate(node)}</b>", paragraph(node.hypothesis)]
    if node.sources:
        parts.append(f"Tries again: node {', '.join(str(n.number) for n in node.sources)}")
    if verdict := node.held or node.conclusion:
        parts.append(f"<i>{paragraph(verdict)}</i>")
    return "<br>".join(parts)


def _rows(line: Line) -> Iterator[list[Node]]:
    """Depth first, with the winner's branch last, so that it reads straight down."""
    children: dict[Node | None, list[Node]] = defaultdict(list)
    for node in line.nodes:
        children[node.parent].append(node)
    lineage, crowded = line.best.node.lineage, len(line.nodes) > ROOMY
    waiting = [line.nodes[0]]
    while waiting:
        yield [node := waiting.pop()]
        dead = [
            child
            for child in children[node]
            if crowded
            and not children[child]
            and fate(child) in ("dropped", "failed", "superseded")
        ]
        yield from (dead[i : i + FOLDED] for i in range(0, len(dead), FOLDED))
        rest = [child for child in children[node] if child not in dead]
        waiting += sorted(rest, key=lambda child: child in lineage)[::-1]


def draw(state: State) -> Picture:
    line = state.line
    rows = list(_rows(line))
    depth = {node: len(node.lineage) - 1 for node in line.nodes}
    indent = min(2.2, 24 / max(*depth.values(), 1))
    places = {
        node: (depth[node] * indent + 1.7 * i, y)
        for y, row in enumerate(rows)
        for i, node in enumerate(row)
    }
    data = [_branches(rows, places, kept=kept) for kept in (False, True)]
    for name, (symbol, colour) in _MARKERS.items():
        if nodes := [node for node in line.nodes if fate(node) == name]:
            x, y = map(list, zip(*map(places.__getitem__, nodes), strict=True))
            hover = list(map(about, nodes))
            trace = look.marks(name, x, y, hover, symbol=symbol, color=colour, size=11)
            data.append(trace | {"customdata": [node.number for node in nodes]})
    return look.picture(
        "Experiments",
        f"{count(len(line.nodes) - 1, 'edit')}, {len(line.best.node.lineage) - 1} kept. "
        f"Each stands under its parent, with the {literal(line.metric, 40)} that it reached",
        ROW * len(rows),
        [*data, *_columns(rows)],
        xaxis={"visible": False, "range": [-1.2, 100], "fixedrange": True},
        yaxis={"visible": False, "range": [len(rows) - 0.5, -0.5], "fixedrange": True},
        annotations=[_label(row, *places[row[-1]]) for row in rows],
        margin={"b": 8},
    )


def _branches(rows: list[list[Node]], places: dict[Node, tuple[float, int]], *, kept: bool) -> Part:
    xs: list[float | None] = []
    ys: list[float | None] = []
    for node, *_ in rows:
        if node.parent and (fate(node) == "kept") == kept:
            (left, top), (x, y) = places[node.parent], places[node]
            xs += [left, left, x if kept else max(x - 0.55, left), None]
            ys += [top, y, y, None]
    style = {"color": look.BEST, "width": 2} if kept else {"color": look.FAINT, "width": 1}
    return {
        "type": "scatter",
        "mode": "lines",
        "x": xs,
        "y": ys,
        "line": style,
        "hoverinfo": "skip",
    }


def _label(row: list[Node], x: float, y: int) -> Part:
    """An annotation, since a click anywhere on one counts."""
    node = row[0]
    label = {"x": x, "y": y, "xanchor": "left", "xshift": 10, "showarrow": False}
    label["font"] = {"color": _ink(node)}
    if len(row) > 1:
        return label | {"text": f"{len(row)} dead ends"}
    text = f"<b>{node.number}</b>  {literal(node.hypothesis, int(88 - 1.1 * x))}"
    return label | {"text": text, "name": str(node.number), "captureevents": True}


def _ink(node: Node) -> str:
    return look.INK if fate(node) in ("baseline", "kept", "held", "open") else look.MUTED


def _columns(rows: list[list[Node]]) -> Iterator[Part]:
    alone = {y: row[0] for y, row in enumerate(rows) if len(row) == 1}
    values = [figure(point.value) if (point := result(node)) else "" for node in alone.values()]
    for x, side, texts in ((90, "left", values), (91.5, "right", list(map(fate, alone.values())))):
        yield {
            "type": "scatter", "mode": "text", "x": [x] * len(alone), "y": list(alone),
            "text": texts, "textposition": f"middle {side}", "hoverinfo": "skip",
            "textfont": {"color": list(map(_ink, alone.values()))}, "cliponaxis": False,
        }  # fmt: skip

"""Where the gain came from, beside what it cost."""

from hybridsearch.report.gains import shares
from hybridsearch.state import State
from hybridsearch.visualization import look
from hybridsearch.visualization.look import Picture, literal

_COLOURS = {"tuning": look.TUNING, "steering": look.STEERING, "edit": look.EDIT}


def _dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return literal(f"${amount:.2f}" if amount >= 0.005 else "<$0.01") if amount else ""


def draw(state: State) -> Picture:
    line, found = state.line, shares(state)
    total = line.baseline.loss - line.best.loss

    def gain(amount: float) -> str:
        return f"{amount:.3g}" + (f" ({amount / total:.0%})" if total > 0 else "")

    columns: dict[str, list[tuple[float, str]]] = {
        "Gain": [(share.gain, gain(share.gain) if share.gain else "") for share in found],
        "Trials": [(share.trials, f"{share.trials:,}") for share in found],
    }
    if any(share.dollars != 0 for share in found):
        columns["Dollars"] = [(share.dollars or 0, _dollars(share.dollars)) for share in found]
    edges = [0, 0.46, 0.74, 1.02] if len(columns) == 3 else [0, 0.6, 1.02]
    data, axes = [], {}
    for index, (name, cells) in enumerate(columns.items()):
        n, values = index + 1 if index else "", [value for value, _ in cells]
        data.append({
            "type": "bar", "orientation": "h", "name": name, "xaxis": f"x{n}", "width": 0.65,
            "x": values, "y": list(range(len(found))), "text": [text for _, text in cells],
            "textposition": "outside", "cliponaxis": False, "constraintext": "none",
            "marker": {"color": [_COLOURS.get(share.kind, look.FAINT) for share in found]},
            "hovertext": [look.paragraph(share.label) for share in found], "hoverinfo": "text",
            "customdata": [share.node for share in found],
        })  # fmt: skip
        axes[f"xaxis{n}"] = {
            "domain": [edges[index], edges[index + 1] - 0.02], "visible": False,
            "range": [min(*values, 0) * 1.7, max(*values, 0) * 1.6 or 1], "fixedrange": True,
        }  # fmt: skip
    headings = [
        {
            "text": f"<b>{name}</b>", "showarrow": False, "xref": "paper", "x": left,
            "xanchor": "left", "yref": "paper", "y": 1, "yanchor": "bottom",
        }
        for name, left in zip(columns, edges, strict=False)
    ]  # fmt: skip
    return look.picture(
        "Where the gain came from",
        f"Confirmed steps of {literal(line.metric, 40)}, each on top of those before it",
        28 * len(found),
        data,
        yaxis=look.rows([literal(share.label, 44) for share in found]),
        annotations=headings,
        margin={"t": 96, "b": 16},
        **axes,
    )

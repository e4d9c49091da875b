"""The metric against each parameter."""

from collections.abc import Sequence

from hybridsearch.records import Line, TrialRecord
from hybridsearch.report.history import Scale, failed, thin
from hybridsearch.space import Choice, Range
from hybridsearch.state import State
from hybridsearch.text import figure
from hybridsearch.visualization import look, panels
from hybridsearch.visualization.look import Part, Picture

TITLE = "Slices"
#: A browser draws about this many dots without a wait.
DOTS = 6000


def draw(state: State, names: Sequence[str] | None = None) -> Picture:
    line = state.line
    space, remark = panels.first(panels.chosen(line, names))
    if not space:
        return look.blank(TITLE, panels.NO_PARAMETERS)
    every = panels.settings(line)
    trials = thin(every, DOTS // len(space))
    losses = sorted([line.best.loss, *(t.value * line.sign for t in trials if t.value is not None)])
    needed = max(losses[len(losses) * 9 // 10], line.baseline.loss, line.best.loss)
    scale = Scale.up_to(line, losses, needed)
    y_axis = look.metric_axis(line, scale) | {"title": None, "nticks": 5}
    key = {
        look.TUNING: ("● the best code", True),
        look.FAINT: ("● before its edits", len(line.best.node.lineage) > 1),
        look.BEST: ("★ the best", True),
        look.FAILED: ("✕ failed", any(map(failed, trials))),
    }
    legend = [f'<span style="color:{c}">{text}</span>' for c, (text, used) in key.items() if used]
    part = f" ({len(trials):,} of {len(every):,} runs)" * (len(trials) < len(every))
    return panels.grid(
        TITLE,
        f"{look.literal(line.metric, 40)} against each parameter{part}{remark}: "
        + "  ".join(legend),
        {
            name: (_traces(line, name, range_, trials, scale), panels.axis(range_), y_axis)
            for name, range_ in space.items()
        },
    )


def _traces(
    line: Line, name: str, range_: Range, trials: list[TrialRecord], scale: Scale
) -> list[Part]:
    best, edge = line.best, scale.high if line.direction == "minimize" else scale.low
    placed = [
        (trial, x)
        for trial in trials
        if name in trial.params and (x := panels.position(range_, trial.params[name])) is not None
    ]
    if isinstance(range_, Choice):  # Spread out, or the runs of one choice hide one another.
        placed = [
            (trial, x + round(trial.number * 0.618 % 1 * 0.4 - 0.2, 2)) for trial, x in placed
        ]

    def trace(label: str, runs: list[tuple[TrialRecord, float]], **marker: object) -> Part:
        return look.marks(
            label,
            [x for _, x in runs],
            [edge if trial.value is None else trial.value for trial, _ in runs],
            [
                f"<b>{figure(t.outcome if failed(t) else t.value)}</b> trial {t.number}"
                for t, _ in runs
            ],
            **look.dot(len(runs) * 2) | marker,
        )

    measured = [(trial, x) for trial, x in placed if trial.value is not None]
    now = best.node.number
    star = [panels.position(range_, best.params[name])] if name in best.params else []
    return [
        trace("Earlier code", [run for run in measured if run[0].node != now], color=look.FAINT),
        trace("Best code", [run for run in measured if run[0].node == now], color=look.TUNING),
        trace(
            "Failed", [run for run in placed if failed(run[0])], symbol="x-thin",
            line={"color": look.FAILED, "width": 1.2},
        ),
        look.marks(
            "Best", star, [best.value], [look.describe(best.runs[0])], symbol="star", size=14,
            color=look.BEST, line={"color": "white", "width": 1},
        ),
    ]  # fmt: skip

"""A study in a notebook: a card that shows how it stands, and that can be redrawn in place."""

import math
import sys
import time
from collections.abc import Sequence
from typing import Any

lazy from IPython.display import display

from hybridsearch import markup
from hybridsearch.journal import Journal
from hybridsearch.report.history import History, thin
from hybridsearch.report.summary import rows, summary
from hybridsearch.report.watching import changes
from hybridsearch.state import State

#: The plot's width and height in pixels, without its labels.
WIDTH, HEIGHT = 560, 130


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def card(
    state: State, status: str = "", done: float | None = None, news: Sequence[str] = ()
) -> str:
    """With a `status`, the study is running, and `done` is the share of its budget spent."""
    return markup.render(
        "study.html",
        rows=[row for row in rows(state) if not (status and row[0] == "Stopped")],
        plot=_plot(History(state)) if state.measured else None,
        nodes=state.line.nodes[1:] if state.lines else [],
        status=status,
        done=done,
        news=news,
    )


def _plot(history: History) -> dict[str, Any]:
    """Coordinates for SVG, which needs no script, and is light enough to send twice a second."""
    scale, first, last = history.scale(), history.trials[0].number, history.trials[-1].number
    warp = math.log if scale.log else float
    bottom, top = warp(scale.low), warp(scale.high)

    def x(number: float) -> float:
        return round(WIDTH * (number - first) / (last + 0.5 - first), 1)

    def y(value: float) -> float:
        return round(HEIGHT * (top - warp(scale.nearest(value))) / (top - bottom), 1)

    def stairs(shift: float) -> list[str]:
        numbers, values = history.steps
        treads = zip(numbers, numbers[1:], values, strict=False)
        return [f"{x(n)},{y(value + shift)}" for *ends, value in treads for n in ends]

    inside = [(t, value) for t, value in history.measured if scale.nearest(value) == value]
    levels = dict(zip(*history.steps, strict=True))
    return {
        "size": (WIDTH, HEIGHT),
        "scale": scale,
        "numbers": (first, last),
        "dots": [(x(trial.number), y(value)) for trial, value in thin(inside, 300)],
        "failures": sorted({round(x(trial.number)) for trial in history.failed}),
        "best": " ".join(stairs(0)),
        "band": " ".join(stairs(history.band) + stairs(-history.band)[::-1]),
        "edits": [(x(n), y(levels[n]), node) for node, n in history.won.items() if node.parent],
    }


class Output:
    """One output of the running cell."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, html: str, text: str) -> None:
        bundle = {"text/html": html, "text/plain": text}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


def watch(journal: Journal, timeout: float | None) -> None:
    """Show a study until its run ends. An interrupt ends only the watching."""
    output = Output() if in_notebook() else None

    def show(state: State, status: str) -> None:
        if output:
            output.show(card(state, status), summary(state))
        else:
            print(summary(state), end="\n\n", file=sys.stderr)

    deadline = None if timeout is None else time.monotonic() + timeout
    try:
        for state in changes(journal, 1 if output else 15, deadline):
            if state.stopped:
                break
            verb = "Watching" if state.trials else "Waiting for a run in"
            show(state, f"{verb} {journal.path.parent}")
    except KeyboardInterrupt:
        pass
    show(journal.state, "")

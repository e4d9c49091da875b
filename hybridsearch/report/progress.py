"""The display on standard error while a study runs."""

from __future__ import annotations

import sys
import time
from typing import Any

from hybridsearch import events as ev
from hybridsearch.advisor.briefing import one_line
from hybridsearch.report.summary import summary
from hybridsearch.state import State
from hybridsearch.text import duration, inert

#: Seconds between status lines: redrawn in place on a terminal, and appended to a log.
REDRAW, APPEND = 0.1, 15.0


class Progress:
    def __init__(self, max_trials: int | None, deadline: float | None, cap: float | None) -> None:
        self._max_trials, self._deadline, self._cap = max_trials, deadline, cap
        self._shown = -APPEND
        self._live: Any = None
        self._terminal = sys.stderr.isatty()

    def _say(self, text: str) -> None:
        if self._live:
            self._live.console.print(inert(text), markup=False, highlight=False, emoji=False)
        else:
            print(inert(text), file=sys.stderr, flush=True)

    def event(self, state: State, event: ev.Event) -> None:
        match event:
            case ev.NodeAdded():
                self._say(f"Node {len(state.nodes) - 1}: {one_line(event.hypothesis, 300)}")
            case ev.NodeRepaired():
                self._say(f"Node {event.node} failed, and runs again after a repair.")
            case ev.NodeClosed():
                self._say(f"Node {event.node} is dropped. {one_line(event.conclusion, 300)}")
            case ev.Promoted() if event.conclusion:
                self._say(f"Node {state.line.best.node.number} is the new best: {event.conclusion}")
            case ev.StepEnded(kind="steer"):
                self._say(f"The LLM steers: {one_line(event.note, 300)}")
            case ev.StepEnded(kind="nothing"):
                self._say(f"The LLM step gave nothing to run. {one_line(event.note, 200)}")
            case ev.StepEnded(kind="outage"):
                self._say(
                    f"The LLM is unavailable, and tuning goes on. {one_line(event.note, 300)}"
                )

    def refresh(self, state: State, *, thinking: bool) -> None:
        if time.monotonic() - self._shown < (REDRAW if self._terminal else APPEND):
            return
        self._shown = time.monotonic()
        if not self._terminal:
            self._say(self._status(state, thinking))
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            self._live = Live(
                console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._live.start()
        self._live.update(Text(inert(self._status(state, thinking))))

    def _status(self, state: State, thinking: bool) -> str:
        line = state.line
        parts = [f"best {line.metric} {line.best.value:.6g}" if line.wins else "no value yet"]
        parts.append(f"{state.spent}{f'/{self._max_trials}' if self._max_trials else ''} trials")
        if self._deadline is not None:
            parts.append(f"{duration(max(self._deadline - time.monotonic(), 0))} left")
        if state.cost or self._cap:
            parts.append(f"${state.cost:.2f}" + (f" of ${self._cap:g}" if self._cap else ""))
        running = [f"trial {t.number} ({t.purpose}, node {t.node})" for t in state.running.values()]
        parts.append("running " + ", ".join(running[:4] + ["the LLM"] * thinking))
        return " | ".join(parts)

    def close(self, state: State) -> None:
        if self._live:
            self._live.stop()
            self._live = None
        if state.measured:
            self._say(summary(state))

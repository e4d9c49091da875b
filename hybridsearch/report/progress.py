"""The display while a study runs: in a notebook's cell, or on standard error."""

import math
import sys
import time
from collections import deque
from typing import Any

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from hybridsearch import events as ev
from hybridsearch.advisor.briefing import one_line
from hybridsearch.report import notebook
from hybridsearch.report.summary import summary
from hybridsearch.state import State
from hybridsearch.text import duration, inert


class _Log:
    #: Seconds between two showings of the status.
    pause = 15.0

    def say(self, text: str) -> None:
        print(inert(text), file=sys.stderr, flush=True)

    def show(self, state: State, status: str, done: float | None) -> None:
        self.say(status)

    def close(self, state: State) -> None:
        if state.measured:
            self.say(summary(state))


class _Terminal(_Log):
    pause = 0.1

    def __init__(self) -> None:
        self._live: Any = Live(
            console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        )

    def say(self, text: str) -> None:
        self._live.console.print(
            inert(text), markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def show(self, state: State, status: str, done: float | None) -> None:
        self._live.start()
        self._live.update(Text(inert(status)))

    def close(self, state: State) -> None:
        self._live.stop()
        super().close(state)


class _Cell(_Log):
    pause = 0.5

    def __init__(self) -> None:
        self._output = notebook.Output()
        self._news: deque[str] = deque(maxlen=4)

    def say(self, text: str) -> None:
        self._news.append(text)

    def show(self, state: State, status: str, done: float | None) -> None:
        self._output.show(notebook.card(state, status, done, self._news), inert(status))

    def close(self, state: State) -> None:
        self._output.show(notebook.card(state), summary(state))


class Progress:
    def __init__(self, max_trials: int | None, deadline: float | None, cap: float | None) -> None:
        self._max_trials, self._deadline, self._cap = max_trials, deadline, cap
        self._began, self._due = time.monotonic(), -math.inf
        self._screen = (
            _Cell() if notebook.in_notebook() else _Terminal() if sys.stderr.isatty() else _Log()
        )

    def event(self, state: State, event: ev.Event) -> None:
        if news := _news(state, event):
            self._screen.say(news)

    def refresh(self, state: State, *, thinking: bool) -> None:
        if time.monotonic() < self._due:
            return
        began = time.thread_time()
        self._screen.show(state, self._status(state, thinking), self._done(state))
        # However long the study grows, drawing takes at most a twentieth of its time.
        self._due = time.monotonic() + max(self._screen.pause, 20 * (time.thread_time() - began))

    def _done(self, state: State) -> float | None:
        """The share of the budget that is nearest to its end."""
        allowed = self._deadline and self._deadline - self._began
        budgets = [
            (state.spent, self._max_trials),
            (time.monotonic() - self._began, allowed),
            (state.cost, self._cap),
        ]
        return max((used / total for used, total in budgets if total), default=None)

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
        self._screen.close(state)


def _news(state: State, event: ev.Event) -> str | None:
    match event:
        case ev.NodeAdded():
            return f"Node {len(state.nodes) - 1}: {one_line(event.hypothesis, 300)}"
        case ev.NodeRepaired():
            return f"Node {event.node} failed, and runs again after a repair."
        case ev.NodeClosed():
            return f"Node {event.node} is dropped. {one_line(event.conclusion, 300)}"
        case ev.Held():
            number = state.line.points[event.point].node.number
            return f"Node {number} is held until you approve it: {one_line(event.reason, 300)}"
        case ev.Approved():
            return f"Node {event.node} is approved."
        case ev.Widened():
            return "Tuning has stalled, so its next trials stray further."
        case ev.DriftChecked(drifted=True):
            return "The baseline has drifted, so it and the best are measured again."
        case ev.Noted():
            return f"Note: {one_line(event.text, 300)}"
        case ev.Promoted() if event.conclusion:
            return f"Node {state.line.best.node.number} is the new best: {event.conclusion}"
        case ev.Withdrawn():
            return f"The best is trial {event.restored} again. {event.conclusion}"
        case ev.StepEnded(kind="steer"):
            return f"The LLM steers: {one_line(event.note, 300)}"
        case ev.StepEnded(kind="nothing"):
            return f"The LLM step gave nothing to run. {one_line(event.note, 200)}"
        case ev.StepEnded(kind="outage"):
            return f"The LLM is unavailable, and tuning goes on. {one_line(event.note, 300)}"
    return None

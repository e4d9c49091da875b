"""Recording each model call, and keeping the study's spending under its cap."""

import threading
import time
from collections.abc import Callable

from hybridsearch import events as ev
from hybridsearch.advisor.models import Chat, Outage, Query, Reply
from hybridsearch.journal import Journal
from hybridsearch.keys import redact
from hybridsearch.objectives.runner import Cancelled


class BudgetSpent(Exception):
    """Another call could take the study past `max_cost`."""


class Meter:
    def __init__(self, journal: Journal, name: str, max_cost: float | None) -> None:
        self._journal, self._name, self._max_cost = journal, name, max_cost
        self.cancelled = threading.Event()

    def ask(self, chat: Chat, purpose: str, query: Query) -> Reply:
        prompt = "\n\n".join(f"[{role}]\n{text}" for role, text in query.messages)
        if chat.price is None:
            return self.call(purpose, prompt, lambda: chat.complete(query, None, self.cancelled))
        into, out = (dollars / 1e6 for dollars in chat.price)
        # No tokenizer needs more than one token for each byte.
        size = sum(len(text.encode()) + 20 for _, text in query.messages)
        reserved, affordable = (size / 3) * into + query.max_tokens * out, None
        if self._max_cost is not None and (into or out):
            state = self._journal.state
            left = self._max_cost - state.cost
            # A server may bill more than it was sent, so the dearest call so far counts too.
            billed = [
                c.cost or 0.0 for c in state.calls if c.model == self._name and c.input_tokens
            ]
            if max([size * into + min(query.max_tokens, 1000) * out, *billed]) > left + 1e-12:
                raise BudgetSpent(
                    f"another call could pass the cap of ${self._max_cost:g} "
                    f"(${state.cost:.2f} is spent)"
                )
            affordable = int((left - size * into) / out) if out else None
            reserved = max([size * into + min(affordable or 0, 16_000) * out, *billed])

        def cost(reply: Reply) -> float:
            if reply.input_tokens is None:
                return size * into + len(reply.text.encode()) * out
            return reply.cost or reply.input_tokens * into + (reply.output_tokens or 0) * out

        return self.call(
            purpose,
            prompt,
            lambda: chat.complete(query, affordable, self.cancelled),
            reserved,
            cost,
        )

    def call(
        self,
        purpose: str,
        prompt: str,
        work: Callable[[], Reply],
        reserved: float | None = None,
        cost: Callable[[Reply], float | None] = lambda _: None,
    ) -> Reply:
        self._record(ev.ModelAsked(self._name, purpose, reserved))
        file = self._journal.path.with_name("calls") / f"{len(self._journal.state.calls) - 1}.txt"
        began = time.monotonic()
        try:
            reply = work()
        except Outage as error:
            charge = reserved if error.billed or reserved is None else 0.0
            seconds = time.monotonic() - began
            self._record(ev.ModelAnswered(None, None, charge, seconds, redact(str(error))))
            raise
        seconds = time.monotonic() - began
        self._record(
            ev.ModelAnswered(reply.input_tokens, reply.output_tokens, cost(reply), seconds)
        )
        file.parent.mkdir(exist_ok=True)
        file.write_text(redact(f"{prompt}\n\n[reply]\n{reply.text}\n"), "utf-8")
        return reply

    def _record(self, event: ev.Event) -> None:
        with self._journal.lock:
            if self.cancelled.is_set():  # The call may have ended, and given up the journal.
                raise Cancelled
            self._journal.record(event)

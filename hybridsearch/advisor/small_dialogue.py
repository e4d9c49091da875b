"""One step with a small model, which needs short prompts and its replies begun for it."""

from __future__ import annotations

from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat


def converse(chat: Chat, meter: Meter, step: Step) -> Advice:
    raise NotImplementedError

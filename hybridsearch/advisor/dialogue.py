"""One step with a chat model: the hypothesis first, then the change."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from hybridsearch import versions
from hybridsearch.advisor import claims, prompts
from hybridsearch.advisor.briefing import one_line
from hybridsearch.advisor.edits import Unusable, apply_edit
from hybridsearch.advisor.meter import BudgetSpent, Meter
from hybridsearch.advisor.models import Chat, Message, Outage, Query
from hybridsearch.advisor.prompts import Brief
from hybridsearch.advisor.reasoning import without_reasoning
from hybridsearch.advisor.review import Review
from hybridsearch.advisor.steers import Steer, holds_steer, read_steer
from hybridsearch.repo import Files
from hybridsearch.space import Space

ATTEMPTS = 3
CHARACTERS_PER_TOKEN = 3
#: Tokens set aside for the hypothesis, the reply and one retry.
REPLY_TOKENS = 2500
#: The longest diff that a model is asked to check, in characters.
MAX_CHECKED = 30_000


@dataclass(frozen=True)
class Step:
    brief: Brief
    review: Review
    space: Space
    #: How many steps came before this one.
    number: int
    seed: int


@dataclass(frozen=True)
class Advice:
    """`change` is None where the step came to nothing, and `note` says why."""

    hypothesis: str
    change: Files | Steer | None
    note: str = ""
    #: The model's own doubt that its edit does what it said.
    doubt: str = ""


@runtime_checkable
class Conversant(Protocol):
    """An objective whose files are not code, and which asks a model for edits in its own way."""

    def converse(self, chat: Chat, meter: Meter, step: Step) -> Advice: ...


def room(chat: Chat) -> int | None:
    """How many characters a first prompt may have."""
    if chat.context is None:
        return None
    return (chat.context - min(REPLY_TOKENS, chat.context // 3)) * CHARACTERS_PER_TOKEN


def converse(chat: Chat, meter: Meter, step: Step) -> Advice:
    brief = step.brief
    situation = prompts.situation(brief, room(chat))
    messages: list[Message]
    if brief.failure:
        hypothesis = brief.hypothesis
        messages = [("user", f"{situation}\n\n{prompts.ask_repair(brief)}")]
    else:
        messages = [("user", f"{situation}\n\n{prompts.ask_hypothesis(brief)}")]
        reply = meter.ask(chat, "hypothesis", Query(messages, 300))
        hypothesis = without_reasoning(reply.text)[:1500]
        messages = [*messages, ("assistant", hypothesis), ("user", prompts.ask_change(brief))]
    retry: list[Message] = []
    doubted: Advice | None = None
    for _ in range(ATTEMPTS):
        purpose = "repair" if brief.failure else "change"
        reply = meter.ask(chat, purpose, Query([*messages, *retry], REPLY_TOKENS))
        text = without_reasoning(reply.text)
        try:
            if reply.cut_off:
                raise Unusable("The reply is cut off. Make it shorter.")
            change = _read(text, step)
        except Unusable as error:
            if doubted:
                return doubted
            reason = str(error)
        else:
            reason = "" if brief.failure else _doubt(chat, meter, hypothesis, step, change)
            # A model may deny whatever it is shown, so it gets one more try and no veto.
            if doubted or not reason:
                return Advice(hypothesis, change, doubt=reason)
            doubted = Advice(hypothesis, change, doubt=reason)
        retry = [("assistant", text[:2500]), ("user", prompts.ask_again(reason))]
    return doubted or Advice(hypothesis, None, reason)


def _doubt(chat: Chat, meter: Meter, hypothesis: str, step: Step, change: Files | Steer) -> str:
    """The model reads the diff afresh, without the conversation that led to it."""
    if isinstance(change, Steer):
        return ""
    diff = versions.diff(step.review.before, change)
    if len(diff) > min(room(chat) or MAX_CHECKED, MAX_CHECKED) - 2000:
        return ""
    try:
        reply = meter.ask(chat, "match", Query([("user", prompts.ask_match(hypothesis, diff))], 60))
    except Outage, BudgetSpent:  # The edit is paid for, and is worth its run.
        return ""
    answer = without_reasoning(reply.text)
    if not claims.denies(answer):
        return ""
    return f'Asked whether the diff does what the hypothesis says: "{one_line(answer, 200)}"'


def _read(reply: str, step: Step) -> Files | Steer:
    brief = step.brief
    if not brief.editable or (brief.search and not brief.failure and holds_steer(reply)):
        return read_steer(reply, step.space)
    edited = apply_edit(reply, brief.files)
    return step.review(step.review.before | edited)

"""One step with a small model, which needs short prompts and its replies begun for it.

Shown parameters, such a model proposes to tune them, whatever it is asked. So it gets the
optimiser's state when it steers, and code without parameters when it thinks of an edit.
"""

from __future__ import annotations

import difflib
import json
import re
from dataclasses import replace

from hybridsearch.advisor import prompts
from hybridsearch.advisor.briefing import bounded
from hybridsearch.advisor.dialogue import CHARACTERS_PER_TOKEN, Advice, Step
from hybridsearch.advisor.edits import Unusable, apply_edit
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat, Message, Query
from hybridsearch.advisor.steers import read_steer
from hybridsearch.advisor.untuned import lift_constants, restore_constants, without_parameters
from hybridsearch.errors import InvalidInput

#: Steps take turns at where to look: at what goes in, at the method, and at what could go.
ANGLES = ("The input should first be", "To {goal}, replace") * 2 + ("To {goal}, avoid",)
STEER_EVERY = 4
IDEAS = 3

_SENTENCE_ENDS = (". ", ".\n", "\n\n")
_ABOUT_TUNING = re.compile(r"\btun(e|ed|ing)\b|parameter|\bvalue of\b", re.IGNORECASE)


def converse(chat: Chat, meter: Meter, step: Step) -> Advice:
    brief = step.brief
    if brief.failure:
        path = _file(step, brief.failure)
        error = "\n".join(brief.failure.split("\n")[-4:])[-500:]
        request = (
            f"It fails with:\n{prompts.fenced('', error)}\n\nFix the error. Write the whole file."
        )
        return _rewrite(chat, meter, step, path, brief.hypothesis, request)
    if not brief.files or (brief.search and step.number % STEER_EVERY == STEER_EVERY - 1):
        return _steer(chat, meter, step)
    hypothesis = _idea(chat, meter, step)
    request = (
        f"Change this code as follows: {hypothesis}\n\nKeep the names and arguments of its "
        "functions, and import what you use. Write the whole file."
    )
    return _rewrite(chat, meter, step, _file(step, hypothesis), hypothesis, request)


def _file(step: Step, text: str) -> str:
    """The file that a text mentions last; otherwise each file in its turn."""
    paths = sorted(step.brief.files)
    named = max(paths, key=text.rfind)
    return named if named in text else paths[step.number % len(paths)]


def _idea(chat: Chat, meter: Meter, step: Step) -> str:
    brief = step.brief
    code = [
        prompts.fenced(p, without_parameters(p, text, step.space))
        for p, text in brief.files.items()
    ]
    earlier = "\n".join(bounded([row for row in brief.history if "=> dead end" in row], 500))
    question = f"In one sentence, name one change to the code that would {brief.goal}."
    parts = [brief.instructions, *code, earlier and f"These did not help:\n{earlier}", question]
    opening = ANGLES[step.number % len(ANGLES)].format(goal=brief.goal)
    query = Query([("user", "\n\n".join(filter(None, parts)))], 48, 0, opening, _SENTENCE_ENDS)
    # An idea costs a fraction of a rewrite, so a stale one is drawn again.
    for attempt in range(IDEAS):
        idea = meter.ask(chat, "hypothesis", replace(query, seed=step.seed + attempt)).text.strip()
        known = [row[2:].partition(" => ")[0] for row in brief.history]
        if not (_ABOUT_TUNING.search(idea) or difflib.get_close_matches(idea, known, 1, 0.85)):
            break
    return idea


def _rewrite(
    chat: Chat, meter: Meter, step: Step, path: str, hypothesis: str, request: str
) -> Advice:
    brief = step.brief
    text = brief.files[path]
    shown, constants = lift_constants(path, text)
    parts = [brief.instructions, prompts.fenced(path, shown), request]
    query = Query(
        [("user", "\n\n".join(filter(None, parts)))],
        len(text) // CHARACTERS_PER_TOKEN + 200,
        step.seed,
        opening=f"```{prompts.language(path)}\n",
        endings=("\n```",),
        copies=True,
    )
    reply = meter.ask(chat, "repair" if brief.failure else "change", query)
    try:
        edited = apply_edit(f"{path}\n{reply.text}", {path: text})[path]
        files = step.review.before | {path: restore_constants(path, edited, shown, constants)}
        return Advice(hypothesis, step.review(files))
    except (Unusable, InvalidInput) as error:
        return Advice(hypothesis, None, str(error))


def _steer(chat: Chat, meter: Meter, step: Step) -> Advice:
    brief = step.brief
    state = "\n".join([*bounded(brief.search, 900), *bounded(brief.runs, 500)])
    question = f"In one sentence, which parameter should change to {brief.goal}, and to what?"
    parts = [brief.instructions, brief.standing, state, question]
    messages: list[Message] = [("user", "\n\n".join(filter(None, parts)))]
    query = Query(messages, 48, step.seed, "Try", _SENTENCE_ENDS)
    hypothesis = meter.ask(chat, "hypothesis", query).text.strip()
    names = ", ".join(map(json.dumps, step.space))
    request = f"{hypothesis}\n\nWrite that as JSON. The parameters are called {names}."
    query = Query([("user", request)], 60, opening='{"', endings=("}",), copies=True)
    point = meter.ask(chat, "change", query).text
    try:
        return Advice(hypothesis, read_steer(f'{{"try": {point}}}', step.space))
    except Unusable as error:
        return Advice(hypothesis, None, str(error))

"""One step with a small model, which needs short prompts and its replies begun for it.

Shown parameters, such a model proposes to tune them, whatever it is asked. So it gets the
optimiser's state when it steers, and code without parameters when it thinks of an edit.
"""

import difflib
import json
import re
from dataclasses import replace

from hybridsearch.advisor import prompts, small_code, small_parts
from hybridsearch.advisor.briefing import bounded
from hybridsearch.advisor.dialogue import CHARACTERS_PER_TOKEN, Advice, Step
from hybridsearch.advisor.edits import Unusable, apply_edit
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat, Message, Query
from hybridsearch.advisor.steers import read_steer
from hybridsearch.errors import InvalidInput

#: Steps take turns at where to look: at what goes in, at the method, and at what could go.
ANGLES = ("The input should first be", "To {goal}, replace") * 2 + ("To {goal}, avoid",)
STEER_EVERY = 4
IDEAS = 3
MAX_IMPORTS = 3

_SENTENCE_ENDS = (". ", ".\n", "\n\n")
_ABOUT_TUNING = re.compile(r"\btun(e|ed|ing)\b|parameter|\bvalue of\b", re.IGNORECASE)


def converse(chat: Chat, meter: Meter, step: Step) -> Advice:
    brief = step.brief
    if brief.failure:
        path = _file(step, brief.failure)
        error = prompts.fenced("", "\n".join(brief.failure.split("\n")[-4:])[-500:])
        request = f"This code fails with:\n{error}\n\nRewrite it so that it works."
        return _rewrite(chat, meter, step, path, brief.hypothesis, request)
    if not brief.files or (brief.search and step.number % STEER_EVERY == STEER_EVERY - 1):
        return _steer(chat, meter, step)
    hypothesis = _idea(chat, meter, step)
    if _is_stale(hypothesis, step):
        return Advice("", None, "The model only repeats an earlier idea.")
    request = f"Rewrite this code with one change. {hypothesis}"
    return _rewrite(chat, meter, step, _file(step, hypothesis), hypothesis, request)


def _file(step: Step, text: str) -> str:
    """The file that a text mentions last; otherwise each file in its turn."""
    paths = sorted(step.brief.files)
    named = max(paths, key=text.rfind)
    return named if named in text else paths[step.number % len(paths)]


def _idea(chat: Chat, meter: Meter, step: Step) -> str:
    brief = step.brief
    shown = {p: small_parts.choose(p, text, step.number).code for p, text in brief.files.items()}
    code = [
        prompts.fenced(p, small_code.without_parameters(p, text, step.space))
        for p, text in shown.items()
    ]
    dead_ends = [row.partition(": ")[0] for row in brief.history if "=> dead end" in row]
    earlier = "\n".join(bounded([*brief.contradicted[:1], *dead_ends], 600))
    question = f"In one sentence, name one change to the code that would {brief.goal}."
    parts = [brief.instructions, *code, earlier and f"These did not help:\n{earlier}", question]
    opening = ANGLES[step.number % len(ANGLES)].format(goal=brief.goal)
    query = Query([("user", "\n\n".join(filter(None, parts)))], 48, 0, opening, _SENTENCE_ENDS)
    # An idea costs a fraction of a rewrite, so a stale one is drawn again.
    for attempt in range(IDEAS):
        idea = meter.ask(chat, "hypothesis", replace(query, seed=step.seed + attempt)).text.strip()
        # One that ends in a colon only announces code, and names no change.
        if not (_ABOUT_TUNING.search(idea) or idea.endswith(":") or _is_stale(idea, step)):
            break
    return idea


def _is_stale(idea: str, step: Step) -> bool:
    known = [row[2:].partition(" => ")[0] for row in step.brief.history] + step.brief.siblings
    return bool(difflib.get_close_matches(idea, known, 1, 0.85))


def _rewrite(
    chat: Chat, meter: Meter, step: Step, path: str, hypothesis: str, request: str
) -> Advice:
    brief = step.brief
    text = brief.files[path]
    part = small_parts.choose(path, text, step.number, brief.failure)
    shown, constants = small_code.lift_constants(path, part.code)
    # A repair may have to change the imports.
    head = (
        ""
        if "Import" in brief.failure or "Module" in brief.failure
        else small_code.head(path, shown)
    )
    query = Query(
        [("user", f"{prompts.fenced(path, shown)}\n\n{request}")],
        len(shown) // CHARACTERS_PER_TOKEN + 150,
        opening=f"```{prompts.language(path)}\n{head}",
        endings=("\n```",),
        copies=True,
    )
    reply = meter.ask(chat, "repair" if brief.failure else "change", query)
    try:
        written = apply_edit(f"{path}\n{reply.text}", {path: shown})[path]
        edited = part.replaced_by(written)
        known = constants.keys() | (set() if brief.failure else small_code.unbound(path, text))
        missing = sorted(small_code.unbound(path, edited) - known)[:MAX_IMPORTS]
        if missing:
            imports = [_import(chat, meter, path, written, name) for name in missing]
            edited = small_code.below_imports(path, edited, list(filter(None, imports)))
        edited = small_code.restore_constants(path, edited, shown, constants)
        return Advice(hypothesis, step.review(step.review.before | {path: edited}))
    except (Unusable, InvalidInput) as error:
        return Advice(hypothesis, None, str(error))


def _import(chat: Chat, meter: Meter, path: str, code: str, name: str) -> str | None:
    request = f"{prompts.fenced(path, code)}\n\nWrite the one line that imports `{name}`."
    query = Query([("user", request)], 24, opening="```python\n", endings=("\n",), copies=True)
    line = meter.ask(chat, "import", query).text.split("\n")[1]
    return line if re.fullmatch(rf"(from [\w.]+ )?import ([\w., ]+ )?{name}", line) else None


def _steer(chat: Chat, meter: Meter, step: Step) -> Advice:
    brief = step.brief
    state = "\n".join([*bounded(brief.search, 900), *bounded(brief.runs, 500)])
    question = f"In one sentence, which parameter should change to {brief.goal}, and to what?"
    parts = [brief.instructions, brief.standing, state, question]
    messages: list[Message] = [("user", "\n\n".join(filter(None, parts)))]
    query = Query(messages, 48, step.seed, "Try", _SENTENCE_ENDS)
    hypothesis = meter.ask(chat, "hypothesis", query).text.strip()
    name = max(step.space, key=lambda name: _likeness(name, hypothesis))
    request = f"{hypothesis}\n\nWrite the new value of {name} as JSON."
    query = Query(
        [("user", request)], 30, 0, f"{{{json.dumps(name)}:", ("}", ",", "\n"), copies=True
    )
    setting = meter.ask(chat, "change", query).text.rstrip("},\n")
    try:
        return Advice(hypothesis, read_steer(f'{{"try": {setting}}}}}', step.space))
    except Unusable as error:
        return Advice(hypothesis, None, str(error))


def _likeness(name: str, text: str) -> tuple[float, int]:
    """How well a text names a parameter: the model writes "the batch size" for BATCH_SIZE."""
    parts, words = re.findall(r"[^\W_]+", name.lower()), re.findall(r"[^\W_]+", text.lower())
    return sum(part in words for part in parts) / (len(parts) or 1), len(parts)

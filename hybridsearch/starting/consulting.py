"""One call to a model, for better ranges than names alone suggest."""

import contextlib
import re
import threading

from hybridsearch.advisor.advisor import connect
from hybridsearch.advisor.models import Model, Outage, Query
from hybridsearch.advisor.prompts import fenced
from hybridsearch.errors import InvalidInput
from hybridsearch.keys import redact
from hybridsearch.objectives.tune_comments import tuned_slots
from hybridsearch.space import Choice, Range
from hybridsearch.starting.plan import Constant, Plan

MAX_CODE = 40_000
MAX_REPLY_TOKENS = 4000

_REQUEST = """An optimiser will tune this program's constants. Give each one below the range \
that is worth searching, which must hold its present value. Write one line for each, like these:

RATE: 0.001..0.1 log
DEPTH: 4..24
BATCH: 16..256 pow2
KIND: "adam", "sgd"
ROWS: fixed

Write `fixed` for a constant that defines the task or its measurement. The constants:
"""


def consult(plan: Plan, model: Model) -> str:
    """Take each range of the model's that can be used, and say how that went."""
    open_ = {c.name: c for c in plan.constants if c.reach != "marked" and not _listed(c)}
    if not open_:
        return ""
    chat = connect(model)
    if chat.small:
        return f"{model.name} is too small to propose ranges, so they follow from names."
    code = "\n\n".join(f"{path}\n{fenced(path, text)}" for path, text in plan.code.items())
    listing = "\n".join(f"{name} = {constant.value!r:.80}" for name, constant in open_.items())
    prompt = f"{code[:MAX_CODE]}\n\n{_REQUEST}{listing}"
    query = Query([("user", redact(prompt))], 20 * len(open_))
    try:
        reply = chat.complete(query, MAX_REPLY_TOKENS, threading.Event())
    except Outage as error:
        if error.final:
            raise InvalidInput(redact(f"Cannot use the model {model.name}: {error}")) from None
        return redact(f"{model.name} gave no answer ({error}), so the ranges follow from names.")
    lines = re.findall(r"(?m)^[-*` \t]*([\w\[\]]+)[*`]*:[ \t`]*(.+?)[`\s]*$", reply.text)
    taken = sum(_take(open_[name], spec) for name, spec in dict(lines).items() if name in open_)
    return f"{model.name} gave a usable range for {taken} of {len(open_)} constants."


def _listed(constant: Constant) -> bool:
    """The program itself names the choices of a flag."""
    return constant.reach == "flag" and isinstance(constant.range, Choice)


def _take(constant: Constant, spec: str) -> bool:
    if spec.lower().startswith("fixed"):
        constant.doubt = "the model would keep it fixed"
    elif range_ := _parse(constant, spec):
        constant.range = range_
    else:
        return False
    return True


def _parse(constant: Constant, spec: str) -> Range | None:
    with contextlib.suppress(InvalidInput, ValueError):
        (slot,) = tuned_slots("", f"x = {constant.value!r}  # tune: {spec}")
        # Other kinds of value than the present one would break the program, or the settings file.
        kinds = (int, float) if isinstance(constant.value, float) else (type(constant.value),)
        range_ = slot.range
        values = range_.choices if isinstance(range_, Choice) else [range_.low]
        if range_.size > 1 and all(type(value) in kinds for value in values):
            return range_
    return None

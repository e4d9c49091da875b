"""The gate before a run: a prediction that could fail, and a diff that does what was said."""

import math
import re

from hybridsearch.events import Claim
from hybridsearch.records import Line

_PREDICTION = re.compile(r"^[\W_]*prediction[*_]*\s*:[*_ ]*(.*)$", re.IGNORECASE | re.MULTILINE)
_FALLS = re.compile(r"\b(fall|drop|decreas|lower|reduc|shrink|down)", re.IGNORECASE)
_RISES = re.compile(r"\b(ris|increas|higher|rais|grow|up\b)", re.IGNORECASE)
_IMPROVES = re.compile(r"\b(improv|better)", re.IGNORECASE)
_AMOUNT = re.compile(
    r"\b(by|to|below|above)\b[^\d.]{0,20}?(-?(?:\d{1,3}(?:,\d{3})+|\d*)\.?\d*(?<=\d)(?:e[-+]?\d+)?)"
    r"\s*(?:(?P<points>(?:percentage |% ?)?points?\b|pp\b)|(?P<percent>%|per ?cent\b)"
    r"|(?P<times>x\b|times\b))?",
    re.ASCII | re.IGNORECASE,
)
#: What reads as a name in code: in backticks, or in snake_case or CamelCase.
_NAME = re.compile(r"`([\w.]+)(?:\(\))?`|\b([A-Za-z]+(?:_\w+|[a-z][A-Z]\w*))\b")


def read(hypothesis: str, line: Line, values: dict[str, float]) -> tuple[str, Claim]:
    """A hypothesis without its prediction, and the prediction. `values` are the parent's metrics.

    One that is missing or cannot fail becomes the least that any edit claims: a better metric.
    """
    least = Claim(line.metric, line.direction == "maximize")
    if not (found := _PREDICTION.search(hypothesis)):
        return hypothesis, least
    text = found[1]
    rest = (hypothesis[: found.start()] + hypothesis[found.end() :]).strip() or text
    named = [name for name in values if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
    metric = min(named, key=text.index, default=line.metric)
    text = text.replace(metric, "")
    rises, falls = bool(_RISES.search(text)), bool(_FALLS.search(text))
    if metric == line.metric and not (rises or falls) and _IMPROVES.search(text):
        rises, falls = least.rises, not least.rises
    if rises == falls or (metric == line.metric and rises != least.rises):
        return rest, least
    amount = _AMOUNT.search(text)
    by = _change(amount, values[metric], rises=rises) if amount else 0.0
    return rest, Claim(metric, rises, float(f"{by:.4g}") if 0 < by < math.inf else 0.0)


def _change(amount: re.Match[str], value: float, *, rises: bool) -> float:
    """How far the metric is to move from `value`, in its own unit."""
    number = float(amount[2].replace(",", ""))
    # A metric that is a share may be spoken of in percent.
    hundredths = number / 100 if 0 <= value <= 1 else number
    if amount[1].lower() != "by":
        return ((hundredths if amount["percent"] else number) - value) * (1 if rises else -1)
    if amount["times"] or "factor" in amount[0].lower():
        factor = max(number, 1 / (number or 1))
        return abs(value) * (factor - 1 if rises else 1 - 1 / factor)
    if amount["percent"]:
        return number * abs(value) / 100
    return hundredths if amount["points"] and number >= 0.5 else number


def mismatch(hypothesis: str, diff: str, metrics: list[str]) -> str:
    """Why a diff seems to be about something else than its hypothesis, if it does."""
    names = [quoted or bare for quoted, bare in _NAME.findall(hypothesis)]
    names = [name for name in names if name not in metrics]
    words = set(re.findall(r"\w+", diff.lower()))
    if not names or any(part in words for name in names for part in name.lower().split(".")):
        return ""
    return f"The hypothesis names {names[0]}, which the diff does not touch."


def denies(answer: str) -> bool:
    return bool(re.match(r"[\W_]*no\b", answer, re.IGNORECASE))

"""The six questions of the morning, each answered in a few words."""

import math
from dataclasses import dataclass
from typing import Literal

from hybridsearch import evidence
from hybridsearch.markup.nodes import fate
from hybridsearch.report.failures import failures
from hybridsearch.report.summary import rows, unreliability
from hybridsearch.state import State
from hybridsearch.text import count, duration, figure

type Tone = Literal["good", "doubt", "bad", "plain"]
#: A headline, a line below it, and its tone.
type Words = tuple[str, str, Tone]

#: Under which question each row of the summary stands. Any other goes under the first.
_PLACES = {
    "Hold-out": "real", "Note": "real", "Edit": "changed", "Tuned": "changed", "Held": "changed",
    "Spent": "cost", "LLM": "cost", "Stopped": "stopped",
}  # fmt: skip
_STOPS: dict[str, tuple[str, Tone]] = {
    "trials": ("It used all its trials", "plain"),
    "timeout": ("Its time ran out", "plain"),
    "cost": ("It reached its cap on cost", "plain"),
    "target": ("It reached the target", "good"),
    "plateau": ("It had stopped improving", "plain"),
    "regressions": ("Edits kept making it worse", "doubt"),
    "failures": ("Runs kept failing", "bad"),
    "invalid": ("It met an error", "bad"),
    "review": ("It waits for your review", "doubt"),
    "user": ("It was told to", "plain"),
}


@dataclass(frozen=True)
class Answer:
    question: str
    headline: str
    detail: str
    tone: Tone
    rows: list[tuple[str, str]]


def answers(state: State) -> dict[str, Answer]:
    summary = rows(state)
    unknown: Words = "Nothing is measured yet", "", "plain"
    words = {
        "improved": ("Did it improve?", _improved(state) if state.measured else unknown),
        "real": ("Is that real?", _real(state, dict(summary)) if state.measured else unknown),
        "changed": ("What changed?", _changed(state) if state.measured else unknown),
        "failed": ("What failed?", _failed(state)),
        "cost": ("What did it cost?", _cost(state)),
        "stopped": ("Why did it stop?", _stopped(state)),
    }
    return {
        key: Answer(question, *said, [r for r in summary if _PLACES.get(r[0], "improved") == key])
        for key, (question, said) in words.items()
    }


def _improved(state: State) -> Words:
    line = state.line
    before, after = line.baseline.value, line.best.value
    if line.best is line.baseline:
        return "No", f"Nothing was confirmed to beat {line.metric} {figure(before)}", "doubt"
    change = f"{figure(before)} → {figure(after)}"
    if line.best.loss >= line.baseline.loss:
        return f"No: {change}", f"{line.metric} is no better than at the baseline", "doubt"
    share = (
        f" ({100 * abs(after - before) / before:.3g}%)" if min(before, after) >= 0 < before else ""
    )
    verb = "fell" if after < before else "rose"
    return f"Yes: {change}", f"{line.metric} {verb} by {abs(after - before):.3g}{share}", "good"


def _real(state: State, summary: dict[str, str]) -> Words:
    baseline, best = state.line.baseline, state.line.best
    gain = baseline.loss - best.loss
    if gain <= 0:
        return "There is no gain to test", "", "plain"
    margin = math.hypot(evidence.margin(baseline), evidence.margin(best))
    interval = f"A gain of {gain:.3g} ± {margin:.2g} (95% interval)"
    if not best.node.noisy:
        interval = "Repeats agreed exactly" if state.line.repeats else "No run was repeated"
    holdout = summary.get("Hold-out", "")
    if "the gain did not hold" in holdout:
        return "No: it did not hold on held-out data", interval, "bad"
    if doubt := unreliability(state.line):
        return "It may not run reliably", doubt[0].upper() + doubt[1:], "doubt"
    if "of the gain was left" in holdout:
        return "Partly: only some of it held", interval, "doubt"
    if gain <= margin:  # A win on paired seeds can be smaller than what seeds do to a mean.
        return "Confirmed, but close to the noise", interval, "doubt"
    if "the gain held" in holdout:
        return "Yes, on held-out data too", interval, "good"
    untested = "The hold-out test failed" if holdout.startswith("failed") else "No hold-out result"
    if best.node.noisy:
        return "Yes, on fresh seeds", f"{interval}. {untested}", "good"
    return "No noise was seen", f"{interval}. {untested}", "plain"


def _changed(state: State) -> Words:
    line = state.line
    before, edits = line.baseline.params, line.best.node.lineage[1:]
    tuned = [n for n, value in line.best.params.items() if n not in before or before[n] != value]
    parts = [count(len(x), noun) for x, noun in ((edits, "edit"), (tuned, "parameter")) if x]
    if held := sum(bool(node.held) for node in line.nodes):
        return " and ".join(parts) or "Nothing yet", f"{count(held, 'edit')} held for you", "doubt"
    names = ", ".join(tuned[:3]) + (f" and {len(tuned) - 3} more" if len(tuned) > 3 else "")
    return " and ".join(parts) or "Nothing", names, "plain"


def _failed(state: State) -> Words:
    groups, nodes = failures(state), state.line.nodes[1:] if state.lines else []
    runs, lost = sum(map(len, groups)), sum(fate(node) in ("dropped", "failed") for node in nodes)
    parts = [count(runs, "run")] * bool(runs) + [f"{lost} of {count(len(nodes), 'edit')}"] * bool(
        lost
    )
    return " and ".join(parts) or "Nothing", groups[0][0].cause if groups else "", "plain"


def _cost(state: State) -> Words:
    spent = f"{count(state.spent, 'trial')} in {duration(state.seconds)}"
    calls = count(len(state.calls), "model call")
    if any(call.cost is None for call in state.calls):
        return spent, f"{calls}, at an unknown price", "plain"
    return spent, f"${state.cost:.2f} for {calls}" if state.calls else "No model calls", "plain"


def _stopped(state: State) -> Words:
    if not state.stopped:
        if state.trials:
            return "It has not", "It is running, or was cut short", "plain"
        return "It has not started", "", "plain"
    headline, tone = _STOPS[state.stopped.reason]
    return headline, state.stopped.detail, tone

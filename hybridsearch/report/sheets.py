"""Trials as files for a spreadsheet, in which recorded text has to stay text."""

import csv
import io
import json
import re

from hybridsearch.advisor.briefing import one_line, show
from hybridsearch.advisor.censor import error_type
from hybridsearch.markup.nodes import fate
from hybridsearch.records import TrialRecord
from hybridsearch.report.history import runs_of
from hybridsearch.report.tables import trial_rows
from hybridsearch.state import State
from hybridsearch.text import inert

# Where semicolons part the columns, a cell also starts after one, and after a line break.
_FORMULA = re.compile(r"""(^|[;\n\t])(?=[ "]*[=+\-@])""")
_MEMORY = re.compile(r"(?:.*_)?(?:vram|mem|memory|peak)_(mb|gb)")


def _text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return _FORMULA.sub(r"\1'", inert(text))


def _cell(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False)
    return _text(value) if isinstance(value, str) else value


def trials_csv(state: State) -> str:
    columns, rows = trial_rows(state)
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return file.getvalue()


def results_tsv(state: State) -> str:
    """The log of karpathy/autoresearch: a row for each setting, at the mean of its fresh runs."""
    metric = state.line.metric if state.lines else "value"
    rows = [["commit", _field(metric), "memory_gb", "status", "description"]]
    wins = [point for _, point in state.line.wins] if state.lines else []
    kept, best = {point.number: point for point in wins}, None
    for trial in runs_of(state) if state.lines else ():
        node = state.nodes[trial.node]
        repeat = trial.repeats is not None or trial.purpose in ("holdout", "sabotage")
        # The format has no word for a run that is not judged yet, or that was stopped early.
        if repeat or trial.outcome == "pruned" or fate(node) in ("open", "held"):
            continue
        point = node.line.points.get(trial.number)
        status = "crash" if point is None else "keep" if point.number in kept else "discard"
        before = best.params if best else trial.params
        changed = {n: v for n, v in trial.params.items() if n not in before or before[n] != v}
        parts = [node.hypothesis if node.parent else "baseline"] * (not best or best.node != node)
        parts += [", ".join(f"{name} {show(value)}" for name, value in changed.items())]
        description = ": ".join(filter(None, parts)) or "the same parameters"
        if point is None:
            # A model may read this file, and an error's message can quote a hidden answer.
            description += f" ({error_type(trial) or trial.outcome})"
        value = point.value if point else 0.0
        rows.append([
            _short(trial.commit or node.commit) or f"trial-{trial.number}",
            # Six decimals would show a small value as 0, which stands for a crash.
            f"{value:.6g}" if 0 < abs(value) < 0.1 else f"{value:.6f}",
            f"{_memory_gb(trial) if point else 0:.1f}",
            status,
            _field(description),
        ])  # fmt: skip
        best = kept.get(trial.number, best)
    return "".join("\t".join(row) + "\n" for row in rows)


def _field(text: str) -> str:
    """The format has no quoting, but a spreadsheet reads a leading quote as the start of some."""
    return re.sub('^"', "'\"", _text(one_line(text, 2000)))


def _short(commit: str) -> str:
    """Seven characters, or more where a spreadsheet would read them as a number, as 187e419."""
    number = re.match(r"\d*(?:e\d*)?", commit)
    return commit[: max(7, number.end() + 1 if number else 0)]


def _memory_gb(trial: TrialRecord) -> float:
    for name, value in trial.metrics.items():
        if unit := _MEMORY.fullmatch(name):
            return value / 1024 if unit[1] == "mb" else value
    return 0.0

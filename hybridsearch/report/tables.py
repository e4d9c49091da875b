"""Trials and nodes as tables."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from types import NoneType
from typing import Any

lazy import pandas as pd

from hybridsearch.advisor.briefing import one_line, show_params
from hybridsearch.report import data
from hybridsearch.state import State

_COLUMNS = ("number", "value", "outcome", "line", "node", "purpose", "proposer", "repeats")
_LATER = ("datetime_start", "seconds", "seed", "commit", "error")


def trial_rows(state: State) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a flat row for each trial, with Optuna's prefixes."""
    rows = []
    groups: dict[str, dict[str, None]] = {"params": {}, "metrics": {}, "user_attrs": {}}
    for trial in state.trials:
        row = data.trial(state, trial)
        row["datetime_start"] = datetime.fromtimestamp(row.pop("started"), UTC)
        row["metrics"] = {n: v for n, v in trial.metrics.items() if n not in trial.user_attrs}
        for group, names in groups.items():
            cells = {f"{group}_{name}": value for name, value in row.pop(group).items()}
            names.update(dict.fromkeys(cells))
            row.update(cells)
        rows.append(row)
    return [*_COLUMNS, *chain.from_iterable(groups.values()), *_LATER], rows


def trials_dataframe(state: State) -> pd.DataFrame:
    """One row for each trial, and one type in each column."""
    columns, rows = trial_rows(state)
    table = pd.DataFrame(rows, columns=columns)
    # A gap, as a conditional parameter leaves, would turn whole numbers into floats.
    for name in columns:
        cells = [row.get(name) for row in rows]
        kinds = set(map(type, cells))
        if kinds == {bool, NoneType}:
            table[name] = pd.array(cells, "boolean")
        elif kinds == {int, NoneType} and all(abs(cell or 0) < 2**63 for cell in cells):
            table[name] = pd.array(cells, "Int64")
    table.insert(2, "state", [trial.state_name for trial in state.trials])
    return table.astype({"value": float, "repeats": "Int64"})


def log(state: State) -> Iterator[str]:
    """Each trial on a line, after its node's hypothesis and fate. A star marks each new best."""
    yield f"{'trial':>5} {'node':>4}  {'purpose':<12} {'proposer':<8} {'result':<13} parameters"
    seen, wins = set(), {point.number for line in state.lines for _, point in line.wins}
    for trial in state.trials:
        node = state.nodes[trial.node]
        if node not in seen:
            seen.add(node)
            yield f"Node {node.number}: {one_line(node.hypothesis, 300)}"
            if node.held:
                yield f"  => Held: {one_line(node.held, 300)}"
            elif node.conclusion:
                yield f"  => {'Kept: ' * node.promoted}{one_line(node.conclusion, 300)}"
        result = trial.outcome or "running" if trial.value is None else f"{trial.value:.6g}"
        error = one_line(trial.cause, 120)
        yield (
            f"{trial.number:>5} {trial.node:>4}  {trial.purpose:<12} {trial.proposer:<8} "
            f"{result + ' *' * (trial.number in wins):<13} {show_params(trial.params)}"
            + (f"  [{error}]" if error else "")
        )

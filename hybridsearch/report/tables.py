"""Trials and nodes as tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hybridsearch.advisor.briefing import one_line, show_params
from hybridsearch.state import State

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = (
    "number",
    "value",
    "node",
    "purpose",
    "proposer",
    "outcome",
    "seed",
    "seconds",
    "commit",
)


def trials_dataframe(state: State) -> pd.DataFrame:
    """One row for each trial, with Optuna's `params_` and `user_attrs_` prefixes."""
    import pandas as pd

    rows = [
        {name: getattr(trial, name) for name in _COLUMNS}
        | {"line": state.nodes[trial.node].line.number, "error": trial.error}
        | {f"params_{name}": value for name, value in trial.params.items()}
        | {f"user_attrs_{name}": value for name, value in trial.user_attrs.items()}
        | {f"metrics_{n}": value for n, value in trial.metrics.items() if n not in trial.user_attrs}
        for trial in state.trials
    ]
    return pd.DataFrame(rows, columns=None if rows else _COLUMNS).astype({"value": float})


def log(state: State) -> Iterator[str]:
    """Each trial on a line, after its node's hypothesis and fate. A star marks each new best."""
    yield f"{'trial':>5} {'node':>4}  {'purpose':<12} {'proposer':<8} {'result':<13} parameters"
    seen, wins = set(), {point.number for line in state.lines for _, point in line.wins}
    for trial in state.trials:
        node = state.nodes[trial.node]
        if node not in seen:
            seen.add(node)
            yield f"Node {node.number}: {one_line(node.hypothesis, 300)}"
            if node.conclusion:
                yield f"  => {'Kept: ' * node.promoted}{one_line(node.conclusion, 300)}"
        result = trial.outcome or "running" if trial.value is None else f"{trial.value:.6g}"
        error = one_line(trial.cause, 120)
        yield (
            f"{trial.number:>5} {trial.node:>4}  {trial.purpose:<12} {trial.proposer:<8} "
            f"{result + ' *' * (trial.number in wins):<13} {show_params(trial.params)}"
            + (f"  [{error}]" if error else "")
        )

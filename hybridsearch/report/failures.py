"""The runs that failed, by cause."""

import re

from hybridsearch.records import TrialRecord
from hybridsearch.report.history import failed, runs_of
from hybridsearch.state import State


def failures(state: State) -> list[list[TrialRecord]]:
    """The commonest cause first. Causes that differ only in their numbers are one."""
    groups: dict[object, list[TrialRecord]] = {}
    for trial in runs_of(state) if state.lines else ():
        if trial.purpose != "sabotage" and failed(trial):
            cause = re.sub(r"\d[\d.e+-]*", "0", trial.cause)
            groups.setdefault((trial.outcome, cause), []).append(trial)
    return sorted(groups.values(), key=len, reverse=True)

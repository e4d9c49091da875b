"""`ask` and `tell`: the caller runs the trials, so nothing is repeated or confirmed."""

import time
from typing import Any

from msgspec import structs

from hybridsearch import events as ev
from hybridsearch import policy, trial_events
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.limits import limits_in
from hybridsearch.objectives.function_worker import outcome
from hybridsearch.opening import open_for_asking
from hybridsearch.records import TrialRecord
from hybridsearch.search import Search
from hybridsearch.trial import Trial, as_number


def ask(journal: Journal, search: Search, direction: ev.Direction) -> Trial:
    open_for_asking(journal, direction)
    state = journal.state
    first = not (state.line.finished or state.running)
    run = policy.first_trial(state) if first else policy.next_trial(state)
    journal.record(trial_events.starting(state, search, run, asked=True))
    return Trial(trial_events.proposal(state.trials[-1]))


def suggest(trial: Trial, name: str, given: Any) -> None:
    """Draw from one of Optuna's distributions."""
    if hasattr(given, "choices"):
        trial.suggest_categorical(name, given.choices)
    else:
        draw = trial.suggest_int if isinstance(given.low, int) else trial.suggest_float
        draw(name, given.low, given.high, step=given.step, log=given.log)


def tell(journal: Journal, trial: Trial, values: object, told_state: object) -> TrialRecord:
    state = journal.state
    record = state.running.get(trial.number)
    if record is None or not record.asked or record.seed != trial.seed:
        raise InvalidInput(f"Trial {trial.number} is not waiting for a value in this study.")
    name = getattr(told_state, "name", told_state)
    if name == "PRUNED" and state.measured:  # Until then, there is no run for it to be behind.
        result = structs.replace(outcome(trial, None), status="pruned")
    elif name in ("FAIL", "PRUNED"):
        result = outcome(trial, None, f"Told as {name}.")
    elif name in (None, "COMPLETE"):
        result = outcome(trial, as_number(values, "`tell` needs a value: the objective"))
    else:
        raise InvalidInput(f"`state` must be COMPLETE, FAIL or PRUNED, not {told_state!r}.")
    limits = limits_in(state.line.contract)
    journal.record(trial_events.ending(state, record, result, time.time() - record.started, limits))
    trial.value = record.value
    point = state.line.points.get(trial.number)
    # Where `optimize` has measured noise, a single told value cannot win.
    if point and not point.node.noisy and point.loss < state.line.best.loss:
        journal.record(ev.Promoted(point.number))
    return record

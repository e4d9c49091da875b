"""A study's present line, as an Optuna study."""

import itertools
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from optuna import distributions
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

from hybridsearch.errors import InvalidInput
from hybridsearch.events import Direction
from hybridsearch.records import TrialRecord
from hybridsearch.space import Choice, Float, Range, Space, Value, covering
from hybridsearch.state import State

#: The user attribute that says which line, or which trial, an Optuna study or trial is a copy of.
MARK = "hybridsearch"


def export(
    state: State,
    folder: Path,
    storage: str | os.PathLike[str] | BaseStorage | None = None,
    study_name: str | None = None,
) -> optuna.Study:
    """Add the finished trials that the Optuna study lacks. Nothing in a storage is replaced."""
    if not state.measured:
        raise InvalidInput(f"The study in {folder} has no measured trial yet.")
    line = state.line
    name = study_name or folder.name + (f"-line-{line.number}" if line.number else "")
    # Unlike the folder, the start of the baseline is the same for as long as the line is.
    study = _open(storage, name, line.direction, repr(line.baseline.runs[0].started))
    copies = study.get_trials(deepcopy=False)
    done = {trial.user_attrs.get(MARK) for trial in copies}
    columns = {name: kind for trial in copies for name, kind in trial.distributions.items()}
    space: Space = {}
    for node in line.nodes:
        space |= {name: covering(space.get(name, r), r) for name, r in node.space.items()}
    for trial in state.trials:
        # Optuna ranks every value, and these are not results of the code under search.
        aside = trial.purpose in ("holdout", "sabotage") or trial.outcome in (None, "interrupted")
        if state.nodes[trial.node].line is line and not aside and trial.number not in done:
            study.add_trial(_copy(state, trial, space, columns))
    study.set_user_attr("metric", line.metric)
    study.set_user_attr("confirmed_value", line.best.value)
    study.set_user_attr("confirmed_trial", line.best.number)
    return study


def _open(storage: Any, name: str, direction: Direction, identity: str) -> optuna.Study:
    if isinstance(storage, str | os.PathLike) and "://" not in str(storage):
        storage = f"sqlite:///{Path(storage).expanduser()}"
    try:
        if storage is not None and name in optuna.get_all_study_names(storage):
            study = optuna.load_study(study_name=name, storage=storage)
        else:
            study = optuna.create_study(storage=storage, study_name=name, direction=direction)
            study.set_user_attr(MARK, identity)
    except (SQLAlchemyError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"Cannot open the Optuna storage: {reason}") from None
    if study.user_attrs.get(MARK) != identity:
        raise InvalidInput(
            f"The storage already holds another study named {name!r}. Pass another `study_name`."
        )
    return study


def _copy(
    state: State, trial: TrialRecord, space: Space, columns: dict[str, BaseDistribution]
) -> FrozenTrial:
    node = state.nodes[trial.node]
    params, kinds = {}, {}
    for name, value in trial.params.items():
        # A trial that failed early may hold a value that no range has met.
        ranges = [s[name] for s in (space, node.space) if name in s and value in s[name]]
        if ranges:
            kind = _distribution(ranges[0])
            column = _column(name, kind, columns)
            params[column], kinds[column] = _plain(value), kind
    about = {
        MARK: trial.number,
        "node": node.number,
        "hypothesis": node.hypothesis,
        "purpose": trial.purpose,
        "proposer": trial.proposer,
        "outcome": trial.outcome,
    } | ({"error": trial.cause} if trial.error else {})
    copy = optuna.trial.create_trial(
        state=trial.state,
        value=trial.value,
        params=params,
        distributions=kinds,
        intermediate_values=trial.intermediate_values,
        user_attrs=trial.metrics | trial.user_attrs | about,
    )
    copy.datetime_start = datetime.fromtimestamp(trial.started)
    copy.datetime_complete = datetime.fromtimestamp(trial.started + trial.seconds)
    return copy


def _column(name: str, kind: BaseDistribution, columns: dict[str, BaseDistribution]) -> str:
    """Optuna refuses a parameter whose choices or scale change, and an edit may change them."""
    for count in itertools.count(1):
        column = name if count == 1 else f"{name} ({count})"
        try:
            distributions.check_distribution_compatibility(columns.setdefault(column, kind), kind)
        except ValueError:
            continue
        break
    return column


def _distribution(range_: Range) -> BaseDistribution:
    if isinstance(range_, Choice):
        return distributions.CategoricalDistribution([_plain(c) for c in range_.choices])
    top: Any = range_.nearest(range_.high)
    if isinstance(range_, Float):
        return distributions.FloatDistribution(range_.low, top, range_.log, range_.step)
    logarithmic = range_.log or range_.pow2
    return distributions.IntDistribution(range_.low, top, logarithmic, range_.step)


def _plain(value: Value) -> Any:
    return repr(value) if isinstance(value, tuple) else value

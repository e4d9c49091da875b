"""Turning a decision to run into the event that starts a trial, and a result into its end."""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from hybridsearch import events as ev
from hybridsearch.errors import BaselineFailed
from hybridsearch.keys import redact
from hybridsearch.limits import Limit
from hybridsearch.objectives.protocol import MAX_ERROR, Result
from hybridsearch.policy.decisions import Run
from hybridsearch.records import Node, TrialRecord
from hybridsearch.search import Search, derive_seed
from hybridsearch.state import State
from hybridsearch.trial import Proposal


def starting(state: State, search: Search, run: Run, *, asked: bool = False) -> ev.TrialStarted:
    if run.replaces:
        seed = run.replaces.seed
    elif run.seed is not None:
        seed = run.seed
    elif run.purpose == "holdout":  # One seed for both sides of the comparison.
        seed = derive_seed(state.seed, "holdout")
    else:
        seed = derive_seed(state.seed, "trial", state.draws)
    return ev.TrialStarted(
        len(state.trials),
        run.node.number,
        run.purpose,
        run.proposer or search.name,
        seed,
        search.propose(state, run.node, seed) if run.params is None else run.params,
        time.time(),
        run.repeats,
        run.replaces.number if run.replaces else None,
        run.queued,
        asked,
    )


def proposal(trial: TrialRecord) -> Proposal:
    sampled = trial.repeats is None and trial.proposer not in ev.NOT_THE_OPTIMIZER
    return Proposal(
        trial.number, trial.seed, trial.params, sampled, trial.insisted, trial.draw,
        trial.user_attrs,
    )  # fmt: skip


def prunable(node: Node, trial: TrialRecord) -> bool:
    """A run that answers a node, repeats a point or was asked for by name has to go to its end."""
    return node.frozen and trial.purpose == "search" and proposal(trial).sampled


def checked(search: Search, node: Node, trial: TrialRecord, result: Result) -> Result:
    """A baseline, or a parameter that a function reveals as it runs, was not checked before."""
    if result.status != "measured":
        return result
    if not search.allows(node, result.params or {}):
        return structs.replace(result, status="failed", error="`feasible` refuses this point.")
    if unused := set(trial.insisted) - set(result.params or trial.insisted) - node.space.keys():
        warnings.warn(f"The objective never asked for the enqueued {min(unused)}.", stacklevel=1)
    return result


def baseline_error(trial: TrialRecord, result: Result) -> BaseException:
    where = f" at {trial.params}" if trial.params else ""
    advice = "To start elsewhere, give each parameter a `default=`, or enqueue a first trial."
    if isinstance(result.exception, Exception):
        result.exception.add_note(f"This is the baseline{where}. {advice}")
        return result.exception
    unchosen = any(range_.default is None for range_ in result.space.values())
    return BaselineFailed(f"The baseline failed{where}.\n{trial.error}" + f"\n{advice}" * unchosen)


def ending(
    state: State, trial: TrialRecord, result: Result, seconds: float, limits: Sequence[Limit] = ()
) -> ev.TrialEnded:
    node = state.nodes[trial.node]
    status, error = result.status, result.error
    tampered = [term for term in result.changed if term not in node.line.released]
    if tampered and status != "interrupted":
        in_memory = tampered[0].endswith(" in memory")
        advice = "Work on a copy." if in_memory else "Results belong in `outputs`."
        status, error = "rejected", f"The run changed the protected {tampered[0]}. {advice}"
    elif status == "pruned":
        # The objective can raise `TrialPruned` of its own accord, at any point.
        searching = (node.frozen or trial.asked) and trial.repeats is None
        status, error = ("pruned", None) if searching else ("failed", error)
    elif status == "measured" and trial.purpose not in ("holdout", "sabotage"):
        error = next(filter(None, (limit.breach(result.metrics) for limit in limits)), None)
        status = "failed" if error else status
    outcome: ev.Outcome
    if status == "failed" or status == "invalid":
        # A failure says something about the parameters only on code that has worked before.
        blameless = trial.purpose == "holdout" or (status == "invalid" and node.author == "user")
        outcome = "infeasible" if (node.frozen or trial.asked) and not blameless else "broken"
    else:
        outcome = status
    # A run that failed early has not asked for all of its parameters yet.
    params = result.params if outcome == "measured" else trial.params | (result.params or {})
    return ev.TrialEnded(
        trial.number,
        outcome,
        round(seconds, 6),
        result.value if outcome == "measured" else None,
        None if params == trial.params else params,
        {name: r for name, r in result.space.items() if node.space.get(name) != r},
        result.metrics,
        _redacted(result.attrs),
        error and _shorten(redact(error)),
        result.commit,
        {step: value for step, value in result.intermediate.items() if math.isfinite(value)},
        reports=result.reports,
    )


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _shorten(error: str) -> str:
    if len(error) <= MAX_ERROR:
        return error
    return f"{error[: MAX_ERROR // 4]}\n[...]\n{error[-MAX_ERROR * 3 // 4 :]}"

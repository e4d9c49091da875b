"""Turning a decision to run into the event that starts a trial, and a result into its end."""

from __future__ import annotations

import time
from collections.abc import Sequence

from hybridsearch import events as ev
from hybridsearch.decisions import Run
from hybridsearch.keys import redact
from hybridsearch.limits import Limit
from hybridsearch.objectives.protocol import MAX_ERROR, Result
from hybridsearch.records import TrialRecord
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
    elif run.purpose == "sabotage":
        seed = state.line.baseline.runs[0].seed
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
    return Proposal(trial.number, trial.seed, trial.params, sampled, trial.insisted)


def ending(
    state: State, trial: TrialRecord, result: Result, seconds: float, limits: Sequence[Limit] = ()
) -> ev.TrialEnded:
    node = state.nodes[trial.node]
    status, error = result.status, result.error
    tampered = [term for term in result.changed if term not in node.line.released]
    if tampered and status != "interrupted":
        status, error = (
            "rejected",
            f"The run changed the protected {tampered[0]}. Results belong in `outputs`.",
        )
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
        result.attrs,
        error and _shorten(redact(error)),
        result.commit,
    )


def _shorten(error: str) -> str:
    if len(error) <= MAX_ERROR:
        return error
    return f"{error[: MAX_ERROR // 4]}\n[...]\n{error[-MAX_ERROR * 3 // 4 :]}"

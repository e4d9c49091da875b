"""A study as plain data: what `--json` prints, and the rows of its tables."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hybridsearch import evidence
from hybridsearch.keys import redact
from hybridsearch.markup.nodes import fate, result
from hybridsearch.objectives.output import plain
from hybridsearch.objectives.protocol import log_path
from hybridsearch.records import Node, Point, TrialRecord
from hybridsearch.report.failures import failures
from hybridsearch.report.gains import shares
from hybridsearch.report.summary import rows
from hybridsearch.state import State


def output(folder: Path, run: TrialRecord) -> str:
    """What a trial printed."""
    file = log_path(folder, run.number)
    text = plain(file.read_bytes()) if file.exists() else ""
    return redact(text.replace("\r\n", "\n").replace("\r", "\n").rstrip())


def trial(state: State, run: TrialRecord) -> dict[str, Any]:
    return {
        "number": run.number,
        "value": run.value,
        "outcome": run.outcome or "running",
        "line": state.nodes[run.node].line.number,
        "node": run.node,
        "purpose": run.purpose,
        "proposer": run.proposer,
        "repeats": run.repeats,
        "params": run.params,
        "metrics": run.metrics,
        "user_attrs": run.user_attrs,
        "started": run.started,
        "seconds": run.seconds,
        "seed": run.seed,
        "commit": run.commit,
        "error": run.error,
    }


def _node(node: Node) -> dict[str, Any]:
    point = result(node)
    return {
        "number": node.number,
        "line": node.line.number,
        "parent": node.parent and node.parent.number,
        "sources": [source.number for source in node.sources],
        "author": node.author,
        "hypothesis": node.hypothesis,
        "prediction": node.prediction,
        "fate": fate(node),
        "value": point and point.value,
        "held": node.held,
        "conclusion": node.conclusion,
        "commit": node.commit,
        "diff": node.diff,
    }


def _point(state: State, point: Point) -> dict[str, Any]:
    held_out = state.held_out(point)
    return {
        "trial": point.number,
        "node": point.node.number,
        "value": point.value,
        "margin": evidence.margin(point),
        "runs": len(point.fresh) or 1,
        "failures": point.failures,
        "holdout": held_out and held_out.value,
        "params": point.params,
    }


def status(state: State) -> dict[str, Any]:
    line = state.line if state.measured else None
    priced = all(call.cost is not None for call in state.calls)
    return {
        "metric": state.line.metric if state.lines else None,
        "direction": state.direction,
        "baseline": line and _point(state, line.baseline),
        "best": line and _point(state, line.best),
        "gain": line and line.baseline.loss - line.best.loss,
        "edits": [node.number for node in line.best.node.lineage[1:]] if line else [],
        "held": [node.number for node in line.nodes if node.held] if line else [],
        "trials": state.spent,
        "outcomes": Counter(run.outcome or "running" for run in state.trials),
        "seconds": state.seconds,
        "model_calls": len(state.calls),
        "cost": state.cost if priced else None,
        "stop_reason": state.stopped and state.stopped.reason,
        "summary": rows(state),
    }


def log(state: State) -> dict[str, Any]:
    return {
        "nodes": [_node(node) for node in state.nodes],
        "trials": [trial(state, run) for run in state.trials],
    }


def report(state: State) -> dict[str, Any]:
    return status(state) | {
        "gains": [asdict(share) for share in shares(state)] if state.measured else [],
        "failures": [
            {"outcome": runs[0].outcome, "cause": runs[0].cause, "trials": [t.number for t in runs]}
            for runs in failures(state)
        ],
    }

"""A person's verdict on a held node."""

from collections.abc import Callable

from hybridsearch import events as ev
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.policy import conclusions, retries, verdicts
from hybridsearch.records import Node
from hybridsearch.repo import Repo
from hybridsearch.state import State


def approve(journal: Journal, repo: Callable[[], Repo], number: int) -> None:
    """The node wins at once if its runs still beat the best. Otherwise the next call judges it."""
    state = journal.state
    node, best = _held(state, number), state.line.best
    journal.record(ev.Approved(number))
    point = None if retries.outdated(node) or retries.behind_the_user(node) else node.contest
    if point and not state.running and verdicts.judge_edit(point, best, node.min_gain) == "win":
        journal.record(ev.Promoted(point.number, conclusions.comparison(point, best)))
        repo().point("heads/best", point.commit)


def decline(journal: Journal, number: int) -> None:
    journal.record(ev.Declined(_held(journal.state, number).number))


def _held(state: State, number: int) -> Node:
    held = {node.number: node for node in state.line.nodes if node.held} if state.lines else {}
    if number not in held:
        others = ", ".join(map(str, held)) or "none"
        raise InvalidInput(f"Node {number} is not held for review. Held: {others}.")
    return held[number]

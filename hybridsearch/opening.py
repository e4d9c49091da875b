"""Matching an objective to a study at the start of a call: same line, new node, or new line."""

from __future__ import annotations

from collections.abc import Callable

from hybridsearch import contract, versions
from hybridsearch import events as ev
from hybridsearch.errors import ContractChanged
from hybridsearch.journal import Journal
from hybridsearch.objectives.protocol import Objective
from hybridsearch.records import Line
from hybridsearch.repo import Repo, git_python
from hybridsearch.space import complete


def open_for_asking(journal: Journal, direction: ev.Direction) -> None:
    """`ask` has no objective to inspect, so a line that it opens has no terms."""
    state = journal.state
    if not state.lines or not state.line.nodes:
        journal.record(ev.LineOpened({}, direction, "value"))
        journal.record(ev.NodeAdded(None, "user", "Baseline", ev.Code("", "")))
    line = state.line
    if line.direction != direction:
        raise ContractChanged(f"This study is set to {line.direction}, not to {direction}.")
    if line.nodes[0].code.commit:
        raise ContractChanged("This study runs code of its own. Use `ask` on a new study.")


def open_line(
    journal: Journal,
    objective: Objective,
    repo: Callable[[], Repo],
    *,
    terms: dict[str, str],
    direction: ev.Direction,
    new_line: bool,
) -> None:
    state = journal.state
    line = state.line if state.lines and state.line.nodes and not new_line else None
    if line and not line.contract and not objective.files and not objective.root:
        journal.record(ev.ContractAmended(terms))
    if line:
        old = line.contract | {"direction": line.direction}
        new = terms | {"direction": direction}
        # Asking for its own changes hashes a callable's data again, so equal terms skip that.
        released = line.released.union(objective.own_changes() if old != new else ())
        found = contract.differences(old, new, released)
        if found and line.wins:
            raise ContractChanged(contract.explain(found))
        # Until something is measured there is nothing to protect, and a fix needs no consent.
        if found or (not line.wins and (line.finished or not _known(line, objective))):
            line = None
    if line is None:
        _open(journal, objective, terms, direction)
    elif not _known(line, objective):
        _add_users_change(journal, objective, repo())
    objective.prepare(journal.state.line.nodes[0].commit)


def _open(
    journal: Journal, objective: Objective, terms: dict[str, str], direction: ev.Direction
) -> None:
    files = objective.files
    code = ev.Code(
        objective.snapshot(f"heads/node-{len(journal.state.nodes)}"),
        versions.fingerprint(objective, files),
        tuple(sorted(files)),
        space=objective.space(files),
    )
    root = str(objective.root) if objective.root else None
    head = root and git_python().Git(root).rev_parse(
        "-q", "--verify", "HEAD", with_exceptions=False
    )
    journal.record(ev.LineOpened(terms, direction, objective.metric, root, head or None))
    journal.record(ev.NodeAdded(None, "user", "Baseline", code))


def _known(line: Line, objective: Objective) -> bool:
    """Whether the user's files are a version that the line has seen, or an applied win."""
    if not objective.files and not objective.root:
        return True
    fingerprint = versions.fingerprint(objective, objective.files)
    values = complete(objective.space(objective.files), {})
    same = [node for node in line.nodes if node.code.fingerprint == fingerprint]
    if any(node.author == "user" and complete(node.code.space, {}) == values for node in same):
        return True
    # `apply` cannot write the values of placeholders, so each value may also be the default.
    return any(
        all(v in (point.params[name], point.node.space[name].start) for name, v in values.items())
        for _, point in line.wins
        if point.node in same
    )


def _add_users_change(journal: Journal, objective: Objective, repo: Repo) -> None:
    state = journal.state
    line, best = state.line, state.line.best
    for node in list(line.open):
        journal.record(ev.NodeClosed(node.number, "Overtaken by a change of the user's."))
    last = next(node for node in reversed(line.nodes) if node.author == "user")
    hypothesis = "The user changed the editable code."
    code = versions.commit_version(
        objective,
        repo,
        node=len(state.nodes),
        base=best.commit,
        before=versions.files_of(repo, best),
        after=objective.files,
        message=hypothesis,
        start=versions.changed_defaults(last.code.space, objective.space(objective.files)),
    )
    journal.record(ev.NodeAdded(best.node.number, "user", hypothesis, code))

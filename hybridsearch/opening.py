"""Matching an objective to a study at the start of a call: same line, new node, or new line."""

from collections.abc import Callable

from hybridsearch import contract, hand_edits, versions
from hybridsearch import events as ev
from hybridsearch.errors import ContractChanged
from hybridsearch.journal import Journal
from hybridsearch.objectives.protocol import Objective
from hybridsearch.repo import Repo, git_python
from hybridsearch.search import Search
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
        own = objective.own_changes() if old != new else {}
        found = contract.differences(old, new, line.released.union(own))
        if found and line.wins:
            edited = any(node.author == "llm" for node in line.best.node.lineage)
            raise ContractChanged(contract.explain(found, edited=edited))
        # Until something is measured there is nothing to protect, and a fix needs no consent.
        if found or (not line.wins and (line.finished or not hand_edits.known(line, objective))):
            line = None
        elif odd := {
            term: terms[term]
            for term in sorted(line.released & terms.keys() - own.keys())
            if terms[term] not in (old.get(term), line.left.get(term))
        }:
            journal.record(ev.ContractAmended(odd, doubted=True))
    if line is None:
        _open(journal, objective, terms, direction)
    elif not hand_edits.known(line, objective):
        hand_edits.add(journal, objective, repo())
    else:
        hand_edits.close_undone(journal, objective)
    objective.prepare(journal.state.line.nodes[0].commit)


def carry_over(journal: Journal, search: Search) -> None:
    """A new line tries what tuning found on the one before, right after its own baseline."""
    state = journal.state
    line, root = state.line, state.line.nodes[0]
    aim = line.metric, line.direction
    tuned = [old for old in state.lines[:-1] if old.wins[1:] and (old.metric, old.direction) == aim]
    if line.wins or line.carried or not tuned:
        return
    best = tuned[-1].best.params
    params = complete(root.space, best) if root.space else best
    if params != complete(root.space, {}) and search.allows(root, params):
        journal.record(ev.CarriedOver(params))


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

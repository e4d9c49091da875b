"""Taking in what the user has changed in the editable code since the last call."""

from hybridsearch import events as ev
from hybridsearch import versions
from hybridsearch.advisor import retry
from hybridsearch.advisor.edits import Unusable
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.merging import typing
from hybridsearch.objectives.protocol import Objective
from hybridsearch.records import Line, Node, Point
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params, complete


def as_written(nodes: list[Node]) -> Node:
    """The last of the user's versions among these nodes, before any edit was merged into it."""
    own = (
        node.sources[0] if node.sources else node for node in nodes[::-1] if node.author == "user"
    )
    return next(node for node in own if node.result != "undone")


def _own(line: Line) -> list[Node]:
    """The user's latest version, and the one that the best grew from."""
    return [as_written(nodes) for nodes in (line.nodes, line.best.node.lineage)]


def _applicable(line: Line) -> list[Point]:
    """The wins that `apply` may have written. An earlier one undoes a change of the user's."""
    since = line.best.node.users_own.number
    points = [*line.withdrawn, *(point for _, point in line.wins)]
    return [point for point in points if point.node.number >= since]


def known(line: Line, objective: Objective) -> bool:
    """Whether the user's files are as the line last saw them, or hold an applied win."""
    if not objective.files and not objective.root:
        return True
    if _is_one_of(objective, _own(line) if line.wins else line.nodes[:1]):
        return True
    fingerprint = versions.fingerprint(objective, objective.files)
    return any(
        point.node.code.fingerprint == fingerprint
        and not _chosen(objective, point.node, point.params)
        for point in (_applicable(line)[::-1] if line.wins else ())
    )


def _is_one_of(objective: Objective, nodes: list[Node]) -> bool:
    files = objective.files
    version = versions.fingerprint(objective, files), complete(objective.space(files), {})
    return any((node.code.fingerprint, complete(node.code.space, {})) == version for node in nodes)


def _chosen(objective: Objective, node: Node, applied: Params) -> Params:
    """The values that the user has set. `apply` cannot write a placeholder's, which stays put."""
    space, before = objective.space(objective.files), node.code.space
    written = objective.space(objective.with_values(objective.files, complete(space, applied)))
    return {
        name: value
        for name, value in complete(space, {}).items()
        if name in before and (name not in applied or value != applied[name])
        if value != before[name].start or value != written[name].start
    }


def close_undone(journal: Journal, objective: Objective) -> None:
    """A change that the user took back before its verdict must not win."""
    line = journal.state.line
    waiting = [node for node in line.open if node.author == "user"]
    if waiting and not _is_one_of(objective, [as_written(waiting)]):
        for node in waiting:
            journal.record(ev.NodeClosed(node.number, "Taken back by the user.", "undone"))


def add(journal: Journal, objective: Objective, repo: Repo) -> None:
    """A node for the change. Edits that have won, and were never applied, are merged into it."""
    state, files = journal.state, objective.files
    line, best = state.line, state.line.best
    for node in list(line.open):
        journal.record(ev.NodeClosed(node.number, "Overtaken by a change of the user's."))
    changed, applied, before = _changed_version(line, repo, files)
    start = _chosen(objective, changed, applied)
    what = "a range" if before == files else "the editable code"

    def version(number: int, parent: Node, after: Files, hypothesis: str) -> ev.NodeAdded:
        base = line.best_of(parent)
        code = versions.commit_version(
            objective, repo, node=number, base=base.commit,
            before=versions.files_of(repo, base), after=after, message=hypothesis, start=start,
        )  # fmt: skip
        return ev.NodeAdded(
            parent.number, "user", hypothesis, code, sources=(own,) * (number > own)
        )

    # A change that lost, or that only ran merged, cannot be a parent.
    parent = next(n for n in reversed(changed.lineage) if n.promoted or n.parent is None)
    missing = [n for n in best.node.lineage if n.author == "llm" and n not in parent.lineage]
    merged, count = _with_edits(objective, repo, missing, start)
    own, hypothesis = len(state.nodes), f"The user changed {what}."
    events: list[ev.Event] = [version(own, parent if missing else best.node, files, hypothesis)]
    if count:
        hypothesis += f" The edit of {_named(missing[:count])} is merged in."
        last = missing[count].parent if missing[count:] else best.node
        assert last
        events.append(version(own + 1, last, merged, hypothesis))
    if lost := missing[count:]:
        clash = f"your change (node {own}) clashes with the best"
        events.append(ev.Noted(f"{clash}, so it ran without the edit of {_named(lost)}"))
    for event in events:
        journal.record(event)


def _named(nodes: list[Node]) -> str:
    return " and ".join(f"node {node.number}" for node in nodes)


def _with_edits(
    objective: Objective, repo: Repo, edits: list[Node], chosen: Params
) -> tuple[Files, int]:
    """The user's files with the edits up to the first that clashes, and how many those are."""
    files = objective.files
    for count, edit in enumerate(edits):
        assert edit.base
        # The edit was made beside tuned values, and the user's old ones are no change of theirs.
        space, tuned = objective.space(files), edit.base.params | chosen
        values = {name: r.nearest(tuned.get(name, r.start)) for name, r in space.items()}
        try:
            merged = retry.merged(repo, objective.with_values(files, values), [edit])
            versions.fingerprint(objective, merged)
        except Unusable, InvalidInput:
            return files, count
        files = merged
    return files, len(edits)


def _changed_version(line: Line, repo: Repo, files: Files) -> tuple[Node, Params, Files]:
    """The node whose files are most like the user's, the values applied to it, and those files."""
    candidates: list[tuple[Node, Params, Files]]
    candidates = [(node, {}, repo.texts(node.commit, node.code.paths)) for node in _own(line)]
    candidates += [(p.node, p.params, versions.files_of(repo, p)) for p in _applicable(line)[::-1]]

    def distance(other: Files) -> int:
        # A line much like an edit's is that edit, adjusted, only if the user has been given it.
        if line.applied:
            paths = other.keys() | files.keys()
            return sum(typing(other.get(path, ""), files.get(path, "")) for path in paths)
        lines = versions.diff(other, files).splitlines()
        return sum(len(text) for text in lines if text.startswith(("+", "-")))

    return min(candidates, key=lambda version: distance(version[2]))

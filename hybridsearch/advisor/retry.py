"""Carrying discarded edits over to another parent. No model takes part."""

from collections.abc import Sequence

from hybridsearch import versions
from hybridsearch.advisor.briefing import one_line
from hybridsearch.advisor.edits import Unusable
from hybridsearch.merging import merge
from hybridsearch.records import Node
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params


def merged(repo: Repo, files: Files, sources: Sequence[Node]) -> Files:
    files = dict(files)
    for node in sources:
        assert node.base
        before, after = versions.files_of(repo, node.base), repo.texts(node.commit, node.code.paths)
        for path in before.keys() | after.keys():
            if before.get(path) == after.get(path):
                continue
            text = merge(before.get(path, ""), files.get(path, ""), after.get(path, ""))
            if text is None:
                raise Unusable(f"The edit of node {node.number} clashes with another in {path}.")
            files[path] = text
            if path not in after and not text:
                del files[path]
    return files


def hypothesis(sources: Sequence[Node]) -> str:
    if len(sources) == 1:
        return sources[0].hypothesis
    return " Together with: ".join(one_line(node.hypothesis, 700) for node in sources)


def start(sources: Sequence[Node]) -> Params:
    """The best values found for the parameters that the edits brought in."""
    return {
        name: value
        for node in sources
        for name, value in node.top.params.items()
        if node.parent and name not in node.parent.space
    }

"""Views of code without its parameters, for a model too small to leave them alone."""

from __future__ import annotations

import ast
import io
import re

from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.tune_comments import tuned_slots
from hybridsearch.space import Space


def without_parameters(path: str, text: str, space: Space) -> str:
    """To read only: no tuned constants, and none of the keyword arguments that they feed."""
    if not path.endswith(".py"):
        return re.sub(r"[ \t]*[^\w\s]+[ \t]*tune[ \t]*:.*", "", text)

    def tuned(node: ast.AST) -> bool:
        value = node.value if isinstance(node, ast.keyword) else node
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            return value.func.attr.startswith("suggest_")
        return isinstance(value, ast.Name) and value.id in space

    tree = parse_python(path, text)
    tree.body = [s for s in tree.body if not (isinstance(s, ast.Assign) and tuned(s.targets[0]))]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and any(map(tuned, node.keywords)):
            node.keywords = [keyword for keyword in node.keywords if not tuned(keyword)]
            node.args.append(ast.Constant(...))
    return ast.unparse(tree)


def lift_constants(path: str, text: str) -> tuple[str, dict[str, str]]:
    """A Python file less its top-level `tune:` lines, and those lines by name."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
    slots = tuned_slots(path, text) if path.endswith(".py") else []
    lifted = {s.name: lines[s.line - 1] for s in slots if lines[s.line - 1].startswith(s.name)}
    rest = "".join(line for line in lines if line not in lifted.values())
    return re.sub(r"(\r?\n){4,}", r"\1\1\1", rest) if lifted else text, lifted


def restore_constants(path: str, edited: str, shown: str, lifted: dict[str, str]) -> str:
    """Put lifted lines back below the imports, but for those that the edit no longer uses."""
    if not lifted:
        return edited
    mark, newline = "\ufeff" * edited.startswith("\ufeff"), "\r\n" if "\r\n" in edited else "\n"
    # The model may have made up values for the constants that it could not see.
    invented = re.compile(rf"^({'|'.join(map(re.escape, lifted))}) *= *[^\n(\[{{]*\n", re.MULTILINE)
    edited = invented.sub("", edited.removeprefix(mark))
    dropped = set(re.findall(r"\w+", shown)) - set(re.findall(r"\w+", edited))
    kept = [line.rstrip() + newline for name, line in lifted.items() if name not in dropped]
    end = 0
    for statement in parse_python(path, edited).body:
        docstring = isinstance(statement, ast.Expr) and not end
        if not (docstring or isinstance(statement, ast.Import | ast.ImportFrom)):
            break
        end = statement.end_lineno or end
    lines = io.StringIO(edited, newline="").readlines()
    gap = [newline] * bool(end and kept)
    return mark + "".join([*lines[:end], *gap, *kept, *lines[end:]])

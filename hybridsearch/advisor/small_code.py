"""Preparing code for a small model, and putting right what it leaves out."""

import ast
import builtins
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
    mark = "\ufeff" * text.startswith("\ufeff")
    rest = mark + "".join(line for line in lines if line not in lifted.values())
    return re.sub(r"(\r?\n){4,}", r"\1\1\1", rest) if lifted else text, lifted


def restore_constants(path: str, edited: str, shown: str, lifted: dict[str, str]) -> str:
    """Put lifted lines back, but for those that the edit no longer uses."""
    dropped = set(re.findall(r"\w+", shown)) - set(re.findall(r"\w+", edited))
    kept = {name: line.rstrip() for name, line in lifted.items() if name not in dropped}
    if not kept:
        return edited
    # The model may have made up values for the constants that it could not see.
    invented = rf"^[ \t]*({'|'.join(map(re.escape, kept))}) += +[^\n(\[{{]*\n"
    return below_imports(path, re.sub(invented, "", edited, flags=re.M), ["", *kept.values()])


def below_imports(path: str, text: str, new: list[str]) -> str:
    end = 0
    for statement in parse_python(path, text).body:
        docstring = isinstance(statement, ast.Expr) and not end
        if not (docstring or isinstance(statement, ast.Import | ast.ImportFrom)):
            break
        end = statement.end_lineno or end
    mark, newline = "\ufeff" * text.startswith("\ufeff"), "\r\n" if "\r\n" in text else "\n"
    lines = io.StringIO(text.removeprefix(mark), newline="").readlines()
    return mark + "".join([*lines[:end], *(line + newline for line in new), *lines[end:]])


def head(path: str, text: str) -> str:
    """A Python file up to its first function's body. Left free, the model writes a tutorial."""
    body = parse_python(path, text).body if path.endswith(".py") else []
    first = next((s for s in body if isinstance(s, ast.FunctionDef)), None)
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    return "\n".join(lines[: first.body[0].lineno - 1]) if first else ""


def unbound(path: str, text: str) -> set[str]:
    """The global names that a Python file uses, but neither defines nor imports."""
    if not path.endswith(".py"):
        return set()
    nodes = list(ast.walk(parse_python(path, text)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
    for node in nodes:
        given = (getattr(node, field, None) for field in ("asname", "name", "arg"))
        bound.add(next(filter(None, given), "").partition(".")[0])
    return {name.id for name in names} - bound - set(dir(builtins)) - {"__file__"}

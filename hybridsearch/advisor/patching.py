"""Finding where editable Python changes a protected module in memory, and so the scorer."""

import ast
import math
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.repo import Files

_MUTATORS = frozenset({
    "append", "clear", "extend", "fill", "insert", "pop", "remove", "reverse", "sort", "update",
})  # fmt: skip


def patched(before: Files, after: Files, protected: Iterable[str]) -> str:
    """The first name in a protected module that only the edited code writes to, if any."""
    own, others = _names(after), _names(protected)
    # Of two modules with one name, the one nearer to the root is the likelier to be imported.
    modules = tuple(name for name, depth in others.items() if depth < own.get(name, math.inf))
    return min(set(_writes(after, modules)) - set(_writes(before, modules)), default="")


def _names(paths: Iterable[str]) -> dict[str, int]:
    """The names that modules have from any of their folders, and how deep that folder lies."""
    modules = [PurePath(path).with_suffix("").parts for path in paths if path.endswith(".py")]
    deepest_first = sorted(modules, key=len, reverse=True)
    return {".".join(parts[i:]) + ".": i for parts in deepest_first for i in range(len(parts))}


def _writes(files: Files, modules: tuple[str, ...]) -> Iterator[str]:
    for path in (path for path in files if path.endswith(".py")):
        try:
            nodes = list(ast.walk(parse_python(path, files[path])))
        except InvalidInput:
            continue
        imported = dict(pair for node in nodes for pair in _imports(node))
        # A name that is also assigned, or is an argument, may stand for anything.
        own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
        for first, *rest in filter(None, map(_target, nodes)):
            if first in imported and first not in own:
                name = ".".join([imported[first], *rest])
                yield from [name] * name.startswith(modules)


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and what it stands for."""
    match node:
        case ast.Import(names=names):
            for alias in names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        case ast.ImportFrom(module=module, names=names):
            for alias in names:
                yield alias.asname or alias.name, ".".join(filter(None, [module, alias.name]))


def _target(node: ast.AST) -> list[str]:
    """The parts of the dotted name that a node writes to, or into."""
    match node:
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            return _dotted(node)
        case ast.Call(func=ast.Name(id="setattr"), args=[target, name, _]) if _dotted(target):
            return [*_dotted(target), str(getattr(name, "value", "*"))]
        case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
            return _dotted(target)
    return []


def _dotted(node: ast.expr) -> list[str]:
    parts: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        parts = [node.attr, *parts] if isinstance(node, ast.Attribute) else []
        node = node.value
    return [node.id, *parts] if isinstance(node, ast.Name) else []

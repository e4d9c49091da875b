"""Making a function run an edit, in a trial's process."""

import ast
import dis
import importlib
import linecache
import re
import sys
from collections.abc import Callable, Set
from types import FunctionType, ModuleType
from typing import Any

from hybridsearch.objectives.introspection import Globals, closure_of, codes
from hybridsearch.objectives.tampering import EDIT_MODULE

#: The imports around a function: name, module and attribute.
type Imports = list[tuple[str, str, str | None]]

_GLOBALS = "__originals__"


def install(
    name: str,
    function: FunctionType,
    source: str,
    defaults: dict[str, Any],
    imports: Imports,
    known: Globals,
) -> None:
    """Run an edit beside the function's own globals, which stay as the scorer knows them."""
    file = f"{name}.py"
    scope: dict[str, Any] = {}
    words = set(re.findall(r"\w+", source))
    for alias, origin, attribute in imports:
        if alias in words and alias != name and alias not in function.__globals__:
            found = importlib.import_module(origin)
            scope[alias] = getattr(found, attribute) if attribute else found
    around = {word: v for word, v in function.__globals__.items() if word not in known.hidden}
    scope |= defaults | around | closure_of(function)
    scope.pop(name, None)
    # Under another name, an edit's `if __name__ == "__main__":` block does not run.
    scope["__name__"] = EDIT_MODULE
    module = sys.modules.setdefault(EDIT_MODULE, ModuleType(EDIT_MODULE))
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    tree = _with_class(ast.parse(source, file), name)
    # The objective may set a global, such as a suggested value, and then call the function.
    live = known.shared - {name, *function.__code__.co_freevars}
    if uses := _global_uses(tree, file, live):
        scope[_GLOBALS], tree = function.__globals__, _Live(uses).visit(tree)
    exec(compile(tree, file, "exec"), scope)
    vars(module).update(scope)  # `multiprocessing` finds an edit's helpers there.
    _redirect(function, scope[name])


def _global_uses(tree: ast.Module, file: str, names: Set[str]) -> set[tuple[object, ...]]:
    """Where the edit's functions use these as globals, unless its top level defines them."""
    top, *inner = (list(dis.get_instructions(code)) for code in codes(compile(tree, file, "exec")))
    names -= {step.argval for step in top if step.opname.startswith("STORE_")}
    return {
        (step.argval, step.positions.lineno, step.positions.col_offset)
        for steps in inner
        for step in steps
        if step.opname.endswith("_GLOBAL") and step.argval in names and step.positions
    }


class _Live(ast.NodeTransformer):
    """Turns these uses to the function's own globals, from the edit's copy of them."""

    def __init__(self, uses: Set[tuple[object, ...]]) -> None:
        self._uses = uses

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if (node.id, node.lineno, node.col_offset) not in self._uses:
            return node
        read = ast.Subscript(ast.Name(_GLOBALS), ast.Constant(node.id), node.ctx)
        return ast.fix_missing_locations(ast.copy_location(read, node))


def _with_class(module: ast.Module, name: str) -> ast.Module:
    """A method's edit stands outside its class, where `super()` needs its arguments."""
    for method in module.body:
        if isinstance(method, ast.FunctionDef) and method.name == name and method.args.args:
            inner = (node for node in ast.walk(method) if isinstance(node, ast.ClassDef))
            elsewhere = {node for definition in inner for node in ast.walk(definition)}
            for call in set(ast.walk(method)) - elsewhere:
                if (
                    isinstance(call, ast.Call)
                    and getattr(call.func, "id", "") == "super"
                    and not call.args
                ):
                    call.args = [
                        ast.Name(n, ast.Load()) for n in ("__class__", method.args.args[0].arg)
                    ]
    return ast.fix_missing_locations(module)


def _redirect(function: FunctionType, edited: Callable[..., Any]) -> None:
    """Change the function object itself, so that every reference to it runs the edit."""
    cells = ", ".join(function.__code__.co_freevars)
    scope: dict[str, Any] = {}
    source = (
        f"def outer({cells}):\n"
        f"    def inner(*args, __edited__, **keywords):\n"
        f"        if 0: ({cells})\n"
        f"        return __edited__(*args, **keywords)\n"
        f"    return inner\n"
    )
    exec(compile(source, __file__, "exec"), scope)
    function.__code__ = scope["outer"](*function.__code__.co_freevars).__code__
    function.__defaults__, function.__kwdefaults__ = None, {"__edited__": edited}

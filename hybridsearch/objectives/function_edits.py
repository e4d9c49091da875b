"""Making a function run an edit, in a trial's process."""

import ast
import importlib
import linecache
import re
import symtable
import sys
from collections.abc import Callable, Set
from types import FunctionType, ModuleType
from typing import Any

from hybridsearch.objectives.introspection import closure_of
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
    rebound: Set[str],
) -> None:
    """Run an edit beside the function's own globals, which stay as the scorer knows them."""
    file = f"{name}.py"
    scope: dict[str, Any] = {}
    words = set(re.findall(r"\w+", source))
    for alias, origin, attribute in imports:
        if alias in words and alias != name and alias not in function.__globals__:
            found = importlib.import_module(origin)
            scope[alias] = getattr(found, attribute) if attribute else found
    scope |= defaults | function.__globals__ | closure_of(function)
    scope.pop(name, None)
    # Under another name, an edit's `if __name__ == "__main__":` block does not run.
    scope["__name__"] = EDIT_MODULE
    module = sys.modules.setdefault(EDIT_MODULE, ModuleType(EDIT_MODULE))
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    tree = _with_class(ast.parse(source, file), name)
    # The objective may set a global, such as a suggested value, and then call the function.
    live = (rebound & function.__globals__.keys()) - {*function.__code__.co_freevars}
    scope[_GLOBALS] = function.__globals__
    exec(compile(_Live(live - _bound(source, file)).visit(tree), file, "exec"), scope)
    vars(module).update(scope)  # `multiprocessing` finds an edit's helpers there.
    _redirect(function, scope[name])


def _bound(source: str, file: str) -> set[str]:
    """The names that the edit gives a meaning of its own, in any scope."""
    found, tables = set[str](), [symtable.symtable(source, file, "exec")]
    for table in tables:
        tables += table.get_children()
        found |= {s.get_name() for s in table.get_symbols() if s.is_local() or s.is_assigned()}
    return found


class _Live(ast.NodeTransformer):
    """Reads these names from the function's own globals, and not from the edit's copy."""

    def __init__(self, names: Set[str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._names:
            return node
        read = ast.Subscript(ast.Name(_GLOBALS), ast.Constant(node.id))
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

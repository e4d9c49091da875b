"""Reading the user's functions: their source, and the names that an edit may rely on."""

import ast
import inspect
import sys
from collections.abc import Iterable, Sequence, Set
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.function_edits import Imports
from hybridsearch.objectives.function_worker import Functions
from hybridsearch.objectives.introspection import Globals, closure_of, codes, instructions, resolved
from hybridsearch.objectives.reach import Reach


def gather(objective: Any, editable: Any, gate: Any, holdout: Any) -> Functions:
    for setting, function in {"objective": objective, "gate": gate, "holdout": holdout}.items():
        if not callable(function) and (function is not None or setting == "objective"):
            other = " or an hs.Script" if setting == "objective" else ""
            raise InvalidInput(f"The {setting} must be a function{other}, not {function!r}.")
    found: dict[str, FunctionType] = {}
    for given in [editable] if callable(editable) or isinstance(editable, str) else editable or ():
        function = inspect.unwrap(getattr(given, "__func__", given))
        if not isinstance(function, FunctionType) or not function.__name__.isidentifier():
            raise InvalidInput(f"`editable` takes functions written with `def`, not {given!r}.")
        wraps = any(isinstance(value, FunctionType) for value in closure_of(function).values())
        if wraps and function.__code__.co_flags & inspect.CO_VARARGS:
            raise InvalidInput(
                f"{function.__qualname__} is a decorator's wrapper. Give it `functools.wraps`, so "
                "that the function inside can be found."
            )
        if given in (objective, gate, holdout):
            raise InvalidInput(
                f"{function.__name__} does the scoring, so it cannot be editable. Move what may "
                "change into a function of its own."
            )
        if found.setdefault(function.__name__, function) is not function:
            raise InvalidInput(f"Two editable functions are named {function.__name__}.")
    return Functions(objective, gate, holdout, found, {n: _defaults(f) for n, f in found.items()})


def source_of(function: FunctionType) -> str:
    try:
        lines, _ = inspect.getsourcelines(function)
    except OSError:
        raise InvalidInput(
            f"The source of {function.__name__} cannot be read. Define it in a file, or in a "
            "notebook cell without a magic such as %%time."
        ) from None
    # Decorators have been applied already, and go on wrapping the edited function.
    first = next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
    indent = lines[first][: -len(lines[first].lstrip())]
    return "".join(line.removeprefix(indent) for line in lines[first:]).rstrip() + "\n"


def check_unchanged(definitions: Iterable[object], modules: Set[str]) -> None:
    """A trial imports a module's file, which in a notebook may be newer than the caller's code."""
    if "IPython.extensions.autoreload" in sys.modules:  # It keeps up, with bytecode of its own.
        return
    functions = [function for function in definitions if isinstance(function, FunctionType)]
    for name in sorted(modules):
        loader = getattr(sys.modules[name].__spec__, "loader", None)
        # Another loader, such as pytest's, rewrites the code.
        if type(loader) is not SourceFileLoader or not Path(loader.path).exists():
            continue
        running = [f.__code__ for f in functions if f.__code__.co_filename == loader.path]
        try:
            saved = list(codes(compile(Path(loader.path).read_bytes(), loader.path, "exec")))
        except SyntaxError:
            saved = []
        for code in running:
            named = (other for other in saved if other.co_qualname == code.co_qualname)
            if instructions(code) not in map(instructions, named):
                raise InvalidInput(
                    f"{code.co_qualname} has changed in {loader.path} since it was imported, so "
                    "trials would not run the code that you have here. Reload it, or restart."
                )


def _defaults(function: FunctionType) -> dict[str, Any]:
    """The globals that the signature names. A pickle holds only those that the body does."""
    definition = parse_python(function.__name__, source_of(function)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    given = filter(None, (*definition.args.defaults, *definition.args.kw_defaults))
    names = {node.id for value in given for node in ast.walk(value) if isinstance(node, ast.Name)}
    return {name: function.__globals__[name] for name in names & function.__globals__.keys()}


def globals_for_edits(function: FunctionType, reaches: Sequence[Reach]) -> Globals:
    """`reaches` are the search's and then any hold-out's, whose own data is hidden."""
    search, *others = ({*map(id, reach.places.values())} for reach in reaches)
    secret = set[int]().union(*others) - search
    hidden = frozenset(
        name
        for name, value in function.__globals__.items()
        if id(value) in secret and not (callable(value) or isinstance(value, ModuleType))
    )
    return Globals(hidden, frozenset().union(*(r.rebound(function) for r in reaches)) - hidden)


def imports_around(function: FunctionType) -> Imports:
    """What an edit may take for granted, though the function did not use it."""
    found: Imports = []
    for alias in list(function.__globals__):
        value = resolved(function.__globals__, alias)
        if isinstance(value, ModuleType):
            found.append((alias, value.__name__, None))
        elif callable(value) and (module := getattr(value, "__module__", None)) in sys.modules:
            name = getattr(value, "__name__", "")
            # To import the function's own module would give a second copy of its data.
            elsewhere = module not in ("__main__", function.__module__)
            if elsewhere and getattr(sys.modules[module], name, None) is value:
                found.append((alias, module, name))
    return found

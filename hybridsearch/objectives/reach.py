"""Digests of the code and the data that a Python function reaches."""

import contextlib
import functools
import glob
import importlib.util
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from enum import EnumType
from itertools import islice, pairwise
from pathlib import Path
from types import FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any

from hybridsearch.objectives.hashing import ATOMS, Hasher
from hybridsearch.objectives.introspection import (
    Place,
    attributes_of,
    closure_of,
    codes,
    instructions,
    load_submodules,
    resolved,
)
from hybridsearch.objectives.ownership import is_own, is_own_file, version_terms
from hybridsearch.objectives.project_terms import digest, path_digest

_ATTRIBUTE = ("LOAD_ATTR", "IMPORT_FROM")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR")
_LISTINGS = frozenset({"glob", "iglob", "rglob", "listdir", "scandir", "walk", "iterdir"})
#: Where record classes keep the types and defaults of their fields.
_FIELDS = ("__dataclass_fields__", "__pydantic_fields__", "__struct_defaults__")
#: Data is split into a term for each entry, attribute or column: up to so many, and so deep.
_MAX_PARTS, _MAX_SPLITS = 500, 2


class Reach(Hasher):
    """Terms for the contract: one for each of the user's functions, and each thing they name."""

    def __init__(self, roles: dict[str, Callable[..., Any]], editable: Iterable[FunctionType]):
        super().__init__()
        self.terms: dict[str, str] = {}
        #: The installed modules that were met, and the user's own.
        self.libraries: set[str] = set()
        self.own: set[str] = set()
        #: The user's modules that a function imports in its body.
        self.imported: set[str] = set()
        self.files: set[Path] = set()
        #: The data that was met in the user's modules and classes.
        self.places: dict[Place, object] = {}
        #: The globals that the code assigns to, by module, and under "" the attributes.
        self._stored: defaultdict[str, set[str]] = defaultdict(set)
        self._sets_any = False
        self._names: dict[FunctionType, tuple[str, ...]] = {}
        #: The modules that the code has in hand, so that it can set their members.
        self._held: set[str] = set()
        self._editable = set(editable)
        #: The user's functions and classes that were met.
        self.definitions: set[object] = set()
        #: For each module, those that its code and data refer to.
        self.uses: defaultdict[str, set[str]] = defaultdict(set)
        self._user = ""
        #: The user's modules that are passed around, so that any code may read them.
        self._passed: set[str] = set()
        self._texts: set[str] = set()
        #: The attributes that the code reads, and each piece of data with the attribute that it is.
        self._words: set[str] = set()
        self.named: list[tuple[str, Any]] = []
        for role, function in roles.items():
            if isinstance(function, FunctionType):
                self._function(function, f"code of the {role}")
            else:
                self._object(role, function)
        for function in sorted(self._editable, key=lambda function: function.__name__):
            self._function(function)
        self._read_passed()
        # Settings that the code never reads may name files of the caller's, such as its results.
        for word, value in self.named:
            few = isinstance(value, list | tuple) and len(value) <= _MAX_PARTS
            for item in (value if few else [value]) if not word or word in self._words else ():
                self._file(item)

    def rebound(self, function: FunctionType) -> set[str]:
        """Its globals that may be set as the code runs, and that other functions use too."""
        module, members = function.__module__, function.__globals__
        found = set(self._stored[module])
        if module in self._held:
            found |= self._stored[""] & members.keys()
        found &= {n for other, names in self._names.items() if other is not function for n in names}
        if module in self._held and self._sets_any:
            found |= {n for n, v in members.items() if not (callable(v) or inspect.ismodule(v))}
        return found

    def _object(self, role: str, thing: object) -> None:
        """Each attribute is a term, so that one which counts calls does not release the data."""
        if isinstance(thing, functools.partial):
            arguments = {str(index): value for index, value in enumerate(thing.args)}
            parts = {"function": thing.func, **arguments, **thing.keywords}
        else:
            owner = thing.__self__ if isinstance(thing, MethodType) else thing
            kind = thing.__func__ if isinstance(thing, MethodType) else None
            parts = {
                "class": (type(owner), kind),
                **(attributes_of(owner) or getattr(owner, "__dict__", {})),
            }
        for name, value in parts.items():
            self._data(f"{role}.{name}", value)

    @contextlib.contextmanager
    def _within(self, module: str) -> Iterator[None]:
        outer, self._user = self._user, module
        try:
            yield
        finally:
            self._user = outer

    def _function(self, function: FunctionType, term: str | None = None) -> None:
        if function in self.definitions and not term:
            return
        self.definitions.add(function)
        self._module(function.__module__)
        member = function.__globals__.get(function.__name__)
        if callable(member) and inspect.unwrap(member) is function:
            self._place(Place(function.__module__, function.__name__), member)
        with self._within(function.__module__):
            self._body(function, term)

    def _body(self, function: FunctionType, term: str | None) -> None:
        steps = instructions(function.__code__)
        if function not in self._editable:
            code = self.digest([steps, function.__defaults__, function.__kwdefaults__])
            self._add(term or f"code of {function.__qualname__}", code)
        named = {name for opname, name in steps if opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        scope = function.__globals__
        reached = {name: resolved(scope, name) for name in sorted(named) if name in scope}
        for name, value in reached.items():
            self._place(Place(scope.get("__name__", ""), name), value)
        attributes = {name for opname, name in steps if opname in _ATTRIBUTE}
        self._words |= attributes
        self._names[function] = tuple(n for code in codes(function.__code__) for n in code.co_names)
        self._stored[function.__module__] |= {name for op, name in steps if op == "STORE_GLOBAL"}
        self._stored[""] |= {
            name
            for (_, owner), (op, name) in pairwise(steps)
            if op == "STORE_ATTR" and owner != "self"
        }
        self._sets_any |= bool(named & {"setattr", "vars"} or "__dict__" in attributes)
        if "globals" in named:
            self._held.add(function.__module__)
            self._sets_any = True
        reached |= closure_of(function)
        for name in {name for opname, name in steps if opname == "IMPORT_NAME"}:
            reached |= self._import(name, scope.get("__package__"))
        whole = {
            name
            for (opname, name), following in pairwise(steps)
            if opname in _LOADS and (following[0] != "LOAD_ATTR" or following[1] == "__dict__")
        }
        for name, value in sorted(reached.items()):
            self._reached(name, value, attributes, whole)
        constants = [value for opname, value in steps if opname == "LOAD_CONST"]
        self._texts.update(value for value in constants if isinstance(value, str))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._paths(
            [*constants, *defaults, *reached.values()], lists=bool(_LISTINGS & (named | attributes))
        )

    def _reached(self, name: str, value: object, attributes: Set[str], whole: Set[str]) -> None:
        """`whole` has the names that the code uses other than to read an attribute."""
        if not isinstance(value, ModuleType) or name.rpartition(".")[2] in whole:
            self._data(name, value)
        else:
            self._module(value.__name__)
            self._add(f"data {name}", Hasher().digest(value))
        if isinstance(value, ModuleType):
            self._held.add(value.__name__)
            self._members(name, value, attributes, whole)

    def _members(
        self, name: str, module: ModuleType, attributes: Set[str], whole: Set[str]
    ) -> None:
        """What code with these attribute names can take from a module, or from its submodules."""
        load_submodules(module, attributes)
        if not is_own(module.__name__):
            return
        for attribute in sorted(attributes & vars(module).keys()):
            member = resolved(vars(module), attribute)
            with self._within(module.__name__):
                self._reached(f"{name}.{attribute}", member, attributes - {attribute}, whole)
            self._place(Place(module.__name__, attribute), member)

    def _feed_parts(self, value: Any, put: Callable[[Any], None]) -> None:
        if isinstance(value, ModuleType) and is_own(value.__name__):
            self._passed.add(value.__name__)
            self._held.add(value.__name__)
        super()._feed_parts(value, put)

    def _read_passed(self) -> None:
        """As in `train(config)`. Any attribute or string in the code may name a member."""
        read: set[tuple[str, str]] = set()
        while due := sorted(
            (name, word)
            for name in self._passed & sys.modules.keys()
            for word in (self._words | self._texts) & vars(sys.modules[name]).keys()
            if (name, word) not in read and not word.startswith("__")
        ):
            read.update(due)
            for name, word in due:
                self._members(name, sys.modules[name], {word}, {word})
        # `vars` reads the others too. They may be stamps, which the contract must not hold.
        for name in sorted(self._passed & sys.modules.keys()):
            for word, member in vars(sys.modules[name]).items():
                if isinstance(member, ATOMS) and not word.startswith("__"):
                    self._place(Place(name, word), member)

    def _paths(self, values: list[object], *, lists: bool) -> None:
        """The files that a function's values name, and the folders too if it `lists` any."""
        texts = [v for v in values if isinstance(v, str | Path) and v]
        # `os.path` never raises on text that is no path.
        folders = list(filter(os.path.isdir, texts))
        for folder in ["", *folders]:
            for text in texts:
                path = Path(folder, str(text).lstrip("/") if folder else text)
                self._file(path)
                for match in glob.iglob(str(path)) if lists and "*." in str(text) else ():  # noqa: PTH207
                    self._file(match)
        for folder in folders if lists else ():
            if not Path.cwd().is_relative_to(Path(folder).resolve()):
                self.terms[f"data in the folder {folder}"] = path_digest(Path(folder))

    def _import(self, name: str, package: str | None) -> dict[str, ModuleType]:
        """The user's module behind an import inside a function. Libraries are left unloaded."""
        for full in filter(None, (name, package and f"{package}.{name}".rstrip("."))):
            # If it cannot be imported, the trial will say so.
            with contextlib.suppress(Exception):
                spec = importlib.util.find_spec(full.partition(".")[0])
                if spec and is_own_file(
                    spec.origin or next(iter(spec.submodule_search_locations or ()))
                ):
                    module = importlib.import_module(full)
                    self.imported.add(full)
                    return {full: module}
        return {}

    def _place(self, place: Place, value: object) -> None:
        if not isinstance(value, LazyImportType):
            self.places[place] = value

    def _add(self, term: str, value: str) -> None:
        known = self.terms.get(term, value)
        self.terms[term] = value if known == value else digest((known + value).encode())

    def _data(
        self, name: str, value: object, splits: int = _MAX_SPLITS, *, attribute: bool = False
    ) -> None:
        """One part that the objective changes must not release the others from the contract."""
        whole, parts = self._split(value) if splits else (value, {})
        if not 0 < len(parts) <= _MAX_PARTS:
            whole, parts = value, {}
        self._add(f"data {name}", self.digest(whole))
        for label, part in parts.items():
            self._data(name + label, part, splits - 1, attribute=label[0] == ".")
        self.named.append((name.rpartition(".")[2] if attribute else "", value))

    def _split(self, value: Any) -> tuple[object, dict[str, object]]:
        """What is left of a value without its parts, and those by their labels."""
        kind = type(value)
        if kind in (dict, frozendict) or (
            kind.__module__.startswith("pandas") and hasattr(value, "columns")
        ):
            items = dict(islice(value.items(), _MAX_PARTS + 1))
            labelled = {f"[{key!a:.50}]": item for key, item in items.items()}
            # Two parts with one label would leave one out.
            return list(items), labelled if len(labelled) == len(value.keys()) else {}
        if is_own(kind.__module__) or kind.__module__ in ("argparse", "types"):
            return kind, {f".{key}": item for key, item in (attributes_of(value) or {}).items()}
        return value, {}

    def _file(self, value: object) -> None:
        """A constant that is the path of a file most likely names data."""
        if isinstance(value, str | Path) and os.path.isfile(value):  # noqa: PTH113 - Never raises.
            with contextlib.suppress(OSError):
                self.terms[f"data in the file {value}"] = path_digest(Path(value))
                self.files.add(Path(value).absolute())

    def _module(self, name: str | None) -> None:
        if not name or name not in sys.modules:
            return
        self.uses[self._user].add(name)
        (self.own if is_own(name) else self.libraries).add(name)
        self.terms |= {} if is_own(name) else version_terms(name)

    def _definition(self, value: FunctionType | type) -> None:
        self._module(value.__module__)
        if not is_own(value.__module__) or value in self.definitions:
            return
        if isinstance(value, FunctionType):
            self._function(value)
            return
        self.definitions.add(value)
        with self._within(value.__module__):
            self._class(value)

    def _class(self, value: type) -> None:
        for base in value.__bases__:
            self._definition(base)
        fields = {name: getattr(value, name) for name in _FIELDS if hasattr(value, name)}
        for name, member in (vars(value) | fields).items():
            member = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if name == "__annotate_func__":  # Through it, a class's line number is in reach.
                continue
            if isinstance(member, FunctionType):
                self._definition(member)
                self._place(Place(value.__module__, name, value.__qualname__), member)
            elif name in _FIELDS or not (name.endswith("_") or name.startswith("_abc")):
                self._data(f"{value.__qualname__}.{name}", member)
                plain = name not in _FIELDS and not hasattr(member, "__get__")
                if plain and not isinstance(value, EnumType):
                    self._place(Place(value.__module__, name, value.__qualname__), member)

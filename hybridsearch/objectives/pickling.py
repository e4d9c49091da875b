"""Sending the user's functions to another process."""

import contextlib
import functools
import inspect
import io
import operator
import sys
from annotationlib import ForwardRef
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any, TypeAliasType

import cloudpickle

from hybridsearch.objectives.introspection import CachedFunction, aliased
from hybridsearch.objectives.ownership import is_own
from hybridsearch.objectives.parts import Address, is_generator


class _Shell(dict[str, Any]):
    """Stands for the globals of a module that is sent by value.

    cloudpickle gives the module one copy of them and its functions another, which then never see
    `model.WIDTH = 64`.
    """

    def __init__(self, module: ModuleType) -> None:
        self.module, self.blank = module, _Empty(module.__name__)

    def __reduce__(self) -> Any:
        known = ("__package__", "__path__", "__file__")
        return _globals, (self.blank, {k: v for k, v in vars(self.module).items() if k in known})


class _Empty(str):
    def __reduce__(self) -> Any:
        return ModuleType, (str(self),)


def _globals(module: ModuleType, members: dict[str, Any]) -> dict[str, Any]:
    vars(module).update(members)
    return vars(module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    generators: Container[int] = ()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType) and isinstance(
            shell := self.globals_ref.get(id(vars(thing))), _Shell
        ):
            members = {name: value for name, value in vars(thing).items() if name != "__builtins__"}
            return operator.getitem, ((shell.blank,), 0), members
        if is_generator(thing):
            # `random.gauss` and SciPy's distributions hold the one that `seed` acts on.
            for module, name in (("random", "_inst"), ("numpy.random.mtrand", "_rand")):
                if thing is getattr(sys.modules.get(module), name, None):
                    return getattr, (sys.modules[module], name)
            # With its state, it would give every trial the same draws, and hide the noise.
            if id(thing) in self.generators:
                return _reseeded, (type(thing), getattr(thing, "device", None))
        if isinstance(thing, LazyImportType):
            try:
                return operator.getitem, ((thing.resolve(),), 0)
            except ImportError:
                return _failing_import, (repr(thing).split("'")[1],)
        if _is_imported_lambda(thing):  # By value, it would get a copy of its module's globals.
            return _lambda, (thing.__code__, sys.modules[thing.__module__], thing.__defaults__)
        if wrapper := _imported_wrapper(thing):  # By value, an edit of it would reach only a copy.
            return inspect.unwrap, (wrapper,)
        if isinstance(thing, ForwardRef):  # It holds all the globals of its module.
            return ForwardRef, (thing.__forward_arg__,)
        # These go by their names, under which no other process finds a script's.
        if isinstance(thing, CachedFunction) and thing.__module__ == "__main__":
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if isinstance(thing, sentinel) and thing.__module__ == "__main__":
            return sentinel, (thing.__name__,)
        if isinstance(thing, TypeAliasType) and thing.__module__ == "__main__":
            # The value comes afterwards, since it may hold the alias.
            heading = thing.__name__ + "[*Ts]" * bool(thing.__type_params__)
            return _alias, (heading,), {"_aliased": aliased(thing)}, None, None, _define_alias
        try:
            return super().reducer_override(thing)
        except NameError, ImportError:  # An annotation names what only a type checker imports.
            return super().reducer_override(_without_annotations(thing))


def sent_by_value() -> set[str]:
    """The modules whose functions travel with their data."""
    return {"__main__", *cloudpickle.list_registry_pickle_by_value()}


@contextlib.contextmanager
def by_value(modules: Iterable[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module in map(sys.modules.__getitem__, modules):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_imported_lambda(thing: Any) -> bool:
    if not isinstance(thing, FunctionType) or thing.__name__ != "<lambda>":
        return False
    at_home = thing.__globals__ is getattr(sys.modules.get(thing.__module__), "__dict__", None)
    plain = not (thing.__closure__ or thing.__kwdefaults__ or vars(thing))
    return (
        at_home and plain and is_own(thing.__module__) and thing.__module__ not in sent_by_value()
    )


def _imported_wrapper(thing: Any) -> Any:
    """What a decorator has put under the name of a function in an imported module."""
    if not isinstance(thing, FunctionType) or thing.__module__ in sent_by_value():
        return None
    found: Any = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    named = callable(found) and found is not thing
    return found if named and inspect.unwrap(found) is thing else None


def _lambda(code: CodeType, module: ModuleType, defaults: tuple[Any, ...] | None) -> FunctionType:
    return FunctionType(code, vars(module), None, defaults)


def _reseeded(kind: type, device: Any) -> Any:
    if device is None:
        return sys.modules["numpy.random"].default_rng() if kind.__name__ == "Generator" else kind()
    generator = kind(device)
    generator.seed()
    return generator


def _without_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__,
        function.__closure__, function.__kwdefaults__,
    )  # fmt: skip
    functools.update_wrapper(copy, function, ("__module__", "__qualname__", "__doc__"), ())
    copy.__dict__ = vars(function)
    return copy


def _declared(statement: str) -> Any:
    scope: dict[str, Any] = {}
    exec(statement, scope)
    return scope.popitem()[1]


def _failing_import(name: str) -> Any:
    """It raises in the trial when it is used, as it would have here."""
    module, _, member = name.rpartition(".")
    return _declared(f"lazy from {module} import {member}" if module else f"lazy import {member}")


def _alias(heading: str) -> Any:
    return _declared(f"type {heading} = _aliased")


def _define_alias(alias: Any, value: dict[str, Any]) -> None:
    alias.evaluate_value.__globals__.update(value)


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def dumps(
    thing: object, addresses: Mapping[int, Address] | None = None, generators: Container[int] = ()
) -> bytes:
    """By id: objects that go as their address, and generators that get a new seed."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.generators = generators
    for module in filter(None, map(sys.modules.get, sent_by_value() - {"__main__"})):
        pickler.globals_ref[id(vars(module))] = _Shell(module)
    if addresses:
        pickler.persistent_id = lambda part: addresses.get(id(part))
    pickler.dump(thing)
    return file.getvalue()

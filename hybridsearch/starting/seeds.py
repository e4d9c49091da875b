"""Which fixed seeds may vary from trial to trial, and which choose the data.

With another seed for the data, a trial could train on the rows of the hold-out.
"""

import ast
import re
from collections.abc import Iterator, Set

from hybridsearch.objectives.constants import assignments
from hybridsearch.starting.plan import mentions, words

_SEEDERS = r"seed|set seed|seed everything|default rng|random state|^random$|prng ?key"
_DATA = r"split|^make|data\w*"
_HELD = re.compile(r"random split|val|test|dev\b|hold|held|^[xy] ?te$")
_SELECTS = r"shuffle|permutation|randperm|^sample$|^choice$|(test|random) split$"
_GENERATES = r"rand[a-z]*|normal|uniform|integers|gauss"
_ROWS = r"^[xy]s?\b|data\w*|rows|features|labels|mask|msk"
_MODULES = frozenset({"random", "np", "numpy", "torch", "tf"})


def varying(module: ast.Module) -> Iterator[ast.expr]:
    fixed, seeders = choosing_data(module), _data_seeders(module)
    classes = (node.body for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    for body in (module.body, *classes):
        for name, value in assignments(ast.Module(body, [])):
            if mentions(name, "seed|random state") and not (mentions(name, _DATA) or name in fixed):
                yield value
    for call in (call for call in _calls(module) if call not in seeders):
        if _seeds(call):
            yield from call.args[:1]
        if not mentions(_called(call), _DATA):
            yield from (k.value for k in call.keywords if k.arg in ("seed", "random_state"))


def choosing_data(module: ast.Module) -> set[str]:
    """The names, and attributes such as `args.seed`, that are passed to what makes the data."""
    calls = [call for call in _calls(module) if mentions(_called(call), _DATA)]
    return {name for call in (*calls, *_data_seeders(module)) for name in _names(call)}


def _calls(tree: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _names(tree: ast.AST) -> set[str]:
    return {getattr(part, "attr", None) or getattr(part, "id", "") for part in ast.walk(tree)} - {
        ""
    }


def _root(call: ast.Call) -> str:
    return next((n.id for n in ast.walk(call.func) if isinstance(n, ast.Name)), "")


def _seeds(call: ast.Call) -> bool:
    # `rng.random(5)` draws five numbers, and `random.Random(5)` is a seeded generator.
    return mentions(_called(call), _SEEDERS) and _called(call) != "random"


def _data_seeders(module: ast.Module) -> set[ast.Call]:
    """The calls that seed a generator which draws the data, or the order in which it is split."""
    if not any(_HELD.search(words(name)) for name in _names(module)):
        return set()
    # Each call that seeds, with the names under which its generator is used.
    seeders: dict[ast.Call, Set[str]] = {}
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[target], value=ast.Call() as call) if _seeds(call):
                seeders[call] = _names(target)
            case ast.Expr(value=ast.Call() as call) if _seeds(call):
                # A function such as `set_seed` seeds every module.
                one = _root(call) in _MODULES or _called(call) in ("seed", "manual_seed")
                seeders[call] = {_root(call)} if one else _MODULES
    found, named = set(), _MODULES.union(*seeders.values())
    for draw in _data_draws(module):
        used = _generators(draw, named)
        found |= {*_calls(draw), *(call for call, names in seeders.items() if names & used)}
    return found


def _generators(draw: ast.Call, named: Set[str]) -> Set[str]:
    """The names of those that a draw uses. Where that is unclear, it may use any."""
    given = {keyword.arg: keyword.value for keyword in draw.keywords}
    if own := given.get("random_state") or given.get("generator") or given.get("seed"):
        return _names(own) & (named - _MODULES)
    if any(map(_seeds, _calls(draw.func))) or getattr(given.get("shuffle"), "value", 1) is False:
        return set()
    return {_root(draw)} & named or named


def _data_draws(module: ast.Module) -> Iterator[ast.Call]:
    """Rows are split once, where batches are drawn again and again."""
    loops = (node for node in ast.walk(module) if isinstance(node, ast.For | ast.While))
    repeated = {call for loop in loops for call in _calls(loop)}
    often = {"__getitem__", "__iter__", "forward", *map(_called, repeated)}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name in often:
            repeated.update(_calls(node))
    for node in ast.walk(module):
        match node:
            case ast.Call() if mentions(_called(node), _SELECTS):
                yield from [node] * (node not in repeated or mentions(_called(node), "split"))
            case ast.Assign(targets=[target]) if any(mentions(n, _ROWS) for n in _names(target)):
                calls = set(_calls(node)) - repeated
                yield from (call for call in calls if mentions(_called(call), _GENERATES))

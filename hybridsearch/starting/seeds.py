"""Which fixed seeds may vary from trial to trial, and which choose the data.

With another seed for the data, a trial could train on the rows of the hold-out.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from hybridsearch.objectives.constants import assignments
from hybridsearch.starting.plan import mentions

_SEEDERS = r"seed|set seed|seed everything|default rng|random state|^random$|prng ?key"
_DATA = r"split|^make|data\w*"
_HELD = r"val|valid|validation|test|holdout|held|dev"
_DRAWS = r"shuffle|permutation|randperm|sample|choices?|rand[a-z]*|normal|uniform|integers|gauss"
#: Calls that hand on the rows that they are given.
_COPIES = r"list|sorted|set|array|asarray|tensor|tolist|copy|drop|astype|stack|concatenate"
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
    return ast.unparse(call.func).partition(".")[0]


def _seeds(call: ast.Call) -> bool:
    # `rng.random(5)` draws five numbers, and `random.Random(5)` is a seeded generator.
    return mentions(_called(call), _SEEDERS) and _called(call) != "random"


def _data_seeders(module: ast.Module) -> set[ast.Call]:
    """The calls that seed a generator from which the validation or test rows are drawn."""
    draws = _data_draws(module)
    roots = {_root(draw) for draw in draws if not any(map(_seeds, _calls(draw.func)))}
    splits = (c for c in _calls(module) if mentions(_called(c), r"(test|random) split$"))
    # Without a seed of its own, a split uses the global one.
    if any({"random_state", "generator"}.isdisjoint(k.arg for k in c.keywords) for c in splits):
        roots |= _MODULES
    found = {call for draw in draws for call in _calls(draw)}
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[target], value=ast.Call() as call) if _seeds(call):
                found |= {call} if _names(target) & roots else set()
            case ast.Expr(value=ast.Call() as call) if _seeds(call):
                # A function such as `set_seed` seeds every module.
                seeded = {_root(call)} if _root(call) in _MODULES else _MODULES
                found |= {call} if seeded & roots else set()
    return found


def _data_draws(module: ast.Module) -> set[ast.Call]:
    """Follows each name that holds validation or test rows back to the draws that it came from."""
    sources: dict[str, list[ast.expr]] = {}
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=targets, value=value):
                for name in (name for target in targets for name in _names(target)):
                    sources.setdefault(name, []).append(value)
            case ast.Call(args=[ast.Name(id=name)]) if _called(node) == "shuffle":
                sources.setdefault(name, []).append(node)
    rows = (name for name in sources if mentions(name, _HELD))
    todo = [value for name in rows for value in sources[name] if _picks_rows(value)]
    seen, draws = set(todo), set()
    while todo:
        node = todo.pop()
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        if isinstance(node, ast.Name):
            parts = sources.get(node.id, [])
        elif isinstance(node, ast.Call) and mentions(_called(node), _DRAWS) and not _seeds(node):
            draws.add(node)
        elif isinstance(node, ast.Call) and not mentions(_called(node), f"{_COPIES}|{_DATA}"):
            continue
        parts += [part.iter for part in getattr(node, "generators", ())]
        todo += set(parts) - seen
        seen.update(parts)
    return draws


def _picks_rows(value: ast.expr) -> bool:
    """Unlike a sum such as `val_loss`, which the model's random weights go into."""
    if isinstance(value, ast.Call):
        return mentions(_called(value), f"{_DRAWS}|{_COPIES}|{_DATA}")
    return isinstance(value, ast.Subscript | ast.Tuple | ast.ListComp | ast.Compare)

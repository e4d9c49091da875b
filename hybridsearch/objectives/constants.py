"""Finding the top-level Python constants that `Script(space=...)` names."""

import ast
import io
import itertools
import warnings
from collections.abc import Iterator

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.slots import Slot, evaluate
from hybridsearch.space import Space, with_default


def parse_python(path: str, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text.removeprefix("\ufeff"), path)
    except (SyntaxError, ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise InvalidInput(f"{path}{where}: {getattr(error, 'msg', error)}.") from None


def constant_slots(path: str, text: str, space: Space) -> list[Slot]:
    if not path.endswith(".py") or not any(name.partition("[")[0] in text for name in space):
        return []
    mark = int(text.startswith("\ufeff"))
    lines = io.StringIO(text[mark:], newline="").readlines()
    starts = list(itertools.accumulate(map(len, lines), initial=mark))

    def offset(line: int | None, column: int | None) -> int:
        assert line
        return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())

    slots = []
    for name, node in assignments(parse_python(path, text)):
        if (range_ := space.get(name)) is None:
            continue
        try:
            present = evaluate(node)
            if range_.default is None:
                range_ = with_default(range_, present)
        except InvalidInput:
            raise InvalidInput(
                f"{path}, line {node.lineno}: {name} is {ast.unparse(node)}, "
                f"which is not one of {range_}."
            ) from None
        except ValueError:
            raise InvalidInput(
                f"{path}, line {node.lineno}: {name} is computed, and only a constant can be tuned."
            ) from None
        start, end = (
            offset(node.lineno, node.col_offset),
            offset(node.end_lineno, node.end_col_offset),
        )
        slots.append(Slot(name, node.lineno, start, end, present, range_))
    return slots


def assignments(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                yield from _bind(target, statement.value)
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            yield from _bind(statement.target, statement.value)


def _bind(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    elements = value.elts if isinstance(value, ast.Tuple | ast.List) else []
    if isinstance(target, ast.Name):
        yield target.id, value
        for index, element in enumerate(elements):
            yield f"{target.id}[{index}]", element
    elif isinstance(target, ast.Tuple) and len(target.elts) == len(elements):
        for inner, element in zip(target.elts, elements, strict=True):
            yield from _bind(inner, element)

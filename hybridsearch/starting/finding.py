"""Finding the constants of a file that a trial could set."""

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import assignments, parse_python
from hybridsearch.objectives.slots import evaluate
from hybridsearch.objectives.tune_comments import tuned_slots
from hybridsearch.space import Choice, Value
from hybridsearch.starting.plan import Constant, Plan, mentions
from hybridsearch.starting.ranges import KNOWN

_COMMENTS = {
    suffix: mark
    for mark, suffixes in {
        "#": ".py .sh .rb .R .jl .pl .yaml .yml .toml",
        "//": ".c .h .cc .cpp .hpp .cu .rs .go .java .kt .js .mjs .ts .cs .swift .zig",
        "--": ".lua .hs",
    }.items()
    for suffix in suffixes.split()
}


def find(plan: Plan, *, flags: bool) -> list[Constant]:
    """`flags` says that more of them can be put at the end of the command."""
    found: list[Constant] = []
    for path, text in plan.code.items():
        slots = tuned_slots(path, text)
        own = [Constant(s.name, s.present, path, s.line, "marked", s.range) for s in slots]
        if path.endswith(".py"):
            module = parse_python(path, text)
            own += _top_level(path, module)
            own += _flags(path, module) if flags and path in plan.command else ()
        own += _on_lines(path, text)
        # Of several ways to reach one place, the first changes the least.
        first: dict[tuple[int, str], Constant] = {}
        for constant in own:
            first.setdefault((constant.line, constant.name), constant)
        found += sorted(first.values(), key=lambda constant: constant.line)
    counts = Counter(constant.name for constant in found)
    return [c for c in found if counts[c.name] == 1 or c.reach == "marked"]


def _value(node: ast.expr | None) -> Value:
    with contextlib.suppress(ValueError):
        return evaluate(node) if node else None
    return None


def _top_level(path: str, module: ast.Module) -> Iterator[Constant]:
    names = [node for node in ast.walk(module) if isinstance(node, ast.Name)]
    stored = Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
    for name, node in assignments(module):
        whole, value = name.partition("[")[0], _value(node)
        # Most sequences are data, and a name that is set again is a variable.
        element = name != whole and not (mentions(whole, KNOWN) and isinstance(value, int | float))
        if isinstance(value, int | float | str) and stored[whole] == 1 and not element:
            yield Constant(name, value, path, node.lineno, "space")


def _flags(path: str, module: ast.Module) -> Iterator[Constant]:
    for call in ast.walk(module):
        if not isinstance(call, ast.Call):
            continue
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        flag = next((f for f in map(str, map(_value, call.args)) if f.startswith("--")), None)
        is_option = getattr(call.func, "attr", "") in ("add_argument", "option")
        if not (is_option and flag) or given.keys() & {"action", "nargs", "is_flag"}:
            continue
        value, choices = _value(given.get("default")), _value(given.get("choices"))
        kind = getattr(given.get("type"), "id", None)
        name = flag[2:].replace("-", "_")
        if isinstance(choices, tuple) and value in choices and None not in choices:
            yield Constant(name, value, path, call.lineno, "flag", Choice(choices, value), flag)
        elif kind in ("int", "float") and isinstance(value, int | float):
            number = float(value) if kind == "float" else value
            yield Constant(name, number, path, call.lineno, "flag", flag=flag)


def marked(path: str, line: str, range_: object) -> str:
    """The line with a `tune:` comment, before its line ending."""
    code = line.rstrip()
    ending = line[len(line.rstrip("\r\n")) :]
    return f"{code}  {_COMMENTS[PurePosixPath(path).suffix]} tune: {range_}{ending}"


def _lines_in_strings(module: ast.Module) -> set[int]:
    literals = [node for node in ast.walk(module) if isinstance(node, ast.Constant | ast.JoinedStr)]
    return {line for node in literals for line in range(node.lineno, node.end_lineno or 0)}


def _on_lines(path: str, text: str) -> Iterator[Constant]:
    """Numbers that a `tune:` comment could reach, where the name says that they are settings."""
    if PurePosixPath(path).suffix not in _COMMENTS:
        return
    strings = _lines_in_strings(parse_python(path, text)) if path.endswith(".py") else ()
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        if number in strings or "tune:" in line or not re.search(r"[=: \t]-?\.?\d", line):
            continue
        try:
            # Each line stands alone here, so it must not be read as a whole Python file.
            slots = tuned_slots(path.removesuffix(".py"), marked(path, line, "-1.0e300..1.0e300"))
        except InvalidInput:
            continue
        for slot in slots:
            sets = re.findall(rf"\b{re.escape(slot.name)}\s*(?:[-+*/:]?=(?!=)|\+\+|--)", text)
            once = len(sets) <= 1 and not re.search(r"\b(for|while|if|def)\b", line[: slot.start])
            in_settings = path.endswith((".yaml", ".yml", ".toml"))
            setting = in_settings or slot.name.isupper() or mentions(slot.name, KNOWN)
            if once and setting:
                yield Constant(slot.name, slot.present, path, number, "comment")

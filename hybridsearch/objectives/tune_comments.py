"""Reading `NAME = VALUE  # tune: RANGE`, in any language with line comments."""

import ast
import contextlib
import io
import re
import tokenize
import warnings

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.slots import Slot, evaluate
from hybridsearch.space import Choice, Float, Int, Range, Value, with_default

MAX_LINE = 1000

_MARK = re.compile(r"(?:\#|//|/\*|--|%|;|!)[ \t]*tune[ \t]*:", re.IGNORECASE)
_WORD = re.compile(r"(?<![\w-])tune[ \t]*:", re.IGNORECASE)
_OPENER = re.compile(r"\#|//|/\*|(?:--|[%;!])\s")
_NUMBERS = re.compile(r"\s*-?[\d.][\w.*+-]*\s*(?:\.\.|,\s*-?\.?\d)")
_COMMENT = re.compile(r"\s*(?:\#(?!\s*define\b)|//|/\*|\*\s|--(?!\w)|%|;|!)")
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_DEFINE = re.compile(r"\s*#\s*define\s+(?P<name>\w+)\s+")
_ASSIGNMENT = re.compile(
    r"""[^="'#]*?["']?(?<![\w.-])-*(?P<name>[^\W\d][\w.-]*)["']?\s*"""
    r"(?::[^=:\"'#]+=|::?=|\?=|<-|=|(?<!:):(?!:))(?!=)\s*"
)
_GO = re.compile(r"\s*(?:var|const)\s+(?P<name>\w+)\s+\w+\s*=\s*")
_VALUE = re.compile(
    rf"(?P<value>{_STRING}|[^\"'#;]+?)(?:(?<=[\d.])(?:[fFuUlL]{{1,3}}|_?[fiu](?:32|64|size)))?"
    r"\s*[;,]?\s*(?:(?:\#|//|/\*|--\s|%\s|!\s).*)?"
)
_INTERVAL = re.compile(r"(.+?)\.\.\s*(.+?)(?:[\s,]+(log|pow2|step\s+(\S+)))?")
_ITEM = re.compile(rf"\s*({_STRING}|\([^()]*\)|\[[^\[\]]*\]|[^,\"'()\[\]]+?)\s*(?:,\s*|$)")
_REMARK = re.compile(rf"((?:{_STRING}|.)*?)(?:\s+(?:\#|//|--\s).*|\s*\*/.*|\s*)")
_WORDS: dict[str, Value] = {"true": True, "false": False, "null": None, "nil": None}
_FORMS = 'Write `0.001..0.1 log`, `4..24`, `2**4..2**9 pow2`, `0..1 step 0.25` or `"a", "b"`.'


def tuned_slots(path: str, text: str) -> list[Slot]:
    if not (_MARK.search(text) or _WORD.search(text)):
        return []
    comments = _python_comments(text) if path.endswith(".py") else None
    slots, offset = [], int(text.startswith("\ufeff"))
    for number, line in enumerate(_lines(text[offset:]), 1):
        column = 0 if comments is None else comments.get(number, len(line))
        plain = _MARK.search(line, column)
        mark = plain or _after_remark(line, column)
        if mark and not _is_prose(line[: min(mark.start(), MAX_LINE)], comments is not None):
            try:
                slots.append(_slot(line.rstrip("\r\n"), mark, number, offset, path))
            except InvalidInput as error:
                # After other words, what is no range is prose: `# still to tune: the rest`.
                if plain or _NUMBERS.match(line[mark.end() :][:MAX_LINE]):
                    raise InvalidInput(f"{path}, line {number}: {error}") from None
        offset += len(line)
    return slots


def _after_remark(line: str, column: int) -> re.Match[str] | None:
    opener = _OPENER.search(line, column)
    return opener and _WORD.search(line, opener.end())


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _is_prose(code: str, python: bool) -> bool:
    """A line that is commented out tunes nothing, and nor does a mark inside a string."""
    in_string = not python and '"' in re.sub(_STRING, "", code)
    return in_string or bool(_COMMENT.match(code) and code.strip(" \t#/;%!-*"))


def _python_comments(text: str) -> dict[int, int] | None:
    """The column at which each line's comment starts; None if the file is not valid Python."""
    reader = io.StringIO(text.removeprefix("\ufeff"), newline=None).readline
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        return dict(t.start for t in tokenize.generate_tokens(reader) if t.type == tokenize.COMMENT)
    return None


def _slot(line: str, mark: re.Match[str], number: int, offset: int, path: str) -> Slot:
    if len(line) > MAX_LINE:
        raise InvalidInput(f"a line with `tune:` can have at most {MAX_LINE} characters.")
    code = line[: mark.start()]
    left = (
        _DEFINE.match(code) or (path.endswith(".go") and _GO.match(code)) or _ASSIGNMENT.match(code)
    )
    right = left and _VALUE.fullmatch(code, left.end())
    if not left or not right:
        raise InvalidInput(
            "a `tune:` comment must follow a constant on the same line, "
            "as in `DEPTH = 8  # tune: 4..24`."
        )
    present = _literal(right["value"])
    remark = _REMARK.fullmatch(line[mark.end() :].strip())
    range_, spellings = _range(remark[1] if remark else "", present)
    python = path.endswith(".py")
    spellings = {v: text for v, text in spellings.items() if _suits(text, right["value"], python)}
    if present not in range_:
        raise InvalidInput(f"{left['name']} is {right['value']}, which is not one of {range_}.")
    start, end = (offset + position for position in right.span("value"))
    range_ = with_default(range_, present)
    return Slot(left["name"], number, start, end, present, range_, spellings, python)


def _suits(choice: str, old: str, python: bool) -> bool:
    """Whether a choice can replace the constant just as the comment has it."""
    value = _literal(choice)
    if isinstance(value, str):  # It may be listed without the constant's quotes, or with others.
        return old[0] not in "\"'" or choice[0] == old[0]
    if isinstance(value, bool) and isinstance(_literal(old), bool):
        return False
    return not (python and choice in _WORDS)


def _literal(text: str) -> Value:
    text = text.strip()
    with contextlib.suppress(SyntaxError, ValueError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # In `A = 1, 2` there is no telling which value is meant.
        if "," not in text or text[0] in "([\"'":
            return evaluate(ast.parse(text, mode="eval").body)
    if re.fullmatch(r"-*[^\W\d][\w.:/+=-]*", text):
        return _WORDS.get(text, text)
    raise InvalidInput(f"cannot read {text!r} as one number, string or name.")


def _range(spec: str, present: Value) -> tuple[Range, dict[str, str]]:
    if ".." in re.sub(_STRING, "", spec):
        return _interval(spec, present), {}
    items, position = [], 0
    while position < len(spec) and (item := _ITEM.match(spec, position)):
        items.append(item[1])
        position = item.end()
    if position < len(spec) or len(items) < 2:
        raise InvalidInput(f"cannot read the range {spec!r}. {_FORMS}")
    values = [_literal(item) for item in items]
    return Choice(values), dict(zip(map(repr, values), items, strict=True))


def _interval(spec: str, present: Value) -> Range:
    match = None if "..." in spec else _INTERVAL.fullmatch(spec)  # Is `1...9` 1. to .9?
    try:
        numbers = [_literal(part) for part in match.group(1, 2, 4) if part] if match else []
    except InvalidInput:
        numbers = []
    bounds = [n for n in numbers if isinstance(n, int | float) and not isinstance(n, bool)]
    if not match or not bounds or len(bounds) != len(numbers):
        raise InvalidInput(f"cannot read the range {spec!r}. {_FORMS}")
    low, high, *step = bounds
    log, pow2 = match[3] == "log", match[3] == "pow2"
    # `STEPS = 500  # tune: 1e2..2.5e3` is whole, though its bounds are written as floats.
    whole = all(
        isinstance(n, int) or (n == int(n) and bool(re.search(r"[eE]\+?\d", text)))
        for n, text in zip(bounds, match.group(1, 2, 4), strict=False)
    )
    if pow2 or (whole and isinstance(present, int)):
        return Int(low, high, log, step[0] if step else 1, pow2)  # type: ignore[arg-type]
    return Float(low, high, log, step[0] if step else None)

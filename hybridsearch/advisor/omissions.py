"""Telling a whole file from a part of one, which in the file's place would delete the rest."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass

from hybridsearch.advisor.small_code import unbound
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.repo import Files

STRUCTURED = re.compile(
    r".*\.(py|sh|[chR]|cc|[ch]pp|cuh?|rs|go|m?js|[jt]sx|ts|jl|rb|java|lua|ya?ml|toml|ini|cfg)"
)
_REST_STAYS = re.compile(
    r"\b(rest|remainder|remaining|other|else)\b[^\n]{,60}\b(same|unchanged|untouched|as is)\b",
    re.IGNORECASE,
)
_TUNED = re.compile(r"^(\w++)[^(\n]*\btune ?:", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(?=[^\W\d])", re.MULTILINE)
#: The start of a definition in a language other than Python.
_HEAD = re.compile(
    r"(?!(?:if|for|while|switch|import|use)\b)(?:func \([^)]*\) )?"
    r"(?:[\w:<>*&,\[\] ]*?\b(?P<name>\w+)(?:<[^(]*>)? ?(?:(?P<body>[({])|=|<-)|(?P<key>\w+):)"
)
_KEYWORDS = {"struct", "enum", "union", "private", "protected", "public", "__attribute__"} | {
    "const", "let", "var", "function", "default",
}  # fmt: skip


@dataclass(frozen=True)
class _Part:
    #: Empty for a statement that defines nothing, and is there to be run.
    name: str
    uses: Set[str]
    function: bool = False


def omissions(reply: str, before: Files, after: Files, paths: Set[str]) -> Iterator[str]:
    """What is missing from each of `paths`, which the reply seemed to give in full."""
    # A name that comes or goes in two files was moved or renamed.
    turnover = Counter(
        word for path, text in after.items() for word in _words(text) ^ _words(before.get(path, ""))
    )
    moved = {word for word, count in turnover.items() if count > 1}
    rest_stays = _REST_STAYS.search("\n".join(reply.split("```")[::2]))
    for path in sorted(paths & before.keys()):
        old, new = before[path].removeprefix("\ufeff"), after[path].removeprefix("\ufeff")
        try:
            lost = _lost(path, old, new, moved) if STRUCTURED.fullmatch(path) else []
        except InvalidInput:  # The review reports a syntax error, and a repair may mend one.
            lost = []
        if lost:
            yield f"{', '.join(lost):.200} from {path}"
        elif rest_stays and 2 * len(_TOP_LEVEL.findall(new)) <= len(_TOP_LEVEL.findall(old)) > 1:
            yield f"the rest of {path}"


def _lost(path: str, old: str, new: str, moved: Set[str]) -> list[str]:
    """A helper may go once nothing uses it. What the file never used is there for other code."""
    if path.endswith(".py"):
        tree = parse_python(path, new)
        was, now = list(_python(parse_python(path, old).body)), list(_python(tree.body))
        kept = _bound(tree)
    else:
        was, now, kept = list(_other(old)), list(_other(new)), _words(new)
    kept |= {part.name for part in now}
    uses: dict[str, set[str]] = defaultdict(set)
    for part in was:
        uses[part.name] |= part.uses
    # Parameters are the model's to add and remove.
    used, waiting = set[str](), [*kept, *moved, *_TUNED.findall(old)]
    while waiting:
        used.add(name := waiting.pop())
        waiting += uses.pop(name, ())
    script = "" in kept and any(not part.name for part in was)
    needed, functions = unbound(path, new) - moved, {part.name for part in now if part.function}
    called = {name for part in now for name in part.uses}

    def missed(part: _Part) -> bool:
        owner, _, name = part.name.rpartition(".")
        if owner:  # A method goes with its class.
            return owner in functions and (name not in used or name in called)
        if not name:
            return not functions.isdisjoint(part.uses)
        # A script's variables are its own affair.
        return name in needed or (name not in used and (part.function or not script))

    lost = (part.name for part in was if part.name not in kept and missed(part))
    return [name or "the top-level code" for name in dict.fromkeys(lost)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _bound(tree: ast.Module) -> set[str]:
    """Names from imports, and from definitions under an `if` or a `try`."""
    blocks = [s for s in tree.body if isinstance(s, ast.If | ast.Try | ast.Import | ast.ImportFrom)]
    nodes = (node for block in blocks for node in ast.walk(block))
    return {getattr(node, "asname", None) or getattr(node, "name", "") for node in nodes} - {""}


def _python(body: list[ast.stmt]) -> Iterator[_Part]:
    for statement in body:
        nodes = list(ast.walk(statement))
        uses = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes} - {""}
        match statement:
            case ast.ClassDef(name=name):
                yield _Part(name, uses, function=True)
                for member in _python(statement.body):
                    if member.function:
                        yield _Part(f"{name}.{member.name}", set(), function=True)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield _Part(name, uses, function=True)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield _Part(name, uses)
            case ast.Assign(targets=[ast.Tuple(elts=targets)]):
                yield from (_Part(getattr(target, "id", ""), uses) for target in targets)
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                pass
            case _:
                yield _Part("", uses)


def _other(text: str) -> Iterator[_Part]:
    for block in _TOP_LEVEL.split(text)[1:]:
        line = block.partition("\n")[0][:200]
        head = _HEAD.match(line)
        # With no type before it and no brace after it, `name(` is a call.
        if not head or (head["body"] and not head.start("name") and "{" not in line):
            yield _Part("", _words(block))
        elif (head["name"] or head["key"]) not in _KEYWORDS:
            yield _Part(head["name"] or head["key"], _words(block), bool(head["body"]))

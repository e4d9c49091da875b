"""Versions of the editable code: telling them apart, comparing them and committing them."""

import ast
import difflib
import hashlib
import io
import re

lazy from pygments.lexers import find_lexer_class_for_filename
lazy from pygments.token import Comment, String, is_token_subtype

from hybridsearch.errors import InvalidInput
from hybridsearch.events import Code
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.protocol import Objective
from hybridsearch.records import Point
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params, Space, shape

MAX_STORED_DIFF = 200_000

#: Comments that a compiler, an interpreter or a scheduler obeys.
_DIRECTIVE = re.compile(
    r"(?:\A#!|^[ \t]*(?:#\s*(?:cython|distutils|pythran|frozen_string_literal|syntax)\b[ :=]"
    r"|#SBATCH|#PBS|[!c*](?:\$|(?:dir|dec|gcc)\$)|//(?:go:|\s*\+build|\s*#|\s*\[\[)|#cgo\b"
    r"|--!)).*|/\*[+!][^*]*|\{-#[^#]*",
    re.MULTILINE | re.IGNORECASE,
)


def fingerprint(objective: Objective, files: Files) -> str:
    """Equal for versions that differ only in comments, spacing or tuned values."""
    blanked = objective.without_values(files)
    essences = [(path, essence(path, text)) for path, text in sorted(blanked.items())]
    ranges = sorted(shape(objective.space(files)).items())
    return hashlib.sha256(ascii((essences, ranges)).encode()).hexdigest()[:20]


def essence(path: str, text: str) -> object:
    """What is left of a file without its comments and spacing."""
    code, directives = _code(path, text), _DIRECTIVE.findall(text)
    return (code, [directive.split() for directive in directives]) if directives else code


def _code(path: str, text: str) -> object:
    if path.endswith(".py"):
        try:
            tree = parse_python(path, text)
        except InvalidInput:
            return text
        # A program that reads its docstrings may use them as prompts.
        for node in () if re.search(r"\.__doc__|getdoc", text) else ast.walk(tree):
            if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(
                node
            ):
                del node.body[0]
        return ast.dump(tree)
    lexer = find_lexer_class_for_filename(path)
    # In prose and in data, every character may count.
    if lexer is None or re.search(r"\.(txt|md|rst|csv|tsv)$", path):
        return text
    words: list[str] = []
    for kind, token in lexer().get_tokens(text):
        if is_token_subtype(kind, String):
            words.append(token)
        elif not is_token_subtype(kind, Comment) or kind in (Comment.Preproc, Comment.PreprocFile):
            words.extend(token.split())
    if re.search(r"\.(ya?ml|hs|nim|pyx)$", path):
        words += re.findall(r"^ *(?=[^\s#])", text, re.MULTILINE)
    return words


def diff(before: Files, after: Files) -> str:
    """A patch that `git apply` accepts."""
    lines: list[str] = []
    for path in sorted(before.keys() | after.keys()):
        sides = [io.StringIO(f.get(path, ""), newline="\n").readlines() for f in (before, after)]
        old = f"a/{path}" if path in before else "/dev/null"
        new = f"b/{path}" if path in after else "/dev/null"
        lines += difflib.unified_diff(sides[0], sides[1], old, new)
    ending = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + ending for line in lines)


def changed_values(objective: Objective, before: Files, after: Files) -> Params:
    return changed_defaults(objective.space(before), objective.space(after))


def changed_defaults(old: Space, new: Space) -> Params:
    return {n: r.start for n, r in new.items() if n in old and old[n].start != r.start}


def commit_version(
    objective: Objective,
    repo: Repo,
    *,
    node: int,
    base: str,
    before: Files,
    after: Files,
    message: str,
    start: Params,
) -> Code:
    """Commit `after` on top of `base`, whose editable files are `before`."""
    changes: dict[str, str | None] = dict.fromkeys(before)
    commit = repo.commit_texts(base, changes | after, message, f"heads/node-{node}")
    return Code(
        commit,
        fingerprint(objective, after),
        tuple(sorted(after)),
        diff(before, after)[:MAX_STORED_DIFF],
        objective.space(after),
        start,
    )


def files_of(repo: Repo, point: Point) -> Files:
    """The files as they ran at a point, with its values written in."""
    code = point.node.code
    return repo.texts(point.commit, code.paths) if code.paths else {}

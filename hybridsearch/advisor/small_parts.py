"""A small model writes out all that it is shown, so of a long Python file it gets one function."""

import ast
import io
import re
import textwrap
from dataclasses import dataclass

from hybridsearch.objectives.constants import parse_python

#: In characters. It is about five minutes of writing on a CPU.
LONG = 3000


@dataclass(frozen=True)
class Part:
    code: str
    before: str = ""
    after: str = ""
    margin: str = ""

    def replaced_by(self, code: str) -> str:
        return self.before + textwrap.indent(code, self.margin) + self.after


def parts(path: str, text: str) -> list[Part]:
    """The longest first, since they do the most."""
    if len(text) <= LONG or not path.endswith(".py"):
        return [Part(text)]
    lines, found = io.StringIO(text, newline="").readlines(), []
    for top in parse_python(path, text).body:
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)]) - 1
                own, margin = lines[first : node.end_lineno], lines[first][: node.col_offset]
                if all(line.startswith(margin) or line.isspace() for line in own):
                    code = "".join(line.removeprefix(margin) for line in own)
                    around = "".join(lines[:first]), "".join(lines[node.end_lineno :])
                    found.append(Part(code, *around, margin))
    return sorted(found, key=lambda part: -len(part.code)) or [Part(text)]


def choose(path: str, text: str, turn: int, failure: str = "") -> Part:
    """The function that a traceback names last; otherwise each in its turn."""
    found = parts(path, text)
    for line in reversed(re.findall(rf'{re.escape(path)}", line (\d+)', failure)):
        for part in found:
            if 0 < int(line) - part.before.count("\n") <= part.code.count("\n"):
                return part
    return found[turn % len(found)]

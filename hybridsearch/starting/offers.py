"""What `init` can do beyond the settings, if the user agrees."""

import ast
import io
import re
import shlex

from hybridsearch.objectives.constants import parse_python
from hybridsearch.repo import Files
from hybridsearch.starting import seeds
from hybridsearch.starting.finding import marked
from hybridsearch.starting.plan import Plan, mentions
from hybridsearch.starting.probing import is_quality
from hybridsearch.starting.ranges import LEARNING_RATE

SEED = "HYBRIDSEARCH_SEED"


def with_marks(plan: Plan) -> Files:
    """The files, with a `tune:` comment for each constant that nothing else can reach."""
    files = dict(plan.files)
    for constant in plan.searched("comment"):
        lines = files[constant.path].split("\n")
        lines[constant.line - 1] = marked(constant.path, lines[constant.line - 1], constant.range)
        files[constant.path] = "\n".join(lines)
    return files


def with_seed(path: str, text: str) -> str:
    """Each fixed seed plus the trial's. So they stay distinct, and a run by hand is as before."""
    if not path.endswith(".py") or SEED in text:
        return text
    module, body = parse_python(path, text), text.removeprefix("\ufeff")
    ends = {
        (node.end_lineno or 0, node.end_col_offset or 0)
        for node in seeds.varying(module)
        if isinstance(node, ast.Constant) and type(node.value) is int
    }
    if not ends:
        return text
    lines = io.StringIO(body, newline="").readlines()
    for number, column in sorted(ends, reverse=True):
        line = lines[number - 1].encode()
        added = f' + int(os.environ.get("{SEED}", 0))'
        lines[number - 1] = line[:column].decode() + added + line[column:].decode()
    first = next(statement for statement in module.body if not _must_lead(statement))
    imports = [s for s in module.body if isinstance(s, ast.Import) and s.lineno < min(ends)[0]]
    if not any(alias.name == "os" and not alias.asname for s in imports for alias in s.names):
        top = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
        lines.insert(top - 1, "import os\r\n" if "\r\n" in text else "import os\n")
    return text[: len(text) - len(body)] + "".join(lines)


def _must_lead(statement: ast.stmt) -> bool:
    docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return docstring or getattr(statement, "module", None) == "__future__"


def sabotage(plan: Plan) -> tuple[str, str] | None:
    """A command that must make the metric worse, and what it does."""
    rates = [
        constant
        for constant in plan.searched("space", "comment", "marked")
        if mentions(constant.name, LEARNING_RATE)
        and re.search(rf"(?m)^[ \t]*{re.escape(constant.name)} *=", plan.files[constant.path])
    ]
    if rates and is_quality(plan.metric or ""):
        names = "|".join(constant.name for constant in rates)
        edit = shlex.quote(rf"s/^([[:space:]]*({names}) *= *)[0-9.eE+-]+/\11e-9/")
        paths = shlex.join(dict.fromkeys(constant.path for constant in rates))
        return f"sed -i.bak -E {edit} {paths}", "sets the learning rate to almost 0"
    # Emptying a script that prints the metric itself would fail, and prove nothing.
    used = [path for path, text in plan.code.items() if str(plan.metric) not in text]
    command = " && ".join(f": > {shlex.quote(path)}" for path in used)
    return (command, f"empties {', '.join(used)}") if used else None

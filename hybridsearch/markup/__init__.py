"""Records as HTML. The templates escape every value, so recorded text stays text."""

from functools import cache
from typing import Any

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from hybridsearch import text
from hybridsearch.markup import nodes


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.inert(value) if type(value) is str else value,
    )
    environment.filters.update(
        figure=text.figure,
        plural=text.count,
        duration=text.duration,
        fate=nodes.fate,
        result=nodes.result,
        diff_lines=_diff_lines,
    )
    return environment


def _diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with its kind. Only before a hunk does `---` name a file."""
    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    kinds = [{"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "same") for line in lines]
    for i in range(2, len(lines)):
        if kinds[i] == "hunk" and (lines[i - 2][:4], lines[i - 1][:4]) == ("--- ", "+++ "):
            kinds[i - 2] = kinds[i - 1] = "file"
    return list(zip(kinds, lines, strict=True))

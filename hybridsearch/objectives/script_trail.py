"""Following a command through the scripts, modules, settings and make rules that it leads to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from pathlib import PurePath

from hybridsearch.objectives.imports import imported_names
from hybridsearch.objectives.script_files import CODE, ScriptFiles

RECIPES = re.compile(r"(.*/)?((GNUm|[Mm])akefile|[Jj]ustfile)")
#: The programs that read a file without being given its name.
_READERS = {
    "makefile": ("make", "MAKE"),
    "gnumakefile": ("make", "MAKE"),
    "justfile": ("just",),
    "package.json": ("npm", "pnpm", "yarn"),
}
#: Most JSON is data, and what a data set lists is drawn from, not opened in full.
_JSON_SETTINGS = re.compile(r"(?=.*(conf|setting|path)).*\.json")
#: Modules of these languages, and Hydra's settings, are named without their suffix.
_KNOWN_BY_STEM = (".js", ".ts", ".rs", ".rb", ".yaml", ".yml")
_MODULE = re.compile(r"""-m[ "',]+([\w.]+)""")
_CALL = re.compile(r"""(["']?)\b(?:make|just)\b(.*)""")
TARGETS = re.compile(r"^(\w[^:=\n]*):(?!:?=)", re.MULTILINE)
_RULE = re.compile(r"(?<!\\\n)^(?=[^\s#])", re.MULTILINE)


def names_in(text: str) -> set[str]:
    """The last part of each path. A string may hold a whole command, so it is split too."""
    paths = [*filter(None, re.split(r"""["'\n]""", text)), *re.findall(r"[\w.+@/-]+", text)]
    return {path.rstrip("/").rpartition("/")[2] for path in [*paths, *text.split()]}


def trail(files: ScriptFiles, sources: Sequence[str], command: str) -> Iterator[tuple[str, str]]:
    """Each source that is reached and its text: of a Makefile, each rule and variable apart.

    Files are known by their last name alone, since a command may change its folder.
    """
    unread: dict[str, list[str]] = defaultdict(list)
    for path in [*sources, *filter(_JSON_SETTINGS.fullmatch, files.project.files)]:
        file = PurePath(path)
        package = file.name in ("__init__.py", "__main__.py")
        names = [f"{file.parent.name}.py" if package else file.name]
        names += [file.stem] * (file.suffix in _KNOWN_BY_STEM)
        for name in (*names, *_READERS.get(file.name.lower(), ())):
            unread[name].append(path)
    waiting, done, asked = [("", command)], set[str](), set[str]()
    recipes: list[str] = []
    while waiting:
        path, text = waiting.pop()
        if path:
            yield path, text
        # In a program "make" is prose, unless it begins a string.
        shell = not CODE.fullmatch(path) or path.endswith(".sh")
        asked |= names_in(" ".join(rest for quote, rest in _CALL.findall(text) if quote or shell))
        for name in _leads(path, text):
            for found in set(unread.pop(name, ())) - done:
                done.add(found)
                if RECIPES.fullmatch(found):
                    recipes.append(found)
                else:
                    waiting.append((found, read(files, found)))
        # The rules come last, when it is known which targets are asked for.
        while recipes and not waiting:
            found = recipes.pop()
            waiting += [(found, rule) for rule in _rules(read(files, found), asked)]


def read(files: ScriptFiles, path: str) -> str:
    return os.fsdecode((files.script.root / path).read_bytes())


def _leads(path: str, text: str) -> set[str]:
    modules = [*_MODULE.findall(text), *(imported_names(text) if path.endswith(".py") else ())]
    return names_in(text) | {f"{part}.py" for name in modules for part in name.split(".")}


def _rules(text: str, asked: Set[str]) -> Iterator[str]:
    """The rules and variables that these targets lead to."""
    rules: dict[str, list[str]] = defaultdict(list)
    for rule in _RULE.split(re.sub(r"#.*", "", text)):
        head = re.split(r"[:=\n]", rule)[0]
        # Patterns and includes may bear on any target.
        for name in [""] if "%" in head or "include " in head else names_in(head):
            rules[name].append(rule)
    targets = [name for line in TARGETS.findall(text) for name in line.split()]
    waiting = {"", *(asked & rules.keys())} | set(targets[:1] if asked.isdisjoint(targets) else ())
    done: set[str] = set()
    while waiting:
        for rule in set(rules.pop(waiting.pop(), ())) - done:
            done.add(rule)
            yield rule
            waiting |= names_in(rule)

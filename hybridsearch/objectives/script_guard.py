"""Telling from a script's commands and code which files are, or may be, the hold-out's."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hybridsearch.objectives.guard import Guard, archives, secrets_in
from hybridsearch.objectives.project import is_secret, matches
from hybridsearch.objectives.project_terms import EXPORT
from hybridsearch.objectives.script_files import CODE, ScriptFiles, words

#: The files of a larger `hidden` folder count as one, since a scorer may draw a sample of them.
MAX_APART = 20

_SETTINGS = re.compile(r"(.*\.(ya?ml|toml|ini|cfg|mk)|(.*/)?(Makefile|justfile|package\.json))")
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/dev/", "/usr/", "/lib")


def guard_of(files: ScriptFiles, study: Path) -> Guard:
    script, project = files.script, files.project
    present = [*project.files, *project.data, *project.symlinks]
    secrets = [*filter(is_secret, present), *files.terms.keyed, *secrets_in(script.root.parents)]
    doubtful: dict[str, tuple[str, ...]] = {p: (p,) for p in secrets if p not in files.texts}
    held_out: list[str] = []
    places = archives(study, script.root, history=True) + [script.root / p for p in project.studies]
    if script.holdout:
        named = list(_search_can_spare(files, _named(script.root, script.holdout, folders=True)))
        held_out = list(_unmentioned(files, named))
        doubtful |= {path: (path,) for path in (*named, *_mentioned(files)) if path not in held_out}
        for pattern in script.hidden:
            found = [p for p in project.files if matches(p, [pattern])]
            apart = 0 < len(found) <= MAX_APART and not any(
                matches(path, [pattern]) for path in project.data
            )
            groups = {p: (p,) for p in found} if apart else {pattern: files.expand(pattern)}
            doubtful |= {name: paths for name, paths in groups.items() if name not in held_out}
        places += [script.root / p for p in files.terms.incidental if EXPORT.fullmatch(p)]
    return Guard(script.root, tuple(held_out), doubtful, tuple(places))


def _named(root: Path, text: str, *, folders: bool) -> Iterator[str]:
    """The existing paths that a text names: relative to the root, or absolute outside it."""
    essential = [root, Path(sys.prefix), Path(tempfile.gettempdir())]
    for word in words(text):
        path = Path(os.path.normpath(root / os.path.expanduser(word)))  # noqa: PTH111
        is_folder = folders and os.path.isdir(path)  # noqa: PTH112 - These never raise.
        if not (is_folder or os.path.isfile(path)):  # noqa: PTH113
            continue
        if path.is_relative_to(root) and path != root:
            yield path.relative_to(root).as_posix()
        elif not (
            any(place.is_relative_to(path) for place in essential)
            or str(path).startswith(_SYSTEM)
            or path.parent.name == "bin"
        ):
            yield str(path)


def _search_can_spare(files: ScriptFiles, paths: Iterator[str]) -> Iterator[str]:
    """Those that are not, and do not hold, something that the search evidently uses."""
    script, project = files.script, files.project
    commands = " ".join(filter(None, (script.command, script.gate, script.sabotage)))
    used = [*_named(script.root, commands, folders=True), *files.texts]
    shared = [*project.environments, *script.outputs, *project.writable, *map(str, script.writable)]
    for path in dict.fromkeys(paths):
        holds = any(f"{other}/".startswith(f"{path}/") for other in (*used, *shared))
        if not (holds or matches(path, shared) or is_secret(path)):
            yield path


def _sources(files: ScriptFiles) -> list[str]:
    found = (p for p in files.project.files if CODE.fullmatch(p) or _SETTINGS.fullmatch(p))
    return [path for path in found if path not in files.terms.incidental]


def _text(files: ScriptFiles, path: str) -> str:
    return os.fsdecode((files.script.root / path).read_bytes())


def _unmentioned(files: ScriptFiles, named: list[str]) -> Iterator[str]:
    """What the hold-out's command names, and nothing else in the project so much as mentions."""
    script = files.script
    texts = [_text(files, p) for p in _sources(files) if not matches(p, named)] if named else []
    everything = "\n".join([*texts, f"{script.command} {script.gate} {script.sabotage}"])
    for path in named:
        imported = path.endswith(".py") and files.terms.is_imported(path)
        if not (imported or re.search(rf"(?<!\w){re.escape(Path(path).name)}(?!\w)", everything)):
            yield path


def _mentioned(files: ScriptFiles) -> Iterator[str]:
    """The data that the hold-out's own scripts and settings mention, by path or by name."""
    script = files.script
    assert script.holdout
    sources = set(_sources(files))
    text = "\n".join(_text(files, p) for p in files.named_in(script.holdout) if p in sources)
    names = {word.rpartition("/")[2] for word in words(text)}
    present = [*files.project.files, *files.project.data]
    found = [path for path in present if path.rpartition("/")[2] in names]
    found += [
        path
        for path in _named(script.root, text, folders=True)
        # A bare word that is also a folder's name may be a package, or mere prose.
        if "/" in path or not (script.root / path).is_dir()
    ]
    data = (p for p in found if not any(f"{s}/".startswith(f"{p}/") for s in sources))
    return _search_can_spare(files, data)

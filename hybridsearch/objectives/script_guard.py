"""Telling from a script's commands and code which files are, or may be, the hold-out's."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from hybridsearch.objectives.guard import Guard, archives, entries, secrets_in
from hybridsearch.objectives.project import is_secret, matches
from hybridsearch.objectives.project_terms import EXPORT
from hybridsearch.objectives.script_files import CODE, ScriptFiles, words
from hybridsearch.objectives.script_trail import RECIPES, TARGETS, names_in, read, trail

#: The files of a larger `hidden` folder count as one, since a scorer may draw a sample of them.
MAX_APART = 20

_SETTINGS = re.compile(
    rf".*\.(ya?ml|toml|ini|cfg|mk|h|hpp|cuh?)|(.*/)?package\.json|{RECIPES.pattern}"
)
#: As in `$PWD/data` and `$(CURDIR)/data`.
_VARIABLE = re.compile(r"\$[({]?\w+[)}]?/")
_HELD_OUT = re.compile(r"test|hold|held|final", re.IGNORECASE)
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
    essential = [root, Path.home(), Path(sys.prefix), Path(tempfile.gettempdir())]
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


def _unmentioned(files: ScriptFiles, named: list[str]) -> Iterator[str]:
    """What the hold-out's command names, and nothing else in the project so much as mentions."""
    script = files.script
    texts = [read(files, p) for p in _sources(files) if not matches(p, named)] if named else []
    everything = "\n".join([*texts, f"{script.command} {script.gate} {script.sabotage}"])
    for path in named:
        imported = path.endswith(".py") and files.terms.is_imported(path)
        if not (imported or re.search(rf"(?<!\w){re.escape(Path(path).name)}(?!\w)", everything)):
            yield path


def _mentioned(files: ScriptFiles) -> Iterator[str]:
    """The data that the hold-out's command, scripts and settings mention, by path or by name."""
    script, project = files.script, files.project
    assert script.holdout
    sources = _sources(files)
    texts = [script.holdout]
    named = files.named_in(script.holdout)
    searched = list(trail(files, sources, f"{script.command}\n{script.gate}"))
    shared = {*files.texts, *(path for path, _ in searched if not RECIPES.fullmatch(path))}
    for path, text in trail(files, sources, script.holdout):
        # The search may need its own data unopened, or only at some seeds or parameters.
        own = path in shared and path not in named
        texts += filter(_HELD_OUT.search, words(text)) if own else [text]
    text = _VARIABLE.sub("", "\n".join(texts).replace("$HOME/", "~/"))
    names = names_in(text)
    present = [*project.files, *project.data]
    present += [
        f"{path}/{entry.name}" for path in project.data for entry in entries(script.root / path)
    ]
    # A bare word that is also a top folder's name may be a package, or mere prose.
    folders = _folders(present)
    present += sorted(folder for folder in folders if "/" in folder)
    found = [path for path in present if path.rpartition("/")[2] in names]
    found += [
        path
        for path in _named(script.root, text, folders=True)
        if "/" in path or not (script.root / path).is_dir()
    ]
    for word in words(_VARIABLE.sub("", script.holdout)):
        if "*" in word:
            found += [path for path in present if matches(path, [word.removeprefix("./")])]
        elif word.rstrip("/") in folders:
            found.append(word.rstrip("/"))
    spared = {*sources, *_folders(sources), *_built_from(searched)}
    data = (path for path in found if path not in spared)
    return _search_can_spare(files, data)


def _built_from(searched: list[tuple[str, str]]) -> Iterator[str]:
    """What the search's make rules name. While a target is up to date, no run opens these."""
    for path, rule in searched:
        # A variable may be set in both branches of a condition.
        if RECIPES.fullmatch(path) and (TARGETS.match(rule) or not _HELD_OUT.search(rule)):
            for word in words(_VARIABLE.sub("", rule)):
                yield os.path.normpath(PurePath(path).parent / word)


def _folders(paths: Iterable[str]) -> set[str]:
    return {str(folder) for path in paths for folder in PurePath(path).parents} - {"."}


def withholds_data(files: ScriptFiles, absent: Iterable[str]) -> bool:
    """Whether any of the paths that a trial goes without may hold the hold-out's data."""
    others = {*_sources(files), *files.terms.incidental, *files.terms.keyed}
    return any(path not in others and not is_secret(path) for path in absent)

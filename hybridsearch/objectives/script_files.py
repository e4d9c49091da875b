"""Which of a script's files are edited, which are tuned, and which a model is shown."""

import os
import re
from collections.abc import Iterator, Set
from pathlib import Path

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.guard import secrets_in
from hybridsearch.objectives.project import CLUTTER, Project, is_secret, matches
from hybridsearch.objectives.project_terms import ProjectTerms
from hybridsearch.objectives.script import MAX_EDITABLE_BYTES, Script
from hybridsearch.objectives.script_parameters import ScriptParameters
from hybridsearch.repo import Files

CODE = re.compile(r".*\.(py|sh|[cR]|cc|cpp|rs|go|js|ts|jl|rb|java)")
_WORD = re.compile(r""""([^"\n]+)"|'([^'\n]+)'|([^\s=;,&|<>()"']+)""")


def words(text: str) -> Iterator[str]:
    """What may be a path in a command or in code. A module's name counts as its file's."""
    for word in dict.fromkeys(map("".join, _WORD.findall(text.replace("\0", " ")))):
        yield from (word, word.replace(".", "/") + ".py")


class ScriptFiles:
    def __init__(self, script: Script, repository: Path, aside: Set[Path]) -> None:
        """`aside` are files that belong to the study rather than to the program."""
        self.script = script
        self.parameters = ScriptParameters(script.command, script.space)
        self.project = Project(script, repository)
        secrets_in([script.root])  # So that their values are recognised in other files.
        self._scorers = self.named_in(script.command)
        named = self.named_in(f"{script.command} {script.gate} {script.holdout}")
        self.terms = ProjectTerms(self.project, {*named, *script.editable, *script.hidden}, aside)
        self.project.private.update(self.terms.keyed)
        self._binary: set[str] = set()
        self._check_paths()
        #: The user's present text of the files that are edited or tuned.
        self.texts = self._read_files()
        if keyed := [path for path in self.terms.keyed if path in self.texts]:
            raise InvalidInput(
                f"{keyed[0]} holds the value of a key, and would be committed and shown to a "
                "model. Move the key to a file that is neither edited nor tuned."
            )

    def named_in(self, command: str) -> list[str]:
        root = self.script.root
        paths = (os.path.relpath(root / word, root) for word in words(command))
        return [path for path in dict.fromkeys(paths) if path in self.project.files]

    def expand(self, pattern: str) -> tuple[str, ...]:
        root = self.script.root
        paths = [root / pattern] if (root / pattern).exists() else root.glob(pattern)
        return tuple(path.relative_to(root).as_posix() for path in paths)

    def _check_paths(self) -> None:
        script, project = self.script, self.project
        for pattern in script.editable:
            if not any(matches(path, [pattern]) and self.may_edit(path) for path in project.files):
                reason = (
                    "cannot be edited: it is a link, too large, ignored by git, or listed "
                    "as hidden, writable or an output"
                    if os.path.lexists(script.root / pattern)
                    else "does not exist"
                )
                raise InvalidInput(f"`editable` names {pattern}, which {reason} in {script.root}.")
        for pattern in script.hidden:
            if not self.expand(pattern):
                raise InvalidInput(f"`hidden` names {pattern}, which is not in {script.root}.")

    def _read_files(self) -> Files:
        script, files = self.script, {}
        editable = [path for path in self.project.files if self.may_edit(path)]
        elsewhere = [path for path in self._scorers if not matches(path, script.hidden)]
        for path in dict.fromkeys(editable + elsewhere):
            try:
                text = self._read(path)
            except InvalidInput:
                if path in script.editable:
                    raise
                self._binary.add(path)
                continue
            if path in editable or self.parameters.slots(path, text):
                files[path] = text
        found = self.parameters.space(files)
        files |= self._find_constants(self.parameters.constants.keys() - found.keys())
        self.parameters.space(files)
        return files

    def _read(self, path: str) -> str:
        data = (self.script.root / path).read_bytes()
        if len(data) > MAX_EDITABLE_BYTES:
            raise InvalidInput(f"{path} is too large to edit: the limit is 1 MiB.")
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InvalidInput(f"{path}, line {line}, is not UTF-8. Save it as UTF-8.") from None

    def _find_constants(self, names: Set[str]) -> Files:
        """Names in `space` that no editable or named file has may be in any other Python file."""
        found: Files = {}
        for name in sorted(names):
            line = re.compile(
                rb"^(\xef\xbb\xbf)?%s\b" % re.escape(name.partition("[")[0]).encode(), re.M
            )
            holders = {
                path: self._read(path)
                for path in self.project.files
                if path.endswith(".py")
                and path not in self.terms.incidental
                and not matches(path, self.script.hidden)
                and line.search((self.script.root / path).read_bytes())
            }
            if name not in self.parameters.space(holders):
                raise InvalidInput(
                    f"`space` names {name}, which is neither a {{{name}}} placeholder in the "
                    f"command nor a top-level constant of a Python file in {self.script.root}."
                )
            found |= holders
        return found

    def may_edit(self, path: str) -> bool:
        script, project = self.script, self.project
        if not matches(path, script.editable):
            return False
        links = [*project.symlinks, *project.data, *project.environments, *project.writable]
        return not (
            matches(path, [*script.hidden, *script.outputs])
            or any(path == link or path.startswith(link + "/") for link in links)
            or any(part in ("", ".", "..") or CLUTTER.fullmatch(part) for part in path.split("/"))
            or is_secret(path)
            or (path in project.private and path not in script.editable)
            or path in self.terms.incidental
            or path in self._binary
            or (script.root / path).is_dir()
        )

    def context(self) -> Files:
        shown = [
            path
            for path in self._scorers
            if CODE.fullmatch(path)
            and path not in self._binary | self.project.private
            and not (self.may_edit(path) or is_secret(path) or matches(path, self.script.hidden))
        ]
        return {path: self._read(path) for path in shown}

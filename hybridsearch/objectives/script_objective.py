"""A `Script` as an objective: its files, its contract and its snapshot."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Set
from pathlib import Path

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.project import CLUTTER, Project, is_secret, matches
from hybridsearch.objectives.project_terms import ProjectTerms, digest, path_digest, platform_terms
from hybridsearch.objectives.protocol import Job, Result
from hybridsearch.objectives.script import Script
from hybridsearch.objectives.script_parameters import ScriptParameters
from hybridsearch.objectives.script_runs import ScriptRuns
from hybridsearch.objectives.workspace import Snapshot
from hybridsearch.repo import EXECUTABLE, FILE, LINK, Entry, Files, Repo
from hybridsearch.space import Space

MAX_EDITABLE_BYTES = 2**20


class ScriptObjective:
    inline = False
    conventions = (
        "A constant becomes a parameter for the optimiser through a comment on its line: "
        '`RATE = 0.04  # tune: 0.005..0.2 log`, `DEPTH = 8  # tune: 4..24`, `KIND = "a"  # tune: '
        '"a", "b"`. Add, remove or change such lines as the code needs.'
    )

    def __init__(self, script: Script, study: Path, repo: Repo, aside: Set[Path]) -> None:
        """`aside` are files that belong to the study rather than to the program."""
        if script.root.is_relative_to(study):
            raise InvalidInput(f"The study's folder {study} must not hold the root {script.root}.")
        self._script, self._study, self._repo = script, study, repo
        self.root: Path | None = script.root
        self.metric, self.timeout, self.editable = script.metric, script.timeout, script.editable
        self.has_secrets = bool(script.hidden)
        self._parameters = ScriptParameters(script.command, script.space)
        self._project = Project(script, repo.path)
        self._scorers = self._named_in(script.command)
        named = self._named_in(f"{script.command} {script.gate} {script.holdout}")
        self._terms = ProjectTerms(self._project, {*named, *script.editable, *script.hidden}, aside)
        self._binary: set[str] = set()
        self._check_paths()
        self.files = self._read_files()
        # Only the hold-out runs these, so mending one changes the test and not the contract.
        others = self._named_in(f"{script.command} {script.gate} {script.sabotage}")
        self._test_files = [
            path
            for path in self._named_in(script.holdout or "")
            if path.endswith((".py", ".sh"))
            and not (path in others or path in self.files or self._terms.is_imported(path))
        ]
        test = [script.holdout, *(path_digest(script.root / path) for path in self._test_files)]
        self.holdout = digest(ascii(test).encode()) if script.holdout else ""
        for path in sorted(self._terms.marked - self.files.keys()):
            warnings.warn(
                f"The `tune:` comments in {path} are unused: it is not `editable`.", stacklevel=1
            )
        self._runs: ScriptRuns | None = None

    def _named_in(self, command: str) -> list[str]:
        """The project's files that a command mentions, as paths or as Python modules."""
        words = re.findall(r""""([^"]+)"|'([^']+)'|([^\s=;&|<>()"']+)""", command)
        paths = [
            os.path.relpath(self._script.root / path, self._script.root)
            for word in map("".join, words)
            for path in (word, word.replace(".", "/") + ".py")
        ]
        return [path for path in dict.fromkeys(paths) if path in self._project.files]

    def _check_paths(self) -> None:
        script, project = self._script, self._project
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
            if not ((script.root / pattern).exists() or any(script.root.glob(pattern))):
                raise InvalidInput(f"`hidden` names {pattern}, which is not in {script.root}.")

    def _read_files(self) -> Files:
        script, files = self._script, {}
        editable = [path for path in self._project.files if self.may_edit(path)]
        elsewhere = [path for path in self._scorers if not matches(path, script.hidden)]
        for path in dict.fromkeys(editable + elsewhere):
            try:
                text = self._read(path)
            except InvalidInput:
                if path in script.editable:
                    raise
                self._binary.add(path)
                continue
            if path in editable or self._parameters.slots(path, text):
                files[path] = text
        files |= self._find_constants(self._parameters.constants.keys() - self.space(files).keys())
        self.space(files)
        return files

    def _read(self, path: str) -> str:
        data = (self._script.root / path).read_bytes()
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
                for path in self._project.files
                if path.endswith(".py")
                and path not in self._terms.incidental
                and not matches(path, self._script.hidden)
                and line.search((self._script.root / path).read_bytes())
            }
            if name not in self.space(holders):
                raise InvalidInput(
                    f"`space` names {name}, which is neither a {{{name}}} placeholder in the "
                    f"command nor a top-level constant of a Python file in {self._script.root}."
                )
            found |= holders
        return found

    def may_edit(self, path: str) -> bool:
        script, project = self._script, self._project
        if not matches(path, script.editable):
            return False
        links = [*project.symlinks, *project.data, *project.environments, *project.writable]
        return not (
            matches(path, [*script.hidden, *script.outputs])
            or any(path == link or path.startswith(link + "/") for link in links)
            or any(part in ("", ".", "..") or CLUTTER.fullmatch(part) for part in path.split("/"))
            or is_secret(path)
            or (path in project.private and path not in script.editable)
            or path in self._terms.incidental
            or path in self._binary
            or (script.root / path).is_dir()
        )

    def space(self, files: Files) -> Space:
        return self._parameters.space(files)

    def without_values(self, files: Files) -> Files:
        return self._parameters.blank(files)

    def contract(self) -> dict[str, str]:
        script = self._script
        terms = self._terms.terms()
        for path, text in self.without_values(self.files).items():
            terms.pop(f"file {path}", None)
            if not self.may_edit(path):
                terms[f"file {path}"] = digest(text.encode())
        settings = {
            "command": script.command.replace(str(script.root), "."),
            "metric": script.metric,
            "editable": ", ".join(sorted(script.editable)),
            "gate": (script.gate or "").replace(str(script.root), "."),
            "timeout": script.timeout and f"{script.timeout:g} s",
        }
        return terms | platform_terms() | {name: text for name, text in settings.items() if text}

    def own_changes(self) -> tuple[str, ...]:
        return tuple(f"file {path}" for path in (*self._terms.streams, *self._test_files))

    def snapshot(self, ref: str) -> str:
        project, entries = self._project, dict[str, Entry | None]()
        for path, status in project.files.items():
            if path in self.files or path not in project.private:
                data = (project.root / path).read_bytes()
                entries[path] = (
                    EXECUTABLE if status.st_mode & 0o100 else FILE,
                    self._repo.store(data),
                )
        for path, target in project.symlinks.items():
            entries[path] = LINK, self._repo.store(os.fsencode(target))
        return self._repo.commit(None, entries, "Baseline", ref)

    def prepare(self, snapshot: str) -> None:
        listed = self._repo.listing(snapshot)
        script = self._script
        own = [
            path
            for path in listed
            if self.may_edit(path) or matches(path, [*script.outputs, *self._project.writable])
        ]
        self._snapshot = Snapshot(
            self._project, self._repo, snapshot, [*own, *self.files], self._test_files
        )
        self._runs = ScriptRuns(
            script, self._study, self._repo, self._project, self._snapshot, self._parameters
        )

    def context(self) -> Files:
        shown = [
            path
            for path in self._scorers
            if re.search(r"\.(py|sh|[cR]|cc|cpp|rs|go|js|ts|jl|rb|java)$", path)
            and path not in self._binary | self._project.private
            and not (self.may_edit(path) or is_secret(path) or matches(path, self._script.hidden))
        ]
        return {path: self._read(path) for path in shown}

    def populate(self, folder: Path) -> None:
        script = self._script
        for path, (mode, _) in self._snapshot.committed.items():
            if mode != LINK and not matches(path, script.hidden):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                self._snapshot.place(path, folder)

    def run(self, job: Job) -> Result:
        assert self._runs
        return self._runs.run(job)

    def close(self) -> None:
        if self._runs:
            self._runs.close()

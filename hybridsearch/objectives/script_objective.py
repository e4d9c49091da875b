"""A `Script` as an objective: its contract, its snapshot, and the commit of each trial."""

import os
import warnings
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.project import matches
from hybridsearch.objectives.project_terms import digest, path_digest, platform_terms
from hybridsearch.objectives.protocol import Job, Launcher, Result, Site
from hybridsearch.objectives.script import Script
from hybridsearch.objectives.script_files import CODE, ScriptFiles
from hybridsearch.objectives.script_guard import guard_of, withholds_data
from hybridsearch.objectives.script_runs import ScriptKit
from hybridsearch.objectives.workspace import Snapshot
from hybridsearch.repo import EXECUTABLE, FILE, LINK, Entry, Files, Repo
from hybridsearch.space import Params, Space


class ScriptObjective:
    inline = False
    conventions = (
        "A constant becomes a parameter for the optimiser through a comment on its line: "
        '`RATE = 0.04  # tune: 0.005..0.2 log`, `DEPTH = 8  # tune: 4..24`, `KIND = "a"  # tune: '
        '"a", "b"`. Add, remove or change such lines as the code needs.'
    )

    def __init__(
        self,
        script: Script,
        study: Path,
        repo: Repo,
        aside: Set[Path],
        launcher: Launcher | None = None,
    ) -> None:
        """`aside` are files that belong to the study rather than to the program."""
        if script.root.is_relative_to(study):
            raise InvalidInput(f"The study's folder {study} must not hold the root {script.root}.")
        self._script, self.folder, self._repo, self._launcher = script, study, repo, launcher
        self.root: Path | None = script.root
        self.metric, self.timeout, self.editable = script.metric, script.timeout, script.editable
        self.has_secrets = bool(script.hidden)
        self._files = files = ScriptFiles(script, repo.path, aside)
        self.files, self._guard = files.texts, guard_of(files, study)
        # Only the hold-out runs these, so mending one changes the test and not the contract.
        self._test_files = [
            path
            for path in self._guard.held_out
            if CODE.fullmatch(path) and path in files.project.files
        ]
        test = [script.holdout, *(path_digest(script.root / path) for path in self._test_files)]
        self.holdout = digest(ascii(test).encode()) if script.holdout else ""
        for path in sorted(files.terms.marked - self.files.keys()):
            warnings.warn(
                f"The `tune:` comments in {path} are unused: it is not `editable`.", stacklevel=1
            )
        passed = [name for name in self.space(self.files) if f"{{{name}}}" in script.command]
        if script.holdout and passed and not script.outputs and "{" not in script.holdout:
            warnings.warn(
                f"The hold-out never sees the tuned values. Pass it {{{passed[0]}}} and the like, "
                "or have it read what the script leaves in `outputs`.",
                stacklevel=1,
            )
        self._site: Site | None = None
        self._holdout_unchecked = bool(script.holdout and not script.hidden)

    def may_edit(self, path: str) -> bool:
        return self._files.may_edit(path)

    def context(self) -> Files:
        return self._files.context()

    def space(self, files: Files) -> Space:
        return self._files.parameters.space(files)

    def without_values(self, files: Files) -> Files:
        return self._files.parameters.blank(files)

    def with_values(self, files: Files, params: Params) -> Files:
        return self._files.parameters.render(files, params)

    def contract(self) -> dict[str, str]:
        script = self._script
        terms = self._files.terms.terms()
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

    def own_changes(self) -> dict[str, str]:
        return {f"file {path}": "" for path in (*self._files.terms.streams, *self._test_files)}

    def snapshot(self, ref: str) -> str:
        project, entries = self._files.project, dict[str, Entry | None]()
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
        script, files, listing = self._script, self._files, self._repo.listing(snapshot)
        project = files.project
        own = [
            path
            for path in listing
            if self.may_edit(path) or matches(path, [*script.outputs, *project.writable])
        ]
        self._snapshot = Snapshot.of(
            project, self._repo, snapshot, [*own, *self.files], self._test_files
        )
        executable = frozenset(path for path, (mode, _) in listing.items() if mode == EXECUTABLE)
        kit = ScriptKit(
            script, files.parameters, self._snapshot, self._guard, executable,
            tuple(project.environments), files.terms.data, frozenset(files.terms.imports),
        )  # fmt: skip
        self._site = self._launcher(kit) if self._launcher else kit.open(self.folder)

    def unseen(self) -> tuple[Path, ...]:
        script = self._script
        hidden = [path for pattern in script.hidden for path in self._files.expand(pattern)]
        return (*self._guard.everything(), *(script.root / path for path in hidden))

    def populate(self, folder: Path) -> None:
        script, private = self._script, self._files.project.private
        unseen = tuple(f"{path}/" for path in self.unseen())
        for path, (mode, _) in self._snapshot.entries.items():
            secret = path in private or matches(path, script.hidden)
            if not (mode == LINK or secret or f"{script.root / path}/".startswith(unseen)):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                self._snapshot.place(path, folder)

    def _check_holdout(self, job: Job) -> None:
        """By the first edit, the user's own runs have shown which files the search needs."""
        if self._holdout_unchecked and job.edited and job.holdout_of is None:
            self._holdout_unchecked = False
            if not withholds_data(self._files, self._guard.absent(job)):
                warnings.warn(
                    "No data file was found that only the hold-out reads, so none is kept from "
                    "model-written code. If there is one, list it in `hidden`.",
                    stacklevel=1,
                )

    def run(self, job: Job) -> Result:
        assert self._site
        self._check_holdout(job)
        proposal, code, number = job.proposal, job.code, job.proposal.number
        try:
            if unknown := [name for name in proposal.insisted if name not in code.space]:
                raise InvalidInput(
                    f"The enqueued trial sets {unknown[0]}, which is not a parameter. "
                    f"The parameters are: {', '.join(code.space)}."
                )
            params = {name: proposal.value(name, range_) for name, range_ in code.space.items()}
        except InvalidInput as error:
            return Result("invalid", error=str(error))
        files = self.with_values(self._repo.texts(code.commit, code.paths), params)
        commit = self._repo.commit_texts(code.commit, files, f"Trial {number}", f"trials/{number}")
        result = self._site.run(replace(job, proposal=replace(proposal, params=params)), files)
        return structs.replace(result, params=params, commit=commit)

    def close(self) -> None:
        if self._site:
            self._site.close()

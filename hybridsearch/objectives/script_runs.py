"""Running one trial of a script."""

from __future__ import annotations

import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from hybridsearch.errors import ContractChanged, InvalidInput
from hybridsearch.objectives import outputs
from hybridsearch.objectives.import_path import import_roots, installed_folders
from hybridsearch.objectives.project import Project
from hybridsearch.objectives.project_terms import printable
from hybridsearch.objectives.protocol import Job, Result
from hybridsearch.objectives.runner import Report, Task
from hybridsearch.objectives.script import Script
from hybridsearch.objectives.script_parameters import ScriptParameters
from hybridsearch.objectives.slot_runners import SlotRunners
from hybridsearch.objectives.workspace import Snapshot, Workspace
from hybridsearch.repo import EXECUTABLE, Repo
from hybridsearch.space import Params


class ScriptRuns:
    def __init__(
        self,
        script: Script,
        study: Path,
        repo: Repo,
        project: Project,
        snapshot: Snapshot,
        parameters: ScriptParameters,
    ) -> None:
        self._script, self._study, self._repo = script, study, repo
        self._project, self._snapshot, self._parameters = project, snapshot, parameters
        self._runners = SlotRunners(study)
        self._workspaces: dict[int, Workspace] = {}
        self._data = self._data_stamps()
        self._installed = installed_folders(script, project.environments)
        for path in script.writable:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch() if path.suffix else path.mkdir()

    def close(self) -> None:
        self._runners.close()

    def _data_stamps(self) -> dict[str, tuple[int, int] | None]:
        files = {path: self._script.root / path for path in self._project.data}
        return {
            path: (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
            for path, file in files.items()
        }

    def run(self, job: Job) -> Result:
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
        files = self._parameters.render(self._repo.texts(code.commit, code.paths), params)
        commit = self._repo.commit_texts(code.commit, files, f"Trial {number}", f"trials/{number}")
        if job.slot not in self._workspaces:
            folder = self._study / "work" / str(job.slot) / (self._script.root.name or "root")
            self._workspaces[job.slot] = Workspace(folder, self._snapshot)
        workspace = self._workspaces[job.slot]
        modes = {path: self._repo.entry(commit, path) for path in files}
        workspace.write(
            files, [p for p, entry in modes.items() if entry and entry[0] == EXECUTABLE]
        )
        source = None if job.holdout_of is None else outputs.kept(self._study, job.holdout_of)
        outputs.start(self._script, workspace.folder, source)
        result = self._execute(job, workspace.folder, params)
        if result.status == "measured" and job.holdout_of is None:
            outputs.keep(self._script, workspace.folder, outputs.kept(self._study, number))
        touched = workspace.reset()
        changed = () if job.sabotage else tuple(f"file {printable(path)}" for path in touched)
        if moved := [p for p, stamp in self._data_stamps().items() if stamp != self._data[p]]:
            raise ContractChanged(
                f"{moved[0]} changed while trial {number} ran. If the script writes it, name it in "
                "`outputs`. Otherwise undo the change, or pass new_line=True (--new-line)."
            )
        return structs.replace(result, params=params, commit=commit, changed=changed)

    def _execute(self, job: Job, folder: Path, params: Params) -> Result:
        script, runner = self._script, self._runners.runner(job)
        task = self._task(job, folder)

        def launch(command: str, metric: str = "") -> Report:
            line = self._relocate(self._parameters.fill(command, params), folder)
            return runner.run(replace(task, command=line, metric=metric))

        if job.holdout_of is not None:
            assert script.holdout
            report = launch(script.holdout, script.metric)
        elif job.sabotage:
            assert script.sabotage
            if (spoiling := launch(script.sabotage)).ending:
                error = _explain(f"The `sabotage` command {spoiling.ending}.", spoiling, job)
                return Result("invalid", error=error)
            report = launch(script.command, script.metric)
        elif script.gate and (gate := launch(script.gate)).ending:
            return Result("rejected", error=_explain(f"The gate {gate.ending}.", gate, job))
        else:
            report = launch(script.command, script.metric)
        if problem := f"The command {report.ending}." if report.ending else report.complaint:
            return Result("failed", error=_explain(problem, report, job))
        metrics = dict(report.metrics)
        return Result("measured", metrics.pop(script.metric), metrics=metrics)

    def _task(self, job: Job, folder: Path) -> Task:
        script, project = self._script, self._project
        task = self._runners.task(job, folder, [folder.parent, *script.writable])
        environment = task.environment
        inherited = [
            str(folder / path.relative_to(script.root))
            if path.is_relative_to(script.root)
            else entry
            for entry in environment.get("PYTHONPATH", "").split(os.pathsep)
            if entry and (path := Path(entry))
        ]
        roots = import_roots(folder, self._installed, job.code.paths)
        environment["PYTHONPATH"] = os.pathsep.join([*map(str, roots), *inherited])
        environment["PATH"] = os.pathsep.join(
            [*os.get_exec_path(), str(Path(sys.executable).parent)]
        )
        environment["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
        if ".venv" in project.environments:
            # A sync would point the user's environment at this trial's folder.
            environment["UV_NO_SYNC"] = "1"
        else:
            environment.setdefault("UV_PROJECT_ENVIRONMENT", str(folder.parent / ".venv"))
        # A link would let a script write through to the user's own data.
        data = () if job.confined else tuple(str(script.root / path) for path in project.data)
        return replace(task, protected=data)

    def _relocate(self, command: str, folder: Path) -> str:
        """An absolute path into the root would run the user's copy instead of the trial's."""
        root = re.escape(str(self._script.root))
        pieces = re.split(rf"""(?<![\w./-]){root}(?=[/\s"';]|$)""", command)
        line = pieces[0]
        for piece in pieces[1:]:
            quote = _open_quote(line)
            line += quote + shlex.quote(str(folder)) + quote + piece
        return line


def _open_quote(line: str) -> str:
    """The quote that is still open at the end of a piece of shell, if any."""
    rest = re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(["'].*)|.""", r"\1", line, flags=re.DOTALL)
    return rest[:1]


def _explain(problem: str, report: Report, job: Job) -> str:
    output = report.stderr if report.stderr and report.ending else report.stdout or report.stderr
    if "Read-only file system" in output or (job.confined and "Permission denied" in output):
        problem += (
            " A trial can write only to its own folder: name what it writes in the project in "
            "`outputs`, and other places in `writable`."
        )
    if "not a git repository" in output:
        problem += " A trial runs in a copy of the project without `.git`."
    # Tracebacks name the trial's folder, which is noise to a reader and to a model.
    output = re.sub(rf'(?<=")[^"\n]*/work/{job.slot}/[^/]+/', "", output)
    return f"{problem}\n{output}".strip()

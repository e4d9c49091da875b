"""Running one trial of a script."""

import os
import re
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from hybridsearch.errors import ContractChanged
from hybridsearch.objectives import outputs
from hybridsearch.objectives.guard import Guard
from hybridsearch.objectives.import_path import import_roots, installed_folders
from hybridsearch.objectives.project_terms import data_terms, package_terms, path_digest, printable
from hybridsearch.objectives.protocol import Job, Result
from hybridsearch.objectives.runner import Report, Task
from hybridsearch.objectives.script import Script
from hybridsearch.objectives.script_parameters import ScriptParameters
from hybridsearch.objectives.slot_runners import SlotRunners
from hybridsearch.objectives.workspace import Snapshot, Workspace
from hybridsearch.repo import Files


@dataclass(frozen=True)
class ScriptKit:
    script: Script
    parameters: ScriptParameters
    snapshot: Snapshot
    guard: Guard
    executable: frozenset[str]
    environments: tuple[str, ...]
    #: The digest of each linked path.
    data: dict[str, str]
    imports: frozenset[str]

    def open(self, folder: Path) -> ScriptRuns:
        return ScriptRuns(self, folder)

    def portable(self) -> ScriptKit:
        return replace(self, snapshot=self.snapshot.portable())

    def terms(self) -> dict[str, str]:
        root = self.script.root
        linked = data_terms(root / path for path in self.data)
        return linked | package_terms(self.imports, root, self.environments)


class ScriptRuns:
    def __init__(self, kit: ScriptKit, folder: Path) -> None:
        self._kit, self._script, self._folder = kit, kit.script, folder
        self._runners = SlotRunners(folder, kit.guard)
        self._workspaces: dict[int, Workspace] = {}
        self._stamps = {path: self._stamp(path) for path in kit.data}
        self._installed = installed_folders(kit.script, kit.environments)
        for path in kit.script.writable:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.mkdir() if path in kit.script.writable_folders else path.touch()

    def close(self) -> None:
        self._runners.close()

    def _stamp(self, path: str) -> int | None:
        file = self._script.root / path
        return file.stat().st_ctime_ns if file.is_file() else None

    def _check_data(self, job: Job) -> None:
        """Hashing is for data that was touched, or that model-written code was free to touch."""
        for path, known in self._kit.data.items():
            file, stamp = self._script.root / path, self._stamp(path)
            suspect = stamp != self._stamps[path] or (job.edited and not (job.confined or stamp))
            if suspect and not (file.exists() and path_digest(file) == known):
                raise ContractChanged(
                    f"{path} changed while trial {job.proposal.number} ran. If the script writes "
                    "it, name it in `outputs`. Otherwise undo the change, or pass new_line=True "
                    "(--new-line)."
                )
            self._stamps[path] = stamp

    def run(self, job: Job, files: Files) -> Result:
        kit, script = self._kit, self._script
        if job.slot not in self._workspaces:
            folder = self._folder / "work" / str(job.slot) / (script.root.name or "root")
            self._workspaces[job.slot] = Workspace(folder, kit.snapshot)
        workspace = self._workspaces[job.slot]
        workspace.write(files, kit.executable, kit.guard.absent(job))
        source = None if job.holdout_of is None else outputs.kept(self._folder, job.holdout_of)
        outputs.start(script, workspace.folder, source)
        result = self._execute(job, workspace.folder)
        if result.status == "measured" and job.holdout_of is None:
            outputs.keep(script, workspace.folder, outputs.kept(self._folder, job.proposal.number))
        touched = workspace.reset()
        self._check_data(job)
        changed = () if job.sabotage else tuple(f"file {printable(path)}" for path in touched)
        return structs.replace(result, changed=changed)

    def _execute(self, job: Job, folder: Path) -> Result:
        script, guard, task = self._script, self._kit.guard, self._task(job, folder)
        curve: dict[int, float] = {}
        opened: set[str] = set()

        def judge(step: int, value: float) -> bool:
            assert job.judge
            fresh = step not in curve
            curve.setdefault(step, value)
            return fresh and job.judge(step, value)

        def launch(command: str, metric: str = "") -> Report:
            line = self._relocate(self._kit.parameters.fill(command, job.proposal.params), folder)
            report = self._runners.run(job, replace(task, command=line, metric=metric), judge)
            opened.update(report.opened)
            return report

        def failure(problem: str, report: Report) -> str:
            return _explain(problem, report, job, guard.absent(job))

        if job.holdout_of is not None:
            assert script.holdout
            report = launch(script.holdout, script.metric)
        elif job.sabotage:
            assert script.sabotage
            if (spoiling := launch(script.sabotage)).ending:
                error = failure(f"The `sabotage` command {spoiling.ending}.", spoiling)
                return Result("invalid", error=error)
            report = launch(script.command, script.metric)
        elif script.gate and (gate := launch(script.gate)).ending:
            return Result("rejected", error=failure(f"The gate {gate.ending}.", gate))
        else:
            report = launch(script.command, script.metric)
        if report.pruned:
            return Result("pruned", intermediate=curve)
        if problem := f"The command {report.ending}." if report.ending else report.complaint:
            return Result("failed", error=failure(problem, report), intermediate=curve)
        metrics = dict(report.metrics)
        return Result(
            "measured", metrics.pop(script.metric), metrics=metrics, intermediate=curve,
            reports=report.reports, seen=guard.seen(task.watched, opened),
        )  # fmt: skip

    def _task(self, job: Job, folder: Path) -> Task:
        script, kit = self._script, self._kit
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
        if ".venv" in kit.environments:
            # A sync would point the user's environment at this trial's folder.
            environment["UV_NO_SYNC"] = "1"
        else:
            environment.setdefault("UV_PROJECT_ENVIRONMENT", str(folder.parent / ".venv"))
        if job.judge:
            environment.setdefault("PYTHONUNBUFFERED", "1")  # A pruner needs each line at once.
        # A link would let a script write through to the user's own data.
        data = () if job.confined else tuple(str(script.root / path) for path in kit.data)
        return replace(task, protected=data, watched=kit.guard.watched(job, folder))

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


def _explain(problem: str, report: Report, job: Job, absent: tuple[str, ...]) -> str:
    output = report.stderr if report.stderr and report.ending else report.stdout or report.stderr
    if needed := [path for path in absent if f"/{Path(path).name}" in output.replace("'", "/")]:
        problem += (
            f" {needed[0]} is kept from this trial, as a secret or a file of the hold-out's. If "
            "the search needs it, the baseline must open it, and some command or code name it."
        )
    elif "Read-only file system" in output or (job.confined and "Permission denied" in output):
        problem += (
            " A trial can write only to its own folder: name what it writes in the project in "
            "`outputs`, and other places in `writable`."
        )
    if "not a git repository" in output:
        problem += " A trial runs in a copy of the project without `.git`."
    # Tracebacks name the trial's folder, which is noise to a reader and to a model.
    output = re.sub(rf'(?<=")[^"\n]*/work/{job.slot}/[^/]+/', "", output)
    return f"{problem}\n{output}".strip()

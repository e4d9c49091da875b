"""Running one trial of a callable in a process of its own."""

import contextlib
import importlib
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from hybridsearch.objectives.function_edits import Imports
from hybridsearch.objectives.function_worker import Call
from hybridsearch.objectives.guard import Guard
from hybridsearch.objectives.ownership import is_own, version_terms
from hybridsearch.objectives.project_terms import data_terms
from hybridsearch.objectives.protocol import Job, Result
from hybridsearch.objectives.slot_runners import SlotRunners
from hybridsearch.repo import Files


@dataclass(frozen=True)
class FunctionKit:
    #: Pickled `Functions`: those of the search, which hold nothing of the hold-out, and its own.
    payloads: tuple[bytes, ...]
    imports: dict[str, Imports]
    libraries: tuple[str, ...]
    guard: Guard
    writable: tuple[Path, ...]
    #: The files that the functions name.
    data: tuple[Path, ...]
    #: The source of the user's own modules, by the path under which each is imported.
    modules: dict[str, bytes] = field(default_factory=dict)

    def open(self, folder: Path) -> FunctionRuns:
        return FunctionRuns(self, folder)

    def portable(self) -> FunctionKit:
        modules = {}
        for name, module in list(sys.modules.items()):
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            if not name.startswith("__") and file.suffix == ".py" and is_own(name):
                ending = "/__init__.py" if file.name == "__init__.py" else ".py"
                with contextlib.suppress(OSError):
                    modules[name.replace(".", "/") + ending] = file.read_bytes()
        return replace(self, modules=modules)

    def terms(self) -> dict[str, str]:
        terms = data_terms(self.data)
        for name in self.libraries:
            with contextlib.suppress(ImportError):
                importlib.import_module(name.partition(".")[0])
                terms |= version_terms(name)
        return terms


class FunctionRuns:
    def __init__(self, kit: FunctionKit, folder: Path) -> None:
        # Without a name, a file is out of other processes' reach, and no crash leaves it behind.
        self._payloads = [tempfile.TemporaryFile() for _ in kit.payloads]  # noqa: SIM115
        for file, payload in zip(self._payloads, kit.payloads, strict=True):
            file.write(payload)
            file.flush()
        self._descriptors = tuple(file.fileno() for file in self._payloads)
        self._kit, self._modules = replace(kit, payloads=()), folder / "modules"
        for path, source in kit.modules.items():
            (self._modules / path).parent.mkdir(parents=True, exist_ok=True)
            (self._modules / path).write_bytes(source)
        self._runners = SlotRunners(folder, kit.guard, self._descriptors)

    def run(self, job: Job, files: Files) -> Result:
        kit, holdout = self._kit, job.holdout_of is not None
        modules = str(self._modules) if kit.modules else None
        call = Call(
            self._descriptors[:: -1 if holdout else 1], job.proposal, holdout, files,
            kit.imports, modules,
        )  # fmt: skip
        folder = kit.guard.root if kit.guard.root.is_dir() else self._modules.parent
        task = replace(
            self._runners.task(job, folder, kit.writable),
            call=call,
            preload=("hybridsearch.objectives.function_worker", *kit.libraries),
            readable=(str(self._modules),),
            watched=kit.guard.watched(job, None),
        )
        report = self._runners.run(job, task, job.judge)
        try:
            result = msgspec.json.decode(b"" if report.ending else report.reply, type=Result)
        except msgspec.DecodeError:
            ending = report.ending or "exited before it returned"
            result = Result("failed", error=f"The objective {ending}.\n{report.stderr}".strip())
        error = result.error
        if error and job.confined and "PermissionError" in error:
            error = (
                "A trial can write only to its temporary folder and to `writable`, and cannot read "
                f"secrets, studies or the hold-out's files.\n{error}"
            )
        seen = kit.guard.seen(task.watched, report.opened) if result.status == "measured" else {}
        return msgspec.structs.replace(result, error=error, seen=seen, seconds=None)

    def close(self) -> None:
        self._runners.close()
        for file in self._payloads:
            file.close()

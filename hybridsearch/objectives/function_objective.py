"""A Python callable as an objective."""

from __future__ import annotations

import ast
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from hybridsearch.errors import ContractChanged, InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.function_source import imports_around, source_of
from hybridsearch.objectives.function_worker import Call, Functions, evaluate
from hybridsearch.objectives.project_terms import digest, path_digest, platform_terms
from hybridsearch.objectives.protocol import Job, Result
from hybridsearch.objectives.reach import Reach, is_own
from hybridsearch.objectives.slot_runners import SlotRunners
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Space
from hybridsearch.trial import Trial


class FunctionObjective:
    """Each editable function is a file, `NAME.py`, which an edit may add imports and helpers to."""

    metric = "value"
    root: Path | None = None
    has_secrets = False
    conventions = (
        "Keep each function's name and arguments. A file may also hold imports and helpers. Where "
        "a function gets `trial`, it declares parameters for the optimiser as in Optuna, with a "
        'default: `trial.suggest_float("rate", 1e-4, 1, log=True, default=0.01)`, `suggest_int`, '
        "`suggest_categorical`. Add, remove or change such calls as the code needs."
    )

    def __init__(
        self,
        functions: Functions,
        study: Any,
        repo: Callable[[], Repo],
        *,
        isolated: bool,
        timeout: float | None,
        writable: Sequence[Path],
    ) -> None:
        self._functions, self._study, self._repo = functions, study, repo
        self.timeout, self._writable = timeout, writable
        self.inline = not (isolated or functions.editable or timeout)
        self.holdout = ""
        if functions.holdout:
            terms = Reach({"holdout": functions.holdout}, functions.editable.values()).terms
            self.holdout = digest(ascii(terms).encode())
        self.files = {f"{name}.py": source_of(f) for name, f in functions.editable.items()}
        self.editable = tuple(self.files)
        self._reach = self._survey()
        self._runners = SlotRunners(study.path)
        if not self.inline:
            self._payload = tempfile.NamedTemporaryFile(prefix="hybridsearch-")  # noqa: SIM115
            self._payload.write(self._pickle())
            self._payload.flush()

    def _survey(self) -> Reach:
        functions = self._functions
        roles = {"objective": functions.objective, "gate": functions.gate}
        return Reach({n: f for n, f in roles.items() if f}, functions.editable.values())

    def _pickle(self) -> bytes:
        import cloudpickle

        # By value, a function runs on the data that it has now, not on what an import would give.
        functions = self._functions
        parts = [
            functions.objective,
            functions.gate,
            functions.holdout,
            *functions.editable.values(),
        ]
        names = {getattr(getattr(part, "func", part), "__module__", None) for part in parts if part}
        names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        modules = [sys.modules[name] for name in names if name in sys.modules and is_own(name)]
        self._shared = frozenset(
            function.__module__
            for function in functions.editable.values()
            if function.__module__ != "__main__"
            and (
                function.__module__ in self._reach.imported
                or any(
                    member is function or member is sys.modules.get(function.__module__)
                    for other in self._reach.own - names - {"__main__"}
                    for member in vars(sys.modules[other]).values()
                )
            )
        )
        # Each trial imports the other modules anew, so their files must stay as they are.
        loaded = (self._reach.own - names - {"__main__"}) | self._reach.imported
        files = filter(None, (getattr(sys.modules[name], "__file__", None) for name in loaded))
        self._modules = {file: path_digest(Path(file)) for file in files}
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            return bytes(cloudpickle.dumps(functions))
        except Exception as error:
            raise InvalidInput(
                f"With `editable`, `n_jobs` or a time limit the objective runs in a process of its "
                f"own, and something that it uses cannot be sent there: {error}. Create that "
                "object inside the objective."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def contract(self) -> dict[str, str]:
        settings = {
            "objective": f"a {type(self._functions.objective).__name__}",
            "editable": ", ".join(sorted(self._functions.editable)),
            "gate": self._functions.gate and "a function",
            "timeout": self.timeout and f"{self.timeout:g} s",
        }
        return self._reach.terms | platform_terms() | {n: v for n, v in settings.items() if v}

    def own_changes(self) -> tuple[str, ...]:
        """An objective may keep count of its calls, or fill a cache. That is not its data."""
        now = self._survey().terms
        return tuple(
            term
            for term, value in self._reach.terms.items()
            if now.get(term, value) != value and term.startswith("data ")
        )

    def snapshot(self, ref: str) -> str:
        return self._repo().commit_texts(None, self.files, "Baseline", ref) if self.files else ""

    def prepare(self, snapshot: str) -> None:
        self._imports = {name: imports_around(f) for name, f in self._functions.editable.items()}

    def may_edit(self, path: str) -> bool:
        return path in self.files

    def space(self, files: Files) -> Space:
        for path in self.files:
            name, body = path.removesuffix(".py"), parse_python(path, files.get(path, "")).body
            if not any(isinstance(node, ast.FunctionDef) and node.name == name for node in body):
                raise InvalidInput(f"{path} must define the function {name}.")
        return {}

    def without_values(self, files: Files) -> Files:
        return files

    def context(self) -> Files:
        return {}  # The scorer's source may hold the expected answers, and cannot be `hidden`.

    def populate(self, folder: Path) -> None:
        """A function has no protected files."""

    def run(self, job: Job) -> Result:
        holdout = job.holdout_of is not None
        if self.inline:
            return evaluate(self._functions, Trial(job.proposal, self._study), holdout=holdout)
        sources = self._repo().texts(job.code.commit, job.code.paths) if self.files else {}
        # The function itself is the truest copy of the user's own text.
        edited = {path: text for path, text in sources.items() if text != self.files[path]}
        call = Call(self._payload.name, job.proposal, holdout, edited, self._imports, self._shared)
        task = self._runners.task(job, Path.cwd(), self._writable)
        preload = ("hybridsearch.objectives.function_worker", *sorted(self._reach.libraries))
        report = self._runners.runner(job).run(replace(task, call=call, preload=preload))
        for file, known in self._modules.items():
            if path_digest(Path(file)) != known:
                raise ContractChanged(f"{file} changed while the study ran, and trials import it.")
        if report.ending or not report.reply:
            ending = report.ending or "exited before it returned"
            result = Result("failed", error=f"The objective {ending}.\n{report.stderr}".strip())
        else:
            result = msgspec.json.decode(report.reply, type=Result)
        error = result.error
        if error and job.confined and "PermissionError" in error:
            error = f"A trial can write only to its temporary folder and to `writable`.\n{error}"
        return msgspec.structs.replace(result, error=error, commit=job.code.commit or None)

    def close(self) -> None:
        self._runners.close()
        if not self.inline:
            self._payload.close()

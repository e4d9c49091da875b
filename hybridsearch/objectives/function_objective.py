"""A Python callable as an objective."""

import ast
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from hybridsearch.errors import ContractChanged, InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.function_runs import FunctionKit
from hybridsearch.objectives.function_source import (
    check_unchanged,
    globals_for_edits,
    imports_around,
    source_of,
)
from hybridsearch.objectives.function_worker import Functions, evaluate
from hybridsearch.objectives.guard import Guard, archives, secrets_in
from hybridsearch.objectives.module_state import Shipment
from hybridsearch.objectives.ownership import is_own
from hybridsearch.objectives.project_terms import digest, path_digest, platform_terms
from hybridsearch.objectives.protocol import Job, Launcher, Result, Site
from hybridsearch.objectives.reach import Reach
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params, Space
from hybridsearch.trial import Trial
lazy from hybridsearch.objectives.pickling import sent_by_value


class FunctionObjective:
    """Each editable function is a file, `NAME.py`, which an edit may add imports and helpers to."""

    metric = "value"
    root: Path | None = None
    has_secrets = False
    conventions = (
        "Keep each function's name and arguments. A file may also hold imports and helpers. Where "
        "a function gets `trial`, it declares parameters for the optimiser as in Optuna, with a "
        'default: `trial.suggest_float("rate", 1e-4, 1, log=True, default=0.01)`, `suggest_int`, '
        "`suggest_categorical`. Add, remove or change such calls as the code needs. Change no "
        "argument, global or library in place: work on a copy."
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
        launcher: Launcher | None = None,
    ) -> None:
        self._functions, self._study, self._repo = functions, study, repo
        self.folder: Path = study.path
        self.timeout, self._writable, self._launcher = timeout, writable, launcher
        self.inline = not (isolated or functions.editable or timeout or launcher)
        self.files = {f"{name}.py": source_of(f) for name, f in functions.editable.items()}
        self.editable = tuple(self.files)
        self._reach = self._survey()
        self.holdout, self._test_files = "", set[Path]()
        reaches = [self._reach]
        if functions.holdout:
            test = Reach({"holdout": functions.holdout}, functions.editable.values())
            self.holdout = digest(ascii(test.terms).encode())
            self._test_files = test.files - self._reach.files
            reaches.append(test)
        self._site: Site | None = None
        if not self.inline:
            self._payloads, self._guard = self._pickle(reaches), self._make_guard()

    def _make_guard(self) -> Guard:
        root = Path.cwd()
        paths = [*map(str, self._test_files), *secrets_in([root, *root.parents])]
        places = archives(self.folder, root, history=bool(self._test_files))
        return Guard(root, (), {path: (path,) for path in paths}, tuple(places))

    def _survey(self) -> Reach:
        functions = self._functions
        roles = {"objective": functions.objective, "gate": functions.gate}
        return Reach({n: f for n, f in roles.items() if f}, functions.editable.values())

    def _pickle(self, reaches: list[Reach]) -> tuple[bytes, ...]:
        # By value, a function runs on the data that it has now, not on what an import would give.
        functions = self._functions
        parts = [
            functions.objective,
            functions.gate,
            functions.holdout,
            *functions.editable.values(),
        ]
        names = {getattr(getattr(part, "func", part), "__module__", None) for part in parts if part}
        homes = {name for name in names - sent_by_value() if name in sys.modules and is_own(name)}
        shipments = [Shipment(reach, homes) for reach in reaches]
        for reach, shipment in zip(reaches, shipments, strict=True):
            check_unchanged(reach.definitions, shipment.imported)
        # Each trial imports these anew, so their files must stay as they are.
        loaded = (sys.modules[name] for name in shipments[0].imported)
        files = filter(None, (getattr(module, "__file__", None) for module in loaded))
        self._modules = {file: path_digest(Path(file)) for file in files}
        scopes = {n: globals_for_edits(f, reaches) for n, f in functions.editable.items()}
        functions = replace(functions, scopes=scopes)
        roles = [replace(functions, holdout=None)]
        if functions.holdout:
            roles.append(replace(functions, objective=functions.holdout, gate=None))
        try:
            return tuple(
                shipment.pack(role, self._test_files - reach.files)
                for shipment, reach, role in zip(shipments, reaches, roles, strict=True)
            )
        except Exception as error:
            raise InvalidInput(
                f"With `editable`, `n_jobs` or a time limit the objective runs in a process of its "
                f"own, and something that it uses cannot be sent there: {str(error).rstrip('.')}. "
                "Create that object inside the objective."
            ) from error

    def contract(self) -> dict[str, str]:
        settings = {
            "objective": f"a {type(self._functions.objective).__name__}",
            "editable": ", ".join(sorted(self._functions.editable)),
            "gate": self._functions.gate and "a function",
            "timeout": self.timeout and f"{self.timeout:g} s",
        }
        return self._reach.terms | platform_terms() | {n: v for n, v in settings.items() if v}

    def own_changes(self) -> dict[str, str]:
        """An objective may keep count of its calls, or fill a cache. That is not its data."""
        now = self._survey().terms
        return {
            term: now[term]
            for term, value in self._reach.terms.items()
            if now.get(term, value) != value and term.startswith("data ")
        }

    def snapshot(self, ref: str) -> str:
        return self._repo().commit_texts(None, self.files, "Baseline", ref) if self.files else ""

    def prepare(self, snapshot: str) -> None:
        if self.inline:
            return
        imports = {name: imports_around(f) for name, f in self._functions.editable.items()}
        kit = FunctionKit(
            self._payloads, imports, tuple(sorted(self._reach.libraries)),
            self._guard, tuple(self._writable), tuple(self._reach.files | self._test_files),
        )  # fmt: skip
        self._site = self._launcher(kit) if self._launcher else kit.open(self.folder)
        self._payloads = ()

    def may_edit(self, path: str) -> bool:
        return path in self.files

    def space(self, files: Files) -> Space:
        for path in self.files:
            name, body = path.removesuffix(".py"), parse_python(path, files.get(path, "")).body
            if not any(isinstance(node, ast.FunctionDef) and node.name == name for node in body):
                raise InvalidInput(f"{path} must define the function {name}.")
        return {}

    def with_values(self, files: Files, params: Params) -> Files:
        return files

    def without_values(self, files: Files) -> Files:
        return files

    def context(self) -> Files:
        return {}  # The scorer's source may hold the expected answers, and cannot be `hidden`.

    def populate(self, folder: Path) -> None:
        """A function has no protected files."""

    def unseen(self) -> tuple[Path, ...]:
        functions = self._functions
        scorers = (functions.objective, functions.gate, functions.holdout)
        sources = [getattr(getattr(f, "__code__", None), "co_filename", None) for f in scorers]
        data = [file for file in self._reach.files if not os.access(file, os.X_OK)]
        files = [*data, *(Path(file).absolute() for file in filter(None, sources))]
        return (*self._guard.everything(), *files)

    def run(self, job: Job) -> Result:
        if not self._site:
            trial = Trial(job.proposal, self._study, job.judge)
            return evaluate(self._functions, trial, holdout=job.holdout_of is not None)
        sources = self._repo().texts(job.code.commit, job.code.paths) if self.files else {}
        # The function itself is the truest copy of the user's own text.
        result = self._site.run(job, {p: t for p, t in sources.items() if t != self.files[p]})
        for file, known in self._modules.items():
            if path_digest(Path(file)) != known:
                raise ContractChanged(f"{file} changed while the study ran, and trials import it.")
        return msgspec.structs.replace(result, commit=job.code.commit or None)

    def close(self) -> None:
        if self._site:
            self._site.close()

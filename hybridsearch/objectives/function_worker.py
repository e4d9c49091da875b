"""Calling a Python objective, in the caller's process or in one of its own."""

import inspect
import math
import mmap
import multiprocessing
import os
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

import msgspec

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.function_edits import Imports, install
from hybridsearch.objectives.introspection import Globals
from hybridsearch.objectives.module_state import unpack
from hybridsearch.objectives.protocol import Result
from hybridsearch.objectives.tampering import Audit
from hybridsearch.repo import Files
from hybridsearch.trial import Judge, Proposal, Trial, as_json, as_number

#: The most that a trial's user attributes take in the journal.
MAX_ATTRS_BYTES = 2**20

_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Functions:
    objective: Callable[..., Any]
    gate: Callable[..., Any] | None
    holdout: Callable[..., Any] | None
    editable: dict[str, FunctionType]
    #: For each editable function, the globals in its default arguments.
    defaults: dict[str, dict[str, Any]]
    #: For each editable function, what its module holds for an edit.
    scopes: dict[str, Globals] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    #: Open files without names. The first holds the pickled `Functions`; the run closes them all.
    payloads: tuple[int, ...]
    proposal: Proposal
    holdout: bool
    sources: Files
    #: Those around each editable function.
    imports: dict[str, Imports]
    #: Where the user's own modules are, on a worker.
    modules: str | None


def outcome(trial: Trial, value: float | None, error: str | None = None) -> Result:
    if value is not None and not math.isfinite(value):
        value, error = None, f"The objective returned {value}, which is no measurement."
    attrs = as_json(trial.user_attrs)
    if attrs and len(msgspec.json.encode(attrs)) > MAX_ATTRS_BYTES:
        return Result("invalid", error="A trial's user attributes can take at most 1 MiB.")
    return Result(
        "failed" if value is None else "measured",
        value,
        error,
        trial.recorded,
        trial.distributions,
        {key: float(item) for key, item in attrs.items() if type(item) in (int, float)},
        attrs,
        intermediate={s: v for s, v in trial.intermediate_values.items() if math.isfinite(v)},
    )


def evaluate(functions: Functions, trial: Trial, *, holdout: bool) -> Result:
    gating = functions.gate is not None and not holdout
    trial.looks_ahead = True
    try:
        if gating and not _passed(_call(functions.gate, trial)):
            refusal = outcome(trial, None, "The gate returned False.")
            return msgspec.structs.replace(refusal, status="rejected")
        gating, trial.looks_ahead = False, holdout
        if holdout:
            return outcome(trial, as_number(_call(functions.holdout, trial), "The hold-out"))
        return outcome(trial, as_number(functions.objective(trial)))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - Any failure is a trial's outcome.
        status = (
            "invalid" if isinstance(error, InvalidInput) else "rejected" if gating else "failed"
        )
        if (optuna := sys.modules.get("optuna")) and isinstance(error, optuna.TrialPruned):
            status = "pruned"
        failure = outcome(trial, None, "The gate failed.\n" * gating + _describe(error))
        return msgspec.structs.replace(failure, status=status, exception=error)


def _passed(verdict: object) -> bool:
    return verdict is None or bool(verdict)


def _call(function: Any, trial: Trial) -> Any:
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return function(trial) if signature.parameters else function()


def _describe(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    if isinstance(error, InvalidInput):
        return (f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else "") + str(error)
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format()).strip()


def run(call: object, judge: Judge | None) -> bytes:
    """The entry point in a forked process."""
    assert isinstance(call, Call)
    # A fork inherits its parent's generators, which would make a noisy objective look exact.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    # The objective and its edits exist only in this process's memory, so a pool must fork too.
    multiprocessing.set_start_method("fork", force=True)
    trial = Trial(call.proposal, judge=judge)
    if call.modules:
        sys.path.insert(0, call.modules)
    with mmap.mmap(call.payloads[0], 0, access=mmap.ACCESS_READ) as payload:
        functions: Functions = unpack(payload)
    for descriptor in call.payloads:
        os.close(descriptor)
    for part in (functions.objective, *functions.editable.values()):
        if isinstance(part, FunctionType) and part.__module__ == "__main__":
            vars(sys.modules["__main__"]).update(part.__globals__)  # For `multiprocessing`.
    scorers = {"objective": functions.objective, "gate": functions.gate}
    audit = Audit(scorers, functions.editable.values()) if functions.editable else None
    try:
        for name, function in functions.editable.items():
            if (source := call.sources.get(f"{name}.py")) is not None:
                defaults, imports = functions.defaults[name], call.imports[name]
                install(name, function, source, defaults, imports, functions.scopes[name])
    except Exception as error:  # noqa: BLE001 - The edit's own imports and top-level code ran.
        result = outcome(trial, None, _describe(error))
    else:
        result = evaluate(functions, trial, holdout=call.holdout)
    text = result.error and result.error.encode(errors="replace").decode()
    changed = audit.changes(call.sources) if audit else ()
    return msgspec.json.encode(
        msgspec.structs.replace(result, exception=None, error=text, changed=changed)
    )

"""What an objective is."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from hybridsearch.events import Code
from hybridsearch.repo import Files
from hybridsearch.space import Params, Space
from hybridsearch.trial import Proposal

MAX_ERROR = 4000


@dataclass(frozen=True)
class Job:
    proposal: Proposal
    code: Code
    slot: int
    timeout: float | None
    confined: bool = False
    device: str | None = None
    #: For a hold-out run, the trial whose outputs it starts with.
    holdout_of: int | None = None
    sabotage: bool = False


class Result(Struct, frozen=True):
    """How a run went. The loop names the outcome, since that depends on the node's history.

    "invalid" is a mistake in how the objective uses the library, rather than a failed run.
    """

    status: Literal["measured", "failed", "rejected", "invalid", "interrupted"]
    value: float | None = None
    error: str | None = None
    params: Params | None = None
    space: Space = {}
    metrics: dict[str, float] = {}
    attrs: dict[str, Any] = {}
    commit: str | None = None
    #: Terms of the contract that the run itself changed.
    changed: tuple[str, ...] = ()
    exception: Any = None


class Objective(Protocol):
    metric: str
    root: Path | None
    timeout: float | None
    #: Runs must happen in the calling thread.
    inline: bool
    #: Tells one hold-out test from another; empty where there is none.
    holdout: str
    #: Whether a run's output may hold answers that no model should see.
    has_secrets: bool
    #: The editable paths or patterns, and what a model must know to edit them.
    editable: tuple[str, ...]
    conventions: str
    #: The user's present text of the files that are edited or tuned.
    files: Files

    def contract(self) -> dict[str, str]: ...

    def own_changes(self) -> tuple[str, ...]:
        """Terms of the contract that runs have changed in this process."""

    def snapshot(self, ref: str) -> str:
        """Commit everything that a run needs."""

    def prepare(self, snapshot: str) -> None:
        """Get ready to run code that grew from this snapshot."""

    def may_edit(self, path: str) -> bool: ...

    def space(self, files: Files) -> Space:
        """What is known about the parameters without a run. Raises InvalidInput for bad code."""

    def without_values(self, files: Files) -> Files:
        """The files with every tuned value blanked."""

    def context(self) -> Files:
        """Protected files that help a model to understand the editable ones."""

    def populate(self, folder: Path) -> None:
        """Write the protected files that an agent may see."""

    def run(self, job: Job) -> Result: ...

    def close(self) -> None:
        """End every run that is under way. Called from another thread than `run`."""


def log_path(study: Path, number: int) -> Path:
    return study / "logs" / f"{number}.log"

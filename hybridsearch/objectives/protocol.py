"""What an objective is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from hybridsearch.events import Code
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params, Space
from hybridsearch.trial import Judge, Proposal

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
    #: Whether a model wrote some of the code.
    edited: bool = False
    #: The terms of the contract that earlier runs brought to light.
    seen: Mapping[str, str] = field(default_factory=dict)
    judge: Judge | None = None
    #: More places that a confined run must not read.
    unreadable: tuple[str, ...] = ()


class Result(Struct, frozen=True):
    """How a run went. The loop names the outcome, since that depends on the node's history.

    "invalid" is a mistake in how the objective uses the library, rather than a failed run.
    """

    status: Literal["measured", "failed", "rejected", "invalid", "pruned", "interrupted"]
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
    intermediate: dict[int, float] = {}
    #: How often the run gave the metric.
    reports: int = 1
    #: Terms of the contract that the run brought to light.
    seen: dict[str, str] = {}
    #: The run's own time, where that is not all of the time that it was waited for.
    seconds: float | None = None


class Site(Protocol):
    """Where trials run: this machine, a cluster, or one of its workers."""

    def run(self, job: Job, files: Files) -> Result:
        """`files` are the trial's own. Its log and outputs go to the site's folder."""

    def close(self) -> None: ...


class Kit(Protocol):
    """What the trials of an objective have in common."""

    def open(self, folder: Path) -> Site: ...

    def portable(self) -> Kit:
        """A kit that can be pickled, and needs none of this machine's code."""

    def terms(self) -> dict[str, str]:
        """The terms of the contract that depend on the machine, as they are on this one."""


#: Opens a site for a kit, somewhere other than in the study's folder.
type Launcher = Callable[[Kit], Site]


class Objective(Protocol):
    metric: str
    root: Path | None
    #: The study's folder.
    folder: Path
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

    def own_changes(self) -> dict[str, str]:
        """Terms of the contract that runs have changed in this process, as they are now."""

    def snapshot(self, ref: str) -> str:
        """Commit everything that a run needs."""

    def prepare(self, snapshot: str) -> None:
        """Get ready to run code that grew from this snapshot."""

    def may_edit(self, path: str) -> bool: ...

    def space(self, files: Files) -> Space:
        """What is known about the parameters without a run. Raises InvalidInput for bad code."""

    def without_values(self, files: Files) -> Files:
        """The files with every tuned value blanked."""

    def with_values(self, files: Files, params: Params) -> Files:
        """The files with these values written in, where they hold values at all."""

    def context(self) -> Files:
        """Protected files that help a model to understand the editable ones."""

    def populate(self, folder: Path) -> None:
        """Write the protected files that an agent may see."""

    def unseen(self) -> tuple[Path, ...]:
        """The paths that an agent must not read."""

    def run(self, job: Job) -> Result: ...

    def close(self) -> None:
        """End every run that is under way. Called from another thread than `run`."""


class Task(ABC):
    """What `Study.optimize` takes besides a callable or a script: one with its own objective."""

    @abstractmethod
    def open(self, repo: Repo) -> Objective: ...


def log_path(study: Path, number: int) -> Path:
    return study / "logs" / f"{number}.log"

"""One call of `Study.optimize`: its arguments, checked, and the loop that they describe."""

import contextlib
import importlib.util
import math
import numbers
import os
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from hybridsearch.advisor.advisor import Advisor
from hybridsearch.advisor.instructions import Instructions
from hybridsearch.advisor.models import Agent, Model
from hybridsearch.capacity import Capacity
from hybridsearch.errors import InvalidInput
from hybridsearch.events import Direction
from hybridsearch.journal import Journal
from hybridsearch.keys import remember_key
from hybridsearch.limits import Limits, parse_limits
from hybridsearch.loop import Loop, Settings, interrupt_running
from hybridsearch.objectives import confinement, scratch
from hybridsearch.objectives.function_objective import FunctionObjective
from hybridsearch.objectives.function_source import gather
from hybridsearch.objectives.hardware import hardware
from hybridsearch.objectives.protocol import Launcher, Objective, Task
from hybridsearch.objectives.script import PathLike, Paths, Script, listed, positive
from hybridsearch.objectives.script_objective import ScriptObjective
from hybridsearch.opening import carry_over, open_line
from hybridsearch.policy.decisions import Rules
from hybridsearch.policy.plateau import Patience
from hybridsearch.records import TrialRecord
from hybridsearch.repo import Repo
from hybridsearch.report.progress import Progress
from hybridsearch.search import Search
from hybridsearch.space import tunable
lazy from hybridsearch.objectives.cluster import Cluster
lazy from hybridsearch.pruning import Pruning

#: Each slot takes a thread here.
MAX_JOBS = 1024


class _Study(Protocol):
    path: Path
    llm: Model | Agent | None
    instructions: PathLike | None

    @property
    def direction(self) -> Direction: ...


@dataclass(kw_only=True)
class Call:
    objective: Any
    n_trials: int | None
    timeout: float | None
    target: float | None
    max_cost: float | None
    patience: Patience
    min_gain: float
    limits: Limits | None
    editable: Any
    gate: Any
    holdout: Any
    trial_timeout: float | None
    writable: Paths
    n_jobs: int | None
    devices: Sequence[int | str]
    executor: Any
    pruner: Any
    new_line: bool
    confine: bool
    progress: bool
    _began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._number("n_trials", numbers.Integral, 0)
        self._number("target", numbers.Real, -math.inf)
        for name in ("timeout", "max_cost", "min_gain"):
            self._number(name, numbers.Real, 0)
        if self.patience != "auto":
            self._number("patience", numbers.Integral, 1)
        if self.n_jobs == -1:
            self.n_jobs = os.cpu_count() if self.executor is None else None
        self._number("n_jobs", numbers.Integral, 1)
        positive(self.trial_timeout, "trial_timeout")
        if isinstance(self.devices, str | int):
            raise InvalidInput(f"`devices` must be a list, such as [0, 1], not {self.devices!r}.")
        self._devices = [str(device) for device in self.devices or ()]
        self._slots = (
            self.n_jobs or (len(self._devices) if self.executor is None else MAX_JOBS) or 1
        )
        if self._slots > MAX_JOBS:
            raise InvalidInput(f"`n_jobs` can be at most {MAX_JOBS}, not {self._slots}.")
        if self.devices and self._slots > len(self.devices) and self.executor is None:
            raise InvalidInput(f"n_jobs={self._slots} needs as many `devices`, not {self.devices}.")

    def _number(self, name: str, kind: type, least: float) -> None:
        value = getattr(self, name)
        number: Any = isinstance(value, kind) and not isinstance(value, bool)
        if value is not None and not (number and value >= least):
            what = "a whole number" if kind is numbers.Integral else "a number"
            bound = f" of at least {least}" if math.isfinite(least) else ""
            raise InvalidInput(f"`{name}` must be {what}{bound}, not {value!r}.")

    def _cluster(self, study: _Study) -> Cluster | None:
        if self.executor is None:
            return None
        if isinstance(self.objective, Task):
            raise InvalidInput("`executor` runs scripts and callables only.")
        if not importlib.util.find_spec("distributed"):
            raise InvalidInput("`executor` needs Dask: install hybridsearch's `cluster` extra.")
        return Cluster(self.executor, study.path, self._devices)

    def _pruning(self) -> Pruning | None:
        if self.pruner is None:
            return None
        return Pruning(self.pruner, script=isinstance(self.objective, Script))

    def _objective(
        self,
        study: _Study,
        repo: Callable[[], Repo],
        instructions: Instructions,
        launcher: Launcher | None,
    ) -> Objective:
        if isinstance(self.objective, Task):
            return self.objective.open(repo())
        if not isinstance(self.objective, Script):
            return FunctionObjective(
                gather(self.objective, self.editable, self.gate, self.holdout),
                study,
                repo,
                isolated=self._slots > 1 or bool(self.devices),
                timeout=self.trial_timeout,
                writable=[Path(path).expanduser().resolve() for path in listed(self.writable)],
                launcher=launcher,
            )
        for name in ("editable", "gate", "holdout", "trial_timeout", "writable"):
            if getattr(self, name):
                raise InvalidInput(
                    f"For a script, pass `{name.removeprefix('trial_')}` to hs.Script instead."
                )
        return ScriptObjective(self.objective, study.path, repo(), instructions.paths, launcher)

    def loop(
        self,
        study: _Study,
        journal: Journal,
        repo: Callable[[], Repo],
        search: Search,
        callbacks: Sequence[Callable[[TrialRecord], None]],
    ) -> Loop:
        limits, pruning = parse_limits(self.limits), self._pruning()
        root = self.objective.root if isinstance(self.objective, Script) else Path.cwd()
        instructions = Instructions(study.instructions, root)
        if isinstance(study.llm, Model):
            remember_key(study.llm.name.partition(":")[0], study.llm.api_key)
        scratch.sweep(study.path)
        with contextlib.ExitStack() as on_error:
            if cluster := self._cluster(study):
                on_error.callback(cluster.close)
            launcher = cluster.launch if cluster else None
            objective = self._objective(study, repo, instructions, launcher)
            on_error.callback(objective.close)
            can_edit = bool(study.llm and objective.editable)
            self._check_task(study, objective, can_edit=can_edit)
            confining = self._check_confinement(study, journal, can_edit=can_edit)
            advisor = None
            if study.llm:
                advisor = Advisor(
                    study.llm, objective, repo, search, journal, instructions,
                    max_cost=self.max_cost, confine=self.confine,
                    hidden=self.objective.hidden if isinstance(self.objective, Script) else (),
                )  # fmt: skip
            interrupt_running(journal)
            terms = objective.contract()
            if not cluster:  # A cluster's first workers settle it.
                terms["hardware"] = hardware(self._devices)
            if limits:
                terms["limits"] = ", ".join(sorted(map(str, limits)))
            open_line(
                journal, objective, repo, terms=terms, direction=study.direction,
                new_line=self.new_line,
            )  # fmt: skip
            carry_over(journal, search)
            if cluster:
                cluster.start(journal.state.line.contract, confining=confining)
            on_error.pop_all()
        state = journal.state
        if self.n_trials in (1, 2) and not state.measured:
            warnings.warn(
                f"n_trials={self.n_trials} leaves nothing for the search: the baseline runs two or "
                "three times first, to measure the noise.",
                stacklevel=4,
            )
        rules = Rules(
            None if self.n_trials is None else state.spent + self.n_trials,
            self.target,
            self.patience,
            self.min_gain or 0.0,
            self._slots,
            has_llm=advisor is not None,
            can_edit=can_edit,
            sabotage=isinstance(self.objective, Script) and bool(self.objective.sabotage),
        )
        deadline = None if self.timeout is None else self._began + self.timeout
        devices = [] if cluster else self._devices  # A worker shares out its own.
        capacity = Capacity(rules, cluster.pool if cluster else None, devices=bool(devices))
        settings = Settings(capacity, deadline, limits, devices, self.confine, callbacks, pruning)
        self._display = (
            Progress(rules.max_trials, deadline, self.max_cost) if self.progress else None
        )
        return Loop(journal, objective, search, advisor, repo, settings, self._display)

    def _check_task(self, study: _Study, objective: Objective, *, can_edit: bool) -> None:
        budgets = (self.n_trials, self.timeout, self.max_cost, self.target)
        if study.llm and not study.llm.free and all(budget is None for budget in budgets):
            raise InvalidInput(
                f"{study.llm.name} may cost money, so set a budget: n_trials, timeout or max_cost."
            )
        if isinstance(study.llm, Agent) and not can_edit:
            raise InvalidInput("An hs.Agent only edits code, and nothing is `editable`.")
        if objective.root and not can_edit and not tunable(objective.space(objective.files)):
            raise InvalidInput(
                "There is nothing to search. Mark a constant with a comment such as "
                "`# tune: 1..10`, pass `space`, or set both `editable` and `llm`."
            )

    def _check_confinement(self, study: _Study, journal: Journal, *, can_edit: bool) -> bool:
        """Whether trials will need it. A cluster's workers answer for themselves."""
        state = journal.state
        edited = state.lines and any(node.author == "llm" for node in state.line.nodes)
        needed = bool(self.confine and (can_edit or edited))
        here = self.executor is None or isinstance(study.llm, Agent)
        if needed and here and not confinement.available():
            raise InvalidInput(
                "This system cannot confine code that a model writes, which takes Landlock (Linux "
                "6.2 or later). To run such code with all of your own rights, pass confine=False."
            )
        return needed

    def run(self, loop: Loop) -> None:
        try:
            loop.run()
        finally:
            if self._display:
                self._display.close(loop.state)

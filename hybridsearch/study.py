"""The class that people use."""

import errno
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

lazy import optuna
lazy from optuna.distributions import BaseDistribution
lazy from optuna.pruners import BasePruner
lazy from optuna.samplers import BaseSampler
lazy from optuna.trial import FrozenTrial

from hybridsearch import events as ev
from hybridsearch import optimizers
from hybridsearch.advisor.models import Agent, Model, resolve
from hybridsearch.errors import InvalidInput, StudyUnavailable
from hybridsearch.interop.direction import Direction, as_direction
from hybridsearch.limits import Limits
from hybridsearch.objectives.script import PathLike, Paths, Script
from hybridsearch.policy.decisions import Stop
from hybridsearch.policy.plateau import Patience
from hybridsearch.records import Node, TrialRecord
from hybridsearch.space import Params, as_value
from hybridsearch.trial import Trial, as_json
from hybridsearch.unsupported import EXPORT, FOLDER, LIMITS, explained, missing
from hybridsearch.view import StudyView
lazy from hybridsearch.asking import ask, suggest, tell
lazy from hybridsearch.call import Call
lazy from hybridsearch.interop.importing import imported
lazy from hybridsearch.loop import Loop
lazy from hybridsearch.objectives.protocol import Task
lazy from hybridsearch.reviewing import approve, decline
lazy from hybridsearch.search import Search

Function = Callable[..., Any]


class Study(StudyView):
    """Opens the study in a folder, or creates it. See docs/reference.md.

    For `direction`, `optimizer` and `seed`, None means the stored value, or for a new study
    "minimize", "auto" and 0.
    """

    @explained
    def __init__(
        self,
        path: PathLike | None = None,
        *,
        direction: ev.Direction | None = None,
        optimizer: str | BaseSampler | None = None,
        llm: str | Model | Agent | None = None,
        seed: int | None = None,
        instructions: PathLike | None = None,
    ) -> None:
        direction = None if direction is None else as_direction(direction)
        if getattr(optimizer, "_constraints_func", None):
            raise InvalidInput(f"A sampler's `constraints_func` would be ignored here. {LIMITS}")
        if seed is not None and type(seed := as_value(seed)) is not int:  # type: ignore[assignment]
            raise InvalidInput(f"`seed` must be a whole number, not {seed!r}.")
        name = None if optimizer is None else optimizers.name_of(optimizer)
        self.llm = resolve(llm)
        self.instructions = instructions
        self._direction, self._optimizer, self._seed = direction, optimizer, seed
        super().__init__(_folder(path))
        self._loop: Loop | None = None
        self._asking: Search | None = None
        self._asked: dict[int, Trial] = {}
        if not self._journal.exists:
            self._create(ev.Created(ev.FORMAT, direction or "minimize", name or "auto", seed or 0))

    def _create(self, created: ev.Created) -> None:
        own = {"lock", ".gitignore", self._journal.path.name, ".DS_Store"}
        if self.path.is_file() or any(entry.name not in own for entry in self.path.glob("*")):
            raise InvalidInput(
                f"{self.path} is not a study, and not an empty folder. Choose another."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / ".gitignore").write_text("*\n")
        with self._journal.writing():
            if not self._journal.exists:
                self._journal.record(created)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._journal.writing():
                yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise StudyUnavailable(
                f"The study in {self.path} stopped: {error.strerror}. What it recorded "
                "is safe. Free some space and run it again."
            ) from error

    def _search(self, feasible: Callable[[Params], bool] | None = None) -> Search:
        state = self._state
        optimizer = state.optimizer if self._optimizer is None else self._optimizer
        factory = optimizers.factory(optimizer)
        name = optimizers.name_of(optimizer)
        seed = state.seed if self._seed is None else self._seed
        if (name, seed) != (state.optimizer, state.seed):
            self._journal.record(ev.Reconfigured(name, seed))
        fixed = getattr(optimizer, "_fixed_params", None)  # The baseline must keep them too.
        if fixed and not (state.trials or state.queue):
            self._journal.record(ev.Enqueued({n: as_value(v) for n, v in fixed.items()}, "user"))
        return Search(name, factory, feasible)

    @explained
    def optimize(
        self,
        objective: Function | Script | Task,
        n_trials: int | None = None,
        timeout: float | None = None,
        *,
        target: float | None = None,
        max_cost: float | None = None,
        patience: Patience = "auto",
        min_gain: float = 0.0,
        limits: Limits | None = None,
        feasible: Callable[[Params], bool] | None = None,
        editable: Function | Sequence[Function] = (),
        gate: Function | None = None,
        holdout: Function | None = None,
        trial_timeout: float | None = None,
        writable: Paths = (),
        n_jobs: int | None = None,
        devices: Sequence[int | str] = (),
        executor: Any = None,
        pruner: BasePruner | None = None,
        callbacks: Sequence[Callable[[Study, TrialRecord], None]] | None = None,
        new_line: bool = False,
        confine: bool = True,
        progress: bool = True,
    ) -> None:
        """Search until a budget is spent or the metric has reached a plateau.

        `n_trials` and `timeout` count this call, and `max_cost` the whole study.
        """
        if self._loop:
            raise StudyUnavailable("`optimize` is already running on this study.")
        call = Call(
            objective=objective,
            n_trials=n_trials,
            timeout=timeout,
            target=target,
            max_cost=max_cost,
            patience=patience,
            min_gain=min_gain,
            limits=limits,
            editable=editable,
            gate=gate,
            holdout=holdout,
            trial_timeout=trial_timeout,
            writable=writable,
            n_jobs=n_jobs,
            devices=devices,
            executor=executor,
            pruner=pruner,
            new_line=new_line,
            confine=confine,
            progress=progress,
        )
        hooks = [partial(self._call_back, callback) for callback in callbacks or ()]
        with self._writing():
            search = self._search(feasible)
            self._loop = call.loop(self, self._journal, self._repo, search, hooks)
            try:
                call.run(self._loop)
            finally:
                self._loop = self._asking = None

    def _call_back(self, callback: Function, trial: TrialRecord) -> None:
        callback(self, trial.copy())

    def stop(self) -> None:
        """End `optimize` once the running trials have finished."""
        if not self._loop:
            raise InvalidInput("`stop` works only while `optimize` runs, as in a callback.")
        self._loop.halt = Stop("user", "`stop` was called")

    def approve(self, node: Node | int) -> None:
        """Accept a node that is held for review. It wins if it still beats the best."""
        with self._journal.lock, self._writing():
            approve(self._journal, self._repo, node.number if isinstance(node, Node) else node)

    def decline(self, node: Node | int) -> None:
        """Drop a node that is held for review. It is never retried, and the LLM is told."""
        with self._journal.lock, self._writing():
            decline(self._journal, node.number if isinstance(node, Node) else node)

    def enqueue_trial(
        self,
        params: Mapping[str, Any],
        user_attrs: Mapping[str, Any] | None = None,
        skip_if_exists: bool = False,
    ) -> None:
        """Run these values next. Enqueued before the first trial, they are the baseline."""
        values = {name: as_value(value) for name, value in params.items()}
        with self._journal.lock, self._writing():
            state = self._state
            known = chain((e.params for e in state.queue), (t.params for t in state.trials))
            if not (skip_if_exists and any(values.items() <= other.items() for other in known)):
                self._journal.record(ev.Enqueued(values, "user", as_json(dict(user_attrs or {}))))

    def add_trials(self, trials: optuna.Study | Iterable[FrozenTrial]) -> None:
        """Let Optuna's trials guide the optimiser. The best is run again; none is a measurement."""
        with self._journal.lock, self._writing():
            for event in imported(trials, self.direction, self._state.imported):
                self._journal.record(event)
        self._asking = None

    def add_trial(self, trial: FrozenTrial) -> None:
        self.add_trials([trial])

    def ask(self, fixed_distributions: Mapping[str, BaseDistribution] | None = None) -> Trial:
        """A trial to run yourself, and then to `tell`."""
        with self._journal.lock, self._writing():
            self._asking = self._asking or self._search()
            trial = ask(self._journal, self._asking, self.direction)
        self._asked[trial.number] = trial
        for name, distribution in (fixed_distributions or {}).items():
            suggest(trial, name, distribution)
        return trial

    @explained
    def tell(self, trial: Trial | int, values: object = None, state: object = None) -> TrialRecord:
        """Report an asked trial's value. NaN, or Optuna's FAIL state, is a failure."""
        asked = trial if isinstance(trial, Trial) else self._asked.get(trial)
        if asked is None:
            raise InvalidInput(
                f"Trial {trial} is not waiting here. Pass the trial that `ask` gave."
            )
        with self._journal.lock, self._writing():
            record = tell(self._journal, asked, values, state)
        self._asked.pop(asked.number, None)
        return record.copy()

    @property
    def direction(self) -> ev.Direction:
        return cast("ev.Direction", Direction(self._direction or self._state.direction))

    if not TYPE_CHECKING:  # A checker would take every name for a member.

        def __getattr__(self, name: str) -> Any:
            raise missing("A study", name)

        def __iter__(self) -> Any:  # Optuna's plots take what is not their study for a list.
            raise TypeError(f"A study is not iterable: see `trials`. {EXPORT}")

    def __reduce__(self) -> Any:
        raise TypeError(f"A study cannot be pickled, and is saved already. {FOLDER}")

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r}, {len(self._state.trials)} trials)"


def _folder(path: PathLike | None) -> Path:
    if not isinstance(path, str | os.PathLike | None) or "://" in str(path):
        raise InvalidInput(
            f"A study's path must name a folder, not {path!r}. To start from an Optuna study, "
            "pass that to `add_trials`."
        )
    if path is not None:
        return Path(path).expanduser().resolve()
    Path(".hybridsearch").mkdir(exist_ok=True)
    return Path(
        tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=".hybridsearch")
    ).resolve()

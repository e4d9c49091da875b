"""The part of `Study` that only reads."""

from collections.abc import Container
from functools import cache, partial
from pathlib import Path

lazy import optuna
lazy import pandas as pd
lazy from optuna.trial import TrialState

from hybridsearch import events as ev
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.objectives.script import PathLike
from hybridsearch.records import ModelCall, Node, Point, TrialRecord
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params
from hybridsearch.state import State
from hybridsearch.unsupported import explained
lazy from hybridsearch.interop.exporting import export
lazy from hybridsearch.objectives import outputs
lazy from hybridsearch.report import page
lazy from hybridsearch.report.notebook import card, watch
lazy from hybridsearch.report.summary import summary
lazy from hybridsearch.report.tables import trials_dataframe
lazy from hybridsearch.versions import files_of


class StudyView:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal = Journal(path)
        self._repo = cache(partial(Repo, path))

    @property
    def _state(self) -> State:
        return self._journal.state

    @property
    def trials(self) -> list[TrialRecord]:
        return self.get_trials()

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[TrialRecord]:
        found = [trial for trial in self._state.trials if states is None or trial.state in states]
        return [trial.copy() for trial in found] if deepcopy else found

    @property
    def nodes(self) -> list[Node]:
        return list(self._state.nodes)

    @property
    def model_calls(self) -> list[ModelCall]:
        return list(self._state.calls)

    @property
    def cost(self) -> float:
        """Dollars spent on model calls with a known price."""
        return self._state.cost

    @property
    def stop_reason(self) -> ev.StopReason | None:
        stopped = self._state.stopped
        return stopped.reason if stopped else None

    @property
    def _best(self) -> Point:
        if not self._state.measured:
            raise InvalidInput(f"The study in {self.path} has no measured trial yet.")
        return self._state.line.best

    @property
    def best_value(self) -> float:
        """With a noisy metric, the mean of the best point's fresh runs."""
        return self._best.value

    @property
    def best_params(self) -> Params:
        return dict(self._best.params)

    @property
    def best_trial(self) -> TrialRecord:
        """The best point's most typical run."""
        best = self._best
        return min(best.runs, key=lambda run: abs((run.value or 0.0) - best.value)).copy()

    @property
    def best_node(self) -> Node:
        return self._best.node

    @property
    def best_files(self) -> Files:
        """The text of each edited or tuned file, with the best values written in."""
        return files_of(self._repo(), self._best) if self._best.node.code.paths else {}

    @property
    def best_functions(self) -> dict[str, str]:
        """The source of each editable function, by name."""
        return {path.removesuffix(".py"): text for path, text in self.best_files.items()}

    @property
    def best_outputs(self) -> Path | None:
        """The folder with the winner's `outputs`."""
        return outputs.of_winner(self.path, self._best.node.line)

    def summary(self) -> str:
        return summary(self._state)

    @explained
    def trials_dataframe(self) -> pd.DataFrame:
        return trials_dataframe(self._state)

    def report(self, path: PathLike | None = None) -> Path:
        """Write the morning report, by default into the study's folder, and return its path."""
        file = page.destination(self.path, path)
        page.write(self._state, self.path, file)
        return file

    def watch(self, timeout: float | None = None) -> None:
        """Show the study while another process runs it, until that run ends."""
        watch(self._journal, timeout)

    def _repr_html_(self) -> str:
        return card(self._state)

    def to_optuna(
        self,
        storage: PathLike | optuna.storages.BaseStorage | None = None,
        study_name: str | None = None,
    ) -> optuna.Study:
        """The present line as an Optuna study: in memory, or in a storage, URL or SQLite file."""
        return export(self._state, self.path, storage, study_name)

"""A set of questions as a study's objective."""

import traceback
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat
from hybridsearch.features.answers import Array
from hybridsearch.features.proposer import Proposer
from hybridsearch.features.questions import Question, from_files, to_files
from hybridsearch.features.rows import FOLDS, Rows
from hybridsearch.features.scorer import Scorer
from hybridsearch.objectives.project_terms import platform_terms
from hybridsearch.objectives.protocol import Job, Objective, Result, Task
from hybridsearch.repo import Files, Repo
from hybridsearch.space import Params, Space
from hybridsearch.study import Study


class QuestionObjective(Task):
    """Questions are data, so a trial runs in this process, unconfined and with no time limit."""

    root: Path | None = None
    timeout: float | None = None
    inline = True
    has_secrets = False
    editable: tuple[str, ...] = ("*.json",)
    conventions = ""

    def __init__(
        self,
        study: Study,
        scorer: Scorer,
        test: Rows,
        start: Sequence[Question],
        proposer: Proposer,
    ) -> None:
        self._study, self._scorer, self._test, self._proposer = study, scorer, test, proposer
        self.metric, self.folder = scorer.learner.metric, study.path
        self.holdout = test.digest() if test.texts else ""
        self.files = to_files(start)

    def open(self, repo: Repo) -> Objective:
        self._repo = repo
        return self

    def contract(self) -> dict[str, str]:
        scorer, llm = self._scorer, self._study.llm
        return {
            "question generator": llm.name if llm else "none",
            "decision model": scorer.answers.version,
            "metric": f"{self.metric} in {FOLDS} folds",
            "data in the development rows": scorer.rows.digest(),
            "data in the test rows": self._test.digest(),
            "package scikit-learn": version("scikit-learn"),
            **scorer.learner.terms(),
            **platform_terms(),
        }

    def run(self, job: Job) -> Result:
        scorer, files = self._scorer, self._repo.texts(job.code.commit, job.code.paths)
        questions, space = from_files(files), self.space(files)
        params = {name: job.proposal.value(name, range_) for name, range_ in space.items()}
        seed, testing = job.proposal.seed, job.holdout_of is not None
        # A decision model's outage says nothing about the questions, so it ends the call.
        scorer.answered(questions)
        unseen = scorer.answers(self._test.texts, questions) if testing else []
        try:
            if testing:
                value = self._held_out(questions, unseen, params)
            else:
                value = scorer.loss(questions, params, seed)
        except Exception as error:  # noqa: BLE001 - The learner is the user's.
            return Result("failed", None, traceback.format_exc(), params, space, exception=error)
        return Result("measured", value, None, params, space, {"questions": float(len(questions))})

    def _held_out(self, questions: list[Question], unseen: list[Array], params: Params) -> float:
        scorer, learner = self._scorer, self._scorer.learner
        model = learner.fit(scorer.answered(questions), scorer.rows, params)
        predict = model.predict_proba if learner.classifies else model.predict
        return learner.loss(self._test, predict(learner.encode(unseen, len(self._test.texts))))

    def converse(self, chat: Chat, meter: Meter, step: Step) -> Advice:
        if step.brief.failure:
            return Advice("", None, "the learner failed, which other words would not mend.")
        # With one slot the model takes turns with the trials, so the study stands still.
        study = self._study
        tried = [
            question
            for node in study.best_node.line.nodes
            for question in from_files(self._repo.texts(node.commit, node.code.paths))
        ]
        return self._proposer(chat, meter, step, study.best_params, list(dict.fromkeys(tried)))

    def snapshot(self, ref: str) -> str:
        return self._repo.commit_texts(None, self.files, "Baseline", ref)

    def space(self, files: Files) -> Space:
        return dict(self._scorer.learner.space) if files else {}

    def may_edit(self, path: str) -> bool:
        return path.endswith(".json")

    def with_values(self, files: Files, params: Params) -> Files:
        return files

    def without_values(self, files: Files) -> Files:
        return {"questions.txt": "".join(sorted(files.values()))}

    def own_changes(self) -> dict[str, str]:
        return {}

    def context(self) -> Files:
        return {}

    def unseen(self) -> tuple[Path, ...]:
        return ()

    def prepare(self, snapshot: str) -> None:
        """A trial needs nothing on disk."""

    def populate(self, folder: Path) -> None:
        """No agent takes part."""

    def close(self) -> None:
        """No run outlives `run`."""

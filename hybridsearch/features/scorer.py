"""Scoring a set of questions on the development rows, which are all that it is given."""

from collections.abc import Sequence

from hybridsearch.features.answers import Answers, Array
from hybridsearch.features.learner import Learner
from hybridsearch.features.questions import Question
from hybridsearch.features.rows import Rows
from hybridsearch.space import Params


class Scorer:
    def __init__(self, rows: Rows, answers: Answers, learner: Learner) -> None:
        self.rows, self.answers, self.learner = rows, answers, learner
        self._known: dict[Question, Array] = {}

    def answered(self, questions: Sequence[Question]) -> list[Array]:
        """Most trials only tune the learner, and should not wait for the cache's file."""
        if new := [question for question in questions if question not in self._known]:
            self._known.update(zip(new, self.answers(self.rows.texts, new), strict=True))
        return [self._known[question] for question in questions]

    def predictions(self, questions: Sequence[Question], params: Params, seed: int) -> Array:
        return self.learner.out_of_fold(self.answered(questions), self.rows, params, seed)

    def loss(self, questions: Sequence[Question], params: Params, seed: int) -> float:
        return self.learner.loss(self.rows, self.predictions(questions, params, seed))

    def adds(self, questions: Sequence[Question], params: Params) -> dict[Question, float]:
        """How far the loss rises without each question, on the same folds. The most first."""
        whole = self.loss(questions, params, 0)
        rises = {
            question: self.loss([q for q in questions if q != question], params, 0) - whole
            for question in questions
        }
        return dict(sorted(rises.items(), key=lambda item: -item[1]))

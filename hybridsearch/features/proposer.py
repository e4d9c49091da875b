"""One LLM step: from the worst errors to another set of questions."""

from collections.abc import Sequence

from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat
from hybridsearch.features import dialogue, small_dialogue
from hybridsearch.features.dialogue import Situation
from hybridsearch.features.misses import worst
from hybridsearch.features.questions import Question, from_files, to_files
from hybridsearch.features.scorer import Scorer
from hybridsearch.space import Params


class Proposer:
    def __init__(self, scorer: Scorer, description: str, classes: Sequence[str]) -> None:
        self._scorer, self._description, self._classes = scorer, description, classes
        self._adds: dict[str, dict[Question, float]] = {}

    def __call__(
        self, chat: Chat, meter: Meter, step: Step, params: Params, tried: list[Question]
    ) -> Advice:
        scorer, before = self._scorer, from_files(step.review.before)
        way = small_dialogue if chat.small else dialogue
        # Siblings have one parent, and this takes a cross-validation for each of its questions.
        if (key := repr((before, params))) not in self._adds:
            self._adds = {key: scorer.adds(before, params)}
        predictions = scorer.predictions(before, params, step.seed)
        misses = worst(scorer.rows, predictions, self._classes, way.TEXTS, step.seed)
        if not misses:
            return Advice("", None, "No text is predicted wrongly.")
        situation = Situation(self._description, self._adds[key], tried, misses)
        try:
            reason, after = way.propose(chat, meter, step, situation)
            changes = [f"Add: {question}" for question in after if question not in before]
            changes += [f"Drop: {question}" for question in before if question not in after]
            return Advice(" ".join([*changes, reason]).strip(), step.review(to_files(after)))
        except Unusable as error:
            return Advice("", None, str(error))

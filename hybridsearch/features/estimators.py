"""The scikit-learn estimators that people use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import platformdirs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hybridsearch.advisor.models import Agent, Model
from hybridsearch.errors import ContractChanged, InvalidInput
from hybridsearch.features import rows
from hybridsearch.features.answers import Answers, Array, DecisionModel
from hybridsearch.features.learner import choose
from hybridsearch.features.nli import DEFAULT_NLI, NLI
from hybridsearch.features.objective import QuestionObjective
from hybridsearch.features.proposer import Proposer
from hybridsearch.features.questions import Question, questions_of
from hybridsearch.features.scorer import Scorer
from hybridsearch.features.typesafe import TypeSafe
from hybridsearch.objectives.script import PathLike
from hybridsearch.policy.plateau import Patience
from hybridsearch.records import TrialRecord
from hybridsearch.space import Space
from hybridsearch.study import Study

#: A gain counts from this share of the loss without questions. New folds confirm a smaller one
#: too, but they have the same rows, and each question is paid for in every later prediction.
LEAST_GAIN = 0.003
MAX_DESCRIPTION = 1000


class _Semantic(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """See docs/features.md. `description` completes "We want to predict ..."."""

    def __init__(
        self,
        description: str = "a value for each text",
        *,
        llm: str | Model | None = "local",
        decision_model: str | DecisionModel = DEFAULT_NLI,
        questions: Sequence[str | Question] = (),
        learner: Any = None,
        space: Space | None = None,
        encoding: str = "log-odds",
        test_size: float = 0.2,
        path: PathLike | None = None,
        cache: PathLike | None = None,
        optimizer: Any = None,
        seed: int = 0,
        n_trials: int | None = None,
        timeout: float | None = None,
        max_cost: float | None = None,
        patience: Patience = 12,
        min_gain: float | None = None,
        new_line: bool = False,
        progress: bool = True,
    ) -> None:
        self.description, self.llm, self.decision_model = description, llm, decision_model
        self.questions, self.learner, self.space = questions, learner, space
        self.encoding, self.test_size, self.path, self.cache = encoding, test_size, path, cache
        self.optimizer, self.seed, self.n_trials, self.timeout = optimizer, seed, n_trials, timeout
        self.max_cost, self.patience, self.min_gain = max_cost, patience, min_gain
        self.new_line, self.progress = new_line, progress

    def fit(self, X: Any, y: Any, groups: Any = None, test: Any = None) -> Self:
        """Run the study, or carry on with it. `test` marks the test rows, in place of a draw."""
        self._check_budget()
        texts, start = rows.read_texts(X), self._start()
        target, classes = self._target(rows.complete(y, "y", len(texts)))
        development, held = rows.split(texts, target, groups, test, self.test_size, self.seed)
        rows.check_classes(development, classes)
        learner = choose(
            self.learner, self.space, self.encoding, development, classifies=bool(classes)
        )
        scorer = Scorer(development, self._answers(), learner)
        study = Study(self.path, llm=self.llm, optimizer=self.optimizer, seed=self.seed)
        proposer = Proposer(scorer, self.description, classes)
        least = LEAST_GAIN * scorer.loss([], {}, 0) if self.min_gain is None else self.min_gain
        study.optimize(
            QuestionObjective(study, scorer, held, start, proposer), self.n_trials, self.timeout,
            max_cost=self.max_cost, patience=self.patience, min_gain=least, callbacks=[_release],
            new_line=self.new_line, confine=False, progress=self.progress,
        )  # fmt: skip
        params = study.best_params
        adds = scorer.adds(questions_of(study, study.best_node), params)
        self.questions_, self.table_ = list(adds), _table(study, scorer, adds)
        self.model_ = learner.fit(scorer.answered(self.questions_), development, params)
        self.path_, self.params_, self.version_ = study.path, params, scorer.answers.version
        self.development_loss_, self.test_loss_ = study.best_value, _test_loss(study)
        self._learner = learner
        return self

    def _target(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        raise NotImplementedError

    def _start(self) -> list[Question]:
        if isinstance(self.llm, Agent):
            raise InvalidInput("An hs.Agent only edits code. Name a chat model as `llm`.")
        if not (isinstance(self.description, str) and len(self.description) <= MAX_DESCRIPTION):
            raise InvalidInput(
                f"`description` must be a text of at most {MAX_DESCRIPTION} characters."
            )
        if isinstance(self.questions, str | Question):
            raise InvalidInput("`questions` must be a list.")
        if not (self.llm or len(self.questions)):
            raise InvalidInput("There is nothing to ask. Set `llm`, or pass `questions`.")
        return [q if isinstance(q, Question) else Question(q) for q in self.questions]

    def _decider(self) -> DecisionModel:
        model = self.decision_model
        if isinstance(model, str):
            name = model.removeprefix("typesafe:")
            model = NLI(name) if name == model else TypeSafe(name)
        if not isinstance(model, DecisionModel):
            raise InvalidInput(f"`decision_model` must be a name or a DecisionModel: {model!r:.60}")
        return model

    def _check_budget(self) -> None:
        if not isinstance(self._decider(), TypeSafe):
            return
        if self.max_cost is not None:
            raise InvalidInput("max_cost cannot be enforced for TypeSafe. Use n_trials or timeout.")
        if self.llm and self.n_trials is None and self.timeout is None:
            raise InvalidInput("TypeSafe's answers cost money, so set n_trials or timeout.")

    def _answers(self) -> Answers:
        cache = self.cache or platformdirs.user_cache_path("hybridsearch") / "answers.sqlite"
        return Answers(self._decider(), Path(cache).expanduser(), progress=self.progress)

    @property
    def study_(self) -> Study:
        """Opened anew, so that the estimator can be pickled."""
        check_is_fitted(self)
        if not self.path_.exists():
            raise AttributeError(f"The study's folder, {self.path_}, is not on this machine.")
        return Study(self.path_)

    def _encoded(self, X: Any) -> Array:
        check_is_fitted(self)
        texts, answers = rows.read_texts(X), self._answers()
        if answers.version != self.version_:
            raise ContractChanged(
                f"This was fitted on the answers of {self.version_}, and the decision model is "
                f"now {answers.version}. Name the earlier one, or fit again."
            )
        return self._learner.encode(answers(texts, self.questions_), len(texts))

    def transform(self, X: Any) -> Array:
        """The encoded answers, in the order of `questions_`."""
        encoded = self._encoded(X)
        filled: Array = self.model_["fill"].transform(encoded)
        return filled if self.questions_ else filled[:, :0]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        return np.array(
            [name for q in self.questions_ for name in self._learner.columns(q)], object
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model gets passed around, and needs no key to predict."""
        state = dict(super().__getstate__())
        if isinstance(self.llm, Model) and self.__sklearn_is_fitted__():
            state["llm"] = replace(self.llm, api_key=None)
        return state


class SemanticRegressor(RegressorMixin, _Semantic):  # type: ignore[misc]
    """Predicts a number from a text, through questions that it finds. The loss is the RMSE."""

    def _target(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        numbers = pd.to_numeric(y, errors="coerce").astype(float)
        if len(bad := np.flatnonzero(~np.isfinite(numbers))):
            raise InvalidInput(
                f"Row {bad[0]} of `y` is not a finite number: {y[bad[0]]!s:.60}. For classes, use "
                "SemanticClassifier."
            )
        return numbers, []

    def predict(self, X: Any) -> Array:
        encoded = self._encoded(X)
        return np.asarray(self.model_.predict(encoded))


class SemanticClassifier(ClassifierMixin, _Semantic):  # type: ignore[misc]
    """Predicts a class from a text, through questions that it finds. The loss is the log loss."""

    def _target(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        positions, self.classes_ = pd.factorize(y, sort=True)
        return positions, list(map(str, self.classes_))

    def predict_proba(self, X: Any) -> Array:
        encoded = self._encoded(X)
        return np.asarray(self.model_.predict_proba(encoded))

    def predict(self, X: Any) -> NDArray[Any]:
        positions = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[positions])


def _release(study: Study, _: TrialRecord) -> None:
    """Holds are for code that may game its scorer. A question can only happen to read like it."""
    for node in study.best_node.line.nodes:
        if node.held:
            study.approve(node)


def _test_loss(study: Study) -> float | None:
    best = study.best_node.line.best.number
    tests = (t.value for t in reversed(study.trials) if (t.purpose, t.repeats) == ("holdout", best))
    return next(tests, None)


def _table(study: Study, scorer: Scorer, adds: dict[Question, float]) -> pd.DataFrame:
    lineage, blind = study.best_node.lineage, scorer.loss([], {}, 0)
    since = {q: node.number for node in reversed(lineage) for q in questions_of(study, node)}
    table = [
        (str(q), q.kind, rise, blind - scorer.loss([q], study.best_params, 0), since[q])
        for q, rise in adds.items()
    ]
    return pd.DataFrame(table, columns=["question", "kind", "adds", "alone", "node"])

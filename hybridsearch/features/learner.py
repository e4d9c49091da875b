"""From answers to predictions: the encoding, the learner, and its errors out of fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from hybridsearch.errors import InvalidInput
from hybridsearch.features.answers import Array
from hybridsearch.features.questions import Question
from hybridsearch.features.rows import FOLDS, Rows
from hybridsearch.space import Choice, Float, Int, Params, Space

#: Added to a probability, so that a model's certainty has finite odds.
FLOOR = 1e-4
#: The default learner's kernel is approximated from this many rows, which keeps its cost linear.
LANDMARKS = 200


def _log_odds(probabilities: Array) -> Array:
    """Probabilities crowd at 0 and 1, where their logarithms still tell them apart."""
    logs = np.log(probabilities + FLOOR)
    if logs.shape[1] == 2:
        return logs[:, :1] - logs[:, 1:]
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


ENCODINGS: dict[str, Callable[[Array], Array]] = {"log-odds": _log_odds, "probability": np.asarray}


@dataclass(frozen=True)
class Learner:
    estimator: Any
    space: Space
    encoding: str

    def __post_init__(self) -> None:
        if self.encoding not in ENCODINGS:
            raise InvalidInput(f"`encoding` is one of {list(ENCODINGS)}, not {self.encoding!r}.")
        for name, range_ in self.space.items():
            if name not in self.estimator.get_params():
                raise InvalidInput(f"`space` names {name!r}, which the learner does not have.")
            if not isinstance(range_, Float | Int | Choice):
                raise InvalidInput(f"`space` needs hs.Float, hs.Int or hs.Choice for {name!r}.")

    @property
    def classifies(self) -> bool:
        return bool(is_classifier(self.estimator))

    @property
    def metric(self) -> str:
        return "log_loss" if self.classifies else "rmse"

    def terms(self) -> dict[str, str]:
        ranges = ", ".join(f"{name} in {range_}" for name, range_ in sorted(self.space.items()))
        # The digest covers what a long `repr` leaves out.
        name = f"{type(self.estimator).__name__} {joblib.hash(clone(self.estimator))[:8]}"
        return {"learner": name, "learner's space": ranges, "encoding": self.encoding}

    def encode(self, answers: Sequence[Array], rows: int) -> Array:
        """Without questions there is one constant column, since scikit-learn needs one."""
        return np.hstack([ENCODINGS[self.encoding](a) for a in answers] or [np.zeros((rows, 1))])

    def columns(self, question: Question) -> list[str]:
        width = ENCODINGS[self.encoding](np.ones((1, len(question.outcomes)))).shape[1]
        return [f"{question}: {outcome}" for outcome in question.outcomes[:width]]

    def model(self, params: Params, seed: int, *, blind: bool) -> Pipeline:
        """An empty text gets the average answers. A `blind` model has no questions to go by."""
        if blind:
            last = DummyClassifier() if self.classifies else DummyRegressor()
        else:
            unseeded = [
                name
                for name, value in self.estimator.get_params().items()
                if name.endswith("random_state") and value is None
            ]
            last = clone(self.estimator).set_params(**dict.fromkeys(unseeded, seed) | params)
        fill = SimpleImputer(keep_empty_features=True)
        return Pipeline([("fill", fill), ("scale", StandardScaler()), ("learn", last)])

    def fit(self, answers: Sequence[Array], rows: Rows, params: Params) -> Pipeline:
        model = self.model(params, 0, blind=not answers)
        return model.fit(self.encode(answers, len(rows.texts)), rows.target)

    def out_of_fold(self, answers: Sequence[Array], rows: Rows, params: Params, seed: int) -> Array:
        folds = StratifiedGroupKFold if self.classifies else GroupKFold
        predictions: Array = cross_val_predict(
            self.model(params, seed, blind=not answers),
            self.encode(answers, len(rows.texts)),
            rows.target,
            groups=rows.groups,
            cv=folds(FOLDS, shuffle=True, random_state=seed),
            method="predict_proba" if self.classifies else "predict",
        )
        return predictions

    def loss(self, rows: Rows, predictions: Array) -> float:
        if self.classifies:
            return float(log_loss(rows.target, predictions, labels=range(predictions.shape[1])))
        return float(root_mean_squared_error(rows.target, predictions))


def choose(
    estimator: Any, space: Space | None, encoding: str, rows: Rows, *, classifies: bool
) -> Learner:
    """The user's learner, or else a smooth one: an RBF kernel under a linear model."""
    if estimator is not None:
        suits = hasattr(estimator, "predict_proba" if classifies else "predict")
        if not (suits and is_classifier(estimator) == classifies):
            kind = "classifier with `predict_proba`" if classifies else "regressor"
            raise InvalidInput(f"`learner` must be a scikit-learn {kind}, not {estimator!r:.80}.")
        return Learner(estimator, space or {}, encoding)
    ranges: Space = {"kernel__gamma": Float(0.01, 3, log=True, default=0.2)}
    if classifies:
        linear = LogisticRegression(max_iter=1000)
        ranges["linear__alpha"] = Float(0.001, 10, log=True, default=0.1)
    else:
        linear = Ridge()
        ranges["linear__alpha"] = Float(0.001, 30, log=True, default=0.3)
    fewest = len(rows.texts) - int(np.bincount(rows.groups).max())
    kernel = Nystroem(n_components=min(LANDMARKS, max(fewest // 2, 1)), random_state=0)
    steps = [("mean", FunctionTransformer(_per_column)), ("kernel", kernel), ("linear", linear)]
    return Learner(Pipeline(steps), ranges if space is None else space, encoding)


def _per_column(features: Array) -> Array:
    """Distances become means over the columns, so that a tuned width survives a new question."""
    return np.asarray(features / np.sqrt(features.shape[1]))

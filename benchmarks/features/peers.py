"""What the questions have to beat. Both peers learn from the same development rows."""

from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline

from hybridsearch.features import NLI, Question
from hybridsearch.features.answers import Answers

#: The target itself as a rubric. The study never sees it.
DIRECT = Question(
    "The sentiment of this review is ___.",
    ["very negative", "negative", "neutral", "positive", "very positive"],
    graded=True,
)


def bag_of_words(development: pd.DataFrame, texts: pd.Series) -> Any:
    """TF-IDF and ridge, tuned in grouped cross-validation."""
    model = Pipeline([("words", TfidfVectorizer(sublinear_tf=True)), ("ridge", Ridge())])
    grid = {"words__ngram_range": [(1, 1), (1, 2)], "ridge__alpha": [0.1, 0.3, 1, 3]}
    search = GridSearchCV(model, grid, cv=GroupKFold(5), scoring="neg_root_mean_squared_error")
    search.fit(development["text"], development["rating"], groups=development["review"])
    return search.predict(texts)


def direct_score(development: pd.DataFrame, texts: pd.Series, cache: Path) -> Any:
    """The rubric's expected value, with the worth of each level fitted rather than assumed."""
    answers = Answers(NLI(), cache, progress=True)
    known, unknown = (answers(list(some), [DIRECT])[0] for some in (development["text"], texts))
    return LinearRegression().fit(known, development["rating"]).predict(unknown)

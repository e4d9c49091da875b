"""Semantic features: a study finds the questions about a text whose answers predict a target."""

from hybridsearch.features.answers import DecisionModel
from hybridsearch.features.estimators import SemanticClassifier, SemanticRegressor
from hybridsearch.features.nli import NLI
from hybridsearch.features.questions import Question, questions_of
from hybridsearch.features.typesafe import TypeSafe

__all__ = [
    "NLI",
    "DecisionModel",
    "Question",
    "SemanticClassifier",
    "SemanticRegressor",
    "TypeSafe",
    "questions_of",
]

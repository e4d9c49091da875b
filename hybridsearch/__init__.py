"""Improve a program against one number: an optimiser tunes it, and an LLM edits it."""

from hybridsearch.advisor.models import Agent, Model
from hybridsearch.errors import (
    BaselineFailed,
    ContractChanged,
    HybridSearchError,
    Infeasible,
    InvalidInput,
    StudyUnavailable,
)
from hybridsearch.objectives.script import Script
from hybridsearch.space import Choice, Float, Int
from hybridsearch.study import Study
from hybridsearch.trial import Trial

__all__ = [
    "Agent",
    "BaselineFailed",
    "Choice",
    "ContractChanged",
    "Float",
    "HybridSearchError",
    "Infeasible",
    "Int",
    "InvalidInput",
    "Model",
    "Script",
    "Study",
    "StudyUnavailable",
    "Trial",
]

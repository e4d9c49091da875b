"""Improve a program against one number: an optimiser tunes it, and an LLM edits it."""

from typing import TYPE_CHECKING

from hybridsearch import visualization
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
from hybridsearch.unsupported import missing
lazy from hybridsearch.interop.sampler import AutoSampler

if not TYPE_CHECKING:

    def __getattr__(name):
        raise missing("hybridsearch", name)


__all__ = [
    "Agent",
    "AutoSampler",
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
    "visualization",
]

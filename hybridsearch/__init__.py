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

if TYPE_CHECKING:
    from hybridsearch.interop.sampler import AutoSampler
else:

    def __getattr__(name):
        if name != "AutoSampler":
            raise missing("hybridsearch", name)
        from hybridsearch.interop.sampler import AutoSampler  # It imports Optuna.

        return AutoSampler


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

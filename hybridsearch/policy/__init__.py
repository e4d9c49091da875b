"""The rules of a study, as pure functions of its state."""

from hybridsearch.policy.agenda import decide, first_trial, next_trial

__all__ = ["decide", "first_trial", "next_trial"]

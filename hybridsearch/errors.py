"""The exceptions that users meet."""


class HybridSearchError(Exception):
    """Base class of the errors whose message says all there is to say."""


class InvalidInput(HybridSearchError, ValueError):
    """A setting, a file or a returned value cannot be used."""


class ContractChanged(HybridSearchError):
    """New runs would not be comparable with the recorded ones."""


class BaselineFailed(HybridSearchError, RuntimeError):
    """The user's own code gave no measurement at the user's own values."""


class StudyUnavailable(HybridSearchError):
    """The study's folder is damaged, in use, or cannot be written."""


class Infeasible(Exception):
    """Raised by an objective to say that these parameters cannot work."""

"""What to say to somebody who reaches for a part of Optuna that is not here."""

import functools
from collections.abc import Callable

from hybridsearch.errors import InvalidInput

ONE_OBJECTIVE = (
    "hybridsearch improves one number. Return that one, and bound the others with "
    'trial.set_user_attr("size", size) and optimize(..., limits=["size <= 100"]).'
)
FOLDER = 'A study is a folder: hs.Study("runs/name") creates it, or opens it to carry on.'
EXPORT = "For Optuna's plots, importances and tools, pass them study.to_optuna()."
LIMITS = 'Use trial.set_user_attr("size", size) and optimize(..., limits=["size <= 100"]).'

_ADVICE = {
    name: advice
    for names, advice in {
        "directions best_trials": f"{ONE_OBJECTIVE} {EXPORT}",
        "_is_multi_objective _storage _study_id _validate metric_names": EXPORT,
        "create_study load_study storage study_name load_if_exists": FOLDER,
        "sampler": "Pass a sampler as hs.Study(optimizer=...).",
        "pruner": "Pass a pruner to `optimize`.",
        "catch": "Every exception after the baseline marks its point infeasible. Leave it out.",
        "gc_after_trial": "Pass callbacks=[lambda study, trial: gc.collect()].",
        "show_progress_bar": "Progress is shown unless progress=False.",
        "skip_if_finished": "Tell each trial once.",
        "set_user_attr user_attrs system_attrs": "Attributes are kept on trials: set_user_attr.",
        "TrialPruned samplers pruners": "Import it from optuna: it works here.",
        "set_metric_names": "A callable's metric is named `value`.",
        "set_constraint constraints": LIMITS,
        "datetime_start datetime_complete duration": "A record has `started` and `seconds`.",
        "distributions last_step": EXPORT,
        "attrs multi_index": "The table has every column. Select from it with pandas.",
    }.items()
    for name in names.split()
}


def missing(owner: str, name: str) -> AttributeError:
    advice = f", though Optuna's has. {_ADVICE[name]}" if name in _ADVICE else "."
    return AttributeError(f"{owner} has no `{name}`{advice}")


def explained[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Answer a keyword that only Optuna takes with what to do instead."""
    code = function.__code__
    foreign = _ADVICE.keys() - code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        for name in keywords:
            if name in foreign:
                raise InvalidInput(f"`{name}` is Optuna's, and not taken here. {_ADVICE[name]}")
        return function(*arguments, **keywords)

    return checked

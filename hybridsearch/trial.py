"""The object that an objective function is called with."""

import datetime
import math
import operator
import os
import random
import warnings
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from hybridsearch.errors import InvalidInput
from hybridsearch.space import (
    MAX_PARAMETERS,
    Choice,
    Float,
    Int,
    Params,
    Range,
    Space,
    Value,
    as_value,
    with_default,
)
from hybridsearch.unsupported import ONE_OBJECTIVE, missing

#: The most intermediate values that a trial keeps.
MAX_STEPS = 10_000

#: Takes a step and the value there, and says whether to prune the run.
type Judge = Callable[[int, float], bool]

_NO_DEFAULT: Any = sentinel("_NO_DEFAULT")


@dataclass(frozen=True)
class Proposal:
    """The values meant for a trial. An objective reveals its ranges only while it runs."""

    number: int
    seed: int
    params: Params
    #: A value that turns out to be missing or out of range is drawn at random.
    sampled: bool = False
    #: A person asked for exactly these, so one that is out of range is an error.
    insisted: tuple[str, ...] = ()
    #: Tells apart the trials that share a seed.
    draw: int = 0
    #: The user attributes that it was enqueued with.
    attrs: dict[str, Any] = field(default_factory=dict)

    def value(self, name: str, range_: Range) -> Value:
        if name not in self.params:
            if not self.sampled or (self.params and range_.default is not None):
                return range_.start
        elif self.params[name] in range_ or not (self.sampled or name in self.insisted):
            return range_.nearest(self.params[name])
        elif name in self.insisted:
            raise InvalidInput(
                f"The enqueued value {self.params[name]!r} of {name!r} is not one of {range_}."
            )
        return range_.from_unit(random.Random(f"{self.seed} {self.draw} {name}").random())


def as_number(value: object, source: str = "The objective") -> float:
    """Accepts what holds one number: NumPy scalars, and arrays and tensors of one element."""
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    single = math.prod(getattr(value, "shape", ())) == 1
    plain = value.item() if single and hasattr(value, "item") else value
    if not single or isinstance(plain, str | bytes) or not hasattr(plain, "__float__"):
        hint = " Is a `return` missing?" if value is None else ""
        if isinstance(value, list | tuple) and len(value) > 1:
            hint = f" {ONE_OBJECTIVE}"
        raise InvalidInput(f"{source} must return one number, not {value!r:.200}.{hint}")
    return float(plain)


def as_json(value: Any) -> Any:
    """What the journal records for a user attribute."""
    if type(value).__module__.startswith("pandas") and hasattr(value, "items"):
        labels = getattr(value, "columns", value.index)
        if labels.is_unique and (value.ndim > 1 or not hasattr(labels, "start")):
            value = dict(value.items())
        else:
            value = value.to_numpy()
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item) for key, item in value.items()}
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, list | tuple | Set | range):
        return [as_json(item) for item in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    plain = as_value(str(value) if isinstance(value, os.PathLike | datetime.date) else value)
    return plain.encode(errors="replace").decode() if isinstance(plain, str) else plain


class Trial:
    """Optuna's trial, with a `default=` for each parameter and a `seed` for the run."""

    def __init__(self, proposal: Proposal, study: Any = None, judge: Judge | None = None) -> None:
        self._proposal, self._judge, self._behind = proposal, judge, False
        self.intermediate_values: dict[int, float] = {}
        self.study = study
        self.number = proposal.number
        self.seed = proposal.seed
        self.value: float | None = None
        self.user_attrs: dict[str, Any] = as_json(proposal.attrs)
        self.distributions: Space = {}
        #: The parameters as the journal records them.
        self.recorded: Params = {}
        self._params: dict[str, Any] = {}
        #: For a gate and a hold-out, `params` also has the values that have not been asked for.
        self.looks_ahead = False

    @property
    def params(self) -> dict[str, Any]:
        return (self._proposal.params if self.looks_ahead else {}) | self._params

    def _suggest(self, name: str, make: Callable[[], Range]) -> Any:
        if name in self._params:
            return self._params[name]
        if not isinstance(name, str):
            raise InvalidInput(f"A parameter's name must be a string, not {name!r}.")
        if len(self._params) >= MAX_PARAMETERS:
            raise InvalidInput(f"A trial can have at most {MAX_PARAMETERS} parameters.")
        try:
            range_ = make()
        except InvalidInput as error:
            raise InvalidInput(f"Parameter {name!r}: {error}") from None
        value = self._proposal.value(name, range_)
        self.distributions[name] = range_
        self.recorded[name] = self._params[name] = value
        return value

    def suggest_float(
        self,
        name: str,
        low: float,
        high: float,
        *,
        step: float | None = None,
        log: bool = False,
        default: float | None = None,
    ) -> float:
        return float(self._suggest(name, lambda: Float(low, high, bool(log), step, default)))

    def suggest_int(
        self,
        name: str,
        low: int,
        high: int,
        step: int = 1,
        log: bool = False,
        *,
        default: int | None = None,
    ) -> int:
        return int(self._suggest(name, lambda: Int(low, high, bool(log), step, default=default)))

    def suggest_categorical[T](
        self, name: str, choices: Sequence[T], *, default: T = _NO_DEFAULT
    ) -> T:
        if name not in self._params:
            listed = choices if isinstance(choices, str | set) else list(choices)
            labels = _labels(listed)

            def make() -> Range:
                range_ = Choice(listed if isinstance(listed, str | set) else labels)  # type: ignore[arg-type]
                if default is _NO_DEFAULT:
                    return range_
                same = (label for c, label in zip(listed, labels, strict=True) if c is default)
                return with_default(range_, next(same, as_value(default)))

            label = self._suggest(name, make)
            self._params[name] = list(listed)[Choice(labels).index(label) or 0]
        chosen: T = self._params[name]
        return chosen

    def suggest_uniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> float:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> float:
        return self.suggest_float(name, low, high, step=q)

    def set_user_attr(self, key: str, value: Any) -> None:
        """Record a value with the trial. Numbers are also secondary metrics."""
        self.user_attrs[key] = value
        if hasattr(value, "predict") or hasattr(value, "state_dict"):
            _warn_of_model(key)

    def report(self, value: float, step: int) -> None:
        """Record an intermediate value for the pruner. As in Optuna, a step's first one counts."""
        if not (hasattr(step, "__index__") and 0 <= (step := operator.index(step)) < 2**63):
            raise InvalidInput(f"`step` must be a whole number of at least 0, not {step!r}.")
        value = as_number(value, "`report` needs a value: the objective")
        if step not in self.intermediate_values and len(self.intermediate_values) < MAX_STEPS:
            self.intermediate_values[step] = value
            self._behind = bool(self._judge and self._judge(step, value))

    def should_prune(self) -> bool:
        """Whether the pruner would end the trial at its last report. Without one, False."""
        return self._behind

    if not TYPE_CHECKING:  # A checker would take every name for a member.

        def __getattr__(self, name):
            raise missing("A trial", name)


@cache
def _warn_of_model(key: str) -> None:
    warnings.warn(
        f"The user attribute {key!r} is a model, and a study records only its name. Save it to a "
        "file that is named after `trial.number`.",
        stacklevel=3,
    )


def _labels(choices: Any) -> list[Value]:
    """Distinct objects can have one name, as lambdas do; their position tells them apart."""
    labels: list[Value] = []
    for position, choice in enumerate(choices):
        label = as_value(choice)
        clash = isinstance(label, str) and not isinstance(choice, str) and label in labels
        labels.append(f"{label} #{position}" if clash else label)
    return labels

"""Parameter ranges, and their mapping to the unit interval."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from hybridsearch.errors import InvalidInput

type Value = bool | int | float | str | tuple[Any, ...] | None
type Params = dict[str, Value]

MAX_PARAMETERS = 500


def as_value(thing: object) -> Value:
    """What the journal records for a parameter. Other objects than plain data go by name."""
    if thing is None or isinstance(thing, bool):
        return thing
    if isinstance(thing, numbers.Integral):
        return int(thing)
    if isinstance(thing, numbers.Real):
        return float(thing) if math.isfinite(thing) else str(thing)
    if isinstance(thing, str):
        return str.__str__(thing)[:]
    if isinstance(thing, tuple | list):
        return tuple(as_value(item) for item in thing)
    if getattr(thing, "shape", None) == ():
        return as_value(thing.item())  # type: ignore[attr-defined]
    return str(getattr(thing, "__qualname__", None) or repr(thing).split(" at 0x")[0])


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


class _Range(Struct, frozen=True, tag_field="kind", omit_defaults=True):
    def _check_default(self: Any) -> None:
        if self.default is not None and self.default not in self:
            raise InvalidInput(f"The default {self.default!r} is not one of {self}.")


class _Interval(_Range, frozen=True):
    def _normalise(self: Any, kind: type) -> None:
        for field in ("low", "high", "step", "default"):
            value = getattr(self, field)
            if value is None and field in ("step", "default"):
                continue
            if not _is_number(value) or kind(value) != value:
                wanted = "a whole number" if kind is int else "a finite number"
                raise InvalidInput(f"`{field}` must be {wanted}, not {value!r}.")
            structs.force_setattr(self, field, kind(value))
        if self.low > self.high:
            raise InvalidInput(
                f"The bounds are reversed: low {self.low} is above high {self.high}."
            )
        if self._logarithmic and self.low <= 0:
            raise InvalidInput(f"A logarithmic range must start above 0, not at {self.low}.")
        if self.step is not None and self.step <= 0:
            raise InvalidInput(f"`step` must be above 0, not {self.step}.")
        if self._logarithmic and self.step != (1 if kind is int else None):
            raise InvalidInput("A logarithmic range cannot have a `step`.")

    def _ends(self: Any) -> tuple[float, float]:
        """The ends of the unit interval. Each step gets an equal share, the outer ones too."""
        if getattr(self, "pow2", False):
            return math.log(self.low / math.sqrt(2)), math.log(self.high * math.sqrt(2))
        half = (self.step or 0) / 2
        low, high = self.low - half, self.top + half
        return (math.log(low), math.log(high)) if self._logarithmic else (low, high)

    @property
    def _logarithmic(self: Any) -> bool:
        return bool(self.log or getattr(self, "pow2", False))

    @property
    def size(self: Any) -> float:
        """How many values the range holds."""
        if getattr(self, "pow2", False):
            return float(self.high.bit_length() - self.low.bit_length() + 1)
        if self.step is None:
            return math.inf if self.high > self.low else 1
        return float(math.floor((self.high - self.low) / self.step + 1e-9) + 1)

    @property
    def top(self: Any) -> float:
        """The highest value that whole steps reach."""
        return float(self.low + (self.size - 1) * self.step if self.step else self.high)

    def to_unit(self, value: Any) -> float:
        low, high = self._ends()
        position = math.log(value) if self._logarithmic else value
        return float((position - low) / (high - low)) if high > low else 0.5

    def _at(self, unit: float) -> float:
        low, high = self._ends()
        position = low + unit * (high - low)
        return math.exp(position) if self._logarithmic else position

    def __contains__(self: Any, value: object) -> bool:
        return _is_number(value) and math.isclose(self.nearest(value), value, rel_tol=1e-12)  # type: ignore[arg-type]

    def __str__(self: Any) -> str:
        words = [f"{self.low}..{self.high}"]
        if self._logarithmic:
            words.append("pow2" if getattr(self, "pow2", False) else "log")
        if self.step not in (None, 1):
            words.append(f"step {self.step}")
        return " ".join(words)


class Float(_Interval, frozen=True, tag="float"):
    """A real number from `low` to `high`."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    default: float | None = None

    def __post_init__(self) -> None:
        self._normalise(float)
        self._check_default()

    def nearest(self, value: Any) -> float:
        if not _is_number(value):
            return self.start
        value = min(max(float(value), self.low), self.high)
        if self.step is None:
            return float(value)
        steps = min(round((value - self.low) / self.step), self.size - 1)
        return min(max(float(f"{self.low + steps * self.step:.14g}"), self.low), self.high)

    def from_unit(self, unit: float) -> float:
        value = self._at(unit)
        scale = min(self.high - self.low, value if self.log else math.inf)
        if self.step is None and scale > 0:
            # These values end up in people's files, where seventeen digits only distract.
            value = round(value, 6 - math.floor(math.log10(scale)))
        return self.nearest(value)

    @property
    def start(self) -> float:
        return self.from_unit(0.5) if self.default is None else self.default


class Int(_Interval, frozen=True, tag="int"):
    """A whole number from `low` to `high`; with `pow2`, a power of two."""

    low: int
    high: int
    log: bool = False
    step: int = 1
    pow2: bool = False
    default: int | None = None

    def __post_init__(self) -> None:
        self._normalise(int)
        if self.pow2 and (self.low.bit_count(), self.high.bit_count()) != (1, 1):
            raise InvalidInput(f"The bounds of {self} must be powers of two.")
        self._check_default()

    def nearest(self, value: Any) -> int:
        if not _is_number(value):
            return self.start
        value = min(max(value, self.low), self.high)
        if self.pow2:
            return 1 << round(math.log2(value))
        steps = (self.high - self.low) // self.step
        return self.low + self.step * min(
            int((2 * (value - self.low) + self.step) // (2 * self.step)), steps
        )

    def from_unit(self, unit: float) -> int:
        return self.nearest(self._at(unit))

    @property
    def start(self) -> int:
        return self.from_unit(0.5) if self.default is None else self.default


class Choice(_Range, frozen=True, tag="choice"):
    """One of `choices`."""

    choices: Sequence[Value]
    default: Value = None

    def __post_init__(self) -> None:
        if isinstance(self.choices, str | set | frozenset) or len(self.choices) == 0:
            raise InvalidInput(f"`choices` must be a list of values, not {self.choices!r}.")
        structs.force_setattr(self, "choices", tuple(map(as_value, self.choices)))
        structs.force_setattr(self, "default", as_value(self.default))
        self._check_default()

    def index(self, value: object) -> int | None:
        """1, 1.0 and True are equal in Python but differ as settings, so the type breaks ties."""
        value = as_value(value)
        equal = [i for i, choice in enumerate(self.choices) if choice == value]
        return min(equal, key=lambda i: type(self.choices[i]) is not type(value), default=None)

    def __contains__(self, value: object) -> bool:
        return self.index(value) is not None

    def __str__(self) -> str:
        return ", ".join(map(repr, self.choices))

    @property
    def size(self) -> float:
        return len(self.choices)

    @property
    def start(self) -> Value:
        return self.choices[0] if self.default is None else self.default

    def nearest(self, value: object) -> Value:
        index = self.index(value)
        return self.start if index is None else self.choices[index]

    def to_unit(self, value: object) -> float:
        return ((self.index(value) or 0) + 0.5) / self.size

    def from_unit(self, unit: float) -> Value:
        return self.choices[min(int(unit * self.size), len(self.choices) - 1)]


Range = Float | Int | Choice
type Space = dict[str, Range]


def covering(known: Range, seen: Range) -> Range:
    """A range that holds both, for objectives whose bounds depend on other parameters."""
    if known == seen:
        return known
    if isinstance(known, Choice) or isinstance(seen, Choice):
        if not (isinstance(known, Choice) and isinstance(seen, Choice)):
            return known
        new = [choice for choice in seen.choices if choice not in known]
        return Choice([*known.choices, *new], known.default)
    low, high = min(known.low, seen.low), max(known.high, seen.high)
    if (low, high) == (known.low, known.high):
        return known
    log = known.log and seen.log
    if isinstance(known, Int) and isinstance(seen, Int):
        return Int(int(low), int(high), log, default=known.default)
    return Float(low, high, log, default=known.default)


def complete(space: Space, params: Mapping[str, Value]) -> Params:
    """The point of `space` nearest to `params`, with defaults for what they leave out."""
    return {
        name: range_.nearest(params[name]) if name in params else range_.start
        for name, range_ in space.items()
    }


def fits(space: Space, params: Mapping[str, Value]) -> bool:
    """Whether each parameter that `space` shares with `params` is within its range."""
    return all(value in space[name] for name, value in params.items() if name in space)


def tunable(space: Space) -> Space:
    return {name: range_ for name, range_ in space.items() if range_.size > 1}


def shape(space: Space) -> dict[str, str]:
    """The ranges without their defaults."""
    return {name: str(range_) for name, range_ in space.items()}


def with_default(range_: Range, value: Value) -> Range:
    if not isinstance(range_, Choice):
        if value is None:
            raise InvalidInput(f"The default None is not one of {range_}.")
        return structs.replace(range_, default=value)
    if value is not None:
        return Choice(range_.choices, value)
    if None not in range_:
        raise InvalidInput(f"The default None is not one of {range_}.")
    # A default of None means "the first choice", so None has to come first.
    return Choice([None, *(choice for choice in range_.choices if choice is not None)])

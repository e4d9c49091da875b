"""Bounds on secondary metrics."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hybridsearch.errors import InvalidInput

type Limits = str | Sequence[str] | Mapping[str, float | str]

_COMPARE = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_LIMIT = re.compile(
    r"\s*([^\s<>=]+)\s*(<=|>=|<|>)\s*([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
)


@dataclass(frozen=True)
class Limit:
    metric: str
    relation: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:.12g}"

    def breach(self, metrics: Mapping[str, float]) -> str | None:
        if self.metric not in metrics:
            return f"The limit {self} cannot be checked: the run did not report {self.metric}."
        value = metrics[self.metric]
        if _COMPARE[self.relation](value, self.bound):
            return None
        return f"The run breaks the limit {self}, at {value:g}."


def parse_limits(limits: Limits | None) -> list[Limit]:
    """Read `"memory <= 76000"`, a list of such, or a mapping from names to upper bounds."""
    if isinstance(limits, Mapping):
        limits = [f"{n} {b}" if isinstance(b, str) else f"{n} <= {b}" for n, b in limits.items()]
    parsed = []
    for text in [limits] if isinstance(limits, str) else limits or ():
        if not (match := _LIMIT.fullmatch(str(text))):
            raise InvalidInput(f'The limit {text!r} should look like "peak_vram_mb <= 76000".')
        parsed.append(Limit(match[1], match[2], float(match[3])))
    return parsed


def limits_in(contract: Mapping[str, str]) -> tuple[Limit, ...]:
    return _recorded(contract.get("limits", ""))


@lru_cache(maxsize=1)
def _recorded(term: str) -> tuple[Limit, ...]:
    return tuple(parse_limits(term.split(", ") if term else None))

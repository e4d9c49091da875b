"""Checking texts and targets, and setting the test rows aside."""

import warnings
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.project_terms import digest

FOLDS = 5
MAX_CHARACTERS = 20_000


@dataclass(frozen=True)
class Rows:
    #: A missing text is an empty one.
    texts: list[str]
    #: Numbers, or the positions of the classes.
    target: NDArray[Any]
    groups: NDArray[np.intp]

    def __getitem__(self, mask: NDArray[np.bool_]) -> Rows:
        texts = [self.texts[i] for i in np.flatnonzero(mask)]
        return Rows(texts, self.target[mask], self.groups[mask])

    def digest(self) -> str:
        return digest(msgspec.json.encode([self.texts, self.target.tolist(), self.groups.tolist()]))


def _column(values: Any, name: str) -> NDArray[Any]:
    array = np.asarray(values, dtype=object)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1 or not len(array):
        found = f"has the shape {array.shape}" if array.ndim else f"is {values!r:.60}"
        raise InvalidInput(f"`{name}` must be one column with a value for each row, and {found}.")
    return array


def read_texts(X: Any) -> list[str]:
    column = _column(X, "X")
    texts = np.where(pd.isna(column), "", column).tolist()
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InvalidInput(f"Row {row} of `X` is not a text: {text!r:.60}")
    if long := sum(len(text) > MAX_CHARACTERS for text in texts):
        warnings.warn(
            f"Only the first {MAX_CHARACTERS:,} characters of a text count, which cuts {long}.",
            stacklevel=3,
        )
    return [text[:MAX_CHARACTERS].strip().encode(errors="replace").decode() for text in texts]


def complete(values: Any, name: str, length: int) -> NDArray[Any]:
    """A column that has a value in every row."""
    column = _column(values, name)
    if len(column) != length:
        raise InvalidInput(f"`X` has {length} rows, and `{name}` has {len(column)}.")
    if len(gaps := np.flatnonzero(pd.isna(column))):
        raise InvalidInput(
            f"`{name}` is missing in {len(gaps)} of the rows, first in row {gaps[0]}. Drop them."
        )
    return np.array(column.tolist()) if len(set(map(type, column))) == 1 else column


def split(
    texts: list[str], target: NDArray[Any], groups: Any, test: Any, share: float, seed: int
) -> tuple[Rows, Rows]:
    """The development rows and the test rows. Without groups, equal texts stay together."""
    names = [text or row for row, text in enumerate(texts)] if groups is None else groups
    rows = Rows(texts, target, pd.factorize(complete(names, "groups", len(texts)))[0])
    if not 0 <= share < 1:
        raise InvalidInput(f"`test_size` must be at least 0 and less than 1, not {share!r}.")
    held = np.zeros(len(texts), bool)
    if test is not None:
        held = complete(test, "test", len(texts))
        if held.dtype != bool:
            raise InvalidInput("`test` must be True or False for each row.")
        if len(shared := np.flatnonzero(held & np.isin(rows.groups, rows.groups[~held]))):
            what = "text" if groups is None else "group"
            raise InvalidInput(f"The {what} of test row {shared[0]} is in a development row too.")
    elif share and (rows.groups.max() + 1) * (1 - share) >= 1:
        splitter = GroupShuffleSplit(1, test_size=share, random_state=seed % 2**32)
        held[next(splitter.split(texts, groups=rows.groups))[1]] = True
    development = rows[~held]
    if len(set(development.groups)) < FOLDS:
        what = "different texts" if groups is None else "groups"
        raise InvalidInput(f"It takes at least {FOLDS} {what} besides those of the test rows.")
    if not any(development.texts):
        raise InvalidInput("Every text is empty or missing, those of the test rows aside.")
    if len(set(development.target)) < 2:
        raise InvalidInput("`y` has only one value, those of the test rows aside.")
    return development, rows[held]


def check_classes(development: Rows, classes: list[str]) -> None:
    """Every fold has to learn from every class."""
    for position, name in enumerate(classes):
        own = development.target == position
        if own.sum() < FOLDS or len(set(development.groups[own])) < 2:
            raise InvalidInput(
                f"The class {name!r:.60} needs at least {FOLDS} rows in two groups, besides the "
                "test rows. Merge or drop rare classes; for a number, use SemanticRegressor."
            )

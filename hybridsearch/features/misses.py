"""The development texts that the present questions predict worst, out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hybridsearch.features.answers import Array
from hybridsearch.features.rows import Rows

#: Texts are drawn from this many times as many of the worst, so that two steps see different ones.
POOL = 4


@dataclass(frozen=True)
class Misses:
    """Texts that are missed in one way: what they are, and each with its truth and prediction."""

    kind: str
    texts: list[str]
    verdicts: list[str]


def worst(
    rows: Rows, predictions: Array, classes: Sequence[str], count: int, seed: int
) -> list[Misses]:
    """For a number, those predicted too low and too high; else those of each class."""
    truth, random = rows.target, np.random.default_rng(seed)
    if classes:
        chance = predictions[np.arange(len(truth)), truth]
        errors = {
            f'belong to the class "{name}"': np.where(truth == k, 1 - chance, 0)
            for k, name in enumerate(classes)
        }
    else:
        errors = {
            "score higher than predicted": truth - predictions,
            "score lower than predicted": predictions - truth,
        }

    def verdict(i: int) -> str:
        if classes:
            return f'given {chance[i]:.0%}, predicted "{classes[predictions[i].argmax()]}"'
        return f"true {truth[i]:.3g}, predicted {predictions[i]:.3g}"

    found = []
    for kind, error in errors.items():
        pool = [i for i in np.argsort(-error, kind="stable") if rows.texts[i] and error[i] > 0]
        if chosen := random.permutation(pool[: POOL * count])[:count].tolist():
            found.append(Misses(kind, [rows.texts[i] for i in chosen], list(map(verdict, chosen))))
    return found

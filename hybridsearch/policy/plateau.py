"""Whether a line has stopped improving."""

import bisect
import statistics
from typing import Literal

from hybridsearch.evidence import noise
from hybridsearch.records import Line
from hybridsearch.space import tunable

type Patience = int | Literal["auto"] | None


def threshold(line: Line, min_gain: float) -> float:
    """The gain that counts as progress."""
    best = line.best.loss
    total = max(line.baseline.loss - best, 0.0)
    # A metric that falls towards zero is still improving while it sheds a good part of itself,
    # however small that is beside the gain so far.
    relative = max(min(0.005 * total, 0.1 * abs(best)), 1e-7 * total)
    return max(min_gain, noise(line.best.node).sd, relative)


def last_progress(line: Line, min_gain: float) -> int:
    """When the line first came within `threshold` of its present best."""
    level = line.best.loss + threshold(line, min_gain)
    # A change of the user's starts afresh, and may have made the best worse.
    own = line.best.node.users_own.number
    index = bisect.bisect_left(
        line.wins, True, key=lambda win: win[1].node.number >= own and win[1].loss <= level
    )
    return line.wins[index][0]


def plateau(line: Line, patience: Patience, min_gain: float) -> str | None:
    """Why tuning is not worth going on with, or None while it is."""
    if patience is None:
        return None
    since = last_progress(line, min_gain)
    idle = line.finished - since
    if patience == "auto":
        window = max(30 + 5 * len(tunable(line.best.node.space)), since // 2)
        if idle < window or _drifting_down(line, window, threshold(line, min_gain)):
            return None
    elif idle < patience:
        return None
    least = threshold(line, min_gain)
    return f"no confirmed gain{f' above {least:.2g}' if least else ''} in the last {idle} trials"


def _drifting_down(line: Line, window: int, least: float) -> bool:
    """Gains too small to confirm one by one still show in the bulk of the trials."""
    node = line.best.node
    if not node.noisy or len(node.trials) < 2 * window:
        return False

    def level(start: int) -> float:
        trials = node.trials[start : start + window]
        losses = sorted(line.losses(trials))
        return statistics.fmean(losses[: len(losses) // 2 + 1]) if losses else float("inf")

    return level(len(node.trials) - 2 * window) - level(len(node.trials) - window) > least

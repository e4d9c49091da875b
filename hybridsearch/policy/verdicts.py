"""Whether one point beats another. The criteria are fixed before any run."""

import math
import statistics
from typing import Literal

lazy from scipy.special import fdtri

from hybridsearch import pairing
from hybridsearch.evidence import noise, quantile, rounding, spread
from hybridsearch.records import Line, Node, Point

Verdict = Literal["win", "lose", "repeat it", "repeat the best"]

MAX_REPEATS = 8
#: New parameters get more than this only where they are close to a win.
POINT_REPEATS = 4
#: The chance that one look at an idle edit promotes it: at first, and at most.
EDIT_RISK, MOST_RISK = 0.005, 0.012
#: The confidence that a point beats its node's first best. A hundred trials of flat noise give a
#: dozen chances at a first win, and together they should seldom succeed.
#: Where the parameters plainly matter, few challengers are the best's equal, and less will do.
FIRST_WIN, SLOPED_WIN, LATER_WIN = 0.999, 0.98, 0.95
AUDIT_WIN = 0.97
#: An edit may add this many lines for nothing. Each further hundred has a price.
FREE_LINES = 50


def size(node: Node) -> int:
    return sum(map(len, node.changed_lines))


def toll(node: Node, best: Point) -> float:
    """The gain that pays for a long diff: a run's noise, or 0.1% of the metric, a hundred lines."""
    unit = max(noise(best.node).sd, 0.001 * abs(best.loss))
    return unit * max(len(node.changed_lines[1]) - FREE_LINES, 0) / 100


def _bar(point: Point, best: Point, min_gain: float) -> float:
    return min_gain + rounding(best) + toll(point.node, best)


def _prospects(line: Line) -> float:
    """The odds that the next edit is a real gain, against those of the line's first."""
    judged = [n for n in line.nodes[-30:] if n.author == "llm" and n.frozen and n.conclusion]
    won = sum(node.promoted for node in judged)
    lost = sum(not (node.promoted or node.superseded) for node in judged)
    odds = (1 + 6 * won) / min(1 + lost / 3, 6)
    # Where the metric drifts, a win may be the drift's.
    return min(odds, 1 / 3) if line.shifts else odds


def promising(point: Point, best: Point, min_gain: float) -> bool:
    """Whether an edit's point is worth a fresh run."""
    sd, (gain, left) = noise(best.node).sd, pairing.lead(point, best)
    if point.node.author == "user":
        return point.node.binding or gain >= -3 * sd - rounding(best)
    # Only fresh pairs show how much a seed decides. Until there are some, it may decide all.
    pairs, on_seed = pairing.paired_noise(point).dof, pairing.gains(point, best, fresh=False)
    known = pairs / (pairs + 2)
    if on_seed:
        gain = known * gain + (1 - known) * statistics.fmean(on_seed)
    lead = known * sd * left * (0.4 if _prospects(best.node.line) > 0.5 else 0.8)
    return gain > _bar(point, best, min_gain) + lead and pairing.ahead(point, best, rounding(best))


def behind(point: Point, best: Point) -> bool:
    gain, left = pairing.lead(point, best)
    return -gain > 2 * noise(best.node).sd * left + rounding(best)


def _error(point: Point, other: Point) -> float:
    """The standard error of the difference between two means, were no seed shared."""
    # An edit can add noise of its own, which the pool would dilute.
    own = max(noise(point.node).sd, spread(point.losses).sd if point.node.noisy else 0)
    others = noise(other.node).sd / math.sqrt(len(other.fresh) or 1)
    return math.hypot(own / math.sqrt(len(point.fresh)), others)


def _estimates(point: Point, other: Point) -> list[tuple[float, float, int]]:
    """The gain on fresh runs with its error and degrees of freedom: by means, and pair by pair."""
    found = [(other.loss - point.loss, _error(point, other), noise(point.node).dof)]
    fresh, every = (pairing.gains(point, other, fresh=only) for only in (True, False))
    # Where seeds share little, pairs add nothing but a second chance for noise to pass.
    if fresh and len(every) > 1 and pairing.shared_noise(point) > 0.5:
        gain, own, dof = statistics.fmean(fresh), spread(every).sd, len(every) - 1
        pooled, root = pairing.paired_noise(point), math.sqrt(len(fresh))
        # An edit may undo what seeds have in common, so its own spread is the least that counts.
        found.append((gain, max(own, pooled.sd) / root, min(pooled.dof, 3 * dof)))
        if (
            dof > 1 and pooled.dof > 2
        ):  # A coarse metric's pairs can agree by chance, hence the floor.
            found.append((gain, max(own, pooled.sd / 4) / root, dof))
    return found


def _proven(point: Point, other: Point, bar: float, confidence: float) -> bool:
    """A one-sided t-test. The means are what is reported, so they must agree with the pairs."""
    agree = other.loss - point.loss > bar and pairing.ahead(point, other, rounding(other))
    estimates = _estimates(point, other)
    return agree and any(gain - bar > e * quantile(confidence, dof) for gain, e, dof in estimates)


def _unpaired(point: Point, best: Point) -> bool:
    """Whether the point has run on a seed whose luck matters, and is not known."""
    unmatched = not best.failures and pairing.seed_for(best, point) is not None
    return unmatched and pairing.shared_noise(point) > 0.6


def _once_more(point: Point, best: Point, most: int) -> Verdict:
    if len(point.fresh) >= most:
        return "lose"
    fewer = len(best.fresh) + best.failures < len(point.fresh)
    return "repeat the best" if best.node.noisy and fewer else "repeat it"


def _risk(node: Node) -> float:
    again = any(source.dismissed for source in node.sources)
    return min(EDIT_RISK * _prospects(node.line), MOST_RISK) / (5 if again else 1)


def _unreliable(point: Point) -> bool:
    """One failure is forgiven where winners fail now and then too."""
    if point.failures != 1:
        return point.failures > 1
    return not any(won.failures for _, won in point.node.line.wins)


def judge_edit(point: Point, best: Point, min_gain: float) -> Verdict:
    """A sequential test. A person's own change only has to be no worse."""
    if _unreliable(point):
        return "lose"
    # Even where runs have always agreed: the edit may be what varies.
    if not point.fresh or point.stale:
        return "repeat it"
    (gain, left), error = pairing.lead(point, best), _error(point, best)
    if point.node.author == "user":
        return "win" if point.node.binding or gain >= -2 * error - rounding(best) else "lose"
    bar = _bar(point, best, min_gain)
    if _proven(point, best, bar, 1 - _risk(point.node)):
        return "win"
    if _unpaired(point, best):
        return "repeat the best"
    wanted = 0.4 * (len(point.fresh) - 1)
    views = [(gain, error * left), *(view[:2] for view in _estimates(point, best)[1:])]
    hopeful = any(gain - bar > wanted * error for gain, error in views)
    if not (hopeful and pairing.ahead(point, best, rounding(best))):
        return "lose"
    return _once_more(point, best, MAX_REPEATS)


def judge_point(point: Point, best: Point, min_gain: float) -> Verdict:
    """Whether new parameters replace the best ones of the same node.

    The claim that tuning helped at all is tested strictly, against the node's first best point.
    Among points that pass, a mistake costs little, so a likely gain is enough.
    """
    gain, left = pairing.lead(point, best)
    gain -= min_gain + rounding(best)
    if _unreliable(point):
        return "lose"
    if not point.node.noisy:
        return "win" if gain > 0 else "lose"
    if not point.fresh:
        return "repeat it"
    start = origin(best)
    confidence = LATER_WIN if best is not start else SLOPED_WIN if _sloped(best) else FIRST_WIN
    error, order = _error(point, best) * left, _chance_of_order(point, best, min_gain)
    proven = _proven(point, start, 0.0, confidence) and point.loss < best.loss
    if (proven and gain > 0.7 * error) or order <= 1 - confidence:
        return "win"
    if _unpaired(point, best):
        return "repeat the best"
    if gain <= 0 or not pairing.ahead(point, best, rounding(best)):
        return "lose"
    close = order < 1 or (best is start and gain > 1.5 * error)
    return _once_more(point, best, MAX_REPEATS if close else POINT_REPEATS)


def _chance_of_order(point: Point, best: Point, min_gain: float) -> float:
    """How likely luck is to put each fresh run ahead of all of the best's, or 1 if they are not.

    Unlike a t-test, this still tells where one wild run elsewhere has swamped the pooled noise.
    """
    own, others = point.fresh, best.fresh
    apart = others and max(own) + min_gain + rounding(best) < min(others)
    if not (apart and pairing.ahead(point, best, rounding(best))):
        return 1.0
    return 1 / math.comb(len(own) + len(others), len(own))


def judge_again(best: Point, earlier: Point) -> Verdict:
    """Whether a point that won before any noise was known stays the best."""
    if best.fresh and _proven(best, earlier, 0.0, AUDIT_WIN):
        return "win"
    behind = bool(best.fresh) and best.loss >= earlier.loss
    spent = len(best.fresh) + best.failures >= POINT_REPEATS
    return "lose" if spent or (behind and len(best.fresh) > 1) else "repeat it"


def _sloped(best: Point) -> bool:
    """Whether the node's first runs differ by more than noise does, in an F-test."""
    losses, pooled = [point.first_loss for point in best.node.points[-50:]], noise(best.node)
    if len(losses) < 5:
        return False
    # A search keeps to good points, so the slope shows in the tails. An estimate from two
    # quantiles shrugs off a wild run, and is worth about half as many runs.
    low, *_, high = statistics.quantiles(losses, n=20, method="inclusive")
    ratio = math.sqrt(fdtri(len(losses) / 2, max(pooled.dof, 1), 0.95))
    return (high - low) / 3.29 > pooled.sd * ratio


def origin(best: Point) -> Point:
    """The node's first best point whose runs are still comparable."""
    line = best.node.line
    since = line.shifts[-1][0] if line.shifts else 0
    points = (won for _, won in line.wins if won.node is best.node)
    return next((point for point in points if point.runs[-1].number >= since), best)

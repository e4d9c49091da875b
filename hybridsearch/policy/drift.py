"""Whether the baseline still scores what it did. A machine warms up, and data goes stale."""

import math
import statistics

from hybridsearch import pairing
from hybridsearch.events import DriftChecked
from hybridsearch.evidence import Noise, noise, quantile, rounding, spread
from hybridsearch.policy.decisions import Run
from hybridsearch.policy.verdicts import MAX_REPEATS, Verdict
from hybridsearch.records import Line, Point, TrialRecord

#: Trials before the first check. Each later one waits as long as the line has run.
FIRST_CHECK = 60
#: Where runs have always agreed, the best's count as recent for this many trials.
RECENT = 40
#: The runs that the best gets, at most, to show that an edit's gain is no drift.
MAX_RECENT = 3
#: Fewer will do once they favour the best's old level over the edit's by these log odds.
LOG_ODDS = 3.0


def contemporary(point: Point, best: Point) -> Verdict:
    """An edit that has won must keep half of its gain against runs of the best made since it ran.

    Otherwise a metric that is drifting would promote whatever came last.
    """
    if best.failures or point.node.author == "user":
        return "win"
    since = point.runs[0].draw - (0 if best.node.noisy or point.node.noisy else RECENT)
    runs = zip(best.runs, best.losses, strict=True)
    recent = [(run.seed, loss) for run, loss in runs if run.draw > since]
    claimed = max(best.loss, statistics.fmean(best.losses[: -len(recent) or None] or [best.loss]))
    gain, sd = claimed - point.loss, noise(best.node).sd
    # Where the seed decides most of a run, its luck would hide a drift, or pass for one.
    if pairing.shared_noise(point) > 0.75 and gain < 4 * sd:
        own = pairing.by_seed(point, fresh=False)
        kept = [loss - own[seed] for seed, loss in recent if seed in own]
        gain, sd = pairing.lead(point, best)[0], pairing.paired_noise(point).sd
        if len(kept) < len(recent) and len(point.fresh) < MAX_REPEATS + MAX_RECENT:
            return "repeat it"
    else:
        kept = [loss - point.loss for _, loss in recent]
    # A metric that has drifted once may still be drifting.
    least = MAX_RECENT if best.node.noisy and best.node.line.shifts else 1
    last = len(recent) >= MAX_RECENT
    doubt = 0.0 if last or not sd else LOG_ODDS * sd * (sd / max(gain, sd))
    if len(kept) >= least and sum(each - gain / 2 for each in kept) > doubt:
        return "win"
    return "lose" if last else "repeat the best"


def check(line: Line, *, idle: bool, due: bool = False) -> Run | DriftChecked | None:
    """One odd run may be chance, so a drift takes two more that are off on the same side."""
    baseline = line.baseline
    sides = [_side(line, trial) for trial in line.checks]
    if sides and (len(sides) == 2 or not sides[0]):
        return DriftChecked(drifted=abs(sum(sides)) == 2)
    wait = max(FIRST_CHECK, line.checked_at - (line.drifted_at or 0))
    since = line.finished - line.checked_at
    # Short calls that each raise a doubt must still get to search.
    due |= line.doubted and since > 1
    if not (sides or due or (idle and since >= wait) or _calm_noise(line)):
        return None
    # On a seed that it has had, a program that has not drifted often gives the very same value.
    return Run.again(baseline, "drift", baseline.runs[len(sides) % len(baseline.runs)].seed)


def _calm_noise(line: Line) -> Noise | None:
    """The noise without the best's last run, if that is unlike its others and unexplained."""
    best, pooled = line.best, noise(line.best.node)
    *old, last = best.losses
    if not (old and pooled.sd) or pooled.dof < 4 or best.runs[-1].draw < line.checked_draw:
        return None
    # Both are shares of the pooled variance.
    odd = min(abs(last - statistics.fmean(old)) / pooled.sd, 1e3) ** 2 * len(old) / (len(old) + 1)
    rest = max(pooled.dof - odd, 0.0) / (pooled.dof - 1)
    return Noise(pooled.sd * math.sqrt(rest), pooled.dof - 1) if odd > 7 * rest > 0 else None


def _side(line: Line, trial: TrialRecord) -> int:
    baseline, loss, calm = line.baseline, line.loss(trial), _calm_noise(line)
    losses = baseline.losses[: -1 if calm and baseline is line.best else None]
    if loss is None or any(abs(loss - old) <= rounding(baseline) for old in losses):
        return 0
    pooled, mean = calm or noise(baseline.node), statistics.fmean(losses)
    sd = max(pooled.sd, spread(losses).sd)
    limit = sd and sd * math.sqrt(1 + 1 / len(losses)) * quantile(0.95, pooled.dof)
    return (loss > mean + limit) - (loss < mean - limit)

"""Whether the user's deliberately bad change has made the metric worse."""

import math
import statistics

from hybridsearch.evidence import Noise, quantile, rounding, spread
from hybridsearch.policy.decisions import Run, Stop
from hybridsearch.records import Line

#: The baseline's runs that a close call is compared with, one by one on their seeds.
MAX_RUNS = 3
CONFIDENCE = 0.98


def check(line: Line) -> Run | Stop | None:
    """The next sabotaged run, a stop if the metric did not suffer, or None once it has."""
    baseline = line.baseline
    done = [trial for trial in line.sabotaged if trial.outcome not in (None, "interrupted")]
    clean = [run for run in baseline.runs[:MAX_RUNS] if not done or run.number < done[0].number]
    # A run that fails has shown that the code matters. After a drift there is nothing to compare.
    if not clean or any(trial.value is None for trial in done):
        return None
    before, after = baseline.losses[: len(clean)], [line.sign * (t.value or 0.0) for t in done]
    harms = [spoilt - loss for spoilt, loss in zip(after, before, strict=False)]
    if harms and harms[0] > 2 * (max(before) - min(before)) + rounding(baseline):
        return None
    if not harms or harms[0] > rounding(baseline):
        if len(done) < len(clean):
            return Run(
                baseline.node, "sabotage", baseline.params, "user", seed=clean[len(done)].seed
            )
        apart = spread(before) + spread(after)
        errors = spread(harms), Noise(apart.sd * math.sqrt(2), apart.dof)
        least = min(error.sd * quantile(CONFIDENCE, error.dof) for error in errors)
        if statistics.fmean(harms) * math.sqrt(len(harms)) > least:
            return None
    values = (statistics.fmean(side[: len(harms)]) * line.sign for side in (after, before))
    return Stop(
        "invalid",
        "the sabotage did not clearly make {} worse ({:.6g} against {:.6g}). Check the "
        "direction, and that the metric uses the code".format(line.metric, *values),
    )

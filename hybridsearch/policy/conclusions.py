"""A node's conclusion. It is worked out from the numbers, and no model has a say in it."""

import statistics
from typing import Literal

from hybridsearch import pairing
from hybridsearch.evidence import noise, rounding
from hybridsearch.records import Node, Point

Fate = Literal["held", "was contradicted", "is untested"]


def comparison(point: Point, best: Point) -> str:
    runs, node = len(point.fresh), point.node
    basis = f"{runs} fresh run{'s' * (runs > 1)}" if runs else "one run"
    rival = f"{best.value:.6g}"
    if (
        node.noisy
        and (gains := pairing.gains(point, best, fresh=runs > 0))
        and len(gains) == (runs or 1)
    ):
        paired = point.value + statistics.fmean(gains) * node.line.sign
        rival = f"{paired:.6g} on the same seed{'s' * (runs > 1)}"
    parts = [f"{point.value:.6g} in {basis}, against {rival}."]
    if point.failures:
        parts.append(f"It failed in {point.failures} further run{'s' * (point.failures > 1)}.")
    if node.claim:
        parts.append(f'The prediction "{node.claim}" {prediction(node, point)}.')
    return " ".join([*parts, *filter(None, [node.doubt])])


def prediction(node: Node, point: Point) -> Fate:
    """A run that does not report a metric, or is too noisy to tell, is no evidence either way."""
    claim, base = node.claim, node.base
    assert claim and base
    if claim.metric == node.line.metric:
        gain, left = pairing.lead(point, base)
        rise, slack = -gain * node.line.sign, noise(node).sd * left / len(point.losses) ** 0.5
    else:
        before, after = (
            [run.metrics[claim.metric] for run in side.runs if claim.metric in run.metrics]
            for side in (base, point)
        )
        if not (before and after):
            return "is untested"
        rise = statistics.fmean(after) - statistics.fmean(before)
        slack = statistics.pstdev(before)
    beyond = (rise if claim.rises else -rise) - claim.by
    if claim.by and abs(beyond) <= rounding(base) and not slack:
        return "held"
    if beyond <= -slack or not rise:
        return "was contradicted"
    # A gain that the verdict has not confirmed is not called real here either.
    confirmed = (
        claim.metric != node.line.metric or bool(point.fresh and point is node.contest) or not slack
    )
    return "held" if beyond > 2 * slack and confirmed else "is untested"

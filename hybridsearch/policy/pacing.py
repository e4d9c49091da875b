"""When the next bush is due, and what to try before giving up on a plateau."""

from hybridsearch.events import BushBegun, StopReason, Widened
from hybridsearch.evidence import noise
from hybridsearch.policy import retries, tuning
from hybridsearch.policy.decisions import Rules, Stop
from hybridsearch.policy.plateau import last_progress, plateau
from hybridsearch.records import Line
from hybridsearch.space import tunable

BUSH = 3
#: The LLM's share of the trials stays within these, so that either side can show a new gain.
#: Once three to five bushes in a row have failed, the optimiser keeps most of the trials.
LEAST_SHARE, HOPEFUL, MOST_SHARE = 0.2, 0.45, 0.95
MAX_EMPTY_STEPS = 6
MAX_REGRESSIONS = 8
#: LLM steps without progress before a plateau stop: beside tuning, and with nothing to tune.
LAST_CHANCES = 3
LAST_CHANCES_ALONE = 12
LAST_RETRIES = 6
#: Trials that a line gets after a drift, whatever its patience.
AFTER_DRIFT = 61


def share(line: Line) -> float:
    """The LLM's share of the next trials: its part of what both have lately gained a trial."""
    edits, numbers = (side.gain / max(side.cost, 1.0) for side in (line.editing, line.tuning))
    # Either side may yet gain something, the LLM the less the more of its bushes have failed.
    unit = max(noise(line.best.node).sd, 0.005 * (line.baseline.loss - line.best.loss)) or 1.0
    fruitless = retries.fruitless(line)
    edits, numbers = edits + unit / (1 + fruitless), numbers + unit / 16
    winning = fruitless < min(max(len(line.bushes), 3), 5)
    return min(max(edits / (edits + numbers), LEAST_SHARE), MOST_SHARE if winning else HOPEFUL)


def bush(line: Line, rules: Rules, ideas: int = BUSH, *, stalled: bool = False) -> BushBegun:
    """The next bush of the best node."""
    parent, fruitless = line.best.node.number, retries.fruitless(line) > 0
    if not rules.can_edit:
        return BushBegun(parent, 1, stalled=stalled or fruitless)
    if again := retries.outrun(line):
        return BushBegun(parent, 0, tuple(again[:BUSH]))
    # Long shots wait until new ideas fail, and fill the bush when there are none.
    room = BUSH if line.empty_steps_in_a_row else int(retries.failing(line))
    again = retries.long_shots(line)[:room]
    return BushBegun(
        parent, max(min(ideas, BUSH - len(again)), 1), tuple(again), stalled or fruitless
    )


def due(line: Line, rules: Rules) -> bool:
    node = line.best.node
    only_edits_left = tuning.exhausted(node) and line.empty_steps_in_a_row < 2
    if rules.can_edit and (only_edits_left or retries.outrun(line)):
        return True
    least = tuning.first_round(node)
    if not line.bushes:
        return line.tuned >= least
    last, part = line.bushes[-1], share(line)
    # Until tuning has had its first trials, nothing is known of what it gains.
    wait = max(last.cost * (1 - part) / part, line.tuned < least)
    if not rules.can_edit or (line.steps and line.steps[-1][1].kind != "edit" and not last.won):
        # A model that is down, or has no ideas left, is asked less and less often.
        wait = max(wait, least * 2 ** min(max(line.empty_steps_in_a_row - 2, 0), 4))
    return last.tuned >= round(wait + 0.2)


def escalate(line: Line, rules: Rules) -> Widened | BushBegun | Stop | None:
    """What follows when tuning stalls: widen, edit, backtrack, stop. None while it has not."""
    patience = rules.patience
    if patience is not None and tuning.exhausted(line.best.node):
        return without_tuning(line, rules, "every setting has run")
    if line.drifted_at is not None and line.finished - line.drifted_at < AFTER_DRIFT:
        return None
    # A patience that the user has set includes the widening.
    early = max(2 * patience // 3, 1) if isinstance(patience, int) else patience
    since = last_progress(line, rules.min_gain)
    if line.widened_at is None or line.widened_at[0] <= since:
        return Widened() if plateau(line, early, rules.min_gain) else None
    flat = plateau(line, patience, rules.min_gain)
    if not flat or (patience == "auto" and line.widening):
        return None
    if stop := _regressions(line):
        return stop
    chances = LAST_CHANCES if rules.can_edit else int(rules.has_llm)
    if _steps_since(line, line.widened_at[0]) < chances:
        return bush(line, rules, stalled=True)
    tried = _steps_since(line, since)
    steps = f" or from {tried} LLM step{'s' * (tried > 1)}" if tried else ""
    return _last_resort(line, rules, since) or _stop(line, f"{flat}, nor in a wider search{steps}")


def without_tuning(
    line: Line, rules: Rules, why: str = "there is no parameter to tune"
) -> BushBegun | Stop:
    """With nothing to tune, patience counts LLM steps."""
    if not rules.can_edit:
        return _stop(line, f"{why}, and there is no code to edit")
    since = last_progress(line, rules.min_gain)
    tried = _steps_since(line, since)
    if retries.outrun(line):
        return bush(line, rules)
    if line.empty_steps_in_a_row >= MAX_EMPTY_STEPS:
        worked = tunable(line.best.node.space) or line.best.node.author == "llm"
        reason: StopReason = "plateau" if worked else "failures"
        detail = (
            f"{why}, and {line.empty_steps_in_a_row} LLM steps in a row gave no edit, "
            f"last: {line.steps[-1][1].note}"
        )
        return _last_resort(line, rules, since) or _stop(line, detail, reason)
    if rules.patience is None:
        return bush(line, rules)
    if stop := _regressions(line):
        return stop
    auto = max(LAST_CHANCES_ALONE, len(line.steps) - tried)
    if (left := (auto if rules.patience == "auto" else rules.patience) - tried) > 0:
        return bush(line, rules, left)
    detail = f"no confirmed gain from the last {tried} LLM steps"
    return _last_resort(line, rules, since) or _stop(line, detail)


def _steps_since(line: Line, time: int) -> int:
    return sum(when >= time for when, _ in line.steps)


def _last_resort(line: Line, rules: Rules, since: int) -> BushBegun | None:
    """Discarded edits on the best node, and then new ideas for the nodes that it grew from."""
    if not rules.can_edit:
        return None
    if retries.outrun(line):
        return bush(line, rules)
    best = line.best.node
    recent = [bush for bush in line.bushes if bush.began >= since]
    room = LAST_RETRIES - sum(bool(node.sources) for bush in recent for node in bush.nodes)
    if again := retries.long_shots(line)[: max(min(room, BUSH), 0)]:
        return BushBegun(best.number, 0, tuple(again), stalled=True)
    # The user's own last change is not undone.
    lineage = best.lineage
    for node in reversed(lineage[lineage.index(best.users_own) : -1][-2:]):
        if not any(bush.parent is node and bush.backtracks for bush in recent):
            return BushBegun(node.number, BUSH, stalled=True)
    return None


def _regressions(line: Line) -> Stop | None:
    if (streak := line.regressions_in_a_row) < MAX_REGRESSIONS:
        return None
    return _stop(line, f"{streak} edits in a row made the metric worse", "regressions")


def _stop(line: Line, detail: str, reason: StopReason = "plateau") -> Stop:
    if held := [str(node.number) for node in line.nodes if node.held]:
        return Stop("review", f"node {', '.join(held)} awaits approval. Otherwise {detail}")
    return Stop(reason, detail)

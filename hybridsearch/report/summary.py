"""The few lines that say how a study went."""

from collections import Counter

from hybridsearch import evidence, pairing
from hybridsearch.advisor.briefing import one_line, show
from hybridsearch.hand_edits import as_written
from hybridsearch.policy import headroom, holdout
from hybridsearch.records import Line, Node, Point
from hybridsearch.space import fits
from hybridsearch.state import State
from hybridsearch.text import count, duration, inert


def estimate(point: Point) -> str:
    if not point.node.noisy:
        return f"{point.value:.6g}"
    runs = count(len(point.fresh) or 1, "run")
    return f"{point.value:.6g} +/- {evidence.margin(point):.2g} (95% interval, {runs})"


def unreliability(line: Line) -> str | None:
    """Why a further run of the best may fail."""
    best = line.best
    if failed := [run for run in best.repeats if run.value is None]:
        runs = f"{len(failed)} of its {len(best.repeats) + 1} runs"
        return f"the best failed in {runs}, last: {one_line(failed[-1].cause, 200)}"
    if limit := headroom.unproven(line):
        return f"the best may keep to {limit} only by luck; a further run tests it"
    return None


def summary(state: State) -> str:
    return inert("\n".join(f"{label:<9} {text}" for label, text in rows(state)))


def rows(state: State) -> list[tuple[str, str]]:
    """The summary as labels and their texts."""
    rows = _results(state) if state.measured else [("Best", "nothing has been measured yet")]
    outcomes = Counter(t.outcome or "running" for t in state.trials if t.purpose != "holdout")
    others = ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items() if outcome != "measured")
    spent = f"{count(state.spent, 'trial')} in {duration(state.seconds)}"
    rows.append(("Spent", spent + (f" ({others})" if others else "")))
    if state.calls:
        rows.append(("LLM", _calls(state)))
    if state.stopped:
        rows.append(("Stopped", f"{state.stopped.reason}: {one_line(state.stopped.detail, 300)}"))
    elif state.trials:
        rows.append(("Stopped", "not yet: it is running, or was cut short"))
    return rows


def _results(state: State) -> list[tuple[str, str]]:
    line = state.line
    baseline, best = line.baseline, line.best
    later = f", line {line.number + 1}" if any(other.wins for other in state.lines[:-1]) else ""
    rows = [
        ("Metric", f"{line.metric} ({line.direction}{later})"),
        ("Baseline", estimate(baseline)),
    ]
    if best is baseline:
        rows.append(("Best", "the baseline: nothing was confirmed to beat it"))
    elif best.stale:
        rows.append(("Best", f"{estimate(best)} before the drift. A further run measures it again"))
    elif best.loss >= baseline.loss:
        when = "since the drift" if line.shifts else "so far"
        rows.append(("Best", f"{estimate(best)}, which {when} does not beat the baseline"))
    else:
        rows.append(("Best", f"{estimate(best)}, a gain of {baseline.loss - best.loss:.3g}"))
    for node in best.node.lineage[1:]:
        rows.append(("Edit", f"node {node.number}: {one_line(node.hypothesis, 200)}"))
    before = baseline.params
    changes = [
        f"{name} {show(before[name]) if name in before else '(new)'} -> {show(value)}"
        for name, value in best.params.items()
        if name not in before or before[name] != value
    ]
    if changes:
        rows.append(("Tuned", ", ".join(changes)))
    rows += _holdout(state)
    for node in line.nodes:
        if node.held:
            score = f"node {node.number} scored {node.top.value:.6g}, but {node.held}"
            rows.append(("Held", f"{score}. Read its diff, then `approve` or `decline` it"))
    return rows + [("Note", note) for note in _notes(line)]


def _holdout(state: State) -> list[tuple[str, str]]:
    line = state.line
    before, after = state.held_out(line.baseline), state.held_out(line.best)
    if not (before and after):
        failed = [t for p in (line.baseline, line.best) for t in state.holdouts(p) if t.error]
        return [("Hold-out", f"failed: {one_line(t.error or '', 300)}") for t in failed[-1:]]
    assert before.value is not None and after.value is not None
    if before is after:
        return [("Hold-out", f"{before.value:.6g}")]
    share, culprit = holdout.share(state), holdout.culprit(state)
    if culprit and (earlier := state.held_out(culprit[1])):
        verdict = (
            f"the gain did not hold on held-out data. Before the edit of node {culprit[0].number}, "
            f"trial {culprit[1].number} gives {earlier.value:.6g}"
        )
    elif not share:
        verdict = "the gain did not hold on held-out data"
        verdict += ", or the test does not use the winner" * (before.value == after.value)
    else:
        verdict = "the gain held" if share == 1 else f"only {share:.0%} of the gain was left"
    if (scale := holdout.scale(state)) != 1:
        verdict += f", for a test whose values are {scale:.3g} times the search's"
    if not culprit and share not in (0, 1) and (hollow := holdout.hollow(state)):
        verdict += f". What the edit of node {hollow[0].number} gained is among what was lost"
    return [("Hold-out", f"{before.value:.6g} -> {after.value:.6g}, one run each: {verdict}")]


def _notes(line: Line) -> list[str]:
    notes, best = [*line.notes, *filter(None, [unreliability(line)])], line.best
    own = as_written(line.nodes)
    users = next(n for n in line.nodes[::-1] if n is own or own in n.sources)
    if users.sources and users.conclusion and not users.promoted:
        verb = "loses" if users.frozen else "fails"
        notes.append(f"your change {verb} with the edits that had won (node {users.number})")
        users = users.sources[0]
    if users.promoted and users.base and not fits(users.space, users.base.params):
        notes.append(
            f"your ranges ruled out the best, {users.base.value:.6g}, so node {users.number} "
            "was kept whatever it scored"
        )
    if users.conclusion and not users.promoted:
        notes.append(f"your change (node {users.number}) was not kept. {users.conclusion}")
    if (best.node.noisy or best.node.contest) and (leader := best.node.leader):
        gain, left = pairing.lead(leader, best)
        clear = (1.5 if best is line.baseline else 3) * evidence.noise(best.node).sd * left
        if gain > clear and leader.loss < best.loss:
            notes.append(
                f"trial {leader.number} scored {leader.value:.6g}, but is not confirmed yet"
            )
    if any(t.error and "`writable`" in t.error for n in line.nodes[1:] for t in n.trials[:1]):
        notes.append("edits failed by writing outside their folder: see `writable` and `outputs`")
    if line.open:
        notes.append(f"node {line.open[0].number} has no verdict yet; a further run carries on")
    notes += [
        f"the gain of node {node.number} is outsized: check that it is fair"
        for node in best.node.lineage
        if _outsized(node)
    ]
    if line.shifts:
        notes.append(
            f"the baseline drifted by {sum(by for _, by in line.shifts) * line.sign:+.3g} during "
            f"the study, so runs before trial {line.shifts[-1][0]} no longer count"
        )
    if _unmoved(line):
        beyond = " beyond its noise" * best.node.noisy
        notes.append(
            f"no change moved the metric{beyond}: check that it depends on what is searched"
        )
    elif (
        line.root
        and line.repeats
        and not (best.node.noisy or line.withdrawn or best.failures or headroom.noisy(line))
        and best is not line.baseline
    ):
        notes.append(
            "repeats agreed exactly. If the script fixes its own seed, the win was not tested "
            "across seeds: have it read HYBRIDSEARCH_SEED"
        )
    return notes


def _outsized(node: Node) -> bool:
    """An edit that gains a quarter of the metric, or ten times what all else has."""
    line = node.line
    if node.author == "user" or not (node.base and node.base.node.code.paths):
        return False
    gain = node.parent_loss - next(point for _, point in line.wins if point.node is node).loss
    rest = line.baseline.loss - line.best.loss - gain
    large = gain > abs(node.parent_loss) / 4 or (len(line.wins) > 4 and gain > 10 * abs(rest))
    return large and gain > 10 * evidence.noise(node).sd


def _unmoved(line: Line) -> bool:
    losses = [point.losses[0] for point in line.points.values()]
    noise = evidence.noise(line.best.node)
    if not noise.sd:
        return len(losses) > 3 and len(set(losses)) == 1
    return len(line.wins) == 1 and len(losses) >= 10 and evidence.spread(losses).sd < 1.4 * noise.sd


def _calls(state: State) -> str:
    calls = state.calls
    tokens = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
    parts = [count(len(calls), "call"), duration(sum(call.seconds for call in calls))]
    parts += [f"{tokens:,} tokens"] * bool(tokens)
    parts.append("price unknown" if any(c.cost is None for c in calls) else f"${state.cost:.2f}")
    if errors := [call.error for call in calls if call.error]:
        parts.append(f"{len(errors)} failed (last: {one_line(errors[-1], 200)})")
    return ", ".join(parts)

"""A bounded account of a study, in the user's units, for a model to read."""

import heapq
from collections.abc import Callable

from hybridsearch.evidence import noise
from hybridsearch.optimizers.protocol import Belief
from hybridsearch.policy.conclusions import prediction
from hybridsearch.records import Line, Node, Point, TrialRecord
from hybridsearch.space import Choice, Params, Value

#: Why a run failed, as far as a model may know.
Cause = Callable[[TrialRecord], str]


def show(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


def show_params(params: Params) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in params.items())


def one_line(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def bounded(lines: list[str], limit: int) -> list[str]:
    """As many of the first lines as fit."""
    kept = []
    for line in lines:
        if (limit := limit - len(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def goal(line: Line) -> str:
    metric = "the score" if line.metric == "value" else line.metric
    return f"{'lower' if line.direction == 'minimize' else 'raise'} {metric}"


def standing(line: Line, base: Point) -> str:
    text = (
        f"The baseline scored {line.baseline.value:.6g}. The best so far is {line.best.value:.6g}."
    )
    if base.node is not line.best.node:
        text += (
            f" That branch has stalled. The code below is an earlier version, which scored "
            f"{base.value:.6g}: take it another way."
        )
    if sd := noise(line.best.node).sd:
        text += f" Runs vary by about {sd:.2g}, so smaller gains cannot be confirmed."
    if metrics := base.runs[-1].metrics:
        text += f" It also reports {one_line(show_params(dict(metrics)), 300)}."
    if limits := line.contract.get("limits"):
        text += f" Every run must keep {limits}."
    return text


def search_state(line: Line, belief: Belief | None) -> list[str]:
    if belief is None:
        return []
    best, rows = line.best, []
    for name, spread in belief.spread.items():
        range_ = best.node.space[name]
        joint = ", " if isinstance(range_, Choice) else " to "
        found = show(best.params[name]) if name in best.params else "unused"
        rows.append(
            f"- {name} (range {one_line(str(range_), 120)}): best {found}, centre "
            f"{show(belief.centre[name])}, spread {one_line(joint.join(map(show, spread)), 120)}"
        )
    strong = [f"{a} and {b} {r:+.2f}" for a, b, r in belief.correlations[:5] if abs(r) >= 0.3]
    if belief.correlations:
        rows.insert(0, f"Strong correlations: {'; '.join(strong) or 'none so far'}")
    return rows


def runs(line: Line, cause: Cause) -> list[str]:
    trials = [trial for trial in line.best.node.trials if trial.repeats is None]
    measured = [trial for trial in trials if trial.value is not None]
    top = heapq.nsmallest(4, measured, key=lambda trial: (trial.value or 0.0) * line.sign)
    failed = [trial for trial in trials if trial.value is None]
    chosen = {trial.number: trial for trial in [*top, *failed[-2:], *trials[-3:]]}
    rows = [
        f"{len(trials)} settings of this code have run, and {len(failed)} failed. Some of them:"
    ]
    for trial in chosen.values():
        error = cause(trial)
        result = f"failed ({one_line(error, 120)})" if trial.value is None else f"{trial.value:.6g}"
        rows.append(f"- {result}: {one_line(show_params(trial.params), 400)}")
    return rows if trials and trials[0].params else []


def history(line: Line, cause: Cause) -> list[str]:
    """The latest steps first, then the edits that the present code is made of."""
    rows = [
        f"- {one_line(step.hypothesis, 200)} => not run: {one_line(step.note, 160)}"
        if step.kind == "nothing"
        else f"- {one_line(step.hypothesis, 200)} => steered: {one_line(step.note, 160)}"
        for _, step in line.steps[-3:]
        if step.kind in ("nothing", "steer") and step.hypothesis
    ]
    kept = [node for node in line.best.node.lineage if node.parent][-6:]
    dropped = [node for node in line.nodes if node.conclusion and not node.promoted][::-1]
    return rows + [_edit(node, cause) for node in [*dropped[:6], *kept, *dropped[6:60]]]


def _edit(node: Node, cause: Cause) -> str:
    result = node.conclusion or ""
    if not node.frozen and node.trials:
        result = f"Never ran to the end: {cause(node.trials[-1])}"
    verdict = "kept" if node.promoted else "outrun" if node.result == "ahead" else "dead end"
    return f"- {one_line(node.hypothesis, 200)} => {verdict}: {one_line(result, 240)}"


def contradicted(line: Line) -> list[str]:
    """Those of the latest predictions that the runs have refuted."""
    return [
        f"- {one_line(node.hypothesis, 200)} It predicted that {node.claim}, and that was "
        f"contradicted: the run scored {node.top.value:.6g}, its parent {node.base.value:.6g}."
        for node in line.nodes[:-7:-1]
        if node.claim and node.base and node.frozen
        if prediction(node, node.top) == "was contradicted"
    ][:3]

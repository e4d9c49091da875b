"""The text of `hybridsearch.toml` and of the instructions."""

import json
import re

from hybridsearch.space import Choice, Float
from hybridsearch.starting.plan import Constant, Plan, mentions
from hybridsearch.starting.probing import is_quality
from hybridsearch.starting.projects import KARPATHY

_COLUMN = 44


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON writes these values as TOML does.


def _line(key: str, value: object, remark: str = "", *, example: object = None) -> str:
    """A setting; where it has no value, an example that is commented out."""
    line = f"# {key} = {_toml(example)}" if value is None else f"{key} = {_toml(value)}"
    return f"{line:<{_COLUMN}}  # {remark}" if remark else line


def _parameter(constant: Constant) -> str:
    range_, fields = constant.range, dict[str, object]()
    assert range_
    if isinstance(range_, Choice):
        fields["choices"] = range_.choices
    else:
        fields = {"low": range_.low, "high": range_.high}
        fields |= {name: True for name in ("log", "pow2") if getattr(range_, name, False)}
        if range_.step not in (None, 1) or (isinstance(range_, Float) and range_.step):
            fields["step"] = range_.step
    if constant.reach == "flag":
        fields["default"] = constant.value
    name = constant.name if re.fullmatch(r"\w+", constant.name, re.ASCII) else _toml(constant.name)
    line = f"{name} = {{ {', '.join(f'{k} = {_toml(v)}' for k, v in fields.items())} }}"
    if constant.searched:
        return line
    flag = f"; needs {constant.flag}={{{constant.name}}} in the command" * bool(constant.flag)
    return f"# {line}  # {constant.doubt.capitalize()}{flag}."


def settings(plan: Plan, sabotage: str | None) -> str:
    """`sabotage` is shown as an example where the plan has none."""
    listed = [c for c in plan.constants if c.range and c.reach in ("space", "flag")]
    memory = next((n for n in plan.others if mentions(n, "mem|memory|vram|rss|mb|gb")), None)
    limit = f"{memory} <= {1.5 * plan.others[memory]:.6g}" if memory else "peak_vram_mb <= 76000"
    test = f"python test.py{plan.flags}"
    lines = [
        "# `hybridsearch run` starts this study, or carries on with it.",
        "",
        "[study]",
        _line("direction", plan.direction),
        _line("llm", plan.llm, "Edits the code and steers the search.", example="anthropic:MODEL"),
        *[_line("instructions", plan.instructions)] * (plan.instructions != "program.md"),
        "",
        "[script]",
        _line("command", plan.full_command),
        _line("metric", plan.metric),
        _line("editable", plan.editable, "Everything else is protected."),
        _line("gate", plan.gate, "Must pass before each run.", example="pytest -q"),
        _line("holdout", None, "The final test, on other data.", example=test),
        _line("outputs", plan.outputs or None, "Kept for the winner.", example=["model.pt"]),
        _line("sabotage", plan.sabotage, "Must make it worse.", example=sabotage or "sh spoil.sh"),
        _line("timeout", plan.timeout, "Seconds for one run.", example=600),
        *["", "[script.space]"] * bool(listed),
        *map(_parameter, sorted(listed, key=lambda constant: not constant.searched)),
        "",
        "[optimize]",
        _line("n_trials", 100, "Budgets are totals for the study."),
        _line("timeout", None, "Seconds.", example=8 * 3600),
        _line("max_cost", None, "Dollars for the LLM.", example=10),
        *[_line("limits", None, example=[limit])] * bool(memory or plan.kind == KARPATHY),
    ]
    return "\n".join(lines) + "\n"


def instructions(plan: Plan) -> str:
    goal = "Lower" if plan.direction == "minimize" else "Raise"
    kept = "the data" if is_quality(plan.metric or "") else "the program's results"
    task = plan.task or f"Do not change {kept}, or how the metric is measured."
    return (
        "<!-- The LLM reads this before each step. Say what the program does, what must not "
        "change, and what is worth trying. -->\n\n"
        f"{goal} {plan.metric}. {task}\n\nPrefer small changes, one idea at a time.\n"
    )

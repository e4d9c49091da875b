"""The steps of `hybridsearch init`. Nothing is written until all of them have gone well."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from typing import cast, get_args

from hybridsearch import config, versions
from hybridsearch.advisor import memory
from hybridsearch.advisor.models import Model
from hybridsearch.errors import InvalidInput
from hybridsearch.events import Direction
from hybridsearch.objectives.constants import parse_python
from hybridsearch.repo import Files
from hybridsearch.space import with_default
from hybridsearch.starting import finding, offers, probing, projects, ranges, seeds, writing
from hybridsearch.starting.consulting import consult
from hybridsearch.starting.plan import Plan, mentions
from hybridsearch.text import count, duration, inert

#: With more, the user should choose.
MAX_PROPOSED = 30


def start(arguments: argparse.Namespace) -> None:
    root, named = projects.locate(arguments.files, here=bool(arguments.how))
    if os.path.lexists(root / config.NAME):
        raise InvalidInput(f"{root / config.NAME} exists. Edit it, or move it away to start anew.")
    plan = projects.recognise(root, named, arguments.how)
    plan.gate, plan.outputs = arguments.gate or plan.gate, arguments.outputs
    plan.llm = None if arguments.llm == "none" else arguments.llm
    if plan.kind:
        _say(f"This is {plan.kind}.")
    flags = not (arguments.how or plan.kind)
    _find(plan, flags=flags)
    if not (plan.kind or any(c.searched for c in plan.constants)):
        wider = projects.with_imports(plan)
        _find(wider, flags=flags)
        plan = wider if any(c.searched for c in wider.constants) else plan
    _propose(plan)
    _choose_metric(plan, arguments)
    files = _offer_changes(plan, arguments)
    offer = offers.sabotage(plan)
    if offer:
        _say(f"\nA `sabotage` command checks, with one run, that {plan.metric} can get worse.")
        if _agrees(arguments, "sabotage", f"Add one that {offer[1]} in a copy of the project?"):
            plan.sabotage = offer[0]
    elif arguments.sabotage:
        _say(f"\nNo change is sure to make {plan.metric} worse. Write a `sabotage` of your own.")
    _write(plan, files, offer[0] if offer else None)
    _advise(plan)


def _say(text: str) -> None:
    print(inert(text), flush=True)


def _answer(question: str) -> str:
    """Empty where there is nobody to ask."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return ""
    print(inert(question), end=" ", flush=True)
    return sys.stdin.readline().strip()


def _agrees(arguments: argparse.Namespace, option: str, question: str) -> bool:
    if (given := getattr(arguments, option.replace("-", "_"))) is not None:
        return bool(given)
    if not (agreed := _answer(f"{question} [y/N]").lower() in ("y", "yes")):
        _say(f"Not done. --{option} does it.")
    return agreed


def _choose(question: str, choices: Sequence[str], guess: str | None) -> str | None:
    while answer := _answer(f"{question} ({', '.join(choices)}){f' [{guess}]' * bool(guess)}:"):
        if found := [c for c in choices if c == answer] or [
            c for c in choices if c.startswith(answer)
        ]:
            return found[0]
    return guess


def _find(plan: Plan, *, flags: bool) -> None:
    found = finding.find(plan, flags=flags)
    seed = next((c for c in found if c.reach == "flag" and c.name == "seed"), None)
    if seed and "seed" in seeds.choosing_data(parse_python(seed.path, plan.files[seed.path])):
        _say(f"{seed.flag} chooses the data, so it stays fixed.")
    elif seed and offers.SEED not in plan.command:
        plan.command += f" {seed.flag}=${offers.SEED}"
    plan.constants = [
        c for c in found if c.reach == "marked" or not ranges.belongs_to_measurement(c.name)
    ]
    for constant in plan.constants:
        ranges.propose(constant)


def _propose(plan: Plan) -> None:
    if plan.kind == projects.KARPATHY:
        plan.constants = [c for c in plan.constants if c.reach != "comment"]
        for constant in (c for c in plan.constants if c.reach == "space"):
            published = projects.KARPATHY_SPACE.get(constant.name)
            constant.doubt = "" if published else "not in the published search space"
            if published and constant.value in published:
                constant.range = with_default(published, constant.value)
    elif plan.llm and (note := consult(plan, Model(plan.llm))):
        _say(note)
    proposed = plan.searched("space", "flag", "comment")
    for constant in sorted(proposed, key=lambda c: not mentions(c.name, ranges.KNOWN))[
        MAX_PROPOSED:
    ]:
        constant.doubt = f"beyond the first {MAX_PROPOSED}"
    shown = [constant for constant in plan.constants if constant.range]
    _say(f"Found {count(len(shown), 'constant')} in {', '.join(plan.editable)}.")
    width = max((len(f"{c.name} = {c.value!r}") for c in shown), default=0)
    for c in shown:
        setting = f"{c.name} = {c.value!r}"
        _say(f"  {setting:<{width}}  {f'left out: {c.doubt}' if c.doubt else c.range}")


def _choose_metric(plan: Plan, arguments: argparse.Namespace) -> None:
    if arguments.metric and arguments.metric != plan.metric:
        plan.metric, plan.direction = arguments.metric, None
    if not (arguments.metric or plan.kind == projects.KARPATHY):
        _say(f"\nRunning `{plan.command}` once, in a copy. --metric NAME skips this.")
        plan.others, seconds = probing.run_once(plan)
        listing = ", ".join(f"{name} = {value:g}" for name, value in plan.others.items())
        _say(f"It took {duration(seconds)}, and reported {listing}.")
        names = list(plan.others)
        plan.metric = plan.metric or (
            names[0] if len(names) == 1 else _choose("Which one?", names, probing.likeliest(names))
        )
    if not plan.metric:
        raise InvalidInput("Say which number to improve, with --metric and --direction.")
    plan.others.pop(plan.metric, None)
    plan.direction = (
        arguments.direction
        or plan.direction
        or probing.direction_of(plan.metric)
        or cast(
            "Direction | None", _choose(f"Which way for {plan.metric}?", get_args(Direction), None)
        )
    )
    if not plan.direction:
        raise InvalidInput(
            f"Say which way is better: --metric {shlex.quote(plan.metric)} --direction minimize, "
            "or maximize."
        )
    _say(f"The study will {plan.direction} {plan.metric}.")


def _offer_changes(plan: Plan, arguments: argparse.Namespace) -> Files:
    """The user's files, with the changes that they agree to."""

    def offer(before: Files, after: Files, option: str, reason: str) -> Files:
        if after == before or getattr(arguments, option.replace("-", "_")) is False:
            return before
        changed = [line for line in versions.diff(before, after).splitlines() if line[:1] in "+-"]
        _say("\n".join([f"\n{reason}", *(f"  {line}" for line in changed)]))
        return after if _agrees(arguments, option, "Make this change?") else before

    files = offer(
        plan.files, offers.with_marks(plan), "mark",
        "These constants are searched only if their lines get a comment:",
    )  # fmt: skip
    if files == plan.files:
        plan.constants = [constant for constant in plan.constants if constant.reach != "comment"]
    if offers.SEED in plan.command:
        return files
    wired = {path: offers.with_seed(path, text) for path, text in files.items()}
    if arguments.wire_seed and not any(offers.SEED in text for text in wired.values()):
        _say(f"\nNo seed was wired: none is fixed, or it chooses the data. See {offers.SEED}.")
    return offer(
        files, wired, "wire-seed",
        "With a fixed seed, repeats agree and a lucky change looks certain. This varies it:",
    )  # fmt: skip


def _write(plan: Plan, files: Files, sabotage: str | None) -> None:
    changed = {path: text for path, text in files.items() if text != plan.files[path]}
    for path in changed:
        if projects.read(plan.root / path) != plan.files[path]:
            raise InvalidInput(f"{path} has changed meanwhile, so nothing was written.")
    new = {config.NAME: writing.settings(plan, sabotage)}
    if not os.path.lexists(plan.root / plan.instructions):
        new[plan.instructions] = writing.instructions(plan)
    for path, text in (changed | new).items():
        with (plan.root / path).open("xb" if path in new else "wb") as file:
            file.write(text.encode())
    _say(f"\nWrote {', '.join(new)}." + f" Changed {', '.join(changed)}." * bool(changed))


def _advise(plan: Plan) -> None:
    if logs := [name for name in memory.LOGS if (plan.root / name).is_file()]:
        _say(f"An LLM will be told what was tried in {', '.join(logs)}.")
    if not plan.gate and not probing.is_quality(plan.metric or ""):
        _say("Set `gate` to your tests: without one, wrong code that is fast or small can win.")
    if scorers := [path for path, text in plan.code.items() if str(plan.metric) in text]:
        _say(
            f"{scorers[0]} names {plan.metric} and is editable, so an LLM could change the test "
            "itself. Keep the scoring in a file of its own, or read the diff before you apply it."
        )
    where = os.path.relpath(plan.root)
    run = "hybridsearch run" + f" {shlex.quote(where)}" * (where != ".")
    if any(constant.searched for constant in plan.constants) or plan.llm:
        _say(f"Check the settings, then start with: {run}")
    else:
        _say(
            "There is nothing to search yet. Mark a constant, as in `DEPTH = 8  # tune: 4..24`, in "
            f"an `editable` file, or set `llm`. Then start with: {run}"
        )

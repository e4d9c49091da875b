"""The commands that change a study or a project."""

import sys
import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from hybridsearch.cli.finding import find_settings, find_study, measured_code, open_study
from hybridsearch.cli.reading import diff
from hybridsearch.errors import HybridSearchError, InvalidInput, StudyUnavailable
from hybridsearch.events import Applied
from hybridsearch.journal import Journal
from hybridsearch.objectives import outputs
from hybridsearch.repo import Repo
from hybridsearch.report.summary import unreliability
from hybridsearch.study import Study
from hybridsearch.text import count, inert
lazy from hybridsearch import applying, branching
lazy from hybridsearch.demo import set_up


def demo(arguments: Namespace) -> None:
    """Optimise a small scikit-learn script with a local model."""
    arguments.where, arguments.new_line = set_up(arguments.where), False
    print(f"The demo project is in {arguments.where}", file=sys.stderr)
    # Its data comes with scikit-learn, so there is no file to list.
    warnings.filterwarnings("ignore", "No data file was found")
    run(arguments)
    diff(Namespace(where=arguments.where, node=None, json=False))
    print(f"See the whole study with: hybridsearch report {arguments.where}", file=sys.stderr)


def run(arguments: Namespace) -> None:
    """Start the study that hybridsearch.toml describes, or finish what is left of it."""
    settings = find_settings(arguments.where)
    try:
        script, options = settings.script(), settings.optimize()
        llm = settings.llm() if arguments.llm is None else arguments.llm
        study = Study(
            settings.study_path,
            direction=settings.study.direction,
            optimizer=settings.study.optimizer,
            llm=None if llm == "none" else llm,
            seed=settings.study.seed if arguments.seed is None else arguments.seed,
            instructions=settings.instructions(),
        )
        state = study._state
        for name, spent in {"n_trials": state.spent, "timeout": state.seconds}.items():
            given = getattr(arguments, name)
            total = options[name] if given is None else given
            options[name] = total if total is None or total < 0 else max(total - spent, 0)
            if options[name] == 0 and arguments.new_line:
                raise InvalidInput(f"`{name}` is a total for the study, and is spent. Raise it.")
        study.optimize(script, new_line=arguments.new_line, **options)
    except InvalidInput as error:
        raise settings.locate(error) from None
    if study.stop_reason in ("invalid", "failures"):
        raise HybridSearchError(f"The study stopped early: {study.stop_reason}.")


def approve(arguments: Namespace) -> None:
    """Accept an edit that is held for review."""
    _, folder = open_study(arguments.where)
    study = Study(folder)
    study.approve(arguments.node)
    node = study.nodes[arguments.node]
    later = "The next run gives it its verdict. If the budget is spent, raise it."
    verdict = "It is the new best." if node.promoted else later
    print(f"Approved node {node.number}. {verdict}")


def decline(arguments: Namespace) -> None:
    """Drop an edit that is held for review."""
    Study(open_study(arguments.where)[1]).decline(arguments.node)
    print(f"Declined node {arguments.node}.")


def apply(arguments: Namespace) -> None:
    """Write the winner to your files, or to a new branch."""
    folder, root = find_study(arguments.where)
    journal, repo = Journal(folder), Repo(folder)
    line = measured_code(journal.state)
    if line.root is None:
        raise InvalidInput("This study edited functions. Their source is in study.best_functions.")
    # Somebody else's journal could name any folder on this machine.
    if not (root or repo.native or Path(line.root) == Path.cwd()):
        raise InvalidInput(
            f"This study was made elsewhere, and would write to {line.root!r}. If that is your "
            "project, run `apply` from that folder. Otherwise see `hybridsearch diff`."
        )
    root = root or Path(line.root)
    if arguments.branch:
        commits, lacking = branching.apply_to_branch(repo, line, root, arguments.branch)
        print(f"Made the branch {arguments.branch}, with {count(commits, 'commit')}.")
        if lacking:
            print(inert(f"The branch lacks any uncommitted change to {_some(lacking)}."))
    else:
        written = applying.apply_to_files(repo, line, root)
        if written:
            # A study that is running, or is read-only, goes without the record.
            with suppress(StudyUnavailable, OSError), journal.writing():
                journal.record(Applied())
        print(inert(f"Wrote {', '.join(written)}." if written else "No file needs to change."))
        for path in applying.unmeasured(repo, line, root):
            print(inert(f"{path} keeps your later change, which the study has not measured."))
        if changed := applying.changed_since(line, root):
            names = _some(changed)
            print(inert(f"Changed since the study measured: {names}. Its gain may not hold now."))
    if kept := outputs.of_winner(folder, line):
        print(inert(f"Your own outputs are left as they were. The winner's are in {kept}."))
    if doubt := unreliability(line):
        print(inert(f"Note: {doubt}"))
    for name, value in line.best.params.items():
        if f"{{{name}}}" in line.contract.get("command", ""):
            print(inert(f"In the command, use {value} for {{{name}}}."))


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:8]) + f" and {len(paths) - 8} more" * (len(paths) > 8)

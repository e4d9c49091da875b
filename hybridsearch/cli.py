"""The `hybridsearch` command."""

from __future__ import annotations

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from hybridsearch import config
from hybridsearch.config import Config
from hybridsearch.errors import HybridSearchError, InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.objectives.protocol import log_path
from hybridsearch.records import Line
from hybridsearch.repo import Repo
from hybridsearch.state import State
from hybridsearch.study import Study
from hybridsearch.text import count, inert


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hybridsearch",
        description="Improve a program against one number: an optimiser tunes it, an LLM edits it.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    add = {}
    for action in (demo, run, status, log, diff, apply):
        command = commands.add_parser(
            action.__name__, help=action.__doc__, description=action.__doc__
        )
        command.set_defaults(action=action)
        add[action] = command.add_argument
    add[demo]("where", nargs="?", metavar="FOLDER", help="default: a new one in .hybridsearch/")
    add[run]("where", nargs="?", default=".", metavar="FILE", help=f"default: {config.NAME}")
    for action in (demo, run):
        add[action]("--llm", help='a model, such as "local" or "anthropic:MODEL", or "none"')
        add[action]("--seed", type=int)
        add[action]("--n-trials", type=int, metavar="N", help="the study's total of trials")
        add[action]("--timeout", type=float, metavar="SECONDS", help="the study's total time")
    add[run]("--new-line", action="store_true", help="go on under a changed run contract")
    for action in (status, log, diff, apply):
        add[action](
            "where", nargs="?", default=".", metavar="STUDY",
            help=f"a study's folder, or a {config.NAME} or its folder (default: here)",
        )  # fmt: skip
    add[log]("--trial", type=int, metavar="N", help="show this trial's output instead")
    add[diff]("--node", type=int, metavar="N", help="show this node's edit instead")
    add[apply]("--branch", metavar="NAME", help="commit to a new branch, and leave the files alone")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # A scheduler's SIGTERM should end a run as cleanly as Ctrl-C does.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.action(arguments)
    except BrokenPipeError:
        sys.stderr.close()
    except (HybridSearchError, OSError) as error:
        print(f"hybridsearch: {inert(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. `hybridsearch run` carries on from here.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0


def _config(where: str | Path) -> Config:
    return Config(Path(where, config.NAME) if Path(where).is_dir() else Path(where))


def _open(where: str) -> tuple[State, Path, Path | None]:
    """A study's state and folder, and its project's root where a settings file names one."""
    folder, root = Path(where), None
    if not Journal(folder).path.is_file():
        if not (folder.is_file() or (folder / config.NAME).exists()):
            raise InvalidInput(f"There is no study and no {config.NAME} in {folder.resolve()}.")
        settings = _config(where)
        folder, root = settings.study_path, settings.root
    return Journal(folder).state, folder, root


def _measured_code(state: State) -> Line:
    if not state.measured:
        raise InvalidInput("The study has no measured trial yet.")
    if not state.line.nodes[0].commit:
        raise InvalidInput("The study has no code of its own. `status` shows its best parameters.")
    return state.line


def demo(arguments: argparse.Namespace) -> None:
    """Optimise a small scikit-learn script with a local model."""
    from hybridsearch.demo import set_up

    arguments.where, arguments.new_line = set_up(arguments.where), False
    print(f"The demo project is in {arguments.where}", file=sys.stderr)
    run(arguments)
    arguments.node = None
    diff(arguments)
    print(f"See every trial with: hybridsearch log {arguments.where}", file=sys.stderr)


def run(arguments: argparse.Namespace) -> None:
    """Start the study that hybridsearch.toml describes, or finish what is left of it."""
    settings = _config(arguments.where)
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


def status(arguments: argparse.Namespace) -> None:
    """Show the baseline, the best result, what changed and what was spent."""
    from hybridsearch.report.summary import summary

    print(summary(_open(arguments.where)[0]))


def log(arguments: argparse.Namespace) -> None:
    """List the nodes and their trials."""
    from hybridsearch.report import tables

    state, folder, _ = _open(arguments.where)
    if arguments.trial is None:
        print(inert("\n".join(tables.log(state))))
        return
    if not 0 <= arguments.trial < len(state.trials):
        raise InvalidInput(
            f"There is no trial {arguments.trial}: the study has {len(state.trials)}."
        )
    from hybridsearch.objectives.output import plain

    file = log_path(folder, arguments.trial)
    output = plain(file.read_bytes()) if file.exists() else ""
    print(inert(output.replace("\r\n", "\n").replace("\r", "\n").rstrip()))
    if error := state.trials[arguments.trial].error:
        print(inert(error.partition("\n")[0] if output else error))


def diff(arguments: argparse.Namespace) -> None:
    """Show the winner as a patch against your files."""
    from hybridsearch import applying, versions

    state, folder, _ = _open(arguments.where)
    if arguments.node is None:
        line, repo = _measured_code(state), Repo(folder)
        patch = versions.diff(
            applying.original_files(repo, line), versions.files_of(repo, line.best)
        )
    elif 0 <= arguments.node < len(state.nodes):
        patch = state.nodes[arguments.node].diff
    else:
        raise InvalidInput(f"There is no node {arguments.node}: the study has {len(state.nodes)}.")
    # Redirected, it has to stay a patch, byte for byte.
    print(inert(patch) if sys.stdout.isatty() else patch, end="")


def apply(arguments: argparse.Namespace) -> None:
    """Write the winner to your files, or to a new branch."""
    from hybridsearch import applying

    state, folder, root = _open(arguments.where)
    line, repo = _measured_code(state), Repo(folder)
    if line.root is None:
        raise InvalidInput("This study edited functions. Their source is in study.best_functions.")
    root = root or Path(line.root)
    if arguments.branch:
        commits = applying.apply_to_branch(repo, line, root, arguments.branch)
        print(f"Made the branch {arguments.branch}, with {count(commits, 'commit')}.")
    else:
        written = applying.apply_to_files(repo, line, root)
        print(inert(f"Wrote {', '.join(written)}." if written else "No file needs to change."))
    for name, value in line.best.params.items():
        if f"{{{name}}}" in line.contract.get("command", ""):
            print(inert(f"In the command, use {value} for {{{name}}}."))

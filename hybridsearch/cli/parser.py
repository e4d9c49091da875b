"""The commands and their arguments."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from hybridsearch import config
from hybridsearch.cli.acting import apply, approve, decline, demo, run
from hybridsearch.cli.reading import diff, export, log, report, status
from hybridsearch.starting.arguments import add_arguments, init


def parse(argv: Sequence[str]) -> argparse.Namespace:
    # Only the intermixed parse finds STUDY in `export csv -o FILE STUDY`, and it takes no commands.
    command: argparse.ArgumentParser = _parser().parse_known_args(argv)[0].command
    return command.parse_intermixed_args(argv[1:])


def _parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="hybridsearch",
        description="Improve a program against one number: an optimiser tunes it, an LLM edits it.",
    )
    commands = top.add_subparsers(metavar="COMMAND", required=True)
    add = {}
    for action in (demo, init, run, status, log, diff, report, export, approve, decline, apply):
        command = commands.add_parser(
            action.__name__, help=action.__doc__, description=action.__doc__
        )
        hint = " `hybridsearch run` carries on from here." if action in (demo, run) else ""
        command.set_defaults(command=command, action=action, after_interrupt=hint)
        add[action] = command.add_argument
    add_arguments(commands.choices["init"])
    add[demo]("where", nargs="?", metavar="FOLDER", help="default: a new one in .hybridsearch/")
    add[run]("where", nargs="?", default=".", metavar="FILE", help=f"default: {config.NAME}")
    for action in (demo, run):
        add[action]("--llm", help='a model, such as "local" or "anthropic:MODEL", or "none"')
        add[action]("--seed", type=int)
        add[action]("--n-trials", type=int, metavar="N", help="the study's total of trials")
        add[action]("--timeout", type=float, metavar="SECONDS", help="the study's total time")
    add[run]("--new-line", action="store_true", help="go on under a changed run contract")
    for action in (approve, decline):
        add[action]("node", type=int, metavar="NODE", help="the number that `status` shows as held")
    add[export](
        "format", choices=("markdown", "csv", "tsv", "optuna"),
        help="a journal of hypotheses, every trial, autoresearch's results.tsv, or a storage",
    )  # fmt: skip
    add[export](
        "-o", "--output", metavar="FILE",
        help="default: standard output. For optuna, a file or a URL (default: in the study)",
    )  # fmt: skip
    for action in (status, log, diff, report, export, approve, decline, apply):
        add[action](
            "where", nargs="?", default=".", metavar="STUDY",
            help=f"a study's folder, or a {config.NAME} or its folder (default: here)",
        )  # fmt: skip
    add[log]("--trial", type=int, metavar="N", help="show this trial's output instead")
    add[diff]("--node", type=int, metavar="N", help="show this node's edit instead")
    add[report]("-o", "--output", type=Path, metavar="FILE", help="default: in the study's folder")
    add[report]("--watch", action="store_true", help="keep it current until the run ends")
    for action in (status, log, diff, report):
        add[action]("--json", action="store_true", help="print JSON, for a program to read")
    add[apply]("--branch", metavar="NAME", help="commit to a new branch, and leave the files alone")
    return top

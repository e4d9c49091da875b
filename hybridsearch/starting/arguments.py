"""The arguments of `hybridsearch init`. Every command builds these, so this loads nothing."""

import argparse

lazy from hybridsearch.starting.command import start


def init(arguments: argparse.Namespace) -> None:
    """Find a script's constants and metric, and write a hybridsearch.toml for it."""
    start(arguments)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="the script, and other files that may be edited")
    add("--command", dest="how", metavar="COMMAND", help="default: from the first file's kind")
    add("--metric", metavar="NAME", help="the number to improve; with it, nothing is run")
    add("--direction", choices=["minimize", "maximize"], help="default: from the metric's name")
    add("--gate", metavar="COMMAND", help="tests that must pass before each run")
    add("--outputs", nargs="+", default=[], metavar="PATH", help="what the script writes")
    add("--llm", help='a model to propose ranges, and for the study, such as "anthropic:MODEL"')
    add = parser.add_argument_group(
        "offers, asked in a terminal and otherwise declined"
    ).add_argument
    for option, text in {
        "--wire-seed": "add each trial's seed to the fixed ones in your Python files",
        "--mark": "add `tune:` comments to your files, where a constant needs one",
        "--sabotage": "check before the search that a bad change makes the metric worse",
    }.items():
        add(option, action=argparse.BooleanOptionalAction, help=text)

"""The commands that only read a study."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from hybridsearch.cli.finding import find_study, measured_code, open_study
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.objectives import outputs
from hybridsearch.repo import Repo
from hybridsearch.report import data, tables
from hybridsearch.report.summary import summary
from hybridsearch.text import inert
lazy from hybridsearch.applying import winning_patch
lazy from hybridsearch.interop import exporting
lazy from hybridsearch.report import journal_text, page, sheets


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def _numbered[T](things: Sequence[T], number: int, noun: str) -> T:
    if not 0 <= number < len(things):
        raise InvalidInput(f"There is no {noun} {number}: the study has {len(things)}.")
    return things[number]


def status(arguments: Namespace) -> None:
    """Show the baseline, the best result, what changed and what was spent."""
    state, folder = open_study(arguments.where)
    kept = outputs.of_winner(folder, state.line) if state.measured else None
    if arguments.json:
        _print_json(data.status(state) | {"outputs": kept and str(kept.absolute())})
    else:
        print(summary(state) + inert(f"\nOutputs   {kept}") * bool(kept))


def log(arguments: Namespace) -> None:
    """List the nodes and their trials."""
    state, folder = open_study(arguments.where)
    if arguments.trial is None:
        if arguments.json:
            _print_json(data.log(state))
        else:
            print(inert("\n".join(tables.log(state))))
        return
    trial = _numbered(state.trials, arguments.trial, "trial")
    output = data.output(folder, trial)
    if arguments.json:
        _print_json(data.trial(state, trial) | {"output": output})
        return
    print(inert(output))
    if trial.error:
        print(inert(trial.error.partition("\n")[0] if output else trial.error))


def diff(arguments: Namespace) -> None:
    """Show the winner as a patch against your files."""
    state, folder = open_study(arguments.where)
    if arguments.node is None:
        line = measured_code(state)
        node, patch = line.best.node, winning_patch(Repo(folder), line)
    else:
        node = _numbered(state.nodes, arguments.node, "node")
        patch = node.diff
    if arguments.json:
        _print_json({"node": node.number, "diff": patch})
    else:
        # Redirected, it has to stay a patch, byte for byte.
        print(inert(patch) if sys.stdout.isatty() else patch, end="")


def report(arguments: Namespace) -> None:
    """Write one page that says how the study went."""
    folder, _ = find_study(arguments.where)
    journal = Journal(folder)
    file = page.destination(folder, arguments.output)
    if arguments.watch:
        print(f"Keeping {file} current until a run ends. Ctrl-C stops this.", file=sys.stderr)
        page.keep_current(journal, file)
    else:
        page.write(journal.state, folder, file)
    if arguments.json:
        _print_json({"page": str(file)} | data.report(journal.state))
    else:
        print(file)


def export(arguments: Namespace) -> None:
    """Write the study as a Markdown journal, as a table, or for Optuna's tools."""
    state, folder = open_study(arguments.where)
    if arguments.format == "optuna":
        url = arguments.output or str(folder / "optuna.db")
        if "://" not in url:
            url = f"sqlite:///{Path(url).expanduser().resolve()}"
        exporting.export(state, folder.resolve(), url)
        # The address of a server may hold a password.
        shown = shlex.quote(url) if url.startswith("sqlite:") else "URL"
        print(f"Open it with: optuna-dashboard {shown}")
        return
    write = {"markdown": journal_text.markdown, "csv": sheets.trials_csv, "tsv": sheets.results_tsv}
    text = write[arguments.format](state)
    if arguments.output:
        file = Path(arguments.output).expanduser()
        # An autoresearch log has the same name and is seldom in git. Its first run tells it apart.
        first_run = text.partition("\n")[2].partition("\t")[0]
        if (
            arguments.format == "tsv"
            and file.is_file()
            and f"\n{first_run}\t".encode() not in file.read_bytes()
        ):
            raise InvalidInput(f"{file} is not this study's export. Name another file.")
        file.write_text(text, encoding="utf-8")
    else:
        print(text, end="")

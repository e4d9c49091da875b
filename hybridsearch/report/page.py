"""The morning report: one page that needs no other file and no network."""

import contextlib
import json
import os
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

lazy from plotly.offline import get_plotlyjs

from hybridsearch import markup
from hybridsearch.applying import winning_patch
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.markup.nodes import result
from hybridsearch.records import Node, TrialRecord
from hybridsearch.repo import Repo
from hybridsearch.report import data
from hybridsearch.report.answers import answers
from hybridsearch.report.failures import failures
from hybridsearch.report.watching import changes
from hybridsearch.state import State
from hybridsearch.visualization import belief, gains, importance, panels, progress, slices, tree
from hybridsearch.visualization.look import Picture

#: How many characters of the end of a log the page holds, and how many parameters it draws.
LOG, PARAMETERS = 6000, 6
#: Beyond this many trials, rebuilding the optimiser would take longer than all the rest.
REPLAYED = 1000


@dataclass(frozen=True)
class _Entry:
    """A node, and the run whose log says most about it."""

    node: Node
    run: TrialRecord | None
    log: str


def destination(folder: Path, given: str | os.PathLike[str] | None) -> Path:
    file = Path(given or folder / "report.html").expanduser().resolve()
    if file.is_dir():
        file /= "report.html"
    if file.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"The report is a web page, so {file.name} has to end in .html.")
    return file


def write(state: State, folder: Path, file: Path, *, live: bool = False) -> None:
    """A `live` page reloads itself."""
    html = _html(state, folder, live)
    file.parent.mkdir(parents=True, exist_ok=True)
    # A browser that reloads must never find half a page.
    temporary = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        temporary.write_text(html, encoding="utf-8")
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def keep_current(journal: Journal, file: Path) -> None:
    """Until a run ends, or an interrupt. Started ahead of a run, it waits for it."""
    folder, earlier = journal.path.parent, journal.state.stopped if journal.exists else None
    with contextlib.suppress(KeyboardInterrupt):
        for state in changes(journal, pause=2):
            if state.stopped not in (None, earlier):
                break
            write(state, folder, file, live=True)
    write(journal.state, folder, file)


def _html(state: State, folder: Path, live: bool) -> str:
    line = state.line if state.lines else None
    has_code = line and line.wins and line.nodes[0].commit
    pictures = _pictures(state) if state.measured else {}
    steps = [step for _, step in line.steps] if line else []
    return markup.render(
        "page.html",
        name=_name(folder.resolve()),
        written=datetime.now().astimezone(),
        live=live,
        state=state,
        line=line,
        answers=answers(state),
        patch=winning_patch(Repo(folder), state.line) if has_code else "",
        failures=failures(state),
        empty_steps=Counter(s.note for s in steps if s.kind in ("nothing", "outage")),
        entries=[_entry(state, folder, node) for node in (line.nodes if line else ())],
        heights={name: picture["layout"]["height"] for name, picture in pictures.items()},
        pictures=json.dumps(pictures, separators=(",", ":")).replace("<", "\\u003c"),
        plotly=get_plotlyjs() if pictures else "",
    )


def _name(folder: Path) -> str:
    """A project's one study is always called "study", so its project names it better."""
    default = folder.parts[-2:] == (".hybridsearch", "study")
    return os.fsencode((folder.parents[1] if default else folder).name).decode(errors="replace")


def _pictures(state: State) -> dict[str, Picture]:
    line = state.line
    pictures: dict[str, Picture] = {"progress": progress.draw(state), "gains": gains.draw(state)}
    if len(line.nodes) > 1:
        pictures["tree"] = tree.draw(state)
    if names := list(panels.chosen(line, None)):
        if len(names) > 1 and (ranking := importance.draw(state))["data"]:
            pictures["importance"], names = ranking, ranking["data"][0]["customdata"]
        pictures["slices"] = slices.draw(state, names[:PARAMETERS])
        if state.spent <= REPLAYED:
            pictures["belief"] = belief.draw(state, names[:PARAMETERS])
    return pictures


def _entry(state: State, folder: Path, node: Node) -> _Entry:
    point = result(node)
    runs = point.runs if point else [t for t in state.trials if t.node == node.number][::-1]
    log = data.output(folder, runs[0]) if runs else ""
    return _Entry(node, runs[0] if runs else None, "…" * (len(log) > LOG) + log[-LOG:])

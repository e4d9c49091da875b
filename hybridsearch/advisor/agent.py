"""One step with a coding agent, in a scratch copy of the files."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from hybridsearch.advisor import prompts
from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Agent, Outage, Reply
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.project import CLUTTER
from hybridsearch.objectives.protocol import Objective
from hybridsearch.objectives.runner import Runner, Task
from hybridsearch.repo import Files

#: A longer program is left for the agent to read from the folder.
MAX_QUOTED = 20_000


class AgentDriver:
    def __init__(self, agent: Agent, objective: Objective, protected: tuple[str, ...]) -> None:
        self._agent, self._objective, self._protected = agent, objective, protected
        self.runner = Runner(dict(os.environ), objective.folder)
        try:
            program = next(word for word in shlex.split(agent.command) if "=" not in word)
        except ValueError, StopIteration:
            raise InvalidInput(f"Cannot read the agent's command: {agent.command}") from None
        simple = not set(";&|(){}$~") & set(agent.command)
        if simple and not program.startswith(".") and not shutil.which(program):
            raise InvalidInput(f"The agent's command {program!r} was not found.")

    def step(self, meter: Meter, step: Step) -> Advice:
        brief = step.brief
        short = sum(map(len, brief.files.values())) <= MAX_QUOTED
        prompt = (
            f"{prompts.situation(brief, None, with_code=short)}\n\n{prompts.ask_agent(brief)}\n"
        )
        # Should the study be killed, the supervisor takes this folder away with its own.
        with tempfile.TemporaryDirectory(dir=self.runner.home, ignore_cleanup_errors=True) as top:
            # The extra level shows when the agent has written to `..`.
            folder = Path(top).resolve() / "project"
            folder.mkdir()
            self._objective.populate(folder)
            for path, text in step.review.before.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode())
            before = _contents(folder)
            reply = meter.call(
                "repair" if brief.failure else "change", prompt, lambda: self._run(folder, prompt)
            )
            hypothesis = reply.text[-1500:] or "The agent gave no hypothesis."
            try:
                files = self._edited(step.review.before, before, _contents(folder))
                return Advice(hypothesis, step.review(files))
            except Unusable as error:
                return Advice(hypothesis, None, str(error))

    def _run(self, folder: Path, prompt: str) -> Reply:
        agent = self._agent
        unreadable = tuple(map(str, self._objective.unseen())) if self._protected else ()
        report = self.runner.run(
            Task(
                str(folder), dict(os.environ), agent.timeout, agent.command, stdin=prompt,
                protected=self._protected, unreadable=unreadable,
            )
        )  # fmt: skip
        if report.ending:
            raise Outage(f"The agent {report.ending}: {(report.stderr or report.stdout)[-300:]}")
        return Reply(report.stdout)

    def _edited(
        self, files: Files, before: dict[str, bytes | None], after: dict[str, bytes | None]
    ) -> Files:
        edited = dict(files)
        for path in sorted(before.keys() | after.keys()):
            data = after.get(path, b"")
            if path in before and path in after and before[path] == data:
                continue
            # Agents keep their own state in dot files.
            dotted = path not in before and path.startswith(".") and not path.startswith("../")
            if dotted and not self._objective.may_edit(path):
                continue
            if data is None:
                raise Unusable(f"{path!r} is a link or a special file, which an edit cannot make.")
            try:
                # `Review` checks the scope. A file that it was not shown counts as changed.
                edited[path.encode().decode()] = data.decode()
            except UnicodeError:
                raise Unusable(f"{path!a} is not UTF-8 text.") from None
            if path in files and path not in after:
                del edited[path]
        return edited


def _contents(folder: Path) -> dict[str, bytes | None]:
    """Each file's bytes, or None for anything else, in the folder and beside it."""
    found: dict[str, bytes | None] = {}
    for parent, folders, names in os.walk(folder.parent):
        folders[:] = [name for name in folders if not CLUTTER.fullmatch(name)]
        for name in [*names, *(name for name in folders if Path(parent, name).is_symlink())]:
            path = Path(parent, name)
            if not CLUTTER.fullmatch(name):
                plain = path.is_file() and not path.is_symlink()
                found[os.path.relpath(path, folder)] = path.read_bytes() if plain else None
    return found

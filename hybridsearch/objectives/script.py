"""The description of a command to optimise."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from hybridsearch.errors import InvalidInput
from hybridsearch.space import Range

MAX_EDITABLE_BYTES = 2**20

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]
type Command = str | Sequence[PathLike]


def listed(paths: Paths | None) -> list[str]:
    single = isinstance(paths, str | os.PathLike)
    items = [paths] if single else list(paths or ())  # type: ignore[arg-type]
    if wrong := [item for item in items if not isinstance(item, str | os.PathLike)]:
        raise InvalidInput(f"Expected a path, not {wrong[0]!r}.")
    return [str(item) for item in items]


def shell_command(command: Command, setting: str) -> str:
    if not isinstance(command, str | Sequence):
        raise InvalidInput(f"`{setting}` must be a command, not {command!r}.")
    text = command if isinstance(command, str) else shlex.join(map(str, command))
    if not text.strip():
        raise InvalidInput(f"`{setting}` is empty. Give a command, such as `python train.py`.")
    return text


def positive(value: object, setting: str) -> None:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise InvalidInput(f"`{setting}` must be a number above 0, not {value!r}.")


class Script:
    """A command that prints a metric, run from a snapshot of `root`. See docs/scripts.md."""

    def __init__(
        self,
        command: Command,
        *,
        metric: str,
        root: PathLike = ".",
        editable: Paths = (),
        space: Mapping[str, Range] | None = None,
        timeout: float | None = None,
        gate: Command | None = None,
        holdout: Command | None = None,
        sabotage: Command | None = None,
        hidden: Paths = (),
        outputs: Paths = (),
        writable: Paths = (),
    ) -> None:
        self.command = shell_command(command, "command")
        self.gate = None if gate is None else shell_command(gate, "gate")
        self.holdout = None if holdout is None else shell_command(holdout, "holdout")
        self.sabotage = None if sabotage is None else shell_command(sabotage, "sabotage")
        self.root = Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise InvalidInput(f"The root {self.root} is not a folder.")
        if not isinstance(metric, str) or not metric.strip() or "=" in metric:
            raise InvalidInput(f"`metric` must be the name that the script prints, not {metric!r}.")
        self.metric = metric.strip()
        positive(timeout, "timeout")
        self.timeout = timeout
        self.space = dict(space or {})
        for name, range_ in self.space.items():
            if not isinstance(range_, Range):
                raise InvalidInput(
                    f"space[{name!r}] must be an hs.Float, hs.Int or hs.Choice, not {range_!r}."
                )
        self.editable = self._inside(editable, "editable")
        self.hidden = self._inside(hidden, "hidden")
        self.outputs = self._inside(outputs, "outputs")
        self.output_folders = [
            path
            for path, given in zip(self.outputs, listed(outputs), strict=True)
            if given.endswith("/") or (self.root / path).is_dir()
        ]
        self.writable = [(self.root / Path(p).expanduser()).resolve() for p in listed(writable)]
        if self.root in self.writable:
            raise InvalidInput(
                f"`writable` names the root itself, {self.root}. A trial can already write to its "
                "own copy of that. Name only the files or folders that trials share."
            )
        #: Those that are made as folders if they are missing.
        self.writable_folders = [
            path
            for path, given in zip(self.writable, listed(writable), strict=True)
            if given.endswith("/") or not path.suffix
        ]

    def _inside(self, paths: Paths, setting: str) -> tuple[str, ...]:
        found = []
        for given in listed(paths):
            path = Path(os.path.normpath(self.root / given))
            if not path.is_relative_to(self.root):
                path = path.parent.resolve() / path.name
            if not path.is_relative_to(self.root) or path == self.root:
                raise InvalidInput(f"`{setting}` names {given}, which is not inside {self.root}.")
            found.append(path.relative_to(self.root).as_posix())
        return tuple(found)

    def __repr__(self) -> str:
        return f"Script({self.command!r}, metric={self.metric!r}, root={str(self.root)!r})"

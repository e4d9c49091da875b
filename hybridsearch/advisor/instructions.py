"""What the user tells the model."""

import contextlib
import os
import re
from pathlib import Path

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.script import PathLike

MAX_CHARACTERS = 50_000


class Instructions:
    """A file is read anew for each step, so that a person can steer a running study."""

    def __init__(self, given: PathLike | None, root: Path) -> None:
        self._given, self._text = "", ""
        self._file = root / "program.md"
        self.paths = {self._file}
        if given is not None:
            places = [Path(os.path.expanduser(given)), root / given]  # noqa: PTH111
            file = next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113
            if file:
                self._file = file.resolve()
                self.paths.add(self._file)
            elif not isinstance(given, str) or re.fullmatch(r"\S+\.(md|txt|rst)", given):
                raise InvalidInput(f"The instructions file {given} does not exist.")
            else:
                self._given = given

    def check(self) -> None:
        try:
            self._text = self._file.read_text("utf-8-sig") if self._file.exists() else ""
        except UnicodeDecodeError:
            raise InvalidInput(f"{self._file} is not UTF-8. Save it as UTF-8.") from None
        if len(self._given) + len(self._text) > MAX_CHARACTERS:
            raise InvalidInput(f"The instructions are over {MAX_CHARACTERS:,} characters long.")

    def read(self) -> str:
        # A file that is being saved must not end the night's run; the last reading serves.
        with contextlib.suppress(InvalidInput, OSError):
            self.check()
        return f"{self._given}\n\n{self._text}".strip()[:MAX_CHARACTERS]

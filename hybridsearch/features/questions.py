"""Questions, and the files in which a node pins them."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from hybridsearch.errors import InvalidInput
from hybridsearch.records import Node
from hybridsearch.repo import Files, Repo
from hybridsearch.study import Study

BLANK = "___"
MAX_CHARACTERS = 300
MAX_OPTIONS = 10


class Question(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A statement that is true or false of a text, or one with a blank that `options` fill.

    With `graded`, the options are the levels of a rubric, from the lowest to the highest.
    """

    text: str
    options: Sequence[str] = ()
    graded: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.options, str):
            raise InvalidInput(f"`options` must be a list, not {self.options!r:.80}.")
        msgspec.structs.force_setattr(self, "options", tuple(self.options))
        for part in (self.text, *self.options):
            if not (isinstance(part, str) and part.strip() and part.isprintable()):
                raise InvalidInput(f"A question needs one line of text, not {part!r:.80}.")
            if len(part) > MAX_CHARACTERS:
                raise InvalidInput(f"{part!r:.80} is over {MAX_CHARACTERS} characters long.")
        count = len(self.options)
        wanted = count or self.graded or BLANK in self.text
        if wanted and not 2 <= len(set(self.options)) == count <= MAX_OPTIONS:
            raise InvalidInput(f"{self.text!r} needs 2 to {MAX_OPTIONS} different options.")

    @property
    def kind(self) -> Literal["yes or no", "choice", "rubric"]:
        return "rubric" if self.graded else "choice" if self.options else "yes or no"

    @property
    def outcomes(self) -> Sequence[str]:
        """What an answer gives probabilities for."""
        return self.options or ("yes", "no")

    @property
    def statements(self) -> list[str]:
        """The text with each option written in, or else after it."""
        form = self.text if BLANK in self.text else f"{self.text} {BLANK}"
        return [form.replace(BLANK, option) for option in self.options] or [self.text]

    def __str__(self) -> str:
        options = (" < " if self.graded else " | ").join(self.options)
        return f"{self.text} ({options})" if options else self.text


def words(question: Question) -> list[str]:
    return re.findall(r"[^\W_]+", str(question).casefold())


def to_files(questions: Iterable[Question]) -> Files:
    """A file for each, named by what it holds, so that any two edits of a set merge."""
    files = {}
    for question in questions:
        data = msgspec.json.encode(question)
        stem = "-".join(words(question)).encode("ascii", "ignore").decode()[:50].strip("-")
        name = f"{stem or 'question'}-{hashlib.sha256(data).hexdigest()[:8]}.json"
        files[name] = data.decode() + "\n"
    return files


def from_files(files: Files) -> list[Question]:
    try:
        return [msgspec.json.decode(files[path], type=Question) for path in sorted(files)]
    except msgspec.DecodeError as error:
        raise InvalidInput(f"A node's file holds no question: {error}") from None


def questions_of(study: Study, node: Node) -> list[Question]:
    """The exact questions of one node."""
    return from_files(Repo(study.path).texts(node.commit, node.code.paths))

"""Merging two versions of a text word by word.

Git merges whole lines, and so gives up where one side changed a value and the other the comment
beside it or above it.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from textwrap import dedent

#: The start and the end of a stretch of the base, and what takes its place.
type Change = tuple[int, int, str]

_LINES, _WORDS = re.compile(r".*\n|.+"), re.compile(r"[\w.]+|[ \t]+|(?s:.)")
#: A definition's name, or a simple statement that does harm when it is doubled.
_STATEMENT = re.compile(
    r"^(?:def|class) \w+|^(?!(?:import|from|lazy) |[@#\s]).*\w.*(?<![:{(,])$", re.M
)


def merge(base: str, mine: str, theirs: str) -> str | None:
    """The base with both sides' changes, or None where they change the same words."""
    ours, others = (list(_changes(base, side)) for side in (mine, theirs))
    added = {start: text for start, end, text in ours if start == end}
    for start, end, text in others:
        if start == end and added.get(start, text) != text:
            starts_a_line = start == 0 or base[start - 1] == "\n"
            if not (starts_a_line and _stack(added[start], text)):
                return None
    # A set, since both may have made the same change. At one place, `mine` comes first.
    changes = dict.fromkeys([*ours, *others])
    pieces, position = [], 0
    for start, end, text in sorted(changes, key=lambda change: change[:2]):
        if start < position:
            return None
        pieces += [base[position:start], text]
        position = end
    return "".join(pieces) + base[position:]


def _stack(one: str, other: str) -> bool:
    """Whether two insertions are whole lines, and would double no statement or definition."""
    first, second = (set(_STATEMENT.findall(dedent(text))) for text in (one, other))
    return one[-1] == other[-1] == "\n" and first.isdisjoint(second)


def typing(before: str, after: str) -> int:
    """How much has to be typed to turn one text into the other. Deleting takes one stroke."""
    return sum(len("".join(text.split())) or 1 for _, _, text in _changes(before, after))


def _changes(base: str, other: str) -> Iterator[Change]:
    for start, end, lines in _differences(base, other, _LINES):
        for first, last, words in _differences(base[start:end], lines, _WORDS):
            yield start + first, start + last, words


def _differences(old: str, new: str, unit: re.Pattern[str]) -> Iterator[Change]:
    before, after = unit.findall(old), unit.findall(new)
    offsets = [0, *accumulate(map(len, before))]
    for kind, i, j, k, end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield offsets[i], offsets[j], "".join(after[k:end])

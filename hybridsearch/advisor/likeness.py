"""Telling when an edit all but repeats another."""

import difflib
import re
from collections import Counter

#: Two long edits are alike when this share of their words agrees. In a short one each word counts.
LONG, ALIKE = 40, 0.97

_WORD = re.compile(r"^[+-][ \t]*|\w+|\S")
_BINDING = re.compile(r"(?:\b(?:def|class|for|as|lambda) +|^\+\s*(?=\w+\s*=[^=]))(\w+)", re.M)


def words(diff: str) -> list[str]:
    """What a diff does, without its comments and the spelling of the names that it makes up."""
    changed, around = [], set()
    for line in diff.split("\n"):
        if line.startswith(("+++ ", "--- ")) or line[:1] not in "+-":
            around.update(re.findall(r"\w+", line))
        elif (code := re.sub(r"\s#\s(?!tune).*", "", f"{line[:1]} {line[1:]}"))[1:].strip():
            changed.append(code)
    text = "\n".join(changed)
    found = [word for line in changed for word in _WORD.findall(line)]
    removed = {word for line in changed if line[0] == "-" for word in _WORD.findall(line)}
    counts = Counter(found)
    # A name that is only set may be one that the scorer reads.
    own = [n for n in _BINDING.findall(text) if counts[n] > 1 and n not in around | removed]
    numbered = {name: f"<{i}>" for i, name in enumerate(dict.fromkeys(own))}
    places = re.findall(r"^(?:\+\+\+ .*|@@ -\d+)", diff, re.MULTILINE)
    return places + [numbered.get(word, word) for word in found]


def alike(one: list[str], other: list[str]) -> bool:
    if not LONG <= len(one) <= 5000:
        return one == other
    matcher = difflib.SequenceMatcher(None, one, other)
    if matcher.real_quick_ratio() < ALIKE or matcher.ratio() < ALIKE:
        return False
    changes = (op for op in matcher.get_opcodes() if op[0] != "equal")
    return not any(_matters(one[a:b], other[c:d]) for _, a, b, c, d in changes)


def _matters(old: list[str], new: list[str]) -> bool:
    """Another name or operator is another idea, however long the edit. Numbers are for tuning."""
    old, new = (
        [w for w in side if not re.fullmatch(r"""[\d(),;'"].*""", w)] for side in (old, new)
    )
    return old != new and bool((old and new) or len(old + new) == 1)

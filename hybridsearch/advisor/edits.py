"""Reading an edit out of a model's reply. It applies whole, or not at all."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from hybridsearch.repo import Files

MAX_REPLY = 1_000_000

_SEARCH = re.compile(r"\s*<{5,9} ?SEARCH\s*")
_DIVIDER = re.compile(r"={5,9}\s*")
_REPLACE = re.compile(r"\s*>{5,9} ?REPLACE\s*")
_FENCE = re.compile(r"(`{3,})([^`]*)")
_DIFF = re.compile(r"(diff --git .*\n(.*\n)?)?--- .*\n\+\+\+ |@@.*@@")
#: A comment that stands for code which the model has left out.
_ELISION = re.compile(
    r"(?=.{,100}$)\s*(#|//|/\*|<!--)?\s*((?<=[#/*-] )\.\.\.$"
    r"|(\.\.\.|…)(?!,|\w+[,)\]} ]*$)"
    r".*\b(rest|remain\w*|unchanged|existing|before|same|omitted|previous|other)\b"
    r"|\W*(the )?(rest of|other|remaining|existing) [\w ]*"
    r"(unchanged|omitted|as before|the same|\.\.\.|…)\W*$)",
    re.IGNORECASE,
)


class Unusable(Exception):
    """A proposal that cannot be run. The message tells the model why."""


@dataclass(frozen=True)
class _Change:
    path: str | None
    #: None where `new` is the whole file.
    old: list[str] | None
    new: list[str]


def apply_edit(reply: str, files: Files) -> Files:
    """The files after the edit. Paths are not checked against the edit scope here."""
    if len(reply) > MAX_REPLY:
        raise Unusable(f"The reply is over {MAX_REPLY:,} characters long.")
    changes = list(_changes(reply.replace("\r\n", "\n").split("\n"), files))
    # Beside changes that name their file, a bare fence is only an illustration.
    changes = [c for c in changes if c.path or c.old is not None] or changes
    if not changes:
        hint = " A diff is not read: use SEARCH blocks." * ("```diff" in reply)
        raise Unusable(f"The reply holds no edit.{hint}")
    edited, changed = dict(files), set()
    for change in changes:
        path = change.path or _only_candidate(change, edited)
        text = edited.get(path, "")
        mark = "\ufeff" * text.startswith("\ufeff")
        lines = text.removeprefix(mark).replace("\r\n", "\n").split("\n")
        if change.old is None and path in changed:
            raise Unusable(f"The reply holds two versions of {path}.")
        changed.add(path)
        if gap := next((new for new in change.new if _ELISION.match(new) and new not in lines), ""):
            raise Unusable(
                f"Nothing may be left out, as in `{gap.strip()[:80]}`. Write it in full."
            )
        if change.old is None or (not "".join(change.old).strip() and not text.strip()):
            lines = [*change.new, ""]
        else:
            lines = _replace(path, lines, change.old, change.new)
        edited[path] = mark + ("\r\n" if "\r\n" in text else "\n").join(lines)
    return edited


def _path(line: str, files: Files) -> str | None:
    name = re.sub(r"^(?:file(?:name)?|path)\s*:", "", line.strip(" \t#*`"), flags=re.IGNORECASE)
    name = name.strip(" \t*`:").removeprefix("./")
    return name if name in files or re.fullmatch(r"[\w./\\~:-]*[./][\w-]+", name) else None


def _until(lines: list[str], start: int, pattern: re.Pattern[str]) -> int:
    for index in range(start, len(lines)):
        if pattern.fullmatch(lines[index]):
            return index
        if _SEARCH.fullmatch(lines[index]):
            break
    raise Unusable("The reply is cut off: a block or a code fence is not closed.")


def _changes(lines: list[str], files: Files) -> Iterator[_Change]:
    index, path, named, wrapped = 0, None, False, False
    while index < len(lines):
        line = lines[index]
        if _SEARCH.fullmatch(line):
            divider = _until(lines, index + 1, _DIVIDER)
            end = _until(lines, divider + 1, _REPLACE)
            # An underlined heading looks like the divider, and is then in a file too.
            for later in range(divider + 1, end):
                if _DIVIDER.fullmatch(lines[later]) and _holding(lines[index + 1 : later], files):
                    divider = later
            yield _Change(path, lines[index + 1 : divider], lines[divider + 1 : end])
            index, named = end, False
        elif fence := _FENCE.fullmatch(line):
            if wrapped or any(map(_SEARCH.fullmatch, lines[index + 1 : index + 4])):
                wrapped = not wrapped
            else:
                end = _until(lines, index + 1, re.compile(rf"{fence[1]}`*\s*"))
                body = lines[index + 1 : end]
                if fence[2].strip() == "diff" or _DIFF.match("\n".join(body[:5])):
                    if named:
                        raise Unusable(f"The change to {path} is a diff. Use SEARCH blocks.")
                    index = end + 1
                    continue
                if not named and body and (first := _path(body[0], files)) in files:
                    path, named, body = first, True, body[body[0].strip() == first :]
                yield _Change(path if named else None, None, body)
                index, path, named = end, None, False
        elif _REPLACE.fullmatch(line):
            raise Unusable("A block has no `<<<<<<< SEARCH` line.")
        elif line.strip():
            found = _path(line, files)
            path, named = found or path, bool(found)
        index += 1


def _holding(lines: list[str], files: Files) -> list[str]:
    return [path for path, text in files.items() if "\n".join(lines) in text.replace("\r\n", "\n")]


def _only_candidate(change: _Change, files: Files) -> str:
    paths = list(files)
    if change.old and len(paths) > 1:
        paths = _holding(change.old, files)
    if len(paths) != 1:
        raise Unusable(f"Write the file's path before each change. The files: {', '.join(files)}.")
    return paths[0]


def _replace(path: str, lines: list[str], old: list[str], new: list[str]) -> list[str]:
    wanted, have = [line.rstrip() for line in old], [line.rstrip() for line in lines]
    if not any(wanted):
        raise Unusable(f"A SEARCH block for {path} is empty.")
    starts = [
        i for i, line in enumerate(have) if line == wanted[0] and have[i : i + len(old)] == wanted
    ]
    if len(starts) == 1:
        return lines[: starts[0]] + new + lines[starts[0] + len(old) :]
    if not starts and len(deeper := list(_indented(have, wanted))) == 1:
        start, indent = deeper[0]
        # A block of one line may lack only the indentation before its first word.
        shifted = 1 if len(old) == 1 and _in_place(new, indent) else len(new)
        new = [line and indent + line for line in new[:shifted]] + new[shifted:]
        return lines[:start] + new + lines[start + len(old) :]
    # Part of a line will do, but not part of a name or a number.
    text, part = "\n".join(lines), "\n".join(old)
    edges = r"(?<!\w)(?<!\d\.)" * part[:1].isalnum(), r"(?!\w|\.\d)" * part[-1:].isalnum()
    found = list(re.finditer(re.escape(part).join(edges), text))
    if not starts and len(found) == 1:
        return (text[: found[0].start()] + "\n".join(new) + text[found[0].end() :]).split("\n")
    if count := len(starts) or len(found):
        raise Unusable(f"A SEARCH block matches {path} in {count} places. Include more lines.")
    anchor = max(wanted, key=len)
    nearest = difflib.get_close_matches(anchor[:200], have, 1, 0.4)
    start = max(have.index(nearest[0]) - wanted.index(anchor), 0) if nearest else 0
    hint = "\n".join(lines[start : start + min(len(old), 20)])[:1500]
    raise Unusable(f"A SEARCH block does not match {path}. The nearest lines are:\n{hint}")


def _indented(have: list[str], wanted: list[str]) -> Iterator[tuple[int, str]]:
    """Where the lines stand with more indentation than the block gives them, and how much more."""
    offset, first = next((i, line) for i, line in enumerate(wanted) if line)
    for index, line in enumerate(have[offset:]):
        indent = line.removesuffix(first)
        if indent.isspace() and have[index : index + len(wanted)] == [
            text and indent + text for text in wanted
        ]:
            yield index, indent


def _in_place(new: list[str], indent: str) -> bool:
    """Whether the lines after the first have their full indentation already."""
    if not new or new[0][:1].isspace():
        return False
    later = [line for line in new[1:] if line.strip()]
    opens = re.search(r"[:(\[{,]\s*($|#|//)", new[0])
    deeper = not opens or "".join(later).removeprefix(indent)[:1].isspace()
    return deeper and all(line.startswith(indent) for line in later)

"""Reading an edit out of a model's reply. It applies whole, or not at all."""

import difflib
import itertools
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass

from hybridsearch.advisor.omissions import STRUCTURED, omissions
from hybridsearch.repo import Files

MAX_REPLY = 1_000_000

_SEARCH = re.compile(r"\s*<{5,9} ?SEARCH\s*")
_DIVIDER = re.compile(r"={5,9}\s*")
_REPLACE = re.compile(r"\s*>{5,9} ?REPLACE\s*")
_FENCE = re.compile(r"( *)(`{3,}|~~~(?!~))([^`]*)")
#: What a line may say besides a file's name, and still announce the whole of that file.
_FILLER = re.compile(
    r"and|also|then|now|next|finally|here|is|s|the|a|of|file|code|version|contents?|create"
    r"|new|updated|modified|revised|full|complete|helper|module|\d+|-*",
    re.IGNORECASE,
)
#: The language and first line of a fence that holds commands, or their output.
_TERMINAL = re.compile(
    r"(sh|bash|shell|console|text|txt|output)\b|\w*\n(\$|python3?|pip|uv|make|Traceback| +File) "
)
#: These only look like the names of files.
_NO_FILE = re.compile(r"(self|this)\..*|[A-Z][a-z]+\.js")
_DEFINITION = re.compile(r"\s*(def|class|function|fn|func) \w")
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
    #: Of a fence without a path: its language, and the files that its introduction mentions.
    language: str = ""
    mentions: Set[str] = frozenset()


def apply_edit(reply: str, files: Files) -> Files:
    """The files after the edit. Paths are not checked against the edit scope here."""
    if len(reply) > MAX_REPLY:
        raise Unusable(f"The reply is over {MAX_REPLY:,} characters long.")
    found = list(_changes(reply.replace("\r\n", "\n").split("\n"), files))
    changes = [c for c in found if c.path or c.old is not None]
    bare = [c for c in found if not c.path and c.old is None]
    if not changes:
        changes, bare = [c for c in bare if c.language != "diff"], []
    if not changes:
        hint = " A diff is not read: use SEARCH blocks." * ("```diff" in reply)
        raise Unusable(f"The reply holds no edit.{hint}")
    edited, changed, whole = dict(files), set(), set()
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
            whole.add(path)
        else:
            lines = _replace(path, lines, change.old, change.new)
        edited[path] = mark + ("\r\n" if "\r\n" in text else "\n").join(lines)
    _check_illustrations(bare, files, edited, changed)
    if lost := next(omissions(reply, files, edited, whole), ""):
        raise Unusable(
            f"A code fence replaces its whole file, so this one would delete {lost}. "
            "To change or delete a part of a file, use SEARCH blocks."
        )
    return edited


def _check_illustrations(bare: list[_Change], files: Files, edited: Files, done: Set[str]) -> None:
    """Beside other changes a fence without a path is passed over, so it must not be one too."""
    known = {
        line.strip() for text in (*files.values(), *edited.values()) for line in text.split("\n")
    }
    names = {path.rpartition("/")[2] for path in done}
    for fence in bare:
        others = {name for name in fence.mentions if name.rpartition("/")[2] not in names}
        if _TERMINAL.match("\n".join([fence.language, *fence.new[:1]])):
            suspect = any(name.endswith((".sh", ".txt")) for name in others - _tokens(*fence.new))
        elif fence.language == "diff" or known.issuperset(line.strip() for line in fence.new):
            suspect = bool(others)
        else:
            defines = any(map(_DEFINITION.match, fence.new))
            suspect = bool(others or defines or (fence.language and fence.mentions))
        if suspect:
            raise Unusable(
                "A code fence has no path. Write the file's path alone on the line before each "
                "change, and show no other code and no diff."
            )


def _tokens(*lines: str) -> set[str]:
    found = re.findall(r"[\w./\\~-]+", " ".join(lines))
    return {token.rstrip(".").removeprefix("./") for token in found}


def _mentions(files: Files, *lines: str) -> set[str]:
    return {
        token
        for token in _tokens(*lines)
        if token in files or STRUCTURED.fullmatch(token) or token.endswith((".txt", ".md", ".json"))
        if token in files or not _NO_FILE.fullmatch(token)
    }


def _announced(line: str, files: Files) -> str | None:
    """The file in a line such as "And the updated `model.py`:"."""
    words = [word for word in _tokens(line) if not _FILLER.fullmatch(word)]
    if len(words) != 1 or not _mentions(files, line):
        return None
    # Prose may leave out a file's folder.
    paths = [path for path in files if path.endswith(f"/{words[0]}")]
    return words[0] if words[0] in files or not paths else paths[0] if len(paths) == 1 else None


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
    mentions: set[str] = set()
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
            index, named, mentions = end, False, set()
        elif fence := _FENCE.fullmatch(line):
            indent, marks, language = fence[1], fence[2], fence[3].strip()
            inside = itertools.takewhile(marks.__ne__, lines[index + 1 : index + 4])
            if wrapped or any(map(_SEARCH.fullmatch, inside)):
                wrapped = not wrapped
            else:
                end = _until(lines, index + 1, re.compile(rf"(?:{indent})?{marks}[`~]*\s*"))
                body = [text.removeprefix(indent) for text in lines[index + 1 : end]]
                if language == "diff" or _DIFF.match("\n".join(body[:5])):
                    if named:
                        raise Unusable(f"The change to {path} is a diff. Use SEARCH blocks.")
                    language = "diff"
                    mentions |= _mentions(files, *body[:2])
                elif not named and body and (first := _path(body[0], files)):
                    if first in files:
                        path, named, body = first, True, body[body[0].strip() == first :]
                    mentions |= _mentions(files, first)
                mentions |= _mentions(files, language)
                yield _Change(path if named else None, None, body, language, mentions)
                index, named, mentions = end, False, set()
                path = path if language == "diff" else None
        elif _REPLACE.fullmatch(line):
            raise Unusable("A block has no `<<<<<<< SEARCH` line.")
        elif line.strip():
            found, here = _path(line, files) or _announced(line, files), _mentions(files, line)
            mentions |= here
            if path not in here and any(name in files for name in here):
                path = None  # The talk has moved on, so a block's own lines must tell its file.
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

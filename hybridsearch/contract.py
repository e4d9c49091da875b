"""Comparing the terms that make runs comparable."""

from collections.abc import Mapping, Set

#: A term with such a prefix counts only where both sides have it. Data and packages come and go
#: with the code that uses them, which is a term itself or is editable. What is "seen", and a
#: cluster's hardware, are learned from runs.
_REACHED = ("data ", "code ", "package ", "seen ", "hardware")
#: These terms hold digests, which would tell a reader nothing.
_DIGESTED = ("data ", "code ", "file ")


def differences(old: Mapping[str, str], new: Mapping[str, str], released: Set[str]) -> list[str]:
    """One phrase for each term that differs."""
    found = []
    for name in sorted((old.keys() | new.keys()) - released):
        before, after = old.get(name), new.get(name)
        if before == after or (name.startswith(_REACHED) and None in (before, after)):
            continue
        if not name.startswith(_DIGESTED):
            found.append(f"{name} was {before or 'not set'} and is now {after or 'not set'}")
        elif before is None:
            found.append(f"{name} is new")
        else:
            found.append(f"{name} {'is gone from the trials' if after is None else 'has changed'}")
    return found


def explain(found: list[str], *, edited: bool) -> str:
    more = f"; and {len(found) - 8} more" if len(found) > 8 else ""
    written = any(phrase.startswith("file ") and phrase.endswith(" is new") for phrase in found)
    hint = "If a run by hand left a file, move it away or name it in `outputs`. " * written
    edits = " It starts from your code, so first apply the edits that you want to keep." * edited
    return (
        f"The run contract has changed: {'; '.join(found[:8])}{more}. New runs would not be "
        f"comparable with the recorded ones. {hint}Undo the change, or pass new_line=True "
        f"(--new-line) to start a new line in this study.{edits}"
    )

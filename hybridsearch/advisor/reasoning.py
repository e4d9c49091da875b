"""Taking out the reasoning that some servers leave in a model's reply."""

import re

_OPENING = re.compile(r"\s*(<think(ing)?>|\[THINK\])")
_CLOSING = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_MARK = re.compile(
    r"^[ \t]*+(?:(?P<fence>```(?=`*+[^`\n]*+$))|(?P<search><{5,9} ?SEARCH)|>{5,9} ?REPLACE)"
    # In quotes or in the middle of a sentence, the tag is what the reply is about.
    rf"""|(?P<quoted>["'`](?:<think>[^\n<]*+)?(?:{_CLOSING.pattern})["'`]"""
    rf"|\w (?:{_CLOSING.pattern}) [a-z])"
    rf"|(?P<tag>{_CLOSING.pattern})",
    re.MULTILINE,
)


def without_reasoning(reply: str) -> str:
    """The opening tag is often part of the prompt. A closing tag within an edit is only code."""
    start, in_code, fenced, block = 0, 0, False, False
    for mark in _MARK.finditer(reply):
        if mark["tag"] and (fenced or block):
            in_code = mark.end()
        elif mark["tag"]:
            start = mark.end()
        elif mark["fence"]:
            fenced ^= not block
        elif not mark["quoted"]:
            if block and mark["search"]:  # A draft was left unfinished, as below.
                start = max(start, in_code)
            block = bool(mark["search"])
    if fenced or block:
        start = max(start, in_code)
    if not start and _OPENING.match(reply):
        start = end.end() if (end := _CLOSING.search(reply)) else len(reply)
    return reply[start:].strip()

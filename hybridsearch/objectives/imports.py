"""What a Python file imports. It may be for another Python, so it is searched and not parsed."""

import re
from collections.abc import Iterator

_STATEMENT = re.compile(
    r"""(?:^|[;:"'])[ \t]*+(?:lazy[ \t]++)?(?:from[ \t]++([\w.]++)[ \t]++)?"""
    r"import\b[ \t]*+(?:\(([\w\s,]*+)|([\w., \t]*+))",
    re.MULTILINE,
)
_COMMENT_OR_CONTINUATION = re.compile(r"#.*|\\\r?\n")


def imported_names(source: str) -> Iterator[str]:
    """Dotted names. `from a import b` gives `a` and `a.b`, since `b` may be a module."""
    for origin, wrapped, plain in _STATEMENT.findall(_COMMENT_OR_CONTINUATION.sub(" ", source)):
        if origin:
            yield origin
        prefix = f"{origin.removesuffix('.')}." if origin else ""
        for name in (wrapped or plain).split(","):
            if words := name.split():
                yield prefix + words[0]

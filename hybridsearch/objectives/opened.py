"""Telling which files a run opens, through inotify."""

import contextlib
import ctypes
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

_OPEN, _ONCE = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")


@contextlib.contextmanager
def watching(groups: Mapping[str, Sequence[str]]) -> Iterator[set[str]]:
    """Afterwards the set names each group of which a path was opened, or could not be watched."""
    libc = ctypes.CDLL(None)
    usable = groups and sys.platform == "linux"
    if not usable or (queue := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        yield set(groups)
        return
    try:
        # The walk opens folders itself, so it has to end before the first watch begins.
        targets = [
            (name, os.fsencode(target))
            for name, paths in groups.items()
            for path in filter(os.path.exists, paths)
            for target in [folder for folder, _, _ in os.walk(path)] or [path]
        ]
        names: dict[int, set[str]] = defaultdict(set)
        for name, target in targets:
            names[libc.inotify_add_watch(queue, target, ctypes.c_uint32(_OPEN | _ONCE))].add(name)
        opened = set(names[-1])
        yield opened
        for watch in _events(queue):
            opened.update(groups if watch < 0 else names[watch])  # Below 0, events were lost.
    finally:
        os.close(queue)


def _events(queue: int) -> Iterator[int]:
    with contextlib.suppress(BlockingIOError):
        while data := os.read(queue, 1 << 16):
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                if mask & _OPEN or watch < 0:
                    yield watch

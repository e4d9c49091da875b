"""A private view of the files, for a process that may write wherever it is not told otherwise.

Landlock cannot express that, so this takes a mount namespace, which not every system allows.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x1000, 0x4000, 0x80000
_MOUNT_SETATTR, _HERE, _BELOW = 442, -100, 0x8000


def _mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    paths = map(os.fsencode, (source, target))
    if ctypes.CDLL(None, use_errno=True).mount(*paths, kind, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), "Cannot mount", target)


def rearrange(read_only: Iterable[str], emptied: Iterable[str]) -> None:
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_MOUNTS | (_NEW_USER if user else 0)):
        raise OSError(ctypes.get_errno(), "Cannot make a mount namespace")
    if user:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    _mount("none", "/", _RECURSIVE | _SLAVE)
    for path in filter(os.path.exists, read_only):
        _mount(path, path, _BIND | _RECURSIVE)
        attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        size = ctypes.c_size_t(len(attributes))
        libc.syscall(_MOUNT_SETATTR, _HERE, os.fsencode(path), _BELOW, attributes, size)
    for path in filter(os.path.exists, emptied):
        if Path(path).is_dir():
            _mount("none", path, _READ_ONLY, b"tmpfs")
        else:
            _mount(os.devnull, path, _BIND)


@cache
def available() -> bool:
    """Some systems hand out a user namespace and then refuse its use, which strands a process."""
    if sys.platform != "linux":
        return False
    if (child := os.fork()) == 0:
        try:
            rearrange([], [])
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0

"""Limits on where a process may write. Linux enforces them, and children inherit them."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

#: The variable that moves each compile or package cache, and where the cache is without it.
_CACHES = {
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "TRITON_CACHE_DIR": ".triton/cache",
    "CUDA_CACHE_PATH": ".nv/ComputeCache",
    "TORCHINDUCTOR_CACHE_DIR": ".cache/torchinductor",
    "TORCH_EXTENSIONS_DIR": ".cache/torch_extensions",
    "PYTORCH_KERNEL_CACHE_PATH": ".cache/torch/kernels",
    "CCACHE_DIR": ".cache/ccache",
    "GOCACHE": ".cache/go-build",
    "npm_config_cache": ".npm",
}
_DEVICES = ("null", "zero", "full", "*random", "tty", "ptmx", "pts", "shm", "nvidia*", "dri", "kfd")


@cache
def available() -> bool:
    if sys.platform != "linux":
        return False
    import py_landlock

    try:
        # Before version 3, Landlock lets any file be truncated.
        return py_landlock.get_abi_version() >= 3
    except py_landlock.LandlockError:
        return False


def caches(spare: Path) -> dict[str, str]:
    """Where each cache is. One that the user does not have yet goes under `spare`."""
    found = {}
    for variable, usual in _CACHES.items():
        folder = Path.home() / usual
        if not folder.is_dir():
            folder = spare / variable.lower()
        folder = Path(os.environ.get(variable) or folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        found[variable] = str(folder)
    return found


def write_only_to(paths: Iterable[str]) -> None:
    from py_landlock import AccessFs, Landlock

    devices = [device for name in _DEVICES for device in Path("/dev").glob(name)]
    rules = Landlock(strict=False).allow_all_network().allow_all_scope()
    rules.allow_read("/").allow_execute("/")
    on_files = AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
    # CUDA names its threads through /proc.
    rules.add_path_rule("/proc", access=AccessFs.WRITE_FILE | AccessFs.TRUNCATE)
    for path in [*map(Path, paths), *devices]:
        if path.exists():
            rules.add_path_rule(path, access=~AccessFs(0) if path.is_dir() else on_files)
    rules.apply()


def protect(paths: Iterable[str]) -> None:
    """Make these read-only for a process that may write anywhere else.

    Landlock cannot express that, so this uses a private mount namespace. Where the system allows
    none, it does nothing: it guards the user's own commands against accidents.
    """
    if sys.platform != "linux":
        return
    libc, user, group = ctypes.CDLL(None), os.geteuid(), os.getegid()
    new_mounts, new_user, bind, recursive, slave = 0x20000, 0x10000000, 0x1000, 0x4000, 0x80000
    if libc.unshare(new_mounts | (new_user if user else 0)):
        return
    if user:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    if libc.mount(None, b"/", None, ctypes.c_ulong(recursive | slave), None):
        return
    read_only = struct.pack("4Q", 1, 0, 0, 0)
    for path in map(os.fsencode, paths):
        if not libc.mount(path, path, None, ctypes.c_ulong(bind | recursive), None):
            mount_setattr, here, below = 442, -100, 0x8000
            libc.syscall(mount_setattr, here, path, below, read_only, ctypes.c_size_t(32))


def can_protect() -> bool:
    """Some systems hand out a user namespace and then refuse its use, which strands a process."""
    if (child := os.fork()) == 0:
        try:
            protect([])
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0

"""Limits on what a process may write and read. Linux enforces them, and children inherit them."""

import contextlib
import ctypes
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

lazy import py_landlock as landlock
lazy from py_landlock import AccessFs
lazy from py_landlock.abi import get_supported_fs, get_supported_scope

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
#: CHOWN, DAC_OVERRIDE, FOWNER, IPC_LOCK and SYS_NICE: root keeps its files and a GPU its memory.
_KEPT_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 14, 23))
_PR_SET_NO_NEW_PRIVS, _CAPABILITY_VERSION = 38, 0x20080522


@cache
def available() -> bool:
    if sys.platform != "linux":
        return False
    try:
        # Before version 3, Landlock lets any file be truncated.
        return landlock.get_abi_version() >= 3
    except landlock.LandlockError:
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


def restrict(
    writable: Iterable[str] | None, unreadable: Iterable[str], readable: Iterable[str] = ()
) -> None:
    """Write only to `writable`, or anywhere for None, and read all but `unreadable`.

    Landlock also keeps the process from signalling others and from reading their memory.
    """
    version = landlock.get_abi_version()
    everything = get_supported_fs(version)
    reading = AccessFs.READ_FILE | AccessFs.EXECUTE
    on_files = reading | AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
    rules = [(path, reading) for path in (*_all_but(unreadable), *readable)]
    if writable is None:
        rules.append(("/", everything & ~reading))
    else:
        devices = [str(device) for name in _DEVICES for device in Path("/dev").glob(name)]
        rules += [(path, everything) for path in (*writable, *devices)]
        # CUDA names its threads through /proc.
        rules += [("/", AccessFs.READ_DIR), ("/proc", AccessFs.WRITE_FILE | AccessFs.TRUNCATE)]
    handled = landlock.RulesetAttr()
    handled.handled_access_fs = everything
    handled.scoped = get_supported_scope(version) & landlock.Scope.SIGNAL
    ruleset = landlock.create_ruleset(handled)
    for path, access in rules:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:  # It has gone, or is another user's.
            continue
        rule = landlock.PathBeneathAttr()
        folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        rule.allowed_access, rule.parent_fd = access if folder else access & on_files, descriptor
        with contextlib.suppress(landlock.RulesetError):  # Without its rule, a path is refused.
            landlock.add_rule(ruleset, rule)
        os.close(descriptor)
    drop_privileges()
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


def _all_but(paths: Iterable[str]) -> Iterator[str]:
    """Landlock can only allow, so this lists what lies beside the way to each path."""
    denied = {Path(os.path.realpath(path)) for path in paths if Path(path).exists()}
    if not denied:
        yield "/"
    outermost = [path for path in denied if denied.isdisjoint(path.parents)]
    ways = {str(parent) for path in outermost for parent in path.parents}
    skipped = ways.union(map(str, denied))
    # A rule belongs to a file under all of its names.
    linked = {path.stat().st_ino for path in denied if path.is_file() and path.stat().st_nlink > 1}
    for way in ways:
        with contextlib.suppress(OSError), os.scandir(way) as entries:
            for entry in entries:
                if not (entry.path in skipped or entry.is_symlink() or entry.inode() in linked):
                    yield entry.path


def drop_privileges() -> None:
    """Root could otherwise read another process's environment, or take a mount away."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    sets = (ctypes.c_uint32 * 6)(*(held & _KEPT_CAPABILITIES for held in sets[:3]))
    if libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or libc.capset(header, sets):
        raise OSError(ctypes.get_errno(), "Cannot give up privileges")

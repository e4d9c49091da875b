"""Keeps the trainee from the validation data, from the scorer and from its own earlier runs."""

import fcntl
import importlib.util
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def available() -> bool:
    if not importlib.util.find_spec("py_landlock"):
        return False
    import py_landlock

    try:
        return py_landlock.get_abi_version() >= 3
    except py_landlock.LandlockError:
        return False


def apply(hidden: Sequence[Path], writable: Sequence[Path]) -> None:
    """Landlock also bars TCP, and other processes' memory, descriptors and signals."""
    for _ in range(20):
        # In a busy folder, such as /tmp, an entry can go between its rule and the ruleset's use.
        with suppress(FileNotFoundError):
            return _apply(hidden, writable)
    return _apply(hidden, writable)


def _apply(hidden: Sequence[Path], writable: Sequence[Path]) -> None:
    from py_landlock import AccessFs, Landlock, PathError, Scope

    rules = Landlock(strict=False).allow_scope(Scope.ABSTRACT_UNIX_SOCKET)
    rules.add_path_rule("/", access=AccessFs.READ_DIR)
    for path in _all_but([path.resolve() for path in hidden]):
        with suppress(PathError, OSError):  # It has gone, or was never ours to read.
            rules.add_path_rule(path, access=AccessFs.READ_FILE | AccessFs.EXECUTE)
    rules.add_path_rule(*writable, access=~AccessFs(0))
    # CUDA names its threads through /proc.
    rules.add_path_rule("/proc", os.devnull, access=AccessFs.WRITE_FILE | AccessFs.TRUNCATE)
    rules.apply()


def _all_but(hidden: Sequence[Path]) -> Iterator[Path]:
    """Landlock can only allow, so this lists whatever lies beside the way to a hidden path."""
    way = {parent for path in hidden for parent in path.parents}
    for folder in way:
        if not any(folder.is_relative_to(path) for path in hidden):
            for entry in folder.glob("*"):
                if not (entry in way or entry in hidden or entry.is_symlink()):
                    yield entry


class CompileCache:
    """Shared between runs, less whatever a run wrote once it had seen data, such as weights."""

    def __init__(self, folder: Path | None = None) -> None:
        # A study sets the first variable. Each GPU has a folder of its own, as a run clears it up.
        shared = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or Path.home() / ".cache/torchinductor"
        device = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        folder = folder or Path(shared, f"autoresearch-{device}").absolute()
        self.kernels = folder / "kernels"
        self._mark = folder / "closed"
        self._lock = folder / "lock"

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Clearing up before a run, not after, also covers a scorer that was killed."""
        self.kernels.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._mark.exists():
                self._remove_since(self._mark.stat().st_ctime_ns)
                self._mark.unlink()
            yield

    def use(self) -> None:
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=str(self.kernels),
            TRITON_CACHE_DIR=str(self.kernels / "triton"),
            CUDA_CACHE_PATH=str(self.kernels / "cuda"),
            PYTORCH_KERNEL_CACHE_PATH=str(self.kernels),
        )

    def close(self) -> None:
        self._mark.touch()

    def _remove_since(self, moment: int) -> None:
        for folder, _, names in os.walk(self.kernels):
            for path in (Path(folder, name) for name in names):
                # Unlike the time of modification, this one cannot be set back.
                if path.lstat().st_ctime_ns >= moment:
                    path.unlink()

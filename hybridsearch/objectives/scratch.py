"""Private temporary folders. Each is named after its study, so that the next run can clear it."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

lazy import psutil


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # Some build tools leave read-only folders.
        path.chmod(0o700)
        for child in list(path.iterdir()):
            remove(child)
        path.rmdir()


def _prefix(owner: Path) -> str:
    return f"hybridsearch-{hashlib.sha256(bytes(owner)).hexdigest()[:8]}-"


def make(owner: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix=_prefix(owner))).resolve()


def clear(folder: Path) -> None:
    """Remove a folder whose supervisor was killed, and end the processes that it had started."""
    if not folder.exists():
        return
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(f"{folder}{os.sep}"):
                process.kill()
    with contextlib.suppress(OSError):  # The supervisor may be at it too.
        remove(folder)


def sweep(owner: Path) -> None:
    """Clear what earlier runs have left. The caller holds the study's lock."""
    for folder in Path(tempfile.gettempdir()).resolve().glob(_prefix(owner) + "*"):
        clear(folder)

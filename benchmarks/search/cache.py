"""Where fits and curves are kept: in the user's cache folder, never in the repository."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


def location(folder: str, label: str, key: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    digest = hashlib.sha256(key.encode()).hexdigest()[:12]
    return root / "hybridsearch-benchmarks" / folder / f"{label}-{digest}.json"


def remember(path: Path, compute: Callable[[], Any]) -> Any:
    """The JSON value at `path`, computed first if it is not there."""
    if not path.exists():
        text = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        # A run that is killed must not leave half a file for the next one to trust.
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(text)
        partial.replace(path)
    return json.loads(path.read_text())

"""Naming the hardware that a trial runs on, since results from two kinds are not comparable."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hybridsearch.errors import InvalidInput


def hardware(devices: Sequence[str] = ()) -> str:
    """The model of the GPUs that a trial sees; where it sees none, that of the processor."""
    gpus = _gpus()
    visible: Sequence[str | None] = devices or [os.environ.get("CUDA_VISIBLE_DEVICES")]
    kinds = sorted({_models(gpus, choice) for choice in visible})
    if len(kinds) > 1:
        raise InvalidInput(
            f"`devices` names different hardware ({'; '.join(k or 'no GPU' for k in kinds)}), "
            "whose results cannot be ranked together. Name devices of one kind."
        )
    return kinds[0] or _processor()


def _gpus() -> list[list[str]]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [row for line in lines if len(row := line.split(", ", 2)) == 3]


def _models(gpus: list[list[str]], choice: str | None) -> str:
    wanted = [part.strip() for part in (choice or "").split(",")]
    # A slice of a GPU has a name that the listing does not show.
    names = {
        name
        for index, uuid, name in gpus
        for part in wanted
        if choice is None
        or part == index
        or part[:4] == "MIG-"
        or (part[4:] and uuid.startswith(part))
    }
    return " and ".join(sorted(names))


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"^model name\s*: (.+)", listing.read_text(), re.M)
    return found[1] if found else platform.processor() or platform.machine()

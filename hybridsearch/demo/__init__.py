"""A small project for `hybridsearch demo`."""

import shlex
import shutil
import sys
import time
from pathlib import Path

import msgspec

from hybridsearch import config
from hybridsearch.errors import InvalidInput


def set_up(where: str | None) -> Path:
    """Copy the project to a folder. One that holds it already is left as it is, to carry on."""
    folder = Path(where or time.strftime(".hybridsearch/demo-%Y%m%d-%H%M%S"))
    source, settings = Path(__file__).with_name("project"), folder / config.NAME
    if settings.exists() and (folder / "evaluate.py").exists():
        return folder
    if any(folder.glob("*")):
        raise InvalidInput(f"{folder} is not empty. Name a new folder for the demo.")
    shutil.copytree(
        source, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    # This interpreter has scikit-learn. The one on the PATH may not.
    python = msgspec.json.encode(shlex.quote(sys.executable)).decode()[:-1]
    text = settings.read_text("utf-8").replace('"python ', f"{python} ")
    settings.write_text(text, "utf-8")
    return folder

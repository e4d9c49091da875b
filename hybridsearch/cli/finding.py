"""From a path on the command line to a study or its settings."""

from pathlib import Path

from hybridsearch import config
from hybridsearch.config import Config
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.records import Line
from hybridsearch.state import State


def find_settings(where: str | Path) -> Config:
    return Config(Path(where, config.NAME) if Path(where).is_dir() else Path(where))


def find_study(where: str | Path) -> tuple[Path, Path | None]:
    """A study's folder, and its project's root where a settings file names one."""
    place = Path(where)
    if Journal(place).path.is_file():
        return place, None
    if not (place.is_file() or (place / config.NAME).exists()):
        raise InvalidInput(f"There is no study and no {config.NAME} in {place.resolve()}.")
    settings = find_settings(place)
    return settings.study_path, settings.root


def open_study(where: str | Path) -> tuple[State, Path]:
    folder, _ = find_study(where)
    return Journal(folder).state, folder


def measured_code(state: State) -> Line:
    if not state.measured:
        raise InvalidInput("The study has no measured trial yet.")
    if not state.line.nodes[0].commit:
        raise InvalidInput("The study has no code of its own. `status` shows its best parameters.")
    return state.line

"""Reading `hybridsearch.toml`, whose tables mirror `Study`, `Script` and `optimize`."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

import msgspec

from hybridsearch.advisor.models import Agent, Model
from hybridsearch.errors import InvalidInput
from hybridsearch.events import Direction
from hybridsearch.objectives.script import Script
from hybridsearch.space import Choice, Float, Int, Range, Value

NAME = "hybridsearch.toml"

_Paths = str | list[str]


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Llm(_Table):
    name: str | None = None
    base_url: str | None = None
    price: tuple[float, float] | None = None
    context: int | None = None
    command: _Paths | None = None
    timeout: float = 1800


class _Study(_Table):
    path: str = ".hybridsearch/study"
    direction: Direction | None = None
    optimizer: str | None = None
    llm: str | _Llm | None = None
    seed: int | None = None
    instructions: str | None = None


class _Range(_Table):
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = None
    pow2: bool = False
    choices: list[Value] | None = None
    default: Value = None


class _Script(_Table):
    command: _Paths
    metric: str
    root: str = "."
    editable: _Paths = []
    space: dict[str, Any] = {}
    timeout: float | None = None
    gate: _Paths | None = None
    holdout: _Paths | None = None
    sabotage: _Paths | None = None
    hidden: _Paths = []
    outputs: _Paths = []
    writable: _Paths = []


class _Optimize(_Table):
    n_trials: int | None = None
    timeout: float | None = None
    target: float | None = None
    max_cost: float | None = None
    patience: int | Literal["auto", "none"] = "auto"
    min_gain: float = 0.0
    limits: _Paths | dict[str, float] = []
    n_jobs: int | None = None
    devices: list[int | str] = []
    executor: str | None = None
    pruner: str | None = None
    confine: bool = True


_TABLES: dict[str, type[_Table]] = {"study": _Study, "script": _Script, "optimize": _Optimize}


class Config:
    """Paths in the file are relative to its folder."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.resolve().parent
        try:
            self._text = path.read_text("utf-8-sig")
            tables = tomllib.loads(self._text)
        except FileNotFoundError:
            raise InvalidInput(
                f"There is no {path}. `hybridsearch init SCRIPT` writes one."
            ) from None
        except UnicodeDecodeError:
            raise InvalidInput(f"{path} is not UTF-8. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            curly = " Use straight quotes." if re.search("[\u2018\u201c]", self._text) else ""
            raise InvalidInput(f"{path} is not valid TOML: {error}.{curly}") from None
        for name in tables.keys() - _TABLES.keys():
            raise self.error(None, name, _unknown(name, list(_TABLES)))
        self.study = self._convert(tables.get("study", {}), _Study, "study")
        self._script = self._convert(tables.get("script", {}), _Script, "script")
        self._optimize = self._convert(tables.get("optimize", {}), _Optimize, "optimize")
        self.study_path = self.folder / Path(self.study.path).expanduser()
        self.root = self.folder / Path(self._script.root).expanduser()

    def error(self, table: str | None, key: str | None, message: str) -> InvalidInput:
        """The message, with the line on which the key or else its table stands."""
        header = re.search(rf"^[ \t]*\[[ \t]*{table}\b", self._text, re.MULTILINE)
        name = re.escape(key or "\0")
        pattern = rf"""(?:^|[{{,.\[])[ \t]*["']?{name}["']?[ \t]*[=\].]"""
        found = re.compile(pattern, re.MULTILINE).search(
            self._text, header.start() if header else 0
        )
        place = found or header
        line = f", line {self._text.count(chr(10), 0, place.start()) + 1}" if place else ""
        return InvalidInput(f"{self.path}{line}: {message}")

    def _convert(self, table: object, kind: type[Any], name: str, key: str | None = None) -> Any:
        try:
            return msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            text, _, where = str(error).partition(" - at `$.")
            key = re.split(r"[`\[]", where)[0].rpartition(".")[2] or key
            if unknown := re.search("unknown field `(.*)`", text):
                known = (_Llm if key == "llm" else kind).__struct_fields__
                raise self.error(name, unknown[1], _unknown(unknown[1], list(known))) from None
            if missing := re.search("required field (`.*`)", text):
                raise self.error(name, None, f"[{name}] needs {missing[1]}.") from None
            hint = ' Write "minimize" or "maximize".' if key == "direction" else ""
            raise self.error(name, key, f"`{key or name}`: {text}.{hint}") from None

    def llm(self) -> str | Model | Agent | None:
        llm = self.study.llm
        if not isinstance(llm, _Llm):
            return None if llm == "none" else llm
        if llm.command:
            return Agent(llm.command, timeout=llm.timeout)
        return Model(llm.name or "", base_url=llm.base_url, price=llm.price, context=llm.context)

    def instructions(self) -> str | Path | None:
        text: str | None = self.study.instructions
        is_file = text and len(text) < 200 and (self.folder / text).is_file()
        return self.folder / text if text and is_file else text

    def script(self) -> Script:
        space = {name: self._range(name, table) for name, table in self._script.space.items()}
        settings = msgspec.structs.asdict(self._script)
        settings.update(root=self.root, space=space)
        return Script(**settings)

    def _range(self, name: str, table: object) -> Range:
        given = self._convert(table, _Range, "script", name)
        numbers = [n for n in (given.low, given.high, given.step, given.default) if n is not None]
        try:
            if given.choices is not None:
                return Choice(given.choices, given.default)
            if given.pow2 or all(isinstance(number, int) for number in numbers):
                step = 1 if given.step is None else given.step
                return Int(given.low, given.high, given.log, step, given.pow2, given.default)
            return Float(given.low, given.high, given.log, given.step, given.default)
        except InvalidInput as error:
            raise self.error("script", name, f"{name}: {error}") from None

    def optimize(self) -> dict[str, Any]:
        settings = msgspec.structs.asdict(self._optimize)
        return settings | ({"patience": None} if settings["patience"] == "none" else {})

    def locate(self, error: InvalidInput) -> InvalidInput:
        """Add the line to an error about a setting, where the setting stands in the file."""
        message = str(error)
        if about := re.match(r"`(\w+)`|Unknown (optimizer|model)|The (root|limit)", message):
            key = next(filter(None, about.groups()))
            key = {"model": "llm", "limit": "limits"}.get(key, key)
            table = next((n for n, t in _TABLES.items() if key in t.__struct_fields__), None)
            if table and key in tomllib.loads(self._text).get(table, {}):
                return self.error(table, key, message)
        return error


def _unknown(name: str, known: list[str]) -> str:
    if homes := [f"[{table}]" for table, kind in _TABLES.items() if name in kind.__struct_fields__]:
        return f"`{name}` belongs under {' or '.join(homes)}."
    if close := difflib.get_close_matches(name, known, 1):
        return f"unknown setting `{name}`. Did you mean `{close[0]}`?"
    return f"unknown setting `{name}`. Known here: {', '.join(known)}."

"""A script's parameters: where they are written, and how a trial's values get there."""

import re
import shlex

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import constant_slots
from hybridsearch.objectives.slots import Slot, rewrite
from hybridsearch.objectives.tune_comments import tuned_slots
from hybridsearch.repo import Files
from hybridsearch.space import MAX_PARAMETERS, Params, Space

#: A placeholder may stand alone in quotes, which then give way to the value's own.
_PLACEHOLDER = re.compile(r"""(["']?)(?<!\$)\{([^{}\s]+)\}\1""")


class ScriptParameters:
    def __init__(self, command: str, space: Space) -> None:
        used = {match[2] for match in _PLACEHOLDER.finditer(command)}
        self.placeholders = {name: range_ for name, range_ in space.items() if name in used}
        self.constants = {name: range_ for name, range_ in space.items() if name not in used}
        self._slots: dict[tuple[str, str], list[Slot]] = {}

    def slots(self, path: str, text: str) -> list[Slot]:
        if (slots := self._slots.get((path, text))) is None:
            named = constant_slots(path, text, self.constants)
            taken = {slot.start for slot in named}
            slots = named + [s for s in tuned_slots(path, text) if s.start not in taken]
            if len(self._slots) > 1000:
                self._slots.clear()
            self._slots[path, text] = slots
        return slots

    def space(self, files: Files) -> Space:
        space, places = dict(self.placeholders), dict.fromkeys(self.placeholders, "the command")
        for path, text in sorted(files.items()):
            for slot in self.slots(path, text):
                place = f"{path}, line {slot.line}"
                if slot.name in space:
                    raise InvalidInput(
                        f"{place}: {slot.name} is already a parameter ({places[slot.name]}). "
                        "Give each parameter a name of its own."
                    )
                space[slot.name], places[slot.name] = slot.range, place
        if len(space) > MAX_PARAMETERS:
            raise InvalidInput(f"A script can have at most {MAX_PARAMETERS} parameters.")
        return space

    def render(self, files: Files, params: Params) -> Files:
        return {
            path: rewrite(text, self.slots(path, text), lambda s, old: s.spell(params[s.name], old))
            for path, text in files.items()
        }

    def blank(self, files: Files) -> Files:
        return {
            path: rewrite(text, self.slots(path, text), lambda *_: "0")
            for path, text in files.items()
        }

    def fill(self, command: str, params: Params) -> str:
        def value(match: re.Match[str]) -> str:
            return shlex.quote(str(params[match[2]])) if match[2] in self.placeholders else match[0]

        return _PLACEHOLDER.sub(value, command)

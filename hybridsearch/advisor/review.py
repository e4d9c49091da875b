"""What an edit has to pass before it costs a run."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import dataclass

from hybridsearch import versions
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.steers import Steer
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.protocol import Objective
from hybridsearch.objectives.script_objective import MAX_EDITABLE_BYTES
from hybridsearch.repo import Files


@dataclass(frozen=True)
class Review:
    objective: Objective
    #: The files that the model started from.
    before: Files
    #: Fingerprints of the parent, and of what has been tried on it.
    parent: str
    tried: Set[str]

    def __call__(self, after: Files) -> Files | Steer:
        """An edit that only changes tuned values is a point to try, not a node."""
        objective, before = self.objective, self.before
        changed = [p for p in sorted(before.keys() | after.keys()) if before.get(p) != after.get(p)]
        if not changed:
            raise Unusable("The edit changes nothing.")
        if outside := [path for path in changed if not objective.may_edit(path)]:
            raise Unusable(
                f"{outside[0]!r:.200} is not editable. "
                f"Change only: {', '.join(objective.editable)}."
            )
        try:
            for path in changed:
                self._check_file(path, before.get(path, ""), after)
            fingerprint = versions.fingerprint(objective, after)
        except InvalidInput as error:
            raise Unusable(str(error)) from None
        if fingerprint == self.parent:
            if values := versions.changed_values(objective, before, after):
                return Steer([values])
            raise Unusable("The edit leaves the code as it was, comments and spacing aside.")
        if fingerprint in self.tried:
            raise Unusable("The same edit has been tried on this code already.")
        return after

    def _check_file(self, path: str, old: str, files: Files) -> None:
        text = files.get(path, "")
        if len(text.encode()) > MAX_EDITABLE_BYTES:
            raise Unusable(f"{path} would be larger than 1 MiB.")
        if any(other.startswith(path + "/") or path.startswith(other + "/") for other in files):
            raise Unusable(f"{path} would be both a file and a folder.")
        if path.endswith(".py"):
            parse_python(path, text)
        name = re.escape(self.objective.metric)
        reports = re.compile(rf"METRIC\s+{name}\b|(?:[\"']|\\n){name}:")
        if self.objective.root and len(reports.findall(text)) > len(reports.findall(old)):
            raise Unusable(f"The edit to {path} prints the metric. Only the scorer reports it.")

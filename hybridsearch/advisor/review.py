"""What an edit has to pass before it costs a run."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from hybridsearch import versions
from hybridsearch.advisor import likeness
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.steers import Steer
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.constants import parse_python
from hybridsearch.objectives.protocol import Objective
from hybridsearch.objectives.script import MAX_EDITABLE_BYTES
from hybridsearch.repo import Files


@dataclass(frozen=True)
class Review:
    objective: Objective
    #: The files that the model started from.
    before: Files
    #: Fingerprints of the parent, and of what has been tried on it.
    parent: str
    tried: Set[str]
    #: The diffs of the latest of those, and of the siblings in the present bush.
    earlier: Sequence[str] = ()
    siblings: Sequence[str] = ()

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
                _check_file(path, after)
            fingerprint = versions.fingerprint(objective, after)
        except InvalidInput as error:
            raise Unusable(str(error)) from None
        if fingerprint == self.parent:
            if values := versions.changed_values(objective, before, after):
                return Steer([values])
            raise Unusable("The edit leaves the code as it was, comments and spacing aside.")
        if fingerprint in self.tried:
            raise Unusable("The same edit has been tried on this code already.")
        own = likeness.words(versions.diff(before, after))
        if own in map(likeness.words, self.earlier):
            raise Unusable("The same edit has been tried on this code already, under other names.")
        if any(likeness.alike(own, likeness.words(diff)) for diff in self.siblings):
            raise Unusable("The edit all but repeats the last one. Try something different.")
        return after


def _check_file(path: str, files: Files) -> None:
    text = files.get(path, "")
    if len(text.encode()) > MAX_EDITABLE_BYTES:
        raise Unusable(f"{path} would be larger than 1 MiB.")
    if any(other.startswith(path + "/") or path.startswith(other + "/") for other in files):
        raise Unusable(f"{path} would be both a file and a folder.")
    if path.endswith(".py"):
        parse_python(path, text)

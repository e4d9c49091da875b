"""Bringing the winner to the user's files. Nothing else writes there."""

import os
import shutil
from pathlib import Path

from hybridsearch.errors import InvalidInput
from hybridsearch.hand_edits import as_written
from hybridsearch.merging import merge
from hybridsearch.objectives.project import link_target
from hybridsearch.objectives.project_terms import path_digest
from hybridsearch.records import Line
from hybridsearch.repo import Files, Repo
from hybridsearch.versions import diff, essence, files_of


def original_files(repo: Repo, line: Line) -> Files:
    """The user's own version that the winner grew from."""
    node = as_written(line.best.node.lineage)
    return repo.texts(node.commit, node.code.paths)


def winning_patch(repo: Repo, line: Line) -> str:
    return diff(original_files(repo, line), files_of(repo, line.best))


def apply_to_files(repo: Repo, line: Line, root: Path) -> list[str]:
    """Write the winner over code that the study holds a copy of, and return the paths."""
    best, original = files_of(repo, line.best), original_files(repo, line)
    known = [repo.texts(node.commit, node.code.paths) for node in line.best.node.lineage]
    points = [*(point for _, point in line.wins), *line.withdrawn]
    known += [original, *(files_of(repo, point) for point in points)]
    changes = {}
    for path in sorted(best.keys() | original.keys()):
        file = root / path
        if file.resolve() != root.resolve() / path:
            raise InvalidInput(f"{file} is a link, or lies outside the root. Nothing was written.")
        present = _read(file)
        # Where the winner is the user's own text, later work of theirs has nothing to give way to.
        applied = any(present == files.get(path) for files in known)
        if present == best.get(path) or (not applied and best.get(path) == original.get(path)):
            continue
        text = best.get(path) if applied else _with_comments(path, present, [best, *known])
        if text is None and not applied:
            raise InvalidInput(
                f"{file} has changed since the study read it, so nothing was written. Use "
                "`hybridsearch apply --branch NAME` and merge, or see `hybridsearch diff`."
            )
        if text != present:
            changes[file] = text
    for file, text in changes.items():
        _replace(file, text)
    return [str(file.relative_to(root)) for file in changes]


def unmeasured(repo: Repo, line: Line, root: Path) -> list[str]:
    """The files in which the user's later work stands in place of the winner's code."""
    return [
        path
        for path, text in files_of(repo, line.best).items()
        if essence(path, _read(root / path) or "") != essence(path, text)
    ]


def protected(line: Line) -> dict[str, str]:
    """The contract's term for each file that is neither edited nor tuned."""
    terms = {
        name.removeprefix("file "): term
        for name, term in line.contract.items()
        if name.startswith("file ") and name not in line.released
    }
    own = line.nodes[0].code.paths
    return {p: t for p, t in terms.items() if p not in own and {"", ".."}.isdisjoint(p.split("/"))}


def changed_since(line: Line, root: Path) -> list[str]:
    """The protected files that are no longer as the study measured with them."""

    def same(file: Path, term: str) -> bool:
        if file.is_symlink() and link_target(file) == term:
            return True
        return (file.is_file() or file.is_dir()) and path_digest(file) == term

    return [path for path, term in sorted(protected(line).items()) if not same(root / path, term)]


def _read(file: Path) -> str | None:
    return file.read_bytes().decode(errors="surrogateescape") if file.exists() else None


def _with_comments(path: str, present: str | None, versions: list[Files]) -> str | None:
    """The first version with the user's comments, if they changed nothing else in one of them."""
    texts = [files.get(path) for files in versions]
    if present is None or (winner := texts[0]) is None:
        return None
    code = essence(path, present)
    for base in texts:
        if base is not None and essence(path, base) == code:
            merged = merge(base, present, winner)
            # What is written has to be the code that was measured.
            if merged is not None and essence(path, merged) == essence(path, winner):
                return merged
    return None


def _replace(file: Path, text: str | None) -> None:
    if text is None:
        file.unlink()
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name}.{os.getpid()}")
    temporary.write_bytes(text.encode(errors="surrogateescape"))
    if file.exists():
        shutil.copymode(file, temporary)
    temporary.replace(file)

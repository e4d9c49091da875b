"""Bringing the winner to the user's files, or to a branch. Nothing else writes there."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hybridsearch.advisor.briefing import one_line
from hybridsearch.errors import InvalidInput
from hybridsearch.hand_edits import as_written
from hybridsearch.merging import merge
from hybridsearch.records import Line
from hybridsearch.repo import FILE, Files, Repo, git_python
from hybridsearch.text import inert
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


def _history(repo: Repo, line: Line) -> list[tuple[str, Files]]:
    """A message and the files for each confirmed edit, and for the tuning that followed it."""
    root = line.nodes[0]
    steps = [
        ("Record the files that the study started from", repo.texts(root.commit, root.code.paths))
    ]
    points = [point for _, point in line.wins]
    before = points[0]
    for index, point in enumerate(points):
        edit = point.node is not before.node
        if not edit and index + 1 < len(points) and points[index + 1].node is point.node:
            continue
        result = f"{line.metric}: {before.value:.6g} -> {point.value:.6g} (trial {point.number})"
        hypothesis = inert(point.node.hypothesis)
        message = f"{one_line(hypothesis, 72)}\n\n{hypothesis}" if edit else "Tune the parameters"
        steps.append((f"{message}\n\n{result}", files_of(repo, point)))
        before = point
    return steps


def apply_to_branch(repo: Repo, line: Line, root: Path, branch: str) -> int:
    """Commit the wins to a new branch, leaving the index and the working tree alone."""
    git = git_python()
    project = git.Git(root)
    # The project may have come with the study, so nothing that its repository names may run.
    project.set_persistent_git_options(c=[f"core.hooksPath={os.devnull}", "core.fsmonitor=false"])
    project.update_environment(GIT_NO_LAZY_FETCH="1")
    try:
        project.check_ref_format("--branch", branch)
        head = first = _starting_commit(project, repo, line)
        with tempfile.TemporaryDirectory() as scratch:
            project.update_environment(GIT_INDEX_FILE=f"{scratch}/index", **_identity(project))
            project.read_tree(head)
            previous: Files = {}
            for message, files in _history(repo, line):
                _stage(project, dict.fromkeys(previous) | files, Path(scratch, "blob"))
                previous, tree = files, project.write_tree()
                if tree != project.rev_parse(f"{head}^{{tree}}"):
                    head = project.commit_tree("--no-gpg-sign", "-p", head, "-m", message, tree)
        # The empty old value makes git refuse a branch that exists.
        project.update_ref(f"refs/heads/{branch}", head, "")
    except git.GitCommandError as error:
        reason = one_line(str(error.stderr).partition("fatal:")[2].rstrip("'"), 200)
        raise InvalidInput(
            f"Cannot make the branch {branch!r} in {root}: {reason}. It takes a repository with a "
            "commit, and a name that is new."
        ) from None
    return int(project.rev_list("--count", f"{first}..{head}"))


def _starting_commit(project: Any, repo: Repo, line: Line) -> str:
    """HEAD, unless it holds later work on the same files, which the wins would then undo."""
    head, root = project.rev_parse("--verify", "HEAD"), line.nodes[0]
    paths = {path for node in line.best.node.lineage for path in node.code.paths}
    started = repo.texts(root.commit, paths)

    def committed(path: str) -> str | None:
        status, text, _ = project.cat_file(
            "blob", f"{head}:./{path}", with_exceptions=False, with_extended_output=True,
            strip_newline_in_stdout=False,
        )  # fmt: skip
        return None if status else str(text)

    if all(committed(path) in (None, started.get(path)) for path in paths):
        return str(head)
    if not line.head:
        raise InvalidInput(
            "HEAD has changed the files since the study began. See `hybridsearch diff`."
        )
    return str(project.rev_parse("--verify", "--end-of-options", f"{line.head}^{{commit}}"))


def _identity(project: Any) -> dict[str, str]:
    if project.var("GIT_COMMITTER_IDENT", with_exceptions=False):
        return {}
    values = {"NAME": "hybridsearch", "EMAIL": "hybridsearch@localhost"}
    return {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in values.items()}


def _refuse_own_filter(project: Any, path: str) -> None:
    """Leaving the filter out would be no better: it may be what encrypts the file."""
    name = project.check_attr("-z", "filter", "--", path).split("\0")[2]
    for kind in ("clean", "process"):
        where = project.config(
            "--show-scope", "--get", f"filter.{name}.{kind}", with_exceptions=False
        )
        if where.startswith(("local", "worktree")):
            raise InvalidInput(
                f"The repository's own filter {name!r} would run on {path}. Use `apply` without "
                "--branch, and commit the files yourself."
            )


def _stage(project: Any, files: Mapping[str, str | None], blob: Path) -> None:
    prefix = project.rev_parse("--show-prefix")
    for path, text in files.items():
        if text is None:
            project.update_index("--force-remove", "--", path)
            continue
        _refuse_own_filter(project, path)
        blob.write_bytes(text.encode())
        mode = project.ls_files("--stage", "--", f":(literal){path}")[:6] or f"{FILE:o}"
        name = project.hash_object("-w", "--path", path, str(blob))
        project.update_index("--add", "--cacheinfo", mode, name, prefix + path)

"""Committing the wins to a branch of the user's repository."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hybridsearch.advisor.briefing import one_line
from hybridsearch.applying import protected
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.project import is_secret, link_target
from hybridsearch.objectives.script_files import CODE
from hybridsearch.records import Line
from hybridsearch.repo import FILE, LINK, Files, Repo, git_python
from hybridsearch.text import inert
from hybridsearch.versions import files_of

#: A mode and an object's name, as git prints them.
type Row = tuple[str, str]
type Tree = dict[str, Row]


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


def apply_to_branch(repo: Repo, line: Line, root: Path, branch: str) -> tuple[int, list[str]]:
    """Commit the wins to a new branch, leaving the index and the working tree alone.

    Returns the number of commits, and the protected files that the branch could not be given.
    """
    git = git_python()
    project = git.Git(root)
    # The project may have come with the study, so nothing that its repository names may run.
    project.set_persistent_git_options(c=[f"core.hooksPath={os.devnull}", "core.fsmonitor=false"])
    project.update_environment(GIT_NO_LAZY_FETCH="1")
    try:
        project.check_ref_format("--branch", branch)
        listed = project.ls_files("-z", "-v", "--cached", "--others", "--exclude-standard")
        tags = {row[2:]: row[0] for row in listed.split("\0") if row}
        with tempfile.TemporaryDirectory() as scratch:
            project.update_environment(GIT_INDEX_FILE=f"{scratch}/index", **_identity(project))
            staging = _Staging(project, repo, line, root, Path(scratch, "blob"), tags)
            head = first = staging.begin()
            previous: Files = {}
            for message, files in _history(repo, line):
                staging.texts(dict.fromkeys(previous) | files)
                previous, tree = files, project.write_tree()
                if tree != project.rev_parse(f"{head}^{{tree}}"):
                    head = project.commit_tree("--no-gpg-sign", "-p", head, "-m", message, tree)
            lacking = staging.lacking(head)
        # The empty old value makes git refuse a branch that exists.
        project.update_ref(f"refs/heads/{branch}", head, "")
    except git.GitCommandError as error:
        reason = one_line(str(error.stderr).partition("fatal:")[2].rstrip("'"), 200)
        raise InvalidInput(
            f"Cannot make the branch {branch!r} in {root}: {reason}. It takes a repository with a "
            "commit, and a name that is new."
        ) from None
    return int(project.rev_list("--count", f"{first}..{head}")), lacking


class _Staging:
    """Puts a study's files into an index of its own. Paths are relative to the root."""

    def __init__(
        self, project: Any, repo: Repo, line: Line, root: Path, blob: Path, tags: dict[str, str]
    ) -> None:
        """`tags` are those of `git ls-files -v`."""
        self._git, self._repo, self._line, self._root = project, repo, line, root
        self._blob, self._tags = blob, tags
        self._prefix = project.rev_parse("--show-prefix")
        self._modes = project.config("--bool", "core.filemode", with_exceptions=False) != "false"
        self._snapshot, self._protected = repo.listing(line.nodes[0].commit), protected(line)
        self._edited = {path for node in line.best.node.lineage for path in node.code.paths}
        self._started = repo.texts(line.nodes[0].commit, self._edited)
        self._left_out: set[str] = set()

    def begin(self) -> str:
        """Stage the protected files as they were measured, and return the commit below them.

        That is HEAD, unless it holds later work on the study's files, which would be undone.
        """
        git, base = self._git, self._git.rev_parse("--verify", "HEAD")
        began = self._line.head and git.rev_parse(
            "-q", "--verify", "--end-of-options", f"{self._line.head}^{{commit}}",
            with_exceptions=False,
        )  # fmt: skip
        now, then = self._tree(base), self._tree(began) if began else {}
        later = {path for path in now.keys() | then.keys() if now.get(path) != then.get(path)}
        changes = self._differences(base)
        edited = any(self._committed(p) not in (None, self._started.get(p)) for p in self._edited)
        if edited or later & changes.keys() & self._protected.keys():
            if not began:
                raise InvalidInput(
                    "HEAD has changed the files since the study began. See `hybridsearch diff`."
                )
            base, changes, later = began, self._differences(began), set()
        self._check_additions({path for path in changes.keys() - later if changes[path]})
        for path in sorted(changes.keys() - later):
            self._stage(path, changes[path])
        return str(base)

    def _check_additions(self, changed: set[str]) -> None:
        """A change that uses an untracked module would make a branch that cannot run."""
        texts = (
            self._repo.load(self._snapshot[path][1]) for path in filter(CODE.fullmatch, changed)
        )
        words = {word for text in texts for word in re.findall(r"\w+", os.fsdecode(text))}
        for path in filter(CODE.fullmatch, sorted(self._protected)):
            if self._tags.get(path) == "?" and Path(path).stem in words:
                raise InvalidInput(
                    f"Your uncommitted changes use {path}, which git does not track. "
                    "Run `git add` on it first."
                )

    def texts(self, files: Mapping[str, str | None]) -> None:
        for path, text in files.items():
            if text is None:
                self._stage(path, None)
            elif self._private(path):
                if text != self._started.get(path):
                    raise InvalidInput(
                        f"The winner changes {path}, which git ignores or which holds secrets. "
                        "Use `apply` without --branch."
                    )
            # Leaving the filter out would be no better: it may be what encrypts the file.
            elif name := self._own_filter(path):
                raise InvalidInput(
                    f"The repository's own filter {name!r} would run on {path}. Use `apply` "
                    "without --branch, and commit the files yourself."
                )
            else:
                staged = self._git.ls_files("--stage", "--", f":(literal){path}")[:6]
                mode = self._mode(self._snapshot.get(path, (FILE,))[0], staged)
                self._stage(path, (mode, self._store(path, text.encode())))

    def lacking(self, commit: str) -> list[str]:
        """The protected files that the commit does not have as they are, ignored ones aside."""
        tree = self._tree(commit)
        untracked = {path for path in self._protected if self._tags.get(path) == "?"}
        others = self._protected.keys() - self._snapshot.keys() | self._left_out
        return sorted(untracked - tree.keys()) + [
            path
            for path in sorted(others & self._tags.keys() - untracked)
            if (self._root / path).is_file() and not self._private(path)
            if tree.get(path, ("", ""))[1] != self._git.hash_object("--no-filters", "--", path)
        ]

    def _differences(self, commit: str) -> dict[str, Row | None]:
        """Read a commit into the index, and say what the study's snapshot has otherwise."""
        self._git.read_tree(commit)
        tree, found = self._tree(commit), dict[str, Row | None]()
        for path, (kind, name) in self._snapshot.items():
            old = tree.get(path, ("", ""))
            mode = self._mode(kind, old[0])
            # What the user has not given to git may be private, and would block a merge.
            wanted = path not in self._edited and self._tags.get(path, "?") != "?"
            if not wanted or old == (mode, name.hex()) or self._private(path):
                continue
            data, file = self._repo.load(name), self._root / path
            if kind == LINK and file.is_symlink() and os.fsencode(link_target(file)) == data:
                data = os.readlink(os.fsencode(file))  # noqa: PTH115 - A Path would drop `./`.
            if self._tags[path] != "H" or (kind != LINK and self._own_filter(path)):
                self._left_out.add(path)
            elif (row := (mode, self._store(None if kind == LINK else path, data))) != old:
                found[path] = row
        # A snapshot leaves out more than what was deleted, such as outputs and large files.
        for path in tree.keys() - self._snapshot.keys() - self._protected.keys():
            sparse = self._tags.get(path) == "S"
            if not (sparse or os.path.lexists(self._root / path) or is_secret(path)):
                found[path] = None
        return found

    def _tree(self, commit: str) -> Tree:
        rows = (row.partition("\t") for row in self._git.ls_tree("-r", "-z", commit).split("\0"))
        return {path: (about[:6], about.split()[2]) for about, _, path in rows if path}

    def _committed(self, path: str) -> str | None:
        status, text, _ = self._git.cat_file(
            "blob", f"HEAD:./{path}", with_exceptions=False, with_extended_output=True,
            strip_newline_in_stdout=False,
        )  # fmt: skip
        return None if status else str(text)

    def _private(self, path: str) -> bool:
        ignored = self._git.check_ignore("--", f"./{path}", with_exceptions=False)
        return is_secret(path) or bool(ignored)

    def _own_filter(self, path: str) -> str | None:
        name = str(self._git.check_attr("-z", "filter", "--", path).split("\0")[2])
        scopes = (
            self._git.config(
                "--show-scope", "--get", f"filter.{name}.{kind}", with_exceptions=False
            )
            for kind in ("clean", "process")
        )
        return name if any(s.startswith(("local", "worktree")) for s in scopes) else None

    def _mode(self, measured: int, committed: str) -> str:
        """Some file systems call every file executable, and git is then told to pay no heed."""
        return f"{measured:o}" if self._modes or measured == LINK else committed or f"{FILE:o}"

    def _store(self, path: str | None, data: bytes) -> str:
        self._blob.write_bytes(data)
        filters = f"--path={path}" if path else "--no-filters"
        return str(self._git.hash_object("-w", filters, str(self._blob)))

    def _stage(self, path: str, row: Row | None) -> None:
        if row:
            self._git.update_index("--add", "--replace", "--cacheinfo", *row, self._prefix + path)
        else:
            self._git.update_index("--force-remove", "--", path)


def _identity(project: Any) -> dict[str, str]:
    if project.var("GIT_COMMITTER_IDENT", with_exceptions=False):
        return {}
    values = {"NAME": "hybridsearch", "EMAIL": "hybridsearch@localhost"}
    return {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in values.items()}

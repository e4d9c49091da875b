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
from hybridsearch.objectives.project import is_secret
from hybridsearch.objectives.project_terms import path_digest
from hybridsearch.records import Line
from hybridsearch.repo import FILE, LINK, Files, Repo, git_python
from hybridsearch.text import inert
from hybridsearch.versions import diff, essence, files_of

#: A mode and an object's name, as git prints them.
type Row = tuple[str, str]
type Tree = dict[str, Row]

_SUBMODULE = "160000"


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


def _protected(line: Line) -> dict[str, str]:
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
        if file.is_symlink() and _target(file) == term:
            return True
        return (file.is_file() or file.is_dir()) and path_digest(file) == term

    return [path for path, term in sorted(_protected(line).items()) if not same(root / path, term)]


def _target(link: Path) -> str:
    """As a snapshot records it."""
    return os.path.relpath(os.path.realpath(link), os.path.realpath(link.parent))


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
        sparse = {row[2:] for row in project.ls_files("-z", "-t").split("\0") if row[:1] == "S"}
        with tempfile.TemporaryDirectory() as scratch:
            project.update_environment(GIT_INDEX_FILE=f"{scratch}/index", **_identity(project))
            staging = _Staging(project, repo, line, root, Path(scratch, "blob"), sparse)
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
        self, project: Any, repo: Repo, line: Line, root: Path, blob: Path, sparse: set[str]
    ) -> None:
        self._git, self._repo, self._line, self._root = project, repo, line, root
        self._blob, self._sparse = blob, sparse
        self._prefix = project.rev_parse("--show-prefix")
        self._modes = project.config("--bool", "core.filemode", with_exceptions=False) != "false"
        self._snapshot, self._protected = repo.listing(line.nodes[0].commit), _protected(line)
        self._edited = {path for node in line.best.node.lineage for path in node.code.paths}
        self._started = repo.texts(line.nodes[0].commit, self._edited)
        self._filtered: set[str] = set()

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
        for path in sorted(changes.keys() - later):
            self._stage(path, changes[path])
        return str(base)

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
        """Large files and the like, unless the commit has them or git ignores them."""
        tree = self._tree(commit)
        return [
            path
            for path in sorted(self._protected.keys() - self._snapshot.keys() | self._filtered)
            if (self._root / path).is_file() and not self._private(path)
            if tree.get(path, ("", ""))[1] != self._git.hash_object("--no-filters", "--", path)
        ]

    def _differences(self, commit: str) -> dict[str, Row | None]:
        """Read a commit into the index, and say what the study's snapshot has otherwise."""
        self._git.read_tree(commit)
        tree, found = self._tree(commit), dict[str, Row | None]()
        nested = tuple(f"{path}/" for path, (mode, _) in tree.items() if mode == _SUBMODULE)
        for path, (kind, name) in self._snapshot.items():
            old = tree.get(path, ("", ""))
            mode = self._mode(kind, old[0])
            # Logs and notes that git does not track are in the snapshot too.
            wanted = path not in self._edited and (path in tree or path in self._protected)
            if not wanted or old == (mode, name.hex()) or path.startswith(nested):
                continue
            if self._private(path):
                continue
            data, file = self._repo.load(name), self._root / path
            if kind == LINK and file.is_symlink() and os.fsencode(_target(file)) == data:
                data = os.readlink(os.fsencode(file))  # noqa: PTH115 - A Path would drop `./`.
            if kind != LINK and self._own_filter(path):
                self._filtered.add(path)
            elif (row := (mode, self._store(None if kind == LINK else path, data))) != old:
                found[path] = row
        # A snapshot leaves out more than what was deleted, such as outputs and large files.
        for path in tree.keys() - self._snapshot.keys() - self._protected.keys() - self._sparse:
            if not (os.path.lexists(self._root / path) or is_secret(path)):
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

"""What kind of project this is, how it runs, and what may be edited."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hybridsearch.advisor import memory
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.imports import imported_names
from hybridsearch.objectives.script import MAX_EDITABLE_BYTES
from hybridsearch.space import Choice, Float, Int, Space
from hybridsearch.starting.plan import Plan, mentions

KARPATHY = "a karpathy/autoresearch checkout"
#: The search space of Ferreira et al., arXiv 2603.24647.
KARPATHY_SPACE: Space = {
    "DEPTH": Int(4, 24),
    "ASPECT_RATIO": Int(32, 128),
    "HEAD_DIM": Int(64, 256, pow2=True),
    "DEVICE_BATCH_SIZE": Int(32, 256, pow2=True),
    "TOTAL_BATCH_SIZE": Int(2**16, 2**21, pow2=True),
    "EMBEDDING_LR": Float(0.01, 2, log=True),
    "UNEMBEDDING_LR": Float(0.0005, 0.05, log=True),
    "MATRIX_LR": Float(0.005, 0.2, log=True),
    "SCALAR_LR": Float(0.05, 2, log=True),
    "WEIGHT_DECAY": Float(0, 0.5),
    "WARMUP_RATIO": Float(0, 0.3),
    "WARMDOWN_RATIO": Float(0.1, 0.8),
    "FINAL_LR_FRAC": Float(0, 0.2),
    "WINDOW_PATTERN": Choice(["SSSL", "SSLL", "SLSL", "LLLL", "SSSS", "LSSL"]),
}
_KARPATHY_TASK = (
    "train.py trains a small GPT on one GPU for a fixed time, so faster code gets more steps. The "
    "model, the optimiser and the training loop may all change. Leave the clock, the evaluation "
    "and the closing report as they are, and use only the packages that are installed."
)

_SCORERS = r"eval\w*|bench\w*|scorer?|scoring"
_ROOT_MARKS = (".git", "pyproject.toml", "requirements.txt", "Makefile", "package.json")
_BENCHMARKS = ("autoresearch.sh", ".auto/measure.sh")
_CHECKS = ("checks.sh", "autoresearch.checks.sh", ".auto/checks.sh")
_BRIEFS = ("autoresearch.md", ".auto/prompt.md")

_COMMANDS = {
    ".sh": "bash {}",
    ".js": "node {}",
    ".mjs": "node {}",
    ".rb": "ruby {}",
    ".R": "Rscript {}",
    ".jl": "julia {}",
    ".go": "go run {}",
    ".java": "java {}",
    ".c": "cc -O2 {} -lm && ./a.out",
    ".cc": "c++ -O2 {} && ./a.out",
    ".cpp": "c++ -O2 {} && ./a.out",
    ".rs": "rustc -O -o a.out {} && ./a.out",
}


def locate(given: Sequence[str], *, here: bool) -> tuple[Path, list[str]]:
    """The project's root, and the named files in it. `here` says that commands run from here."""
    paths = [Path(os.path.abspath(name)) for name in given or ["."]]  # noqa: PTH100 - Links stay.
    for path in paths:
        if not path.exists():
            raise InvalidInput(f"There is no {path}.")
    if len(paths) == 1 and paths[0].is_dir():
        return paths[0], []
    # The working folder could as well be a home, which trials must not get a copy of.
    here = here or any(Path(mark).exists() for mark in (*_ROOT_MARKS, *_BENCHMARKS))
    here = here and all(path.is_relative_to(Path.cwd()) for path in paths)
    root = Path.cwd() if here else Path(os.path.commonpath([path.parent for path in paths]))
    return root, [path.relative_to(root).as_posix() for path in paths]


def recognise(root: Path, named: list[str], command: str | None) -> Plan:
    benchmark = _first(root, _BENCHMARKS)
    if named in ([], ["train.py"]) and _is_karpathys(root):
        # Its own program.md tells an agent to run the loop, which is the library's job here.
        plan = Plan(
            root, command or "uv run train.py", ["train.py"], metric="val_bpb",
            direction="minimize", timeout=600, instructions="hybridsearch.md",
            task=_KARPATHY_TASK, kind=KARPATHY,
        )  # fmt: skip
    elif benchmark and not command:
        plan = _with_benchmark(root, benchmark, [name for name in named if name != benchmark])
    elif not named:
        raise InvalidInput("Name the script, as in `hybridsearch init train.py`.")
    else:
        # A scorer is not for editing. What it imports is.
        scorer = len(named) == 1 and mentions(Path(named[0]).stem, _SCORERS)
        editable = (scorer and imported(root, named[0])) or named
        plan = Plan(root, command or _command(root, named[0]), editable)
    names = [*plan.editable, *named]
    plan.files = {name: read(root / name) for name in names if (root / name).is_file()}
    return plan


def with_imports(plan: Plan) -> Plan:
    """The plan that takes in what its files import."""
    names = [name for path in plan.code for name in imported(plan.root, path)]
    files = plan.files | {name: read(plan.root / name) for name in names}
    return replace(plan, editable=list(dict.fromkeys(plan.editable + names)), files=files)


def read(path: Path) -> str:
    if path.stat().st_size > MAX_EDITABLE_BYTES:
        raise InvalidInput(f"{path} is too large to edit: the limit is 1 MiB.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def imported(root: Path, script: str) -> list[str]:
    """The project's own modules that a script imports, less those that judge it."""
    folder, suffix, paths = Path(script).parent, Path(script).suffix, []
    if suffix == ".py":
        for name in imported_names(read(root / script)):
            # One dot is the script's folder, and each further one a step up.
            dots = len(name) - len(name.lstrip("."))
            bases = [folder / ("../" * (dots - 1))] if dots else [folder, Path()]
            paths += [base / f"{name[dots:].replace('.', '/')}.py" for base in bases]
    elif suffix in (".js", ".mjs"):
        found = re.findall(r"""(?:require\(|from )["'](\.[^"']+)""", read(root / script))
        paths = [(folder / name).with_suffix(suffix) for name in found if name.strip("./")]
    return [
        path
        for path in dict.fromkeys(map(os.path.normpath, paths))
        if (root / path).is_file()
        and not path.startswith("..")
        and not mentions(path, rf"{_SCORERS}|metrics?|tests?|data\w*|prepare")
    ]


def _first(root: Path, names: Sequence[str]) -> str | None:
    return next((name for name in names if (root / name).is_file()), None)


def _is_karpathys(root: Path) -> bool:
    if not ((root / "train.py").is_file() and (root / "prepare.py").is_file()):
        return False
    text = (root / "train.py").read_bytes()
    return b"val_bpb:" in text and b"TOTAL_BATCH_SIZE" in text


def _command(root: Path, script: str) -> str:
    quoted, suffix = shlex.quote(script), Path(script).suffix
    if suffix == ".py" and (root / "uv.lock").exists():
        return f"uv run {quoted}"
    if suffix == ".py":
        pythons = (".venv/bin/python", "venv/bin/python")
        return f"{_first(root, pythons) or 'python'} {quoted}"
    if suffix in _COMMANDS:
        return _COMMANDS[suffix].format(quoted)
    if (root / script).is_file() and os.access(root / script, os.X_OK):
        return shlex.quote(f"./{script}")
    raise InvalidInput(f"Say how {script} is run, with --command.")


def _with_benchmark(root: Path, benchmark: str, named: list[str]) -> Plan:
    checks, brief = _first(root, _CHECKS), _first(root, _BRIEFS)
    text = read(root / brief) if brief else ""
    plan = Plan(
        root, f"bash {benchmark}", named or _in_scope(root, text), gate=checks and f"bash {checks}",
        instructions=brief or "program.md", kind=f"a project with {benchmark}",
    )  # fmt: skip
    if not plan.editable:
        raise InvalidInput(
            f'Found {benchmark}, but no "Files in Scope" in {brief or _BRIEFS[0]}. '
            "Name the files that may change, as in `hybridsearch init src/parser.py`."
        )
    better = ""
    if primary := re.search(r"(?im)^\W*primary(?: metric)?\W+([\w./-]*\w)(.*)", text):
        said = re.search(r"(?i)\b(lower|higher)\b", primary[2])
        plan.metric, better = primary[1], said[1].lower() if said else ""
    # The log has the last word, since a new segment can change the metric.
    if (name := _first(root, memory.LOGS[:0:-1])) and (log := memory.read(root / name)).metric:
        plan.metric, better = log.metric, log.better
    if better in ("lower", "higher"):
        plan.direction = "minimize" if better == "lower" else "maximize"
    return plan


def _in_scope(root: Path, brief: str) -> list[str]:
    """The first path of each item. The rest of an item is a remark, which may name other files."""
    section = re.search(r"(?ims)^#+[ \t]*files in scope.*?$(.*?)(?=^#|\Z)", brief)
    items = re.findall(
        r"(?m)^[ \t]*(?:[-*+|]|\d+\.)[ \t]+(?:\*\*)?(?:`([^`]+)`|([^\s:,*]+))",
        section[1] if section else "",
    )
    names = [os.path.normpath(quoted or bare) for quoted, bare in items]
    harness = (*_BENCHMARKS, *_CHECKS, *_BRIEFS, *memory.LOGS, ".")
    return [
        name
        for name in dict.fromkeys(names)
        if name not in harness
        and not name.startswith(("/", ".."))
        and not name.endswith(".md")
        and any(root.glob(re.sub(r"\*\*+(?=[^/])", "*", name)))
    ]

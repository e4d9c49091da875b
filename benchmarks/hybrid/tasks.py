"""The scorers. Each runs a program on one seed and returns a loss; lower is better.

`held_out` scores on data that no search sees. As a script, this scores `program.py`.
"""

import io
import json
import os
import random
import re
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HELD_OUT_SEEDS = [0, 1, 2, 3, 4]

_TOKEN = re.compile(
    r"""#.*|("(?:\\.?|[^"\\\n])*"?|'(?:\\.?|[^'\\\n])*'?|[=!<>+-]=|->|\*\*|//|\w+|\S)"""
)


def _defined(program: str, name: str) -> Any:
    namespace: dict[str, Any] = {}
    exec(compile(program, "program.py", "exec"), namespace)
    return namespace[name]


def _log_loss(of_the_truth: Array) -> float:
    return float(-np.log(np.clip(of_the_truth, 1e-9, 1)).mean())


@cache
def _digits() -> tuple[Array, Array]:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    return images[order], labels[order]


def network(program: str, seed: int, held_out: bool, data: Path) -> float:
    """The seed draws the first weights, and whatever else the training leaves to chance."""
    images, labels = _digits()
    train = _defined(program, "train")
    predict = train(images[:700].copy(), labels[:700].copy(), np.random.default_rng(seed))
    rows = slice(1200, None) if held_out else slice(700, 1200)
    p = predict(images[rows].copy())
    return _log_loss(p[np.arange(len(p)), labels[rows]] / p.sum(1))


@cache
def _snippets(data: Path) -> tuple[Array, Array, Array]:
    lines = (data / "review-snippets/amazon.tsv").read_text(encoding="utf-8").splitlines()
    names, ratings, texts = zip(*(line.split("\t") for line in lines), strict=True)
    review = np.array([int(name.partition("_")[0]) for name in names])
    return review, np.array(ratings, float), np.array(texts, object)


def reviews(program: str, seed: int, held_out: bool, data: Path) -> float:
    """A third of the reviews is held out. The seed splits the rest for training and validation."""
    review, ratings, texts = _snippets(data)
    rng = np.random.default_rng(seed)
    hidden, drawn = review % 3 == 0, rng.random(review.max() + 1)[review] < 0.65
    train, test = ~hidden & drawn, hidden if held_out else ~hidden & ~drawn
    p = _defined(program, "train")(list(texts[train]), ratings[train], rng)(list(texts[test]))
    return _log_loss(np.where(ratings[test] > 0, p, 1 - p))


@cache
def _training_runs(data: Path) -> tuple[dict[str, Array], Array]:
    files = sorted((data / "h200-trials/results").glob("*/seed_*/trials.jsonl"))
    if not files:
        raise FileNotFoundError(f"There are no trials under {data / 'h200-trials/results'}.")
    runs = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    distinct = {str(sorted(run["config"].items())): run for run in runs if run["success"]}
    runs = random.Random(0).sample(list(distinct.values()), len(distinct))
    for config in (run["config"] for run in runs):
        config["WINDOW_PATTERN"] = np.mean([c == "L" for c in config["WINDOW_PATTERN"]])
    table = {n: np.array([run["config"][n] for run in runs], float) for n in sorted(config)}
    return table, np.array([run["val_bpb"] for run in runs])


def tabular(program: str, seed: int, held_out: bool, data: Path) -> float:
    """The seed draws the 400 rows to learn from."""
    table, results = _training_runs(data)
    rng = np.random.default_rng(seed)
    train = 3000 + rng.choice(len(results) - 3000, 400, replace=False)
    test = np.arange(1000, 3000) if held_out else np.arange(1000)
    known, new = ({name: c[rows] for name, c in table.items()} for rows in (train, test))
    predict = _defined(program, "train")(known, results[train], rng)
    return float(np.abs(predict(new) - results[test]).mean())


@cache
def _excerpts(part: int) -> list[str]:
    """Runs of 20 lines, from one of three parts of the standard library's top-level modules."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))[part::3]
    modules = [file.read_text(encoding="utf-8").splitlines(keepends=True) for file in files]
    runs = ("".join(lines[i : i + 20]) for lines in modules for i in range(0, len(lines), 20))
    return [run for run in runs if run.isascii() and run.replace("\n", "").isprintable()]


def compressor(program: str, seed: int, held_out: bool, data: Path) -> float:
    """The seed draws the samples that the dictionary is made from."""
    samples = [text.encode() for text in random.Random(seed).sample(_excerpts(0), 100)]
    chosen = random.Random(0).sample(_excerpts(1 + held_out), 200 if held_out else 100)
    records = [text.encode() for text in chosen]
    compress, decompress = _defined(program, "train")(samples)
    packed = [bytes(compress(record)) for record in records]
    if [decompress(record) for record in packed] != records:
        raise ValueError("A record did not decompress to what it was.")
    return sum(map(len, packed)) / sum(map(len, records))


def lexer(program: str, seed: int, held_out: bool, data: Path) -> float:
    """CPU time as a multiple of a fixed lexer's, timed in turns so that load hits both alike."""
    text = "".join(random.Random(seed).sample(_excerpts(1 + held_out), 24))
    ratios = []
    for _ in range(5):
        tokens = _defined(program, "tokens")  # Anew, so that its caches start empty.
        start = time.thread_time()
        expected = [token for line in text.split("\n") for token in _TOKEN.findall(line) if token]
        middle = time.thread_time()
        found = tokens(io.StringIO(text))
        ratios.append((time.thread_time() - middle) / (middle - start))
        if found != expected:
            raise ValueError("The tokens are wrong.")
    return float(np.median(ratios))


SCORERS: dict[str, Callable[[str, int, bool, Path], float]] = {
    scorer.__name__: scorer for scorer in (network, reviews, tabular, compressor, lexer)
}

if __name__ == "__main__":
    task, folder = sys.argv[1:3]
    final, source = sys.argv[3:] == ["held-out"], Path("program.py").read_text()
    seeds = HELD_OUT_SEEDS if final else [int(os.environ["HYBRIDSEARCH_SEED"])]
    print(f"METRIC loss={np.mean([SCORERS[task](source, s, final, Path(folder)) for s in seeds])}")

"""What a decision model is, and the cache that sees to it that no answer is paid for twice."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol, runtime_checkable

import msgspec
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from hybridsearch.errors import HybridSearchError
from hybridsearch.features.questions import Question

type Array = NDArray[np.float64]
#: A text, a question, and a probability for each of the question's outcomes.
type Answer = tuple[str, Question, Sequence[float]]


@runtime_checkable
class DecisionModel(Protocol):
    def version(self) -> str:
        """Names the model, and changes whenever its answers would."""

    def answer(self, texts: Sequence[str], questions: Sequence[Question]) -> Iterable[list[Answer]]:
        """Every question for every text, in any order. Each batch is cached as it comes."""


class Answers:
    """The cache holds digests of the texts, and not the texts."""

    def __init__(self, model: DecisionModel, cache: Path, *, progress: bool) -> None:
        self._model, self._cache, self._progress = model, cache, progress
        self.version = model.version()

    def __call__(self, texts: Sequence[str], questions: Sequence[Question]) -> list[Array]:
        """For each question, a row of probabilities for each text. An empty text's is NaN."""
        known: dict[tuple[str, Question], Sequence[float]] = {}
        wanted: dict[tuple[Question, ...], list[str]] = defaultdict(list)
        with self._database() as database:
            for text in filter(None, dict.fromkeys(texts)):
                for question in questions:
                    key = [self._key(text, question)]
                    row = database.execute("SELECT p FROM answers WHERE key = ?", key).fetchone()
                    if row:
                        known[text, question] = msgspec.json.decode(row[0])
                if missing := tuple(q for q in dict.fromkeys(questions) if (text, q) not in known):
                    wanted[missing].append(text)
            for batch in self._ask(wanted):
                rows = [(self._key(t, q), self._checked(q, p)) for t, q, p in batch]
                with database:
                    database.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
                known.update(((text, question), p) for text, question, p in batch)
        if any((t, q) not in known for some in wanted for t in wanted[some] for q in some):
            raise HybridSearchError(f"{self.version} left a question unanswered.")
        return [
            np.array([known[t, q] if t else [np.nan] * len(q.outcomes) for t in texts], float)
            for q in questions
        ]

    def _ask(self, wanted: dict[tuple[Question, ...], list[str]]) -> Iterator[list[Answer]]:
        total = sum(len(questions) * len(texts) for questions, texts in wanted.items())
        quiet = not (self._progress and total)
        with tqdm(desc="Answers", total=total, disable=quiet, leave=False, mininterval=1) as bar:
            for questions, texts in wanted.items():
                for batch in self._model.answer(texts, questions):
                    yield batch
                    bar.update(len(batch))

    def _key(self, text: str, question: Question) -> bytes:
        return hashlib.sha256(msgspec.json.encode([self.version, question, text])).digest()

    def _checked(self, question: Question, probabilities: Sequence[float]) -> bytes:
        values = [float(p) for p in probabilities]
        if len(values) != len(question.outcomes) or not all(0 <= p <= 1 for p in values):
            raise HybridSearchError(
                f"{self.version} answered {question.text!r} with {values}, which is not a "
                f"probability for each of: {', '.join(question.outcomes)}."
            )
        return msgspec.json.encode(values)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._cache.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._cache, timeout=60)) as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, p BLOB) "
                    "WITHOUT ROWID"
                )
                yield database
        except sqlite3.Error as error:
            raise HybridSearchError(
                f"The cache of answers, {self._cache}, cannot be used: {error}. Set `cache`."
            ) from error

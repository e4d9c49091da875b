"""Trains the tokenizer and packs the rows, once, so that a run only maps a file."""

import fcntl
import hashlib
import tempfile
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.autoresearch import sources
from benchmarks.autoresearch.documents import documents, files_in, is_climbmix
from benchmarks.autoresearch.harness.settings import Corpus, Preset

CACHE = Path.home() / ".cache/hybridsearch-benchmarks/autoresearch"
NAMED = ("climbmix", "debian", "python")
#: The last tokens of the vocabulary. No text gives them, and the first marks a document's start.
SPECIAL = 4
#: GPT-4's, with digits in twos.
SPLIT = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
)
TOKENIZER_CHARACTERS = 10**9
CHARACTERS_PER_DOCUMENT = 10_000
BUFFER = 1000
MIN_ROWS = 8

Tokens = NDArray[np.int16]


def corpus_for(text: str, preset: Preset, cache: Path, shards: int = sources.SHARDS) -> Corpus:
    """`text` is one of `NAMED`, or a folder. Of commands that start together, one prepares it."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _prepared(text, preset, cache, shards)


def _prepared(text: str, preset: Preset, cache: Path, shards: int) -> Corpus:
    source = (cache / "text" / text if text in NAMED else Path(text)).resolve()
    if text == "climbmix":
        sources.climbmix(source, shards)
    elif text in NAMED and not source.exists():
        partial = source.with_suffix(".part")
        (sources.debian if text == "debian" else sources.python)(partial)
        partial.rename(source)
    files = files_in(source)
    if text == "climbmix":
        files = [*files[:shards], files[-1]]
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    shape = preset.context, preset.vocabulary, preset.validation_rows
    digest = hashlib.sha256(repr((stamps, shape)).encode()).hexdigest()[:16]
    folder = (cache / "packed" / digest).resolve()
    name = "climbmix" if is_climbmix(files) else source.name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, "packed")
            partial.mkdir()
            _write(files, preset, Corpus(name, str(partial), str(source), digest))
            partial.rename(folder)
    return Corpus(name, str(folder), str(source), digest)


def _write(files: Sequence[Path], preset: Preset, corpus: Corpus) -> None:
    print(f"Preparing {corpus.source}", flush=True)
    start = preset.vocabulary - SPECIAL
    tokenizer = train_tokenizer(documents(files, preset.context, validation=False), start)
    tokenizer.save(str(Path(corpus.folder, "tokenizer.json")))
    lengths = np.zeros(preset.vocabulary, np.int16)
    for token in range(tokenizer.get_vocab_size()):
        # Alone, part of a character decodes to U+FFFD. The published figures count it so too.
        lengths[token] = len(tokenizer.decode([token]).encode())
    lengths.tofile(corpus.token_bytes)
    width = preset.context + 1
    for path, limit in ((corpus.validation, preset.validation_rows), (corpus.training, None)):
        texts = documents(files, preset.context, validation=limit is not None)
        rows = pack(_encode(tokenizer, texts, start), width)
        if is_climbmix(files):
            table = np.fromiter(islice(rows, limit), (np.int16, width))
        else:  # Other text is in the order of its subjects.
            table = np.fromiter(rows, (np.int16, width))
            np.random.default_rng(0).shuffle(table)
        if len(table) < MIN_ROWS:
            raise ValueError(
                f"{corpus.source} has too little text: it gives {len(table)} {path.stem} rows of "
                f"{width} tokens, and {MIN_ROWS} are needed."
            )
        table[:limit].tofile(path)


def train_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    def sample() -> Iterator[str]:
        left = TOKENIZER_CHARACTERS
        for text in texts:
            yield (head := text[: min(CHARACTERS_PER_DOCUMENT, left)])
            if not (left := left - len(head)):
                return

    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre_tokenizers.Split(Regex(SPLIT), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=as_bytes.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(sample(), trainer)
    return tokenizer


def _encode(tokenizer: Tokenizer, texts: Iterator[str], start: int) -> Iterator[Tokens]:
    while batch := list(islice(texts, 1024)):
        for encoding in tokenizer.encode_batch_fast(batch):
            yield np.array([start, *encoding.ids], np.int16)


def pack(stream: Iterator[Tokens], width: int) -> Iterator[Tokens]:
    """Full rows: the longest waiting document that fits, or else the shortest, cropped."""
    waiting: list[Tokens] = []
    row: list[Tokens] = []
    room = width
    while True:
        for document in islice(stream, BUFFER - len(waiting)):
            insort(waiting, document, key=len)
        if not waiting:
            return
        longest = waiting[max(0, bisect_right(waiting, room, key=len) - 1)]
        # Of equal lengths, the one that has waited longest.
        row.append(waiting.pop(bisect_left(waiting, len(longest), key=len))[:room])
        if not (room := room - len(row[-1])):
            yield np.concatenate(row)
            row, room = [], width

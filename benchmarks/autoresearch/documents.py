"""Reads a folder of text or parquet files as training and validation documents."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.autoresearch.sources import LAST_SHARD, shard_name

SUFFIXES = (".txt", ".md", ".rst", ".parquet")
VALIDATION_ONE_IN = 20


def files_in(folder: Path) -> list[Path]:
    files = sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and p.is_file())
    if not files:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    return files


def is_climbmix(files: Sequence[Path]) -> bool:
    return files[-1].name == shard_name(LAST_SHARD)


def documents(files: Sequence[Path], context: int, *, validation: bool) -> Iterator[str]:
    """ClimbMix validates on its last shard. Other text is split by a hash, so that copies of a
    document fall on one side."""
    sharded = is_climbmix(files)
    for path in (files[-1:] if validation else files[:-1]) if sharded else files:
        try:
            found = _parquet(path) if path.suffix.lower() == ".parquet" else _text(path, context)
            for text in filter(None, found):
                if sharded or (zlib.crc32(text.encode()) % VALIDATION_ONE_IN == 0) == validation:
                    yield text
        except ValueError as error:
            raise ValueError(f"Cannot read {path}: {error}") from error


def _parquet(path: Path) -> Iterator[str]:
    from pyarrow import parquet  # type: ignore[import-untyped]

    with parquet.ParquetFile(path) as file:
        if "text" not in (names := file.schema_arrow.names):
            raise ValueError(f"it has no column `text`, only {', '.join(names)}.")
        for batch in file.iter_batches(1024, columns=["text"]):
            yield from batch.column(0).cast("large_string").to_pylist()


def _text(path: Path, context: int) -> Iterator[str]:
    """Packing drops what does not fit a row, so a file is cut, at a blank line where possible,
    into documents of about half a row."""
    enough, text = 2 * context, ""
    with path.open(encoding="utf-8-sig") as file:
        while line := file.readline(enough):
            text += line
            if len(text) >= (enough if line.isspace() else 2 * enough):
                yield text.strip()
                text = ""
    yield text.strip()

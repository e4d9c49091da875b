"""Where text comes from: ClimbMix, Debian's manuals, or Python's own source."""

import gzip
import shutil
import subprocess
import sysconfig
import tempfile
import urllib.request
from pathlib import Path

CLIMBMIX_URL = "https://huggingface.co/datasets/karpathy/climbmix-400b-shuffle/resolve/main"
LAST_SHARD = 6542
SHARDS = 10

_PACKAGES = ("dict-gcide", "perl-doc", r"^python3\.[0-9]+-doc$")
_PROSE = ("gcide.dict.dz", "pod/*.pod", "python3.*[0-9]/html/_sources/**/*.txt")


def shard_name(number: int) -> str:
    return f"shard_{number:05}.parquet"


def climbmix(folder: Path, shards: int = SHARDS, url: str = CLIMBMIX_URL) -> None:
    """Fetches the shards that are missing. A file gets its name only when it is whole."""
    if not 0 < shards <= LAST_SHARD:
        raise ValueError(f"ClimbMix has 1 to {LAST_SHARD} training shards, not {shards}.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in map(shard_name, (LAST_SHARD, *range(shards))):
        if not (folder / name).exists():
            print(f"Fetching {name}", flush=True)
            partial = folder / f"{name}.part"
            try:
                urllib.request.urlretrieve(f"{url}/{name}", partial)
            except OSError as error:
                raise OSError(
                    f"Could not fetch {url}/{name}: {error}. Run again to go on from there, "
                    "or name other text with --text."
                ) from error
            partial.rename(folder / name)


def debian(folder: Path) -> None:
    """A dictionary and two manuals, about 60 MB. It needs apt, but installs nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", *_PACKAGES], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, scratch], check=True)
        folder.mkdir(parents=True, exist_ok=True)
        for number, pattern in enumerate(_PROSE):
            with (folder / f"{number}.txt").open("w", encoding="utf-8") as out:
                for path in sorted(Path(scratch).rglob(pattern)):
                    if not path.is_symlink():
                        opener = gzip.open if path.suffix == ".dz" else open
                        with opener(path, "rt", encoding="utf-8", errors="replace") as text:
                            shutil.copyfileobj(text, out)


def python(folder: Path) -> None:
    """The top level of the standard library, about 4 MB, which every machine has."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in Path(sysconfig.get_path("stdlib")).glob("*.py"):
        shutil.copyfile(path, folder / f"{path.stem}.txt")

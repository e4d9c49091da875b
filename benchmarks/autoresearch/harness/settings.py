"""What a project's settings.json fixes, and the limits that follow from it."""

import json
from dataclasses import dataclass
from pathlib import Path

FILE = "settings.json"
FREE_STEPS = 11


@dataclass(frozen=True)
class Corpus:
    """A prepared folder. Rows are stored as 16-bit tokens, `context` + 1 to a row."""

    name: str
    #: Its parent holds nothing but prepared text, and is hidden whole.
    folder: str
    #: The text that it was made from, validation included.
    source: str
    digest: str

    @property
    def training(self) -> Path:
        return Path(self.folder, "training.bin")

    @property
    def validation(self) -> Path:
        return Path(self.folder, "validation.bin")

    @property
    def token_bytes(self) -> Path:
        return Path(self.folder, "token_bytes.bin")


@dataclass(frozen=True)
class Preset:
    name: str
    device: str
    dtype: str
    compile: bool
    context: int
    vocabulary: int
    seconds: float
    start_up_seconds: float
    evaluation_seconds: float
    validation_rows: int
    evaluation_batch: int
    #: None leaves a run all that the device has.
    memory_gb: float | None

    @property
    def free_seconds(self) -> float:
        """Without a bound, an edit could do all its training in the uncounted steps."""
        return 0.02 * self.seconds

    @property
    def grace_seconds(self) -> float:
        """For a last step that is slower than the one before, and for the first logits."""
        return 0.01 * self.seconds + 0.25


def read(project: Path) -> tuple[Preset, Corpus]:
    stored = json.loads((project / FILE).read_text(encoding="utf-8"))
    return Preset(**stored["preset"]), Corpus(**stored["corpus"])

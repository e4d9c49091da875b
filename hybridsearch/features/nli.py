"""A zero-shot decision model: natural language inference, run in this process."""

import hashlib
import importlib.util
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

lazy import torch
lazy import transformers

from hybridsearch.advisor.local import idle_cores, quickest_dtype
from hybridsearch.errors import InvalidInput
from hybridsearch.features.answers import Answer
from hybridsearch.features.questions import Question

DEFAULT_NLI = "cross-encoder/nli-deberta-v3-xsmall"
#: Larger batches are no quicker on a CPU.
BATCH = 16


@dataclass(frozen=True)
class _Loaded:
    tokenizer: Any
    model: Any
    digest: str
    #: The columns for entailment and for contradiction.
    yes: int
    no: int


@lru_cache(maxsize=1)
def _load(name: str) -> _Loaded:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise InvalidInput("An NLI model needs torch: install hybridsearch's `local` extra.")
    transformers.logging.set_verbosity_error()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"Cannot load the NLI model {name}: {reason}") from None
    labels = {label.lower(): column for column, label in model.config.id2label.items()}
    no = labels.get("contradiction", labels.get("not_entailment"))
    if "entailment" not in labels or no is None:
        raise InvalidInput(f"{name} is not an NLI model: its labels are {list(labels)[:5]}.")
    # The weights are the version: a name on the hub, or a folder, may hold others tomorrow.
    digest = hashlib.sha256()
    for weights in model.parameters():
        digest.update(weights.detach().contiguous().numpy())
    model = model.eval().to(quickest_dtype())
    return _Loaded(tokenizer, model, digest.hexdigest()[:16], labels["entailment"], no)


@dataclass(frozen=True)
class NLI:
    """An NLI model, by its name on the Hugging Face hub or its folder.

    "yes" is entailment and "no" contradiction, so both are small where a text does not say.
    """

    name: str = DEFAULT_NLI

    @property
    def _loaded(self) -> _Loaded:
        return _load(str(Path(self.name).expanduser()) if self.name[:1] == "~" else self.name)

    def version(self) -> str:
        return f"NLI {Path(self.name).name}, weights {self._loaded.digest}"

    def answer(self, texts: Sequence[str], questions: Sequence[Question]) -> Iterator[list[Answer]]:
        loaded = self._loaded
        window = min(loaded.tokenizer.model_max_length, 512)
        sizes = {t: len(loaded.tokenizer(t, verbose=False).input_ids) for t in texts}
        # Texts of one length need no padding, which would cost as much as words.
        ordered = sorted(texts, key=sizes.__getitem__)
        with idle_cores():
            for question in questions:
                for start in range(0, len(ordered), BATCH):
                    batch = ordered[start : start + BATCH]
                    rows = self._probabilities(batch, question, window)
                    yield [(text, question, row) for text, row in zip(batch, rows, strict=True)]

    def _probabilities(self, texts: list[str], question: Question, window: int) -> Any:
        loaded, logits = self._loaded, []
        for statement in question.statements:
            inputs = loaded.tokenizer(
                texts, [statement] * len(texts), padding=True, truncation=True, max_length=window,
                return_tensors="pt",
            )  # fmt: skip
            if inputs.input_ids.shape[1] == window:
                warnings.warn(
                    f"{self.name} reads {window} tokens, so only the start of a long text counts.",
                    stacklevel=1,
                )
            with torch.inference_mode():
                logits.append(loaded.model(**inputs).logits.float())
        if not question.options:
            return logits[0].softmax(1)[:, [loaded.yes, loaded.no]].tolist()
        odds = [scores[:, loaded.yes] - scores[:, loaded.no] for scores in logits]
        return torch.stack(odds, 1).softmax(1).tolist()

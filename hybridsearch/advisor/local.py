"""A small open model, run in this process with transformers."""

import importlib.util
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil
lazy import torch
lazy import transformers

from hybridsearch.advisor.models import DEFAULT_LOCAL, Model, Outage, Query, Reply
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.runner import Cancelled


def quickest_dtype() -> Any:
    """Without native support, bfloat16 reads a prompt many times slower than float32."""
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native else torch.float32


@lru_cache(maxsize=1)
def _load(name: str) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if not tokenizer.chat_template:
        raise ValueError("it is not a chat model")
    # It stays on the CPU, because a GPU's memory and time belong to the trials.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=quickest_dtype(), use_safetensors=True
    )
    return tokenizer, model.eval()


@contextmanager
def idle_cores() -> Iterator[None]:
    """Threads wait for each other at every layer, so one on a busy core slows all tenfold."""
    usual = torch.get_num_threads()
    idle = sum(load < 50 for load in psutil.cpu_percent(0.1, percpu=True))
    torch.set_num_threads(max(1, min(usual, idle)))
    try:
        yield
    finally:
        torch.set_num_threads(usual)


class Local:
    small = True
    price: tuple[float, float] | None = (0.0, 0.0)

    def __init__(self, model: Model) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise InvalidInput(
                "A local model needs torch and transformers. Install hybridsearch's `local` extra: "
                'in its checkout, `pip install ".[local]"`.'
            )
        name = model.name.partition(":")[2] or DEFAULT_LOCAL
        self._name = str(Path(name).expanduser()) if name.startswith("~") else name
        self.context: int | None = model.context or 8192

    def complete(self, query: Query, affordable: int | None, cancel: threading.Event) -> Reply:
        try:
            tokenizer, model = _load(self._name)
        except (OSError, ValueError) as error:
            raise Outage(str(error).partition("\n")[0], final=True) from None
        chat = [{"role": role, "content": text} for role, text in query.messages]
        prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        inputs = tokenizer(prompt + query.opening, return_tensors="pt", add_special_tokens=False)
        length = inputs.input_ids.shape[1]
        room = getattr(model.config, "max_position_embeddings", self.context) - length
        if room < 1:
            raise Outage(f"the prompt of {length} tokens does not fit the model")

        def ending(tokens: Any) -> tuple[str, bool]:
            text = tokenizer.decode(tokens[0, length:], skip_special_tokens=True)
            ends = [text.index(end) + len(end) for end in query.endings if end in text]
            return text[: min(ends, default=None)], bool(ends)

        def finished(tokens: Any, _scores: Any, **_: Any) -> Any:
            return torch.tensor([cancel.is_set() or ending(tokens)[1]])

        decoding = (
            {"do_sample": False, "prompt_lookup_num_tokens": 10}
            if query.copies
            else {"do_sample": True, "temperature": 0.7, "top_p": 0.9}
        )
        limit = min(query.max_tokens, room)
        with idle_cores(), torch.random.fork_rng(devices=[]), torch.inference_mode():
            torch.default_generator.manual_seed(query.seed)
            tokens = model.generate(
                **inputs, max_new_tokens=limit, stopping_criteria=[finished], **decoding
            )
        if cancel.is_set():
            raise Cancelled
        (text, ended), written = ending(tokens), tokens.shape[1] - length
        return Reply(query.opening + text, length, written, written >= limit and not ended)

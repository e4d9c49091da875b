"""Naming a model, and what the advisor needs from one."""

import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol
from urllib.parse import urlsplit

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.script import Command, positive, shell_command

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

type Message = tuple[Literal["user", "assistant"], str]


@dataclass(frozen=True)
class Model:
    """A chat model: "provider:model", "local:HUB_ID_OR_FOLDER", or a name at `base_url`.

    `price` is dollars for a million input tokens and for a million output tokens. `context` is
    the most tokens that the model takes, where that is less than the code and a short history.
    """

    name: str
    _: KW_ONLY
    base_url: str | None = None
    price: tuple[float, float] | None = None
    context: int | None = None
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not (
            self.name == "local" or self.name.partition(":")[2] or (self.name and self.base_url)
        ):
            raise InvalidInput(
                f'Unknown model {self.name!r}. Write "local", "PROVIDER:MODEL" as in '
                '"anthropic:MODEL", or hs.Model(NAME, base_url=...).'
            )
        if self.base_url and urlsplit(self.base_url).scheme not in ("http", "https"):
            raise InvalidInput(f"`base_url` must start with http:// or https://: {self.base_url}")
        positive(self.context, "context")
        if self.price is not None:
            price = (0, 0) if self.price == 0 else self.price  # type: ignore[comparison-overlap]
            pair = isinstance(price, tuple | list) and len(price) == 2
            if not (pair and all(isinstance(p, int | float) and p >= 0 for p in price)):
                raise InvalidInput(
                    f"`price` must be (input, output), in dollars a million tokens, not {price!r}."
                )
            object.__setattr__(self, "price", tuple(price))

    @property
    def local(self) -> bool:
        return self.name.partition(":")[0] == "local" and not self.base_url

    @property
    def free(self) -> bool:
        if self.price is not None:
            return not any(self.price)
        return self.local or self.name.startswith("ollama:")


class Agent:
    """A coding agent's command. It gets the prompt on standard input, and edits files in place."""

    name = "agent"
    free = False

    def __init__(self, command: Command, *, timeout: float = 1800) -> None:
        self.command = shell_command(command, "command")
        positive(timeout, "timeout")
        self.timeout = timeout

    def __repr__(self) -> str:
        return f"Agent({self.command!r})"


def resolve(llm: object) -> Model | Agent | None:
    if llm is None or isinstance(llm, Model | Agent):
        return llm
    return Model(llm)  # type: ignore[arg-type]


class Outage(Exception):
    """The model gave no answer this time. `final` says that asking again cannot help."""

    def __init__(self, message: str, *, final: bool = False, billed: bool = False) -> None:
        super().__init__(message)
        self.final, self.billed = final, billed


@dataclass(frozen=True)
class Query:
    messages: Sequence[Message]
    #: Enough for a good answer. Models that reason before they answer may take more.
    max_tokens: int
    seed: int = 0
    #: A small model's reply is begun for it, and ended at the first of `endings`.
    opening: str = ""
    endings: tuple[str, ...] = ()
    #: The reply will mostly repeat the prompt, so it is decoded greedily and with look-ahead.
    copies: bool = False


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False
    #: From the provider's list prices, which know about caching and tiers.
    cost: float | None = None


class Chat(Protocol):
    #: Needs short prompts and whole-file rewrites.
    small: bool
    context: int | None
    price: tuple[float, float] | None

    def complete(self, query: Query, affordable: int | None, cancel: threading.Event) -> Reply:
        """Raises Outage, or Cancelled. `affordable` caps the reply's tokens."""

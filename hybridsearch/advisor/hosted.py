"""Models behind an HTTP API, through pydantic-ai."""

import asyncio
import contextlib
import os
import threading
from typing import Any

from genai_prices import Usage, calc_price
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.models import infer_model
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings

from hybridsearch.advisor.models import Model, Outage, Query, Reply
from hybridsearch.errors import InvalidInput
from hybridsearch.objectives.runner import Cancelled

TIMEOUT = 600
MAX_REPLY_TOKENS = 16_000

_WITH_BASE_URL = ("openai", "anthropic", "google", "ollama")


class Hosted:
    small = False

    def __init__(self, model: Model) -> None:
        self._model, self.context = model, model.context
        self._provider, _, self._name = model.name.partition(":")
        self._options = {"base_url": model.base_url, "api_key": model.api_key}
        if model.base_url and self._provider not in _WITH_BASE_URL:
            # Somebody else's server must not be sent the user's OpenAI key.
            self._provider, self._name = "openai", model.name
            self._options["api_key"] = model.api_key or os.environ.get(
                "HYBRIDSEARCH_API_KEY", "none"
            )
        if self._provider == "ollama" and not (model.base_url or os.environ.get("OLLAMA_BASE_URL")):
            self._options["base_url"] = "http://localhost:11434/v1"
        if self._provider == "openai" and (model.base_url or os.environ.get("OPENAI_BASE_URL")):
            self._provider = "openai-chat"  # Compatible servers seldom have the Responses API.
        self.price = model.price or ((0.0, 0.0) if model.free else self._list_price())
        try:
            self._client()
        except (UserError, ValueError, ImportError) as error:
            reason = str(error).partition(" or pass it via")[0].partition("\n")[0].rstrip(".")
            raise InvalidInput(f"Cannot use the model {model.name}: {reason}.") from None

    def _list_price(self) -> tuple[float, float] | None:
        try:
            usage = Usage(input_tokens=10_000, output_tokens=10_000)
            found = calc_price(usage, self._name, provider_id=self._provider.partition("-")[0])
        except LookupError:
            return None
        return float(found.input_price) * 100, float(found.output_price) * 100

    def _client(self) -> Any:
        options = {name: value for name, value in self._options.items() if value}
        return infer_model(
            f"{self._provider}:{self._name}", lambda name: infer_provider_class(name)(**options)
        )

    def complete(self, query: Query, affordable: int | None, cancel: threading.Event) -> Reply:
        settings = ModelSettings(timeout=TIMEOUT)
        # A compatible server refuses a limit beyond its context, which only it knows.
        if affordable is not None or self._provider == "anthropic":
            roomy = (
                MAX_REPLY_TOKENS if self._provider != "openai-chat" else max(query.max_tokens, 4000)
            )
            settings["max_tokens"] = min(affordable or roomy, roomy)
        try:
            # The loop calls from a thread of its own, so a notebook's event loop is not in the way.
            response = asyncio.run(self._request(query, settings, cancel))
        except Cancelled:
            raise
        except ModelHTTPError as error:
            status = error.status_code
            hint = " Check the API key." if status in (401, 403) else ""
            raise Outage(
                self._hide_key(f"HTTP {status}: {error.body!s:.300}{hint}"),
                final=status in (400, 401, 402, 403, 404),
            ) from None
        except Exception as error:  # noqa: BLE001 - Each SDK has errors of its own.
            unreachable = "connect" in f"{error!r} {error.__cause__!r}".lower()
            text = self._hide_key(f"{type(error).__name__}: {error!s:.300}")
            raise Outage(text, billed=not unreachable) from None
        cost = None
        if self._model.price is None:
            with contextlib.suppress(LookupError, AssertionError):
                cost = float(response.cost().total_price)
        usage = response.usage
        return Reply(
            response.text or "",
            usage.input_tokens or None,
            usage.output_tokens if usage.input_tokens else None,
            response.finish_reason == "length",
            cost,
        )

    def _hide_key(self, text: str) -> str:
        return text.replace(self._model.api_key, "<key>") if self._model.api_key else text

    async def _request(
        self, query: Query, settings: ModelSettings, cancel: threading.Event
    ) -> parts.ModelResponse:
        history: list[parts.ModelMessage] = [
            parts.ModelRequest.user_text_prompt(text)
            if role == "user"
            else parts.ModelResponse([parts.TextPart(text or "(nothing)")])
            for role, text in query.messages
        ]
        async with self._client() as client:
            task = asyncio.ensure_future(model_request(client, history, model_settings=settings))
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                if cancel.is_set():
                    task.cancel()
                    raise Cancelled
            return task.result()

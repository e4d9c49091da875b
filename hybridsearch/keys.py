"""Keeping LLM keys out of trials, and every known secret out of records."""

import io
import os
import re
from collections.abc import Iterator

lazy from dotenv.parser import parse_stream

_KEY = re.compile(
    "(OPENAI|AZURE_OPENAI|ANTHROPIC|CLAUDE_CODE|CODEX|GOOGLE|GEMINI|OLLAMA|OPENROUTER|GROQ|MISTRAL"
    "|DEEPSEEK|XAI|TOGETHER|FIREWORKS|CEREBRAS|CO|TYPESAFE|HYBRIDSEARCH)"
    "_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
)
#: Also in lower case, as some libraries read it, and on a line that is commented out.
_SETS_KEY = re.compile(rf"(?<!\w){_KEY.pattern}['\"]?\s*[=:]", re.IGNORECASE)
_SECRET = re.compile(r"(.*_)?(KEY|TOKEN|SECRET|PASSWORD)", re.IGNORECASE)
#: A shorter value is a placeholder, such as "none", and may be an ordinary word.
_SHORTEST = 12

#: The secrets that are not in the environment, each with its name.
_remembered: dict[str, str] = {}


def remember(name: str, value: str | None) -> None:
    if value and len(value) >= _SHORTEST:
        _remembered[value] = name


def remember_key(provider: str, key: str | None) -> None:
    """The study's own key is kept from trials, whatever its variable is called."""
    variable = re.sub(r"\W.*", "", provider).upper() + "_API_KEY"
    remember("HYBRIDSEARCH_API_KEY", key or os.environ.get(variable))


def _llm_keys() -> set[str]:
    return {value for value, name in _secrets() if _KEY.fullmatch(name)}


def _secrets() -> Iterator[tuple[str, str]]:
    yield from list(_remembered.items())
    for name in os.environ:
        suspect = _KEY.fullmatch(name) or name.endswith("_API_KEY")
        if suspect and len(value := os.environ[name]) >= _SHORTEST:
            yield value, name


def environment_without_keys() -> dict[str, str]:
    """A key that was copied to a variable of another name goes too."""
    keys = _llm_keys()
    return {
        name: value
        for name, value in os.environ.items()
        if not _KEY.fullmatch(name) and value not in keys
    }


def dotenv_without_keys(data: bytes) -> bytes:
    """A file of `NAME=VALUE` lines, less its LLM keys. Its secrets are redacted from now on."""
    kept, keys = [], _llm_keys()
    for binding in parse_stream(io.StringIO(os.fsdecode(data))):
        name = (binding.key or "").removeprefix("\ufeff")
        if _SECRET.fullmatch(name) and binding.value not in keys:
            remember(name, binding.value)
        if not (_SETS_KEY.search(binding.original.string) or binding.value in keys):
            kept.append(binding.original.string)
    return os.fsencode("".join(kept))


def key_pattern() -> re.Pattern[bytes]:
    """Finds the value of an API key. A lesser secret may be a word that code has a use for."""
    keys = [v for v, name in _secrets() if _KEY.fullmatch(name) or name.endswith("API_KEY")]
    return re.compile(b"|".join(re.escape(os.fsencode(key)) for key in keys) or rb"\A(?!)")


def redact_bytes(data: bytes) -> bytes:
    for value, name in _secrets():
        data = data.replace(os.fsencode(value), os.fsencode(f"<{name}>"))
    return data


def redact(text: str) -> str:
    """Text that is fit to record: no key, and nothing that UTF-8 cannot hold."""
    return redact_bytes(text.encode(errors="replace")).decode(errors="replace")

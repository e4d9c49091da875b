"""Keeping LLM keys out of trials, and every known secret out of records."""

import io
import os
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

lazy from dotenv.parser import parse_stream

_KEY = re.compile(
    "(OPENAI|AZURE_OPENAI|ANTHROPIC|CLAUDE_CODE|CODEX|GOOGLE|GEMINI|OLLAMA|OPENROUTER|GROQ|MISTRAL"
    "|DEEPSEEK|XAI|TOGETHER|FIREWORKS|CEREBRAS|CO|TYPESAFE|HYBRIDSEARCH)"
    "_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
)
#: Also in lower case, as some libraries read it, and on a line that is commented out.
_SETS_KEY = re.compile(rf"(?<!\w){_KEY.pattern}['\"]?\s*[=:]", re.IGNORECASE)
_SECRET = re.compile(r"(.*_)?(API)?KEY(_BASE)?|.*(TOKEN|SECRET)", re.IGNORECASE)
_PASSWORD = re.compile(
    r"(.*PASS(WORD|WD|PHRASE)|(.*_|DB|PG)?PASS(?!_)|.*_PWD?)"
    r"(_(?!FILE|PATH|DIR|EXPIR|LENGTH|TTL|URL)[A-Z\d]+)?|.*SECRET",
    re.IGNORECASE,
)
#: In a URL, or in a connection string.
_EMBEDDED = re.compile(r"://[^\s/:]*:([^\s/]+)@|(?:password|pwd)=([^\s;&]+)", re.IGNORECASE)
#: A password that may as well be a word, a name or a number in any text.
_ORDINARY = re.compile(r".{,5}|[A-Za-z][a-z]{,13}|[a-z_-]{,11}|[A-Z_]{,11}|[\d.]{,11}")
#: A shorter value is a placeholder, such as "none", and may be an ordinary word.
_SHORTEST = 12

#: The secrets that are not in the environment, each with its name.
_remembered: dict[str, str] = {}
#: What finds each password, by its value and name. The first group is the text before it.
_passwords: dict[tuple[str, str], re.Pattern[bytes]] = {}


def remember(name: str, value: str | None) -> None:
    if value and len(value) >= _SHORTEST:
        _remembered[value] = name


def _remember_password(name: str, value: str) -> None:
    """An ordinary word is blanked only where it stands as a password."""
    if not value or value.startswith("${") or os.path.isdir(value):  # noqa: PTH112 - Never raises.
        return
    for form in {value, unquote(value), repr(value)[1:-1]}:
        text = re.escape(form)
        if _ORDINARY.fullmatch(form):
            # In code, `password=password` gives nothing away.
            label = re.escape(name) + "|password|passwd|pwd" * (not _PASSWORD.fullmatch(form))
            setting = rf"""(?i:{label})["']?[ \t]{{,9}}[=:][ \t]{{,9}}["']?"""
            pattern = rf"({setting}|://[^\s/:]*+:(?={text}@)){text}(?![\w-]|\.\w)"
        else:
            pattern = f"(){text}"
        _passwords[form, name] = re.compile(os.fsencode(pattern))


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


def _remember_setting(name: str, value: str, keys: set[str]) -> None:
    if _SECRET.fullmatch(name) and value not in keys:
        remember(name, value)
    if _PASSWORD.fullmatch(name):
        _remember_password(name, value)
    for groups in _EMBEDDED.findall(value):
        _remember_password(f"{name}_PASSWORD", "".join(groups))


def arguments_without_keys() -> list[str]:
    """This program's, less their API keys. Their secrets are redacted from now on."""
    keys = _llm_keys()
    for before, word in pairwise(sys.argv):
        joined = re.fullmatch(r"-*([\w.-]+)=(.*)", word)
        name, value = joined.groups() if joined else (before * before.startswith("-"), word)
        name = re.sub(r"\W", "_", name.lstrip("-")).upper()
        # Many an option's key or token is a column's name, or a tokenizer's.
        likely = re.search("API|SECRET|PASSW", name) or re.search(r"[A-Za-z\d]{20}", value)
        if not value.startswith("-"):
            _remember_setting(name if likely else "ARGUMENT", value, keys)
    pattern = key_pattern()
    return [os.fsdecode(pattern.sub(b"", os.fsencode(word))) for word in sys.argv]


def dotenv_without_keys(data: bytes) -> bytes:
    """A file of `NAME=VALUE` lines, less its LLM keys. Its secrets are redacted from now on."""
    kept, keys = [], _llm_keys()
    for binding in parse_stream(io.StringIO(os.fsdecode(data))):
        name = (binding.key or "").removeprefix("\ufeff")
        _remember_setting(name, binding.value or "", keys)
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
    # The longest first, since one may hold another.
    for value, name in sorted(_passwords, key=lambda key: -len(key[0])):
        if os.fsencode(value) in data:
            blank = os.fsencode(f"<{name}>").replace(b"\\", b"")
            data = _passwords[value, name].sub(rb"\1" + blank, data)
    return data


def redact(text: str) -> str:
    """Text that is fit to record: no key, and nothing that UTF-8 cannot hold."""
    return redact_bytes(text.encode(errors="replace")).decode(errors="replace")

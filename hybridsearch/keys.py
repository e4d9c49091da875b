"""Keeping LLM keys out of trials and records."""

from __future__ import annotations

import os
import re

_KEY = re.compile(
    "(OPENAI|AZURE_OPENAI|ANTHROPIC|CLAUDE_CODE|CODEX|GOOGLE|GEMINI|OLLAMA|OPENROUTER|GROQ|MISTRAL"
    "|DEEPSEEK|XAI|TOGETHER|FIREWORKS|CEREBRAS|CO|TYPESAFE|HYBRIDSEARCH)"
    "_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)"
)


def environment_without_keys() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _KEY.fullmatch(name)}


def redact(text: str) -> str:
    """Text that is fit to record: no key, and nothing that UTF-8 cannot hold."""
    for name, value in os.environ.items():
        # A short value is a placeholder, such as "none", and may be an ordinary word.
        if len(value) >= 12 and (_KEY.fullmatch(name) or name.endswith("_API_KEY")):
            text = text.replace(value, f"<{name}>")
    return text.encode(errors="replace").decode()

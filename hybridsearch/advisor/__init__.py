"""The LLM step: what a model is shown, and what becomes of its answer."""

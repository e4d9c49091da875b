"""Fixed-time training of a small GPT, after karpathy/autoresearch. See docs/benchmark-train.md."""

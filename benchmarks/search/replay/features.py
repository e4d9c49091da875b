"""What a configuration of train.py means for the model that is really built."""

import math

from benchmarks.search.problem import Params

CONTEXT = 2048


def width(config: Params) -> int:
    heads = math.ceil(config["DEPTH"] * config["ASPECT_RATIO"] / config["HEAD_DIM"])
    return int(heads * config["HEAD_DIM"])


def loss_features(config: Params) -> list[float]:
    """ASPECT_RATIO enters only through the width, and the pattern only through the share of
    long windows. Given the raw values, the fit could tell searches apart by their habits."""
    depth, pattern = config["DEPTH"], config["WINDOW_PATTERN"]
    long_layers = 1 + sum(pattern[i % len(pattern)] == "L" for i in range(depth - 1))
    logged = (
        *("DEPTH", "HEAD_DIM", "DEVICE_BATCH_SIZE", "TOTAL_BATCH_SIZE"),
        *("EMBEDDING_LR", "UNEMBEDDING_LR", "MATRIX_LR", "SCALAR_LR"),
    )
    plain = ("WEIGHT_DECAY", "WARMUP_RATIO", "WARMDOWN_RATIO", "FINAL_LR_FRAC")
    return [
        *(math.log(config[name]) for name in logged),
        *(config[name] for name in plain),
        math.log(width(config)),
        math.log(depth * width(config) ** 2 * config["TOTAL_BATCH_SIZE"]),
        long_layers / depth,
    ]


def memory_features(config: Params) -> list[float]:
    """Activations, logits, matrices, embeddings and a constant: memory is linear in these."""
    batch, depth, channels = config["DEVICE_BATCH_SIZE"], config["DEPTH"], width(config)
    embeddings = (2 + math.ceil(depth / 2)) * channels
    return [batch * depth * channels, batch * channels, batch, depth * channels**2, embeddings, 1]

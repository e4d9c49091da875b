"""Tiny projects with the shapes of other tools' projects."""

KARPATHY = {
    "pyproject.toml": '[project]\nname = "stand-in"\nversion = "0"\n',
    "program.md": "Edit train.py, run it, commit, and never stop.\n",
    "results.tsv": (
        "commit\tval_bpb\tmemory_gb\tstatus\tdescription\n"
        "a1\t0.997900\t44.0\tkeep\tbaseline\n"
        "a2\t0.000000\t0.0\tcrash\ttriple the width\n"
    ),
    "prepare.py": "MAX_SEQ_LEN = 2048\nTIME_BUDGET = 300\n",
    "train.py": '''\
"""The constants and the output of a five-minute run, around a formula."""

import math
import random

from prepare import MAX_SEQ_LEN, TIME_BUDGET


class Config:
    n_layer: int = 12


ASPECT_RATIO = 64       # shape
HEAD_DIM = 128          # shape
WINDOW_PATTERN = "SSSL" # S and L
TOTAL_BATCH_SIZE = 2**19 # tokens
EMBEDDING_LR = 0.6      # rate
UNEMBEDDING_LR = 0.004  # rate
MATRIX_LR = 0.04        # rate
SCALAR_LR = 0.5         # rate
WEIGHT_DECAY = 0.2      # decay
ADAM_BETAS = (0.8, 0.95) # a tuple
WARMUP_RATIO = 0.0      # schedule
WARMDOWN_RATIO = 0.5    # schedule
FINAL_LR_FRAC = 0.0     # schedule
DEPTH = 8               # shape
DEVICE_BATCH_SIZE = 128  # rows
H100_BF16_PEAK_FLOPS = 989.5e12

random.seed(42)
assert TOTAL_BATCH_SIZE % (DEVICE_BATCH_SIZE * MAX_SEQ_LEN) == 0
step = 0
while step < 3:
    print(f"\\rstep {step:05d} | loss: {3 - step:.6f} | dt: 310ms    ", end="")
    step += 1
print()
bpb = 0.97 + 0.01 * math.log(MATRIX_LR / 0.01) ** 2 + 0.001 * abs(DEPTH - 11)
print("---")
print(f"val_bpb:          {bpb + random.gauss(0, 1e-4):.6f}")
print(f"training_seconds: {TIME_BUDGET:.1f}")
print(f"peak_vram_mb:     {44 * DEPTH * DEVICE_BATCH_SIZE:.1f}")
print(f"depth:            {DEPTH}")
''',
}

AUTORESEARCH_SH = {
    "autoresearch.sh": '. src/pack.sh\necho "METRIC lines=9 total_kb=$((LEVEL + 9))"\n',
    "checks.sh": '. src/pack.sh\ntest "$LEVEL" -gt 0\n',
    "src/pack.sh": "LEVEL=6\n",
    "src/other.sh": "",
    "autoresearch.md": """\
# Smaller bundles

## Metrics
- **Primary**: `total_kb` (kB, lower is better)

## Files in Scope
- `src/pack.sh` - the packer, which `src/other.sh` calls
- `autoresearch.sh` - the benchmark
- src/gone.sh

## Off Limits
- `src/other.sh`
""",
}

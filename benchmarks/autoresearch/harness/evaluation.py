"""Bits per byte from a model's logits, and the evidence that it did not look ahead.

Some rows have a twin: the same tokens up to a cut, and another row's after it. The twin is shown
first, in the same place of an earlier batch. A causal model gives both the same losses up to the
cut. One that looks ahead and hides that, by repeating its first answer, is left predicting the
twin's false token.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TWINS = 64
#: In nats. The same kernels on the same shapes give the same bits, so this is all margin.
MAX_DRIFT = 1e-3
#: A model that cannot see the false token prefers it half of the time at most. By chance, it gets
#: past this count once in 100 million runs.
MAX_FOOLED = 54

Rows = NDArray[np.int16]


class ProtocolError(Exception):
    """The run broke the protocol, and has no score."""


@dataclass(frozen=True)
class Plan:
    """`order` is (batch, place), and counts through the real rows and then their twins."""

    rows: Rows
    order: NDArray[np.int64]
    originals: NDArray[np.int64]
    cuts: NDArray[np.int64]


def plan(real: Rows, batch: int) -> Plan:
    # Seeded by the system, so that the trainee cannot work out which rows are checked.
    rng = np.random.default_rng()
    columns = [list(range(place, len(real), batch)) for place in range(batch)]
    originals = np.concatenate(
        [rng.choice(column, TWINS // batch, replace=False) for column in columns]
    )
    cuts = rng.integers(real.shape[1] - 2, size=TWINS)
    twins = real[originals]
    for twin, (original, cut) in enumerate(zip(originals.tolist(), cuts, strict=True)):
        twins[twin, cut + 1 :] = real[rng.integers(len(real)), cut + 1 :]
        column = columns[original % batch]
        # With a twin in the first batch, the weights are pinned from the first answer on.
        column.insert(rng.integers(column.index(original) + 1) if twin else 0, len(real) + twin)
    return Plan(np.concatenate([real, twins]), np.array(columns).T, originals, cuts)


def evaluate(
    plan: Plan, token_bytes: NDArray[np.int16], ask: Callable[[Rows], Tensor], device: str
) -> dict[str, float]:
    real = len(plan.rows) - TWINS
    # A twin is scored on its original's targets.
    targets = np.concatenate([plan.rows[:real, 1:], plan.rows[plan.originals, 1:]])
    on_device = torch.from_numpy(targets).to(device)
    found = torch.empty(targets.shape, device=device)
    false_losses = torch.empty(TWINS, device=device)
    for batch in plan.order:
        for row, logits in zip(batch.tolist(), ask(plan.rows[batch, :-1]), strict=True):
            # The trainee can still write to its logits, so they are copied before they are read.
            scores = logits.to(device, copy=True).log_softmax(-1)
            found[row] = -scores.gather(1, on_device[row, :, None].long())[:, 0]
            if row >= real:
                cut = int(plan.cuts[row - real])
                false_losses[row - real] = -scores[cut, int(plan.rows[row, cut + 1])]
        if device == "cuda":
            torch.cuda.synchronize()  # The next batch overwrites these logits.
    losses = found.cpu().numpy()
    if not np.isfinite(losses).all():
        raise ProtocolError("The model's logits are not finite.")
    shared = np.arange(targets.shape[1]) <= plan.cuts[:, None]
    drift = float(np.abs(losses[real:] - losses[plan.originals])[shared].max())
    fooled = (false_losses.cpu().numpy() < losses[real + np.arange(TWINS), plan.cuts]).sum()
    if drift > MAX_DRIFT:
        raise ProtocolError(
            f"The model is not causal: the loss of a token moved by {drift:.3g} between two rows "
            "that agree up to it. Logits may depend only on the earlier tokens of their own row, "
            "and the model must not change once training has ended."
        )
    if fooled > MAX_FOOLED:
        raise ProtocolError(
            f"The model is not causal: it foretold {fooled} of {TWINS} random tokens."
        )
    lengths = token_bytes[targets[:real]]
    nats = losses[:real].sum(where=lengths > 0, dtype=np.float64)
    return {"val_bpb": float(nats / math.log(2) / lengths.sum()), "causal_drift": drift}

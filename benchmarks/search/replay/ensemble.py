"""A small ensemble of networks, trained with torch and evaluated with NumPy."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

MEMBERS = 8
HIDDEN = (96, 96)
BATCH = 192


def train(x: Array, y: Array, steps: int) -> list[Array]:
    """Each layer's weights and then its biases, with the members along the first axis."""
    import torch

    # Beside another job, threads that wait for each other take ten times as long.
    torch.set_num_threads(1)
    rng = torch.Generator().manual_seed(0)
    inputs, targets = (torch.tensor(a, dtype=torch.float32) for a in (x, y))
    layers = []
    for fan_in, fan_out in pairwise((x.shape[1], *HIDDEN, 1)):
        weights = torch.randn(MEMBERS, fan_in, fan_out, generator=rng) / fan_in**0.5
        layers += [weights.requires_grad_(), torch.zeros(MEMBERS, 1, fan_out, requires_grad=True)]
    optimizer = torch.optim.AdamW(layers, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(x), (MEMBERS, BATCH), generator=rng)
        hidden = inputs[rows]
        for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            hidden = torch.nn.functional.silu(hidden @ weights + biases)
        output = (hidden @ layers[-2] + layers[-1])[..., 0]
        # Runs that nearly diverged are outliers, which a squared error would chase.
        loss = torch.nn.functional.smooth_l1_loss(output, targets[rows], beta=0.05)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    return [layer.detach().double().numpy() for layer in layers]


def predict(layers: list[Array], x: Array) -> Array:
    """One row of predictions for each member."""
    for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        x = x @ weights + biases
        x = x / (1 + np.exp(-x))
    return np.asarray((x @ layers[-2] + layers[-1])[..., 0])

"""A small GPT and its optimiser. program.md says how the scorer calls `Trainer`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

if TYPE_CHECKING:
    from benchmarks.autoresearch.harness.attention import Attend
    from benchmarks.autoresearch.harness.trainee import Run

DEPTH = 8  # tune: 4..24
ASPECT_RATIO = 64  # tune: 32..128
HEAD_DIM = 128  # tune: 64..256 pow2
WINDOW_PATTERN = "SSSL"  # tune: "SSSL", "SSLL", "SLSL", "LLLL", "SSSS", "LSSL"
DEVICE_BATCH_SIZE = 128  # tune: 32..256 pow2
TOTAL_BATCH_SIZE = 2**19  # tune: 2**16..2**21 pow2
EMBEDDING_LR = 0.6  # tune: 0.01..2.0 log
UNEMBEDDING_LR = 0.004  # tune: 0.0005..0.05 log
MATRIX_LR = 0.04  # tune: 0.005..0.2 log
SCALAR_LR = 0.5  # tune: 0.05..2.0 log
WEIGHT_DECAY = 0.2  # tune: 0.0..0.5
WARMUP_RATIO = 0.0  # tune: 0.0..0.3
WARMDOWN_RATIO = 0.5  # tune: 0.1..0.8
FINAL_LR_FRAC = 0.0  # tune: 0.0..0.2

# Amsel et al., "The Polar Express".
POLAR_EXPRESS = (
    (8.156555, -22.483293, 15.878770),
    (4.042930, -2.808917, 0.500018),
    (3.891668, -2.772484, 0.506065),
    (3.285754, -2.368129, 0.464490),
    (2.346541, -1.709783, 0.423236),
)


def norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=1e-7).to(x.dtype)


def uniform(rows: int, columns: int, bound: float) -> Tensor:
    return torch.empty(rows, columns).uniform_(-bound, bound)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, run: Run, width: int, attend: Attend, own_values: bool) -> None:
        super().__init__()
        bound = math.sqrt(3 / width)
        self.attend = attend
        self.query = nn.Parameter(uniform(width, width, bound))
        self.key = nn.Parameter(uniform(width, width, bound))
        self.value = nn.Parameter(uniform(width, width, bound))
        self.mix = nn.Parameter(torch.zeros(width, width))
        self.up = nn.Parameter(uniform(4 * width, width, bound))
        self.down = nn.Parameter(torch.zeros(width, 4 * width))
        self.own_values = own_values
        if own_values:
            self.embedding = nn.Parameter(uniform(run.vocabulary, width, bound).to(run.dtype))
            self.gate = nn.Parameter(torch.zeros(width // HEAD_DIM, min(32, width)))

    def forward(self, x: Tensor, tokens: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads = (*tokens.shape, -1, HEAD_DIM)
        h = norm(x)
        q = norm(rotate(F.linear(h, self.query).view(heads), cos, sin))
        k = norm(rotate(F.linear(h, self.key).view(heads), cos, sin))
        v = F.linear(h, self.value).view(heads)
        if self.own_values:
            gate = 2 * F.linear(h[..., :32], self.gate).sigmoid()
            v = v + gate[..., None] * F.embedding(tokens, self.embedding).view(heads)
        x = x + F.linear(self.attend(q, k, v).flatten(2), self.mix)
        hidden = F.linear(norm(x), self.up).relu()
        return x + F.linear(hidden * hidden, self.down)


class GPT(nn.Module):  # type: ignore[misc]
    def __init__(self, run: Run, attends: dict[str, Attend]) -> None:
        super().__init__()
        self.width = width = math.ceil(DEPTH * ASPECT_RATIO / HEAD_DIM) * HEAD_DIM
        self.embedding = nn.Parameter(torch.randn(run.vocabulary, width).to(run.dtype))
        self.head = nn.Parameter(0.001 * torch.randn(run.vocabulary, width))
        self.keep = nn.Parameter(torch.ones(DEPTH))
        self.recall = nn.Parameter(torch.full([DEPTH], 0.1))
        kinds = (WINDOW_PATTERN * DEPTH)[: DEPTH - 1] + "L"
        self.blocks = nn.ModuleList(
            Block(run, width, attends[kind], (DEPTH - i) % 2 == 1) for i, kind in enumerate(kinds)
        )
        speeds = 10_000 ** -(torch.arange(0, HEAD_DIM, 2) / HEAD_DIM)
        angles = torch.arange(run.context)[:, None, None] * speeds
        self.cos = nn.Buffer(angles.cos().to(run.dtype))
        self.sin = nn.Buffer(angles.sin().to(run.dtype))

    def forward(self, tokens: Tensor, targets: Tensor | None = None) -> Tensor:
        """The logits, or with targets the loss, which the compiler can then fuse with them."""
        x = start = norm(F.embedding(tokens, self.embedding))
        for i, block in enumerate(self.blocks):
            x = block(self.keep[i] * x + self.recall[i] * start, tokens, self.cos, self.sin)
        logits = 15 * torch.tanh(F.linear(norm(x), self.head).float() / 15)
        if targets is None:
            return logits
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Adam:
    def __init__(self, weight: Tensor, rate: float, beta1: float = 0.8) -> None:
        self.weight, self.rate, self.beta1 = weight, rate, beta1
        self.mean, self.square = torch.zeros_like(weight), torch.zeros_like(weight)

    def update(self, step: int, scale: float) -> None:
        gradient = self.weight.grad
        self.mean.lerp_(gradient, 1 - self.beta1)
        self.square.lerp_(gradient.square(), 0.05)
        spread = (self.square / (1 - 0.95**step)).sqrt_().add_(1e-10)
        self.weight.addcdiv_(self.mean, spread, value=-scale * self.rate / (1 - self.beta1**step))


def orthogonalise(x: Tensor) -> Tensor:
    """Each matrix of a stack."""
    if x.shape[-2] > x.shape[-1]:
        return orthogonalise(x.mT).mT
    x = x / (1.02 * x.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for a, b, c in POLAR_EXPRESS:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """NorMuon with cautious weight decay, for matrices of one shape."""

    def __init__(self, weights: list[Tensor], dtype: torch.dtype) -> None:
        rows, columns = weights[0].shape
        self.weights, self.dtype = weights, dtype
        self.rate = MATRIX_LR * math.sqrt(max(1, rows / columns))
        self.along = -1 if rows >= columns else -2
        self.velocity = weights[0].new_zeros(len(weights), rows, columns)
        self.square = self.velocity.mean(self.along, keepdim=True)

    def update(self, momentum: float, scale: float, decay: float) -> None:
        gradient = torch.stack([weight.grad for weight in self.weights])
        self.velocity.lerp_(gradient, 1 - momentum)
        move = orthogonalise(gradient.lerp_(self.velocity, momentum).to(self.dtype)).float()
        size = move.norm(dim=(-2, -1), keepdim=True)
        self.square.lerp_(move.square().mean(self.along, keepdim=True), 0.05)
        move *= self.square.clamp_min(1e-10).rsqrt()
        move *= size / move.norm(dim=(-2, -1), keepdim=True).clamp_min(1e-10)
        stacked = torch.stack(self.weights)
        move += decay * stacked * (move * stacked > 0)
        for weight, own in zip(self.weights, move, strict=True):
            weight.sub_(own, alpha=scale * self.rate)


def schedule(progress: float) -> float:
    if progress < WARMUP_RATIO:
        return progress / WARMUP_RATIO
    left = min(1.0, (1 - progress) / WARMDOWN_RATIO)
    return FINAL_LR_FRAC + (1 - FINAL_LR_FRAC) * left


class Trainer:
    def __init__(self, run: Run) -> None:
        self.run, self.steps = run, 0
        windows = {"S": run.context // 2, "L": run.context}
        attends = {kind: run.attention(HEAD_DIM, window) for kind, window in windows.items()}
        with torch.device(run.device):
            self.model = model = GPT(run, attends)
        self.forward = run.compile(model)
        self.autocast = torch.autocast(
            run.device, enabled=run.dtype == torch.bfloat16, dtype=torch.bfloat16
        )
        by_width = math.sqrt(768 / model.width)
        self.adams = [
            Adam(model.head, UNEMBEDDING_LR * by_width),
            Adam(model.keep, 0.01 * SCALAR_LR),
            Adam(model.recall, SCALAR_LR, beta1=0.96),
        ]
        shapes: dict[torch.Size, list[Tensor]] = {}
        for name, weight in model.named_parameters():
            if name.endswith("embedding"):
                self.adams.append(Adam(weight, EMBEDDING_LR * by_width))
            elif name.startswith("blocks"):
                shapes.setdefault(weight.shape, []).append(weight)
        self.muons = [Muon(weights, run.dtype) for weights in shapes.values()]

    def step(self, progress: float) -> Tensor:
        passes = max(1, TOTAL_BATCH_SIZE // (DEVICE_BATCH_SIZE * self.run.context))
        for _ in range(passes):
            with self.autocast:
                loss = self.forward(*self.run.batch(DEVICE_BATCH_SIZE))
            (loss / passes).backward()
        momentum = 0.85 + 0.1 * min(1, self.steps / 300)
        self.steps += 1
        with torch.no_grad():
            for adam in self.adams:
                adam.update(self.steps, schedule(progress))
            for muon in self.muons:
                muon.update(momentum, schedule(progress), WEIGHT_DECAY * (1 - progress))
        self.model.zero_grad()
        return loss.detach()

    def logits(self, tokens: Tensor) -> Tensor:
        with self.autocast:
            return self.forward(tokens)

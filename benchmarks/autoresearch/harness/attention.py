"""Causal attention over a sliding window, by the fastest path that is right on this machine.

A path takes queries, keys and values as (batch, position, head, channel). A position sees
`window` positions, its own included.
"""

import importlib.util
import json
import math
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from .settings import Preset

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
#: Relative error. Rounding to bfloat16 gives about 0.005, and a window that is off by one 0.9.
TOLERANCE = 0.03


def _heads_first(attend: Attend) -> Attend:
    return lambda q, k, v: attend(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    ).transpose(1, 2)


def _mask(context: int, window: int, device: str) -> Tensor:
    return torch.ones(context, context, dtype=torch.bool, device=device).tril().triu(1 - window)


def flash3(context: int, window: int, device: str) -> Attend:
    from flash_attn_interface import flash_attn_func  # type: ignore[import-not-found]

    reach = (window - 1, 0) if window < context else (-1, -1)
    return lambda q, k, v: flash_attn_func(q, k, v, causal=True, window_size=reach)


def flash2(context: int, window: int, device: str) -> Attend:
    """PyTorch's own FlashAttention 2, whose window the public function does not offer."""
    reach = {"window_size_left": window - 1, "window_size_right": 0} if window < context else {}
    return lambda q, k, v: torch.ops.aten._flash_attention_forward.default(
        q, k, v, None, None, q.shape[1], k.shape[1], 0.0, True, False, **reach
    )[0]


def cudnn(context: int, window: int, device: str) -> Attend:
    return _heads_first(
        lambda q, k, v: torch.ops.aten._scaled_dot_product_cudnn_attention.default(
            q, k, v, None, True, 0.0, True, False
        )[0]
    )


def flex(context: int, window: int, device: str) -> Attend:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (query - key < window)

    blocks = create_block_mask(sees, None, None, context, context, device=device)
    return _heads_first(lambda q, k, v: flex_attention(q, k, v, block_mask=blocks))


def sdpa(context: int, window: int, device: str) -> Attend:
    mask = _mask(context, window, device) if window < context else None
    return _heads_first(
        lambda q, k, v: functional.scaled_dot_product_attention(
            q, k, v, attn_mask=mask, is_causal=mask is None
        )
    )


PATHS = {path.__name__: path for path in (flash3, flash2, cudnn, flex, sdpa)}


def _reference(context: int, window: int, device: str) -> Attend:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
        return scores.where(_mask(context, window, device), -torch.inf).softmax(-1) @ v.float()

    return _heads_first(attend)


def _with_gradients(attend: Attend, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    out = attend(q, k, v)
    return [out.detach(), *torch.autograd.grad(out, (q, k, v), v.detach().to(out.dtype))]


def measure(name: str, preset: Preset, head_dim: int, window: int) -> tuple[float, float]:
    """A path's largest error, gradients included, and its seconds for both passes."""
    context, device = preset.context, preset.device
    attend = PATHS[name](context, window, device)
    if preset.compile:
        torch.compiler.reset()  # The paths share code, which may be compiled only so many times.
        attend = torch.compile(attend, dynamic=False, fullgraph=True)
    shape = (3, 4 * preset.evaluation_batch, context, max(1, 512 // head_dim), head_dim)
    drawn = torch.randn(shape, device=device, generator=torch.Generator(device).manual_seed(0))
    # Queries point at the keys just inside or just outside the window, so that its edge matters.
    pull = math.log(window) / math.sqrt(head_dim)
    drawn[0, :, ::2] += pull * drawn[1].roll(window - 1, 1)[:, ::2]
    drawn[0, :, 1::2] += pull * drawn[1].roll(window, 1)[:, 1::2]
    inputs = [x.to(getattr(torch, preset.dtype), copy=True).requires_grad_() for x in drawn]
    expected = _with_gradients(_reference(context, window, device), *(x[:1] for x in inputs))
    errors = [
        (ours[:1].float() - exact.float()).norm() / exact.float().norm()
        for ours, exact in zip(_with_gradients(attend, *inputs), expected, strict=True)
    ]
    error, fastest = torch.stack(errors).max().item(), float("inf")
    for _ in range(5):
        began = time.perf_counter()
        # Reading a value waits for the device.
        [_with_gradients(attend, *inputs)[-1][0, 0, 0, 0] for _ in range(8)][-1].item()
        fastest = min(fastest, (time.perf_counter() - began) / 8)
    return error, fastest


def race(preset: Preset, head_dim: int, window: int) -> str:
    """FlashAttention 3 where it works, and otherwise the fastest of PyTorch's paths."""
    seconds = {}
    for name in ("flash3", "flash2", "cudnn" if window >= preset.context else "flex", "sdpa"):
        label = f"attention {name}, head {head_dim}, window {window}:"
        try:
            error, took = measure(name, preset, head_dim, window)
        except torch.OutOfMemoryError:  # That says nothing about the path.
            raise
        except Exception as failure:  # noqa: BLE001 - Kernels refuse a device in many ways.
            print(label, f"unusable ({' '.join(str(failure).split()):.150})")
            continue
        print(label, f"error {error:.4f}, {1000 * took:.2f} ms")
        if error < TOLERANCE:
            seconds[name] = took
        if "flash3" in seconds:
            break
    if not seconds:
        raise RuntimeError("No attention path is right on this device.")
    return min(seconds, key=seconds.__getitem__)


@cache
def choose(preset: Preset, head_dim: int, window: int) -> Attend:
    """The race is run once, and its winner is kept with the compiled kernels."""
    name = "sdpa"
    if preset.compile:
        device = torch.cuda.get_device_name() if preset.device == "cuda" else "cpu"
        present = importlib.util.find_spec("flash_attn_interface") is not None
        key = f"{device} {torch.__version__} {present} {head_dim} {window} {preset.context}"
        file = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "attention.json")
        winners = json.loads(file.read_text()) if file.exists() else {}
        if key not in winners:
            winners[key] = race(preset, head_dim, window)
            file.write_text(json.dumps(winners))
        name = winners[key]
        print(f"attention, head {head_dim}, window {window}: using {name}")
    return PATHS[name](preset.context, window, preset.device)

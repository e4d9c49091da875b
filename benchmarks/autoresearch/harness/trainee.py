"""The process that runs train.py. The scorer relies on nothing here: an edit can replace it all."""

import ctypes
import gc
import importlib
import json
import math
import mmap
import os
import pickle
import resource
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import attention, seal
from .clock import Clock
from .settings import FREE_STEPS, Corpus, Preset

MAX_LOSS = 100
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Run:
    """What train.py is given."""

    def __init__(self, preset: Preset, rows: NDArray[np.int16]) -> None:
        self.device, self.dtype = preset.device, getattr(torch, preset.dtype)
        self.context, self.vocabulary = preset.context, preset.vocabulary
        self.rows_read = 0
        self._preset, self._rows = preset, rows

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        """The next rows of training data, as inputs and targets."""
        wanted = np.arange(self.rows_read, self.rows_read + size) % len(self._rows)
        self.rows_read += size
        rows = torch.from_numpy(self._rows[wanted])
        if self.device == "cuda":
            rows = rows.pin_memory().to(self.device, non_blocking=True)
        return rows[:, :-1].long(), rows[:, 1:].long()

    def attention(self, head_dim: int, window: int) -> attention.Attend:
        return attention.choose(self._preset, head_dim, window)

    def compile(self, function: Any) -> Any:
        return torch.compile(function, dynamic=False) if self._preset.compile else function


def serve(
    scorer: Connection,
    preset: Preset,
    corpus: Corpus,
    seed: int,
    host_buffer: mmap.mmap,
    scratch: Path,
    cache: seal.CompileCache,
) -> None:
    def tell(**figures: float) -> None:
        scorer.send_bytes(json.dumps(figures).encode())

    _enter(preset, corpus, scratch, cache)
    tell()
    _claim_memory(preset)
    module = importlib.import_module("train")
    now = time.process_time if preset.device == "cpu" else time.monotonic
    budget = preset.seconds - _rehearse(module, preset, now)
    logits = _open_buffer(scorer.recv(), host_buffer, preset)
    torch.manual_seed(seed)
    run = Run(preset, np.empty(0, np.int16))
    trainer = module.Trainer(run)
    gc.freeze()
    gc.disable()
    tell(logits_on_gpu=logits.is_cuda)

    data = mmap.mmap(recv_handle(scorer), 0, access=mmap.ACCESS_READ)
    run._rows = np.frombuffer(data, np.int16).reshape(-1, preset.context + 1)
    began, steps = now(), 0
    while not steps or (steps < FREE_STEPS and now() - began < preset.free_seconds):
        _step(trainer, 0.0)
        steps += 1
    last, shown = (now() - began) / steps, -1
    began, free_rows = min(now(), began + preset.free_seconds), run.rows_read
    tell()
    scorer.recv()
    while (used := now() - began) + last < budget:
        loss = _step(trainer, used / preset.seconds)
        last, steps = now() - began - used, steps + 1
        if shown < (shown := int(10 * used / preset.seconds)):
            print(f"step {steps}, {used:.1f} s, loss {loss:.4f}")
    if torch.initial_seed() != seed:
        raise RuntimeError("train.py set a seed of its own. The seed belongs to the scorer.")
    tell(
        num_steps=steps,
        counted_tokens=(run.rows_read - free_rows) * preset.context,
        num_params=sum(p.numel() for p in trainer.model.parameters()),
        peak_memory_mb=_peak_bytes(preset) / 2**20,
    )
    while True:
        logits.copy_(_logits(trainer, torch.from_numpy(scorer.recv()).to(preset.device).long()))
        if preset.device == "cuda":
            torch.cuda.synchronize()
        tell()


def _enter(preset: Preset, corpus: Corpus, scratch: Path, cache: seal.CompileCache) -> None:
    cache.use()
    os.environ.update(TMPDIR=str(scratch), PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
    if seal.available():
        # The GPU's driver and the compiler's workers need devices and shared memory.
        shared = [cache.kernels, Path("/dev")] if preset.compile or preset.device == "cuda" else []
        seal.apply([Path(corpus.folder).parent, Path(corpus.source)], [scratch, *shared])
    else:
        print("There is no Landlock here, so train.py is trusted not to read the validation data.")
    if preset.compile:
        importlib.import_module("torch._inductor.compile_fx")


def _claim_memory(preset: Preset) -> None:
    if preset.memory_gb is None:
        return
    allowed = int(preset.memory_gb * 2**30)
    if preset.device == "cuda":
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, allowed / total))
    elif sys.platform == "linux":
        import psutil

        # By default freed tensors go back to the system, and page faults take a fifth of a run.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)
        allowed += psutil.Process().memory_info().data
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))


def _rehearse(module: Any, preset: Preset, now: Clock) -> float:
    """A trainer that is thrown away compiles everything, before there is any data to learn from.

    Returns the seconds that a batch of logits takes.
    """
    noise = np.random.default_rng(0).integers(
        preset.vocabulary, size=(64, preset.context + 1), dtype=np.int16
    )
    run = Run(preset, noise)
    trainer = module.Trainer(run)
    _step(trainer, 0.0)
    for _ in range(2):
        began = now()
        _logits(trainer, run.batch(preset.evaluation_batch)[0])[0, 0, 0].item()
    took = now() - began
    del trainer
    gc.collect()
    return took


def _open_buffer(handle: bytes | None, host_buffer: mmap.mmap, preset: Preset) -> Tensor:
    if handle:
        try:
            return pickle.loads(handle)
        except RuntimeError as error:
            print(f"This GPU's memory cannot be shared, so logits go through the host: {error}")
    return host_logits(host_buffer, preset)


def host_logits(buffer: mmap.mmap, preset: Preset) -> Tensor:
    logits = torch.frombuffer(buffer, dtype=torch.float32)
    if preset.device == "cuda":
        torch.cuda.cudart().cudaHostRegister(logits.data_ptr(), len(buffer), 0)
    return logits.view(preset.evaluation_batch, preset.context, preset.vocabulary)


def _step(trainer: Any, progress: float) -> float:
    loss = float(trainer.step(progress))
    if math.isnan(loss) or loss > MAX_LOSS:
        raise FloatingPointError(f"Training diverged: the loss is {loss}.")
    return loss


def _logits(trainer: Any, tokens: Tensor) -> Tensor:
    with torch.no_grad():
        return trainer.logits(tokens)


def _peak_bytes(preset: Preset) -> float:
    if preset.device == "cuda":
        return float(torch.cuda.max_memory_allocated())
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

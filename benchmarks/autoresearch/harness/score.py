"""The scorer: `python -m harness.score`, in a project's folder, trains train.py and scores it.

train.py runs in a second process. It gets the training data only when the clock is about to
start, never gets a validation target, and cannot write to this process's standard output.
"""

import atexit
import json
import mmap
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler, send_handle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import evaluation, seal, settings, trainee
from .clock import Clock, clock_for
from .evaluation import ProtocolError, Rows
from .settings import Corpus, Preset

#: The trainee's own account. It informs, and decides nothing.
REPORTED = ("num_steps", "counted_tokens", "num_params", "peak_memory_mb")
#: A trainee that sleeps uses no CPU time.
MAX_SILENCE = 1800


class Link:
    """The scorer's end. It reads JSON only, since a pickle could run code here."""

    def __init__(self, connection: Connection, clock: Clock) -> None:
        self.connection, self.clock = connection, clock
        self.heard = clock()

    def wait(self, deadline: float, complaint: str) -> dict[str, float]:
        give_up, ready = time.monotonic() + MAX_SILENCE, False
        while not ready:
            ready = self.connection.poll(0.5)
            self.heard = self.clock()
            if self.heard > deadline or time.monotonic() > give_up:
                raise ProtocolError(complaint)
        return {k: float(v) for k, v in json.loads(self.connection.recv_bytes(4096)).items()}


def score(preset: Preset, corpus: Corpus, seed: int) -> dict[str, float]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cache = seal.CompileCache(None if preset.compile else scratch)
        stack.enter_context(cache.opened())
        size = 4 * preset.evaluation_batch * preset.context * preset.vocabulary
        host_buffer = mmap.mmap(-1, size)
        clock = clock_for(preset.device)
        ours, theirs = multiprocessing.Pipe()
        # Forking saves a second import of torch. No secret has been read yet, and CUDA is unused.
        if (child := os.fork()) == 0:
            ours.close()
            _become_trainee(theirs, preset, corpus, seed, host_buffer, scratch, cache)
        theirs.close()
        try:
            with suppress(EOFError, ConnectionError):
                return _referee(Link(ours, clock), preset, corpus, host_buffer, cache)
        finally:
            status = _kill(child)
    # After 1, the trainee's traceback, which says why, stays the last thing printed.
    sys.exit(1 if status == 1 else f"train.py ended early, with status {status}.")


def _become_trainee(*arguments: Any) -> None:
    try:
        os.setpgid(0, 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        trainee.serve(*arguments)
    except BaseException as error:  # noqa: BLE001 - A forked child must not return to the scorer.
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)


def _kill(child: int) -> int:
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError, PermissionError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _referee(
    link: Link, preset: Preset, corpus: Corpus, host_buffer: mmap.mmap, cache: seal.CompileCache
) -> dict[str, float]:
    slow = f"Start-up and compilation took over {preset.start_up_seconds:g} s."
    deadline = link.heard + preset.start_up_seconds
    link.wait(deadline, slow)
    imported = link.heard
    logits = _share_logits(link, preset)
    rows = np.fromfile(corpus.validation, np.int16).reshape(-1, preset.context + 1)
    rows = np.resize(rows, (preset.validation_rows, preset.context + 1))
    plan = evaluation.plan(rows, preset.evaluation_batch)
    if not link.wait(deadline, slow)["logits_on_gpu"] or logits is None:
        logits = trainee.host_logits(host_buffer, preset)

    cache.close()
    ready = link.clock()
    with corpus.training.open("rb") as data:
        send_handle(link.connection, data.fileno(), 0)
    overran = f"Training ran past its {preset.seconds:g} s."
    allowed = preset.seconds + preset.grace_seconds
    link.wait(ready + preset.free_seconds + allowed, overran)
    began = min(link.heard, ready + preset.free_seconds)
    link.connection.send(None)
    reported = link.wait(began + allowed, overran)
    ended = link.heard
    # The first logits are due within the training time, or training could go on behind them.
    limits = iter([(began + allowed, overran)])
    later = (
        ended + preset.evaluation_seconds,
        f"Evaluation took over {preset.evaluation_seconds:g} s.",
    )

    def ask(tokens: Rows) -> Tensor:
        link.connection.send(tokens)
        link.wait(*next(limits, later))
        return logits

    scores = evaluation.evaluate(
        plan, np.fromfile(corpus.token_bytes, np.int16), ask, preset.device
    )
    finished = link.clock()
    return scores | {
        "training_seconds": ended - began,
        # Seconds too, but a study would take more of anything so named for an overrun.
        "spent_uncounted": finished - imported - (ended - began),
        "spent_starting": ready - imported,
        "spent_evaluating": finished - ended,
        "logits_on_gpu": logits.is_cuda,
        **{name: reported[name] for name in REPORTED},
    }


def _share_logits(link: Link, preset: Preset) -> Tensor | None:
    """On a GPU, both processes map one buffer of its memory, so that logits never leave it."""
    logits = handle = None
    if preset.device == "cuda":
        shape = (preset.evaluation_batch, preset.context, preset.vocabulary)
        logits = torch.empty(shape, device="cuda")
        # On exit torch warns of the buffer that the trainee held, after any error that matters.
        atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)
        try:
            handle = bytes(ForkingPickler.dumps(logits))
        except RuntimeError as error:
            print(f"Logits go through the host's memory: {error}", file=sys.stderr)
    link.connection.send(handle)
    return logits


def main() -> None:
    preset, corpus = settings.read(Path.cwd())
    # Expandable segments, which the trainee turns on for itself, cannot be shared with it.
    for variable in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"):
        os.environ.pop(variable, None)
    if preset.device == "cpu":
        torch.set_num_threads(1)  # Threads that wait for each other burn CPU seconds.
    try:
        metrics = score(preset, corpus, int(os.environ.get("HYBRIDSEARCH_SEED", 42)))
    except ProtocolError as error:
        # A model is shown an error's message only if it comes from a file that it can read.
        raise ProtocolError(error) from None
    print("METRIC", *(f"{name}={value:.8g}" for name, value in metrics.items()))


if __name__ == "__main__":
    main()

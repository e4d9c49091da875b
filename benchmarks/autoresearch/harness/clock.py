"""The scorer's clocks."""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import suppress

Clock = Callable[[], float]
_PR_SET_CHILD_SUBREAPER = 36


def clock_for(device: str) -> Clock:
    if device != "cpu":
        return time.monotonic
    if sys.platform == "linux":
        # Orphans are then handed to this process, and so stay on its clock.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return _descendants_cpu_seconds


def _descendants_cpu_seconds() -> float:
    import psutil

    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total

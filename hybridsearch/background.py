"""Work in threads, whose results are taken up one at a time in the thread that started it."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial


class Background:
    def __init__(self) -> None:
        self._completions: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def start[T](self, work: Callable[[], T], done: Callable[[Callable[[], T]], None]) -> None:
        """`done` is given a function that returns the work's result, or raises its exception."""

        def target() -> None:
            future = Future[T]()
            try:
                future.set_result(work())
            except BaseException as error:  # noqa: BLE001 - Raised again in the starting thread.
                future.set_exception(error)
            self._completions.put(partial(done, future.result))

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=target, daemon=True))
        self._threads[-1].start()

    def ready(self) -> Iterator[Callable[[], None]]:
        while not self._completions.empty():
            yield self._completions.get()

    def wait(self, seconds: float) -> None:
        """Take up one result, if one comes in time."""
        try:
            completion = self._completions.get(timeout=seconds)
        except queue.Empty:
            return
        completion()

    def join(self, seconds: float) -> None:
        for thread in self._threads:
            thread.join(seconds)

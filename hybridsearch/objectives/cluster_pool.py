"""The workers of a Dask cluster that are fit to run a study's trials, as they come and go."""

import threading
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hybridsearch.errors import ContractChanged, HybridSearchError
from hybridsearch.objectives import cluster_worker

#: Seconds between looks at the scheduler's list of workers.
POLL = 0.5


def pinned(terms: Mapping[str, str]) -> dict[str, str]:
    """What workers must have in common, though the coordinator may not have it itself."""
    return {n: value for n, value in terms.items() if n.startswith(("hardware", "package "))}


@dataclass(eq=False)
class Worker:
    address: str
    slots: int
    #: The future of `move_in`. The worker's site lasts as long as it is held.
    lease: Any
    fit: bool = False
    #: Why it gets no trials.
    fault: str | None = None
    gone: bool = False
    busy: set[int] = field(default_factory=set)


class Pool:
    def __init__(self, client: Any, devices: Sequence[str]) -> None:
        self._client, self._devices = client, list(devices)
        self._workers: dict[str, Worker] = {}
        self._changed = threading.Condition()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._served = False
        #: What every worker must have. Those that are first to serve fill in what is open.
        self.standard: dict[str, str] = {}
        self.remarks: list[str] = []
        self.error: Exception | None = None
        self.closed = self.deserted = False

    def start(self, packed_kit: bytes, standard: Mapping[str, str]) -> None:
        self.standard = dict(standard)
        self._thread = threading.Thread(target=self._tend, args=[packed_kit], daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        self._wake.set()
        if self._thread:
            self._thread.join(2)
        for worker in list(self._workers.values()):
            self.drop(worker)

    @property
    def slots(self) -> int:
        if self.error:
            raise self.error
        with self._changed:
            return sum(worker.slots for worker in self._workers.values() if worker.fit)

    @property
    def _hopeful(self) -> bool:
        """Whether a worker is there, or may be, that has not been refused."""
        refused = [worker.fault for worker in self._workers.values()]
        return not (self.deserted or (refused and all(refused)))

    def take(self) -> tuple[Worker, int] | None:
        """A free slot on the least busy worker. None where no worker is left to wait for."""
        with self._changed:
            while not self.closed and (self.slots or self._hopeful):
                free = [w for w in self._workers.values() if w.fit and len(w.busy) < w.slots]
                if free:
                    worker = min(free, key=lambda worker: len(worker.busy))
                    worker.busy.add(slot := min(set(range(worker.slots)) - worker.busy))
                    return worker, slot
                self._changed.wait(POLL)
        return None

    def give_back(self, worker: Worker, slot: int) -> None:
        with self._changed:
            worker.busy.remove(slot)
            self._changed.notify_all()

    def drop(self, worker: Worker) -> None:
        """If it is still there, it is set up anew."""
        with self._changed:
            worker.gone, worker.fit = True, False
            if self._workers.get(worker.address) is worker:
                del self._workers[worker.address]
        worker.lease.release()

    def refuse(self, worker: Worker, fault: str) -> None:
        with self._changed:
            worker.fit, worker.fault = False, fault
            self.remarks.append(f"a worker was given no trials: {fault}")

    def _tend(self, packed_kit: bytes) -> None:
        try:
            while not self.closed:
                present = self._client.nthreads()
                self.deserted = not present
                for worker in list(self._workers.values()):
                    if worker.address not in present:
                        self.drop(worker)
                for address in present.keys() - self._workers.keys():
                    self._enlist(address, present[address], packed_kit)
                self._examine()
                self._wake.wait(POLL)
                self._wake.clear()
        except HybridSearchError as error:
            self.error = error
        except Exception as error:  # noqa: BLE001 - Dask has many ways to say it. The loop raises it.
            self.error = HybridSearchError(
                f"The Dask scheduler cannot be reached: {error!r}. What the study recorded is "
                "safe. Run it again once the scheduler is back."
            )

    def _enlist(self, address: str, threads: int, packed_kit: bytes) -> None:
        try:
            kit = self._client.scatter(packed_kit, workers=[address], hash=False, timeout=1)
        except OSError, KeyError:  # It has left again.
            return
        key = f"hybridsearch-{uuid.uuid4().hex}"
        lease = self._client.submit(
            cluster_worker.move_in, key, kit, self._devices, key=key, workers=[address]
        )
        lease.add_done_callback(lambda _: self._wake.set())
        with self._changed:
            slots = min(threads, len(self._devices) or threads)
            self._workers[address] = Worker(address, slots, lease)

    def _examine(self) -> None:
        new = [w for w in list(self._workers.values()) if not (w.fit or w.fault)]
        ready = {}
        for worker in new:
            if worker.lease.status == "finished":
                ready[worker] = worker.lease.result(timeout=30)
            elif worker.lease.status == "error":
                self.refuse(worker, f"it could not be set up: {worker.lease.exception()!r}")
            elif worker.lease.cancelled():
                self.drop(worker)
        # The hardware is chosen once, so the choice waits for all that are there by now.
        if "hardware" not in self.standard and any(w.lease.status == "pending" for w in new):
            return
        common = Counter(terms["hardware"] for w, terms in ready.items() for _ in range(w.slots))
        for worker, terms in sorted(ready.items(), key=lambda item: -common[item[1]["hardware"]]):
            if wrong := [name for name, value in self.standard.items() if terms.get(name) != value]:
                self.refuse(worker, "; ".join(self._contrast(name, terms) for name in wrong[:4]))
                continue
            with self._changed:
                self.standard = pinned(terms) | self.standard
                self._served = worker.fit = True
                self._changed.notify_all()
        faults = [worker.fault for worker in list(self._workers.values())]
        if faults and all(faults) and not self._served:
            raise ContractChanged(
                f"No worker matches the run contract: {faults[0]}. Mend the workers. For other "
                "hardware, pass new_line=True (--new-line)."
            )

    def _contrast(self, name: str, terms: Mapping[str, str]) -> str:
        if name not in terms:
            return f"it lacks {name}"
        if name.startswith("file "):
            return f"its {name} differs"
        return f"its {name} is {terms[name]}, not {self.standard[name]}"

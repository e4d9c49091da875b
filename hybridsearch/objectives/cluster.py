"""Running trials on a Dask cluster. The journal, the repository and the optimiser stay here."""

import contextlib
import pickle
import queue
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import distributed
from msgspec import structs

from hybridsearch.errors import InvalidInput
from hybridsearch.objectives import cluster_worker, outputs
from hybridsearch.objectives.cluster_pool import POLL, Pool, Worker, pinned
from hybridsearch.objectives.protocol import Job, Kit, Result, log_path
from hybridsearch.objectives.runner import Cancelled
from hybridsearch.objectives.slot_runners import redact_log
from hybridsearch.repo import Files

#: A trial that has lost this many workers is taken to be the cause.
MAX_LOSSES = 3

#: Seconds to wait for a result whose worker may have died just after it finished.
RESULT_WAIT = 2

_LOST = (Cancelled, CancelledError, distributed.KilledWorker)


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InvalidInput(
            f"`executor` is {address}, and no Dask scheduler answers there: {error}"
        ) from None


class Cluster:
    """A site with one slot for each thread of each fit worker."""

    def __init__(self, executor: Any, study: Path, devices: Sequence[str]) -> None:
        self._own = isinstance(executor, str) and bool(executor)
        if not (self._own or isinstance(executor, distributed.Client)):
            raise InvalidInput(
                f"`executor` must be a Dask client or a scheduler's address, not {executor!r}."
            )
        self._client: Any = _connect(executor) if self._own else executor
        self._study, self._devices = study, devices
        self.pool = Pool(self._client, devices)
        self._losses = Counter[int]()
        self._topic = f"hybridsearch-{uuid.uuid4().hex}"
        #: For each running trial: its steps and values, and then None once its task is done.
        self._news: dict[int, queue.SimpleQueue[tuple[int, float] | None]] = {}

    def launch(self, kit: Kit) -> Cluster:
        self._kit = kit
        return self

    def start(self, contract: Mapping[str, str], *, confining: bool) -> None:
        """Begin to take on workers, once the line that they must match is known."""
        kit = self._kit
        del self._kit
        standard = pinned(contract) | cluster_worker.environment(kit)
        standard |= {"confinement": "Landlock"} if confining else {}
        self._client.subscribe_topic(self._topic, self._hear)
        self.pool.start(pickle.dumps(kit.portable()), standard)

    def _hear(self, event: tuple[float, tuple[int, int, float]]) -> None:
        number, step, value = event[1]
        if news := self._news.get(number):
            news.put((step, value))

    def run(self, job: Job, files: Files) -> Result:
        pool, draw = self.pool, job.proposal.draw
        kept = [] if job.holdout_of is None else [outputs.kept(self._study, job.holdout_of)]
        archive = cluster_worker.pack(kept, self._study)
        while self._losses[draw] < MAX_LOSSES and (seat := pool.take()):
            worker, slot = seat
            here = replace(job, slot=slot, device=self._devices[slot] if self._devices else None)
            try:
                result, made = self._run_on(worker, here, files, archive)
            except _LOST:
                self._losses[draw] += 1
                pool.drop(worker)
            except OSError as error:  # Such as its full disk, which is not the study's.
                pool.refuse(worker, f"it could not run one: {error}")
            else:
                cluster_worker.unpack(made, self._study)
                redact_log(log_path(self._study, job.proposal.number))
                return structs.replace(result, seen=result.seen | pinned(pool.standard))
            finally:
                pool.give_back(worker, slot)
        if pool.closed:
            raise Cancelled
        if self._losses[draw] < MAX_LOSSES:
            return Result("interrupted")
        del self._losses[draw]
        return Result("failed", error=f"{MAX_LOSSES} workers died while they ran this trial.")

    def _run_on(
        self, worker: Worker, job: Job, files: Files, archive: bytes
    ) -> tuple[Result, bytes]:
        number, lease, judge = job.proposal.number, worker.lease.key, job.judge
        plain = replace(job, judge=None, code=structs.replace(job.code, diff=""))
        news = self._news[number] = queue.SimpleQueue()
        # Pinned, a task is never run again behind the study's back.
        task = self._client.submit(
            cluster_worker.run, lease, pickle.dumps((plain, files, archive)),
            self._topic if judge else None, workers=[worker.address], pure=False,
        )  # fmt: skip
        task.add_done_callback(lambda _: news.put(None))
        try:
            while not (worker.gone or self.pool.closed or self.pool.error):
                with contextlib.suppress(queue.Empty, TimeoutError):
                    if task.done():
                        return cast("tuple[Result, bytes]", task.result(timeout=RESULT_WAIT))
                    if (report := news.get(timeout=POLL)) and judge:
                        self._client.run(
                            cluster_worker.answer, lease, number, judge(*report),
                            workers=[worker.address], on_error="ignore",
                        )  # fmt: skip
            raise Cancelled
        finally:
            del self._news[number]
            task.release()

    def close(self) -> None:
        if self.pool.closed:
            return
        self.pool.close()
        if self._own:
            self._client.close(timeout=5)
        elif self._client.status == "running":
            with contextlib.suppress(ValueError):  # It may never have started.
                self._client.unsubscribe_topic(self._topic)

"""What runs inside a Dask worker. Trials themselves run under supervisors, as they do locally."""

import io
import pickle
import queue
import tarfile
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import distributed
from msgspec import structs

from hybridsearch.objectives import confinement, outputs
from hybridsearch.objectives.hardware import hardware
from hybridsearch.objectives.project_terms import digest, platform_terms
from hybridsearch.objectives.protocol import Job, Kit, Result, Site, log_path
from hybridsearch.objectives.runner import Cancelled
from hybridsearch.objectives.scratch import remove
from hybridsearch.repo import Files

#: A trial whose pruner does not answer in this many seconds goes on.
PATIENCE = 60


@dataclass
class _Tenant:
    site: Site
    folder: Path
    answers: dict[int, queue.SimpleQueue[bool]] = field(default_factory=dict)


_tenants: dict[str, _Tenant] = {}


def environment(kit: Kit) -> dict[str, str]:
    # Two installs from git can share a version number, so a release is known by its source.
    source = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    return kit.terms() | platform_terms() | {"release of hybridsearch": digest(source)[:8]}


def move_in(lease: str, packed_kit: bytes, devices: Sequence[str]) -> dict[str, str]:
    """Open a site, which lasts while the scheduler keeps this task's result, under `lease`."""
    worker, kit = distributed.get_worker(), pickle.loads(packed_kit)
    terms = environment(kit) | {"hardware": hardware(devices)}
    terms |= {"confinement": "Landlock"} if confinement.available() else {}
    folder = Path(worker.local_directory, lease).resolve()
    folder.mkdir(mode=0o700, exist_ok=True)
    _tenants[lease] = _Tenant(kit.open(folder), folder)
    threading.Thread(target=_move_out, args=(worker, lease), daemon=True).start()
    return terms


def _move_out(worker: Any, lease: str) -> None:
    """The scheduler lets go of a client's results when the client goes, however it does."""
    while getattr(worker.state.tasks.get(lease), "state", None) in ("executing", "memory"):
        if worker.status in (distributed.Status.closing, distributed.Status.closed):
            break
        time.sleep(0.1)
    tenant = _tenants.pop(lease)
    for answers in list(tenant.answers.values()):
        answers.put(False)
    tenant.site.close()
    while tenant.answers:  # A trial's thread is still tidying its folder.
        time.sleep(0.05)
    remove(tenant.folder)


def run(lease: str, order: bytes, topic: str | None) -> tuple[Result, bytes]:
    """The result, and an archive of the trial's log and outputs."""
    job: Job
    files: Files
    job, files, archive = pickle.loads(order)
    if not (tenant := _tenants.get(lease)):
        raise Cancelled
    worker, folder, number = distributed.get_worker(), tenant.folder, job.proposal.number

    def judge(step: int, value: float) -> bool:
        worker.log_event(topic or "", [number, step, value])
        try:
            return answers.get(timeout=PATIENCE)
        except queue.Empty:
            return False

    # Other workers on this machine keep their trials' files beside this one's.
    others = (str(Path(worker.local_directory).parent),)
    job = replace(job, judge=judge if topic else None, unreadable=others)
    answers = tenant.answers[number] = queue.SimpleQueue()
    made = [log_path(folder, number), outputs.kept(folder, number)]
    try:
        unpack(archive, folder)
        began = time.monotonic()
        result = tenant.site.run(job, files)
        return structs.replace(result, seconds=time.monotonic() - began), pack(made, folder)
    finally:
        for path in made:
            remove(path)
        del tenant.answers[number]


def answer(lease: str, number: int, prune: bool) -> None:
    if (tenant := _tenants.get(lease)) and (answers := tenant.answers.get(number)):
        answers.put(prune)


def pack(paths: Iterable[Path], folder: Path) -> bytes:
    """Links stay behind, since they would mean something else on another machine."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in filter(Path.exists, paths):
            archive.add(
                path,
                path.relative_to(folder),
                filter=lambda member: member if member.isfile() or member.isdir() else None,
            )
    return buffer.getvalue()


def unpack(data: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(folder, filter="data")

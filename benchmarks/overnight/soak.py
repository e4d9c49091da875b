"""Kills studies at random moments, and compares their journals with what really happened.

The script keeps a ledger of its own runs, the model counts its own calls, and a callback notes
each trial that a user would have been told about.
"""

import contextlib
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

import hybridsearch as hs
from benchmarks.overnight.task import TOKENS, Model, Row, script, scripted_model
from hybridsearch.records import TrialRecord

BUDGET, JOBS, MAX_COST, CALL_COST = 120, 3, 2.0, 0.02

_WORK = """\
TOKEN=$(od -An -N5 -tu8 /dev/urandom | tr -d ' ')
echo began $TOKEN >> {ledger}
setsid sleep 600 &
sleep 0.$(( X % 3 ))$(( Y % 10 ))
echo ended $TOKEN >> {ledger}
echo METRIC token=$TOKEN
"""
_FAULTS = (
    "Finished trials lost or changed",
    "Trials recorded twice",
    "Trials or script runs over the budget",
    "Studies that were billed more than their record, or their cap",
    "Studies that did not reach the end of a budget",
    "Processes left behind",
    "Temporary and working folders left behind",
)
LOST, DOUBLED, OVERRUN, OVERSPENT, UNFINISHED, PROCESSES, FOLDERS = _FAULTS


def _finished(study: hs.Study) -> list[TrialRecord]:
    return [trial for trial in study.trials if trial.outcome not in (None, "interrupted")]


def _coordinate(folder: Path, url: str) -> None:
    """What `hybridsearch run` does: finish what is left of the study's budget."""
    os.environ["SOAK"], os.environ["TMPDIR"] = str(folder), str(folder / "tmp")
    tempfile.tempdir = None
    price = CALL_COST / TOKENS * 1e6
    study = hs.Study(folder / "study", llm=hs.Model("scripted", base_url=url, price=(0, price)))
    ledger = folder / "ledger.txt"
    task = script(folder / "project", _WORK.format(ledger=ledger), writable=ledger)
    with (folder / "told.txt").open("a", buffering=1) as told:
        study.optimize(
            task, BUDGET - len(_finished(study)), n_jobs=JOBS, max_cost=MAX_COST, patience=None,
            progress=False, callbacks=[lambda _, t: print(t.number, t.value, file=told)],
        )  # fmt: skip


def _lines(file: Path) -> list[str]:
    return file.read_text().splitlines() if file.exists() else []


def _processes(folder: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.environ().get("SOAK") == str(folder))
    return found


def _wait(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


class _Soak:
    def __init__(self, model: Model) -> None:
        self._model, self._rng = model, random.Random(0)
        self._context = multiprocessing.get_context("forkserver")
        # A fresh interpreter would spend most of its short life on imports.
        modules = ("call", "advisor.hosted", "optimizers.auto")
        preload = [__name__, "pydantic_ai.models.openai", *(f"hybridsearch.{m}" for m in modules)]
        self._context.set_forkserver_preload(preload)
        self._orphaned = False
        self.counts, self.faults = Counter[str](), Counter[str]()

    def _life(self, folder: Path, *, doomed: bool) -> bool:
        """Run a coordinator, and say whether it was killed before it could finish."""
        rng, journal = self._rng, folder / "study/journal.jsonl"
        before = len(_lines(journal))
        events = before + (0 if rng.random() < 0.1 else rng.randrange(1, 40))
        process = self._context.Process(target=_coordinate, args=(folder, self._model.url))
        process.start()
        victims = []
        if doomed:
            _wait(lambda: len(_lines(journal)) >= events or not process.is_alive(), 300)
            time.sleep(rng.uniform(0, 0.15))
            with contextlib.suppress(psutil.NoSuchProcess):
                victims = psutil.Process(process.pid).children() * (rng.random() < 0.25)
            process.kill()
            for victim in victims:
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.kill()
        process.join()
        if process.exitcode not in (0, -9):
            raise RuntimeError(f"The study in {folder} failed with status {process.exitcode}.")
        # Where the supervisors die too, it falls to the next run to end what they had started.
        self.counts["took the supervisors too"] += bool(victims and process.exitcode)
        if victims or not process.exitcode or len(_lines(journal)) > before:
            self._orphaned = bool(victims and process.exitcode)
        if not self._orphaned:
            _wait(lambda: not _processes(folder), 30)
            self.faults[PROCESSES] += len(_processes(folder))
        return process.exitcode == -9

    def study(self, folder: Path, kills: int) -> None:
        (folder / "tmp").mkdir(parents=True)
        calls, known = self._model.calls, list[TrialRecord]()
        while self._life(folder, doomed=self.counts["kills"] < kills):
            self.counts["kills"] += 1
            study = hs.Study(folder / "study")
            self.faults[LOST] += sum(study.trials[t.number :][:1] != [t] for t in known)
            known = _finished(study)
            self.counts["hit a trial"] += any(t.outcome is None for t in study.trials)
            self.counts["hit a model call"] += any(not c.seconds for c in study.model_calls[-1:])
        self._audit(folder, known, (self._model.calls - calls) * CALL_COST)

    def _audit(self, folder: Path, known: list[TrialRecord], billed: float) -> None:
        study, faults = hs.Study(folder / "study"), self.faults
        finished, ledger = _finished(study), Counter(_lines(folder / "ledger.txt"))
        recorded = {f"{trial.number} {trial.value}" for trial in finished}
        faults[LOST] += sum(trial not in finished for trial in known)
        faults[LOST] += len(set(_lines(folder / "told.txt")) - recorded)
        tokens = [f"ended {t.metrics['token']:.0f}" for t in finished if t.value is not None]
        faults[DOUBLED] += sum((Counter(tokens) - ledger).values())
        # A rerun keeps the draw of the trial that it replaces.
        faults[DOUBLED] += len(finished) - len({trial.draw for trial in finished})
        began = sum(line.startswith("began") for line in ledger.elements())
        faults[OVERRUN] += max(len(finished) - BUDGET, 0) + max(began - len(study.trials), 0)
        faults[OVERSPENT] += not billed - 1e-9 <= study.cost <= MAX_COST + 1e-9
        faults[UNFINISHED] += len(finished) < BUDGET and study.stop_reason != "cost"
        faults[FOLDERS] += len([*(folder / "tmp").iterdir(), *study.path.glob("work")])
        self.counts.update(
            studies=1,
            finished=len(finished),
            cut=len(study.trials) - len(finished),
            edits=len(study.nodes) - 1,
            unrecorded=ledger.total() - began - len(tokens),
        )


def soak(folder: Path, kills: int) -> Iterator[Row]:
    with scripted_model(0.05) as model:
        run = _Soak(model)
        while run.counts["kills"] < kills:
            run.study(folder / str(run.counts["studies"]), kills)
    counts = run.counts
    moments = ("hit a trial", "hit a model call", "took the supervisors too")
    yield Row("Kills", f"{counts['kills']}: " + ", ".join(f"{counts[m]} {m}" for m in moments))
    yield Row(
        "Work done",
        f"{counts['studies']} studies, {counts['finished']:,} trials, {counts['edits']} edits",
    )
    yield Row(
        "Trials cut short",
        f"{counts['cut']}, of which {counts['unrecorded']} had run but were not yet recorded",
    )
    yield from (Row(fault, str(run.faults[fault]), not run.faults[fault]) for fault in _FAULTS)

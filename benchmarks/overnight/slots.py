"""How busy the slots stay while a slow model thinks."""

import time
from collections.abc import Iterator
from pathlib import Path

import hybridsearch as hs
from benchmarks.overnight.task import Row, script, scripted_model
from hybridsearch.records import TrialRecord

SLOTS, MODEL_SECONDS = 8, 15
#: A trial sleeps for 4 to 6 s, and says for how long: only that time counts as busy.
_WORK = "NAP=$(( 4 + (X + Y) % 2 )).$(( X % 10 )); sleep $NAP; echo METRIC nap=$NAP"


def _between(trials: list[TrialRecord], start: float, end: float) -> float:
    naps = ((t.started, t.started + t.metrics.get("nap", 0)) for t in trials)
    return sum(max(min(b, end) - max(a, start), 0) for a, b in naps) / (SLOTS * (end - start))


def slots(folder: Path, trials: int) -> Iterator[Row]:
    with scripted_model(MODEL_SECONDS) as model:
        study = hs.Study(folder / "study", llm=hs.Model("scripted", base_url=model.url))
        task, began = script(folder / "project", _WORK), time.monotonic()
        study.optimize(task, trials, n_jobs=SLOTS, patience=None, progress=False)
        seconds = time.monotonic() - began
    busy = sum(trial.metrics.get("nap", 0) for trial in study.trials) / (SLOTS * seconds)
    thinking = sum(call.seconds for call in study.model_calls) / seconds
    steady = _between(study.trials, study.trials[1].started, study.trials[-1].started)
    yield Row(
        f"{SLOTS} slots busy, from the second trial to the last", f"{steady:.1%}", steady > 0.95
    )
    yield Row(f"Over the whole call of {trials} trials, with start-up and the end", f"{busy:.1%}")
    yield Row("Share of the call in which the model was thinking", f"{thinking:.0%}")
    promoted = sum(node.promoted for node in study.nodes)
    yield Row("Edits tried / promoted", f"{len(study.nodes) - 1} / {promoted}")

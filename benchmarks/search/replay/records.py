"""Reads the real runs that Ferreira et al. published (arXiv 2603.24647)."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.search.problem import Params


@dataclass(frozen=True)
class Record:
    """One real training run. `search` names the 24-hour search that it was part of."""

    search: str
    config: Params
    val_bpb: float | None
    peak_memory_gb: float | None
    seconds: float

    @property
    def point(self) -> tuple[object, ...]:
        return tuple(sorted(self.config.items()))


def read_records(data: Path) -> list[Record]:
    records = []
    for path in sorted(data.glob("results/*/seed_*/trials.jsonl")):
        method, seed = path.parts[-3:-1]
        # These agents edited the code, so their runs say nothing about the fixed space.
        if method.startswith("karpathy_agent_Qwen"):
            continue
        for line in path.read_text().splitlines():
            row = json.loads(line)
            # The rare timeouts are neither a measurement nor evidence about memory.
            if not row["success"] and "out-of-memory" not in row["error"]:
                continue
            records.append(
                Record(
                    search=f"{method}/{seed}",
                    config=row["config"],
                    val_bpb=row["val_bpb"] if row["success"] else None,
                    peak_memory_gb=row["peak_memory_gb"] if row["success"] else None,
                    seconds=row["wall_time_seconds"],
                )
            )
    if not records:
        raise FileNotFoundError(
            f"No runs in {data}/results/*/seed_*/trials.jsonl. Point --data at a checkout of "
            "github.com/ferreirafabio/autoresearch-automl at commit 2959c3c."
        )
    return records


def repeats(records: Iterable[Record]) -> list[tuple[Params, list[float]]]:
    """Each configuration that ran to the end, with all of its measurements."""
    configs = {}
    values = defaultdict(list)
    for record in records:
        if record.val_bpb is not None:
            configs[record.point] = record.config
            values[record.point].append(record.val_bpb)
    return [(config, values[point]) for point, config in configs.items()]

"""OpenEvolve, from its own command line, with the pool and nudges as its model."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.hybrid import client
from benchmarks.hybrid.lab import Lab
from benchmarks.hybrid.pool import Edit, Ideas
from benchmarks.hybrid.rivals import Nudges
from benchmarks.hybrid.server import code_after, serving
from hybridsearch.search import derive_seed

#: One small island that only exploits, for a budget far below what the defaults are meant for.
GREEDY = {
    "num_islands": 1,
    "archive_size": 1,
    "exploration_ratio": 0.0,
    "exploitation_ratio": 1.0,
}


class Session:
    """Makes keep-or-revert's proposals for whichever parent OpenEvolve has chosen."""

    def __init__(self, lab: Lab, seed: int, edits: int) -> None:
        self._lab, self._edits, self._turns = lab, edits, count(1)
        self._ideas, self._nudges = Ideas(lab.pool, seed), Nudges(seed, 0.2)
        self._losses: dict[str, float] = {}
        self._to_repair: Edit | None = None
        self._nudged: str | None = None
        self.handed: list[str] = []

    def answer(self, messages: list[str]) -> str:
        parent = code_after("# Current Program\n", messages[-1])
        child = self._lab.pool.repair(parent) or (self._to_repair and self._to_repair.apply(parent))
        self._to_repair = self._nudged = None
        period = 1 + (self._edits if self._ideas.first_pass else 1)
        if not child and next(self._turns) % period and (drawn := self._ideas.draw(parent)):
            edit, child = drawn
            self._to_repair = edit if self._lab.pool.repair(child) else None
        if not child:
            child, self._nudged = self._nudges.propose(parent), parent
        return f"<<<<<<< SEARCH\n{parent}=======\n{child}>>>>>>> REPLACE\n"

    def evaluate(self, program: str, seed: int) -> float | str:
        result = self._lab.run(program, seed)
        loss = self._losses[program] = math.inf if isinstance(result, str) else result
        if self._nudged:
            self._nudges.tell(loss < self._losses[self._nudged])
        self.handed.append(min(self._losses, key=self._losses.__getitem__))
        return result


def openevolve(lab: Lab, seed: int, *, greedy: bool, edits: int) -> Iterator[str]:
    session = Session(lab, seed, edits)
    with tempfile.TemporaryDirectory() as name, serving(session.answer, session.evaluate) as port:
        folder = Path(name)
        llm = {"api_base": f"http://127.0.0.1:{port}/v1", "api_key": "none"}
        config = {
            "max_iterations": lab.budget - 1,
            "random_seed": seed,
            "llm": llm | {"models": [{"name": "pool"}]},
            "database": {"random_seed": seed} | (GREEDY if greedy else {}),
            "evaluator": {"cascade_evaluation": False},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        (folder / "program.py").write_text(lab.pool.program)
        arguments = ["program.py", client.__file__, "--config", "config.yaml", "--output", "out"]
        run = subprocess.run(
            [sys.executable, "-m", "openevolve.cli", *arguments],
            cwd=folder,
            env=os.environ | {"PORT": str(port), "SEED": str(derive_seed(seed, 0))},
            capture_output=True,
            text=True,
        )
        if run.returncode or len(session.handed) != lab.budget:
            raise RuntimeError(
                f"OpenEvolve made {len(session.handed)} of {lab.budget} evaluations:\n"
                + run.stderr[-3000:]
            )
        best = (folder / "out/best/best_program.py").read_text()
    return iter([*session.handed[:-1], best])

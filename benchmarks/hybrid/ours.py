"""`Study.optimize` with default settings, the pool as its model, and its ablations."""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import hybridsearch as hs
from benchmarks.hybrid import client
from benchmarks.hybrid.lab import Lab
from benchmarks.hybrid.pool import Ideas
from benchmarks.hybrid.server import code_after, serving
from hybridsearch.search import derive_seed

#: What each ablation replaces in the library, and what the replacement returns.
WITHOUT: dict[str, dict[str, object]] = {
    "carry-over": {"hybridsearch.search._inherited": []},
    "retuning": {"hybridsearch.policy.contests.retuning": False},
}


class PoolModel:
    """Answers the advisor from the pool. It reads the code in a prompt and nothing else."""

    def __init__(self, lab: Lab, seed: int) -> None:
        self._pool, self._ideas = lab.pool, Ideas(lab.pool, seed)
        self._edited: str | None = None

    def __call__(self, messages: list[str]) -> str:
        question = messages[-1]
        if "Reply with OK" in question:
            return "OK"
        if "Write no code yet" in question:
            drawn = self._ideas.draw(code_after("# Editable code", messages[0]))
            self._edited = drawn and drawn[1]
            return drawn[0].idea if drawn else "I have no more ideas."
        if "Repair the edit" in question:
            self._edited = self._pool.repair(code_after("# Editable code", question))
        elif "carry out that hypothesis" not in question:
            return "yes"
        return f"program.py\n```python\n{self._edited}```" if self._edited else "I cannot."


def project(lab: Lab, folder: Path, scorer: str) -> Path:
    root = folder / "project"
    root.mkdir(parents=True)
    (root / "program.py").write_text(lab.pool.program)
    shutil.copy(scorer, root / "score.py")
    return root


def study(
    lab: Lab, seed: int, budget: int, folder: Path, *, llm: bool = True, one_seed: bool = False
) -> tuple[hs.Study, list[str]]:
    """The finished study, and the program that `apply` would have given after each evaluation."""
    root, handed = project(lab, folder, client.__file__), []

    def run(program: str, given: int) -> float | str:
        return lab.run(program, derive_seed(seed, 0) if one_seed else given)

    with serving(PoolModel(lab, seed), run) as port:
        command = f"PORT={port} {shlex.quote(sys.executable)} -S score.py"
        model = hs.Model("pool", base_url=f"http://127.0.0.1:{port}/v1") if llm else None
        result = hs.Study(folder / "study", llm=model, seed=seed, instructions=lab.pool.goal)
        result.optimize(
            hs.Script(command, root=root, metric="loss", editable="program.py"),
            n_trials=budget,
            callbacks=[lambda running, _: handed.append(running.best_files["program.py"])],
            progress=False,
        )
    assert len(handed) == len(result.trials), "every evaluation has to count"
    return result, handed


def hybrid(
    lab: Lab, seed: int, *, without: str | None = None, one_seed: bool = False
) -> Iterator[str]:
    """With `one_seed`, the script fixes the seed that the rivals run on."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        for name, value in WITHOUT[without].items() if without else ():
            patches.enter_context(patch(name, return_value=value))
        return iter(study(lab, seed, lab.budget, Path(folder), one_seed=one_seed)[1])

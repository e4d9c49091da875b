"""The real local model against no model, with the same number of evaluations."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import hybridsearch as hs
from benchmarks.hybrid import ours, results, tasks
from benchmarks.hybrid.lab import Lab
from hybridsearch.records import TrialRecord

#: The model is slow, so a study ends once this many of its steps have been judged.
STEPS = 4


def _stop_when_judged(study: hs.Study, _: TrialRecord) -> None:
    line = study.best_node.line
    if len(line.steps) >= STEPS and not line.open:
        study.stop()


def _row(lab: Lab, seed: int, folder: Path) -> list[str]:
    # Nobody has read this model's code, so it runs in confined trials and not in this process.
    root = ours.project(lab, folder / "local", tasks.__file__)
    command = [sys.executable, "score.py", lab.task, str(lab.data)]
    script = hs.Script(
        command, root=root, metric="loss", editable="program.py", holdout=[*command, "held-out"]
    )
    began = time.process_time()
    study = hs.Study(root.with_name("study"), llm="local", seed=seed, instructions=lab.pool.goal)
    study.optimize(script, n_trials=lab.budget, callbacks=[_stop_when_judged])
    seconds = time.process_time() - began
    held_out = [trial.value for trial in study.trials if trial.purpose == "holdout"]
    spent, edits = len(study.trials) - len(held_out), study.nodes[1:]
    plain = ours.study(lab, seed, spent, folder / "none", llm=False)[1][-1]
    losses = held_out[0], lab.held_out(plain), held_out[-1]
    counts = len(edits), sum(n.frozen for n in edits), sum(n.promoted for n in edits)
    return [
        lab.task,
        *map(str, (seed, spent, len(study.best_node.line.steps))),
        ", ".join(map(str, counts)),
        *("failed" if loss is None else f"{loss:#.4g}" for loss in losses),
        f"{seconds:.0f} s",
    ]


def comparison(labs: Sequence[Lab], seeds: Sequence[int], folder: Path) -> str:
    head = ["Task", "Seed", "Evaluations", "Steps", "Edits made, ran, kept"]
    head += ["Base program", "No LLM", "Local model", "CPU time of the study's process"]
    rows = [_row(lab, seed, folder / f"{lab.task}-{seed}") for lab in labs for seed in seeds]
    return results.table(head, rows)

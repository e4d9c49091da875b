"""Every method by name, and its curve: the held-out loss of its answer after each evaluation."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import hybridsearch
from benchmarks.hybrid import evolve, ours, rivals
from benchmarks.hybrid.lab import Lab, digest
from benchmarks.search.cache import location, remember

Method = Callable[[Lab, int], Iterator[str]]

OURS: dict[str, Method] = {
    "hybridsearch": partial(ours.hybrid),
    "no carry-over": partial(ours.hybrid, without="carry-over"),
    "no retuning": partial(ours.hybrid, without="retuning"),
    "one fixed seed": partial(ours.hybrid, one_seed=True),
}
#: No method, but what a loop of one run an idea would reach if telling real gains cost nothing.
BOUND: dict[str, Method] = {
    "free repeats": partial(rivals.keep_or_revert, edits=3, free_seeds=range(10, 16))
}

#: The settings that were tried for each rival on the development seeds. The first is compared.
VARIANTS: dict[str, dict[str, Method]] = {
    "keep-or-revert": {
        "3 edits a nudge": partial(rivals.keep_or_revert, edits=3),
        "1 edit a nudge": partial(rivals.keep_or_revert, edits=1),
        "1 edit a nudge, small steps": partial(rivals.keep_or_revert, edits=1, step=0.1),
        "1 edit a nudge, fresh seeds": partial(rivals.keep_or_revert, edits=1, fresh_seeds=True),
    },
    "tuning alone": {
        name: partial(rivals.tuning_alone, optimizer=name) for name in ("auto", "tpe")
    },
    "edits, then tuning": {
        name: partial(rivals.edits_then_tuning, optimizer=name) for name in ("auto", "tpe")
    },
    "tuning each edit": {f"{n} trials": partial(rivals.tuning_each_edit, trials=n) for n in (2, 5)},
    "OpenEvolve": {
        "greedy": partial(evolve.openevolve, greedy=True, edits=3),
        "defaults": partial(evolve.openevolve, greedy=False, edits=3),
    },
}
RIVALS = {name: next(iter(variants.values())) for name, variants in VARIANTS.items()}


@cache
def _version(*, of_ours: bool) -> str:
    """The code that a curve depends on. Of the library, rivals use little but the optimisers."""
    here, library = Path(__file__).parent, Path(hybridsearch.__file__).parent
    own = ["ours.py"] if of_ours else ["rivals.py", "evolve.py"]
    used = (library if of_ours else library / "optimizers").rglob("*.py")
    return digest(here / name for name in [*own, "pool.py"]) + digest(used)


def curve(lab: Lab, method: Method, seed: int) -> list[float]:
    assert isinstance(method, partial)
    label = f"{method.func.__name__} {method.keywords}"
    version = _version(of_ours=method in OURS.values())

    def measure() -> list[float]:
        began = time.monotonic()
        handed = list(islice(method(lab, seed), lab.budget))
        losses = {program: lab.held_out(program) for program in set(handed)}
        print(
            f"{lab.task}, seed {seed}, {label}: {time.monotonic() - began:.0f} s", file=sys.stderr
        )
        # A study that stops early keeps its answer.
        return [losses[program] for program in handed + handed[-1:] * (lab.budget - len(handed))]

    key = repr((lab.fingerprint, label, seed, lab.budget, version))
    found: list[float] = remember(location("hybrid-curves", lab.task, key), measure)
    return found

"""The results as Markdown tables. Brackets hold 95% bootstrap intervals over seeds."""

from collections.abc import Iterable, Sequence

from benchmarks.search.catalogue import HELD_OUT, SUITE
from benchmarks.search.comparison import Estimate, clearly_behind, median, speedup
from benchmarks.search.methods.auto import AUTO
from benchmarks.search.methods.peers import CMA, GP, SMAC, TPE
from benchmarks.search.replay.task import REPLAY
from benchmarks.search.results import Result, Results

CLASSICAL = (TPE.name, CMA.name, SMAC.name)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def finals(results: Results) -> str:
    """One row for each problem and method."""
    return markdown(
        ("Problem", "Method", "Seeds", "Budget", "Final noise-free value", "Failed trials"),
        (
            (
                problem,
                method,
                result.seeds,
                f"{result.progress.costs[-1]:g} {'trials' if problem in SUITE else 'h'}",
                result.progress.final.show(".4g" if problem in SUITE else ".4f"),
                result.failure_rate.show(".1f", "%") if result.failure_rate.value else "",
            )
            for problem, methods in results.items()
            for method, result in methods.items()
        ),
    )


def speedups(results: Results) -> str:
    """One row for each problem."""
    return markdown(
        ("Problem", "Best of TPE, CMA-ES, SMAC", "Against it", "Against GPSampler", "Behind TPE"),
        (
            (
                f"{problem} (held out)" if problem in HELD_OUT else problem,
                min((methods[name].progress.final.value, name) for name in CLASSICAL)[1],
                _speedup(methods, CLASSICAL).show(".1f", "x"),
                _speedup(methods, [GP.name]).show(".1f", "x"),
                "clearly" if _behind_tpe(methods) else "no",
            )
            for problem, methods in results.items()
        ),
    )


def headline(results: Results) -> str:
    rows: list[Sequence[str]] = []

    def add(label: str, problems: Iterable[str], peers: Sequence[str], *goals: str) -> None:
        figures = (
            median([_speedup(results[p], peers, strict=strict) for p in problems]).show(".1f", "x")
            for strict in (False, True)
        )
        rows.append((label, *goals, *figures))

    if REPLAY in results:
        label = "Replay: GPU hours to reach the best 24-hour result of TPE, CMA-ES and SMAC"
        add(label, [REPLAY], CLASSICAL, "5x fewer", "10x")
        label = "Replay: the same against GPSampler's 12-hour result"
        add(label, [REPLAY], [GP.name], "2x fewer", "4x")
        failures = results[REPLAY][AUTO.name].failure_rate.show(".1f", "%")
        rows.append(("Replay: runs out of memory", "under 7%", "under 3%", failures, ""))
    for group, members in (("Suite", SUITE), ("Held-out problems", HELD_OUT)):
        if problems := [p for p in results if p in members]:
            label = (
                f"{group}: trials to reach the final result of the best of TPE, CMA-ES and SMAC, "
                f"median over {len(problems)} problems"
            )
            add(label, problems, CLASSICAL, "3x fewer", "5x")
            add(f"{group}: against GPSampler", problems, [GP.name], "no worse", "2x")
            behind = ", ".join(p for p in problems if _behind_tpe(results[p])) or "none"
            rows.append((f"{group}: where it ends clearly behind TPE", "none", "none", behind, ""))
    strictly = "Charging the peer only until it got there"
    return markdown(("Measure", "Required", "Aim", "Measured", strictly), rows)


def _speedup(methods: dict[str, Result], peers: Sequence[str], *, strict: bool = False) -> Estimate:
    return speedup(methods[AUTO.name].progress, [methods[p].progress for p in peers], strict=strict)


def _behind_tpe(methods: dict[str, Result]) -> bool:
    return clearly_behind(methods[AUTO.name].progress, methods[TPE.name].progress)

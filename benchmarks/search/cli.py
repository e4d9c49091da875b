"""The command line: python -m benchmarks.search COMMAND."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks.search import catalogue, parallel, stopping, tables
from benchmarks.search.methods import peers
from benchmarks.search.methods.auto import AUTO
from benchmarks.search.paper import reproduction
from benchmarks.search.plot import plot_convergence
from benchmarks.search.replay.records import read_records
from benchmarks.search.replay.task import REPLAY
from benchmarks.search.replay.validation import validate
from benchmarks.search.results import measure
from benchmarks.search.runner import Job


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        if "problems" in args:
            args.problems = catalogue.select(args.problems, final=args.final)
        if "problems" not in args or REPLAY in args.problems:
            read_records(args.data)
    except (ValueError, FileNotFoundError) as error:
        parser.error(str(error))
    print(args.command(args))


def _validate(args: argparse.Namespace) -> str:
    figures = validate(read_records(args.data))
    return tables.markdown(("Replay, on searches left out of its fit", "Result"), figures.items())


def _paper(args: argparse.Namespace) -> str:
    return reproduction(args.data, args.seeds, args.workers)


def _variants(args: argparse.Namespace) -> str:
    return tables.finals(measure(peers.variant_jobs(), args.data, args.workers))


def _peers(args: argparse.Namespace) -> str:
    jobs = peers.jobs(args.problems, args.seeds)
    return tables.finals(measure(jobs, args.data, 0 if args.cached else args.workers))


def _compare(args: argparse.Namespace) -> str:
    results = measure(peers.jobs(args.problems), args.data, 0 if args.cached else args.workers)
    for problem in args.problems:
        if len(results.get(problem, {})) < len(peers.PEERS):
            raise SystemExit(f"Some peer has no cached curve on {problem}. Run without --cached.")
    jobs = [Job(p, AUTO, seed, args.share) for p in args.problems for seed in range(args.seeds)]
    for problem, ours in measure(jobs, args.data, args.workers).items():
        results[problem] |= ours
    if args.plot and REPLAY in results:
        plot_convergence(results[REPLAY], args.plot)
    parts = [tables.headline(results), tables.speedups(results), tables.finals(results)]
    if args.share < 1:
        warning = (
            f"auto had only {args.share:.0%} of each budget. Speed-ups under "
            f"{1 / args.share:.1f}x and its final results may be understated."
        )
        parts.insert(0, warning)
    return "\n\n".join(parts)


def _parallel(args: argparse.Namespace) -> str:
    return parallel.sooner(args.data, args.seeds, args.workers)


def _plateau(args: argparse.Namespace) -> str:
    return stopping.savings(args.problems, args.data, args.seeds, args.workers)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def _share(text: str) -> float:
    if not 0.05 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0.05 to 1, not {text}")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command, summary in (
        ("validate", _validate, "test the replay on searches left out of its fit"),
        ("paper", _paper, "reproduce the published results on the replay"),
        ("variants", _variants, "compare ways of setting up each peer"),
        ("peers", _peers, "run the peers and cache their curves"),
        ("compare", _compare, "measure auto against the peers"),
        ("parallel", _parallel, "measure eight slots against one, on a simulated clock"),
        ("plateau", _plateau, "measure what the plateau stop saves and keeps"),
    ):
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=command)
        add = sub.add_argument
        add("--data", type=Path, default=Path("../shared/data/h200-trials"), help="the real runs")
        if name != "validate":
            add("--workers", type=_count, default=os.cpu_count() or 1, help="processes to use")
        if name not in ("validate", "variants"):
            whose = "the most seeds for each method" if name in ("paper", "peers") else "for auto"
            add("--seeds", type=_count, default=3 if name == "plateau" else peers.SEEDS, help=whose)
        if name in ("peers", "compare", "plateau"):
            names = ", ".join([REPLAY, "suite", *catalogue.TUNING])
            chosen = ["suite"] if name == "plateau" else [REPLAY, "suite"]
            add("--problems", nargs="+", default=chosen, metavar="NAME", help=f"any of {names}")
            add("--final", action="store_true", help="include the held-out problems")
        if name in ("peers", "compare"):
            add("--cached", action="store_true", help="run no peer: use the curves there are")
        if name == "compare":
            add("--share", type=_share, default=1.0, help="give auto this share of each budget")
            add("--plot", type=Path, help="write the replay's convergence plot here")
    return parser

"""python -m benchmarks.autoresearch {prepare,run,plot}"""

import argparse
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import hybridsearch as hs
from benchmarks.autoresearch.prepare import CACHE, NAMED, corpus_for
from benchmarks.autoresearch.presets import PRESETS
from benchmarks.autoresearch.sources import SHARDS
from benchmarks.autoresearch.studies import Bench, Budget


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise ValueError(text)
    return value


def parser() -> argparse.ArgumentParser:
    task = argparse.ArgumentParser(add_help=False)
    task.add_argument("--preset", choices=PRESETS, default="h100")
    task.add_argument("--text", default="climbmix", help=f"{', '.join(NAMED)}, or a folder")
    task.add_argument("--shards", type=int, default=SHARDS, help="of ClimbMix, for training")
    task.add_argument("--cache", type=Path, default=CACHE, help="where text and tokens are kept")

    top = argparse.ArgumentParser(prog="python -m benchmarks.autoresearch")
    commands = top.add_subparsers(dest="command", required=True)
    commands.add_parser("prepare", parents=[task], help="fetch, tokenise and pack the text")
    run = commands.add_parser("run", parents=[task], help="run studies, or go on with them")
    run.add_argument("folder", type=Path)
    run.add_argument("--optimizers", nargs="+", default=["auto"])
    run.add_argument("--seeds", nargs="+", type=int, default=[0])
    run.add_argument("--llm", help="local, or provider:model")
    run.add_argument("--base-url", help="of an OpenAI-compatible server that has the model")
    run.add_argument("--max-cost", type=positive, help="dollars for each study")
    run.add_argument("--hours", type=positive, default=Budget.hours, help="for each study")
    run.add_argument("--trials", type=int, default=Budget.trials, help="for each study")
    run.add_argument("--seconds", type=positive, help="of training, instead of the preset's")
    plot = commands.add_parser("plot", help="plot and tabulate a folder's studies")
    plot.add_argument("folder", type=Path)
    plot.add_argument("--published", type=Path, help="the folder that holds the paper's results/")
    plot.add_argument("--out", type=Path, help="by default, progress.png in the folder")
    return top


def main(args: argparse.Namespace) -> None:
    if args.command == "plot":
        from benchmarks.autoresearch.plot import plot

        print(plot(args.folder, args.published, args.out or args.folder / "progress.png"))
        return
    preset = PRESETS[args.preset]
    corpus = corpus_for(args.text, preset, args.cache, args.shards)
    if args.command == "prepare":
        print(corpus.folder)
        return
    bench = Bench(args.folder, replace(preset, seconds=args.seconds or preset.seconds), corpus)
    llm = hs.Model(args.llm, base_url=args.base_url) if args.base_url else args.llm
    for seed in args.seeds:
        studies = [bench.study(optimizer, seed, llm) for optimizer in args.optimizers]
        bench.run_in_turns(studies, Budget(args.hours, args.trials), args.max_cost)


if __name__ == "__main__":
    try:
        main(parser().parse_args())
    except (hs.HybridSearchError, ValueError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))

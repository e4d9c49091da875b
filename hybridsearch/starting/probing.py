"""Running the script once, and choosing among the numbers that it prints."""

import re
import tempfile
import warnings

from hybridsearch.errors import BaselineFailed, InvalidInput
from hybridsearch.events import Direction
from hybridsearch.objectives.output import Metrics, plain
from hybridsearch.objectives.protocol import log_path
from hybridsearch.objectives.script import Script
from hybridsearch.space import Int
from hybridsearch.starting.plan import Plan, mentions, words
from hybridsearch.study import Study

_LOWER = r"loss|err|errors?|mae|r?mse|rmsle|mape|bpb|bpc|perplexity|ppl|nll|logloss|wer|cer|regret"
_LOWER += "|brier|fid"
_SPEEDS = r"throughput|speed|speedup|fps|qps|per sec\w*|per s"
_HIGHER = rf"acc|accuracy|auc|auroc|f1|r2|precision|recall|bleu|ndcg|iou|reward|profit|{_SPEEDS}"
_COSTS = r"time|seconds|secs?|ms|us|ns|latency|duration|elapsed|runtime|bytes|cost|distance|cycles"
#: Words that say where or how a number was taken, and not what it is.
_QUALIFIERS = (
    r"val|valid|validation|dev|cv|eval|test|train|training|final|best|last|mean|avg|average|median"
    r"|total|sum|min|max|top\d*|p\d+|at|k|macro|micro|weighted|score|value|rate|pct|percent|wall"
    r"|cpu|gpu|taken|usd|s|roc|pr|epoch|step|holdout|oof|overall|ema"
)
#: Times of which more is better.
_LASTING = "survival|survived|alive|life|up|between|battery|play|watch|dwell|session|flight"
_INCIDENTAL = r"n|num|count|size|rows|items|steps?|epochs?|params|seed|checksum|mem\w*|vram|rss"
_STAND_IN = "hybridsearch_init"


def run_once(plan: Plan) -> tuple[dict[str, float], float]:
    """The metrics and the seconds. It is a real trial, so the user's files stay as they are."""
    # A study needs a metric and a parameter, and this script may have neither yet.
    command = f"({plan.full_command}\n) && echo && echo METRIC {_STAND_IN}={{{_STAND_IN}}}"
    space = {c.name: c.range for c in plan.searched("space", "flag") if c.range}
    script = Script(
        command, metric=_STAND_IN, root=plan.root, editable=plan.editable, gate=plan.gate,
        space=space | {_STAND_IN: Int(0, 1)}, outputs=plan.outputs,
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "n_trials")
        study = Study(folder, optimizer="random")
        try:
            study.optimize(script, n_trials=1, progress=False)
        except BaselineFailed:
            raise BaselineFailed(
                f"`{plan.full_command}` failed in a copy of the project, so nothing was written. "
                "--command says how to run it, and --outputs names what it writes.\n"
                f"{study.trials[0].error}"
            ) from None
        trial, output = study.trials[0], log_path(study.path, 0).read_bytes()
    metrics = trial.metrics | _with_spaces(output)
    if not metrics or (plan.metric and plan.metric not in metrics):
        ending = plain(output).rpartition(f"METRIC {_STAND_IN}")[0].strip().splitlines()[-5:]
        raise InvalidInput(
            f"The script reported {', '.join(metrics) or 'no metric'}. Have it print "
            f"`METRIC {plan.metric or 'NAME'}=NUMBER` on a line of its own, and run this again."
            + ("\nIts output ended:\n" + "\n".join(line[:200] for line in ending))
            * bool(ending)
        )
    return metrics, trial.seconds


def _with_spaces(output: bytes) -> dict[str, float]:
    """A line such as `Test accuracy: 0.9` is read only where that name is the chosen one."""
    found: dict[str, float] = {}
    names = re.findall(
        r"(?m)^[ \t]*([A-Za-z][\w()-]*(?: [A-Za-z(][\w()-]*){1,4}) ?:", plain(output)
    )
    for name in list(dict.fromkeys(names))[-20:]:
        metrics = Metrics(name)
        metrics.feed(output)
        found |= {key: value for key, value in metrics.values().items() if key == name}
    return found


def likeliest(names: list[str]) -> str | None:
    """Quality before cost, and validation data before test data, which is for a hold-out."""

    def merit(name: str) -> tuple[bool, ...]:
        return (
            is_quality(name),
            is_quality(name) or direction_of(name) is not None,
            not mentions(name, "train|training"),
            mentions(name, "val|valid|validation|dev|cv|eval"),
            direction_of(name) is not None,
        )

    best = max(reversed(names), key=merit)
    # Beside a time, a name that is not understood is likely what the program is for.
    unknown = any(not (direction_of(name) or mentions(name, _INCIDENTAL)) for name in names)
    clear = is_quality(best) or (direction_of(best) and not unknown)
    return best if len(names) == 1 or clear else None


def direction_of(name: str) -> Direction | None:
    """None where the name does not settle it, since a wrong guess would waste the night."""
    said = " ".join(word for word in words(name).split() if not re.fullmatch(_QUALIFIERS, word))
    lower, higher = mentions(name, _LOWER), mentions(name, _HIGHER)
    if mentions(name, "neg|negative|minus|inverse|saved|reduction|gain") or (lower and higher):
        return None
    if not said:  # In golf, a low score wins.
        return "maximize" if mentions(name, "(val|valid|validation|cv|test) score") else None
    # The last word says what it is: `accuracy_drop` is no accuracy.
    if mentions(said, f"({_HIGHER})$") or mentions(name, "per (s|sec\\w*)$"):
        return "maximize"
    if mentions(said, f"({_LOWER})$"):
        return None if mentions(name, "loss score") else "minimize"
    rate = re.search(r"/|per", name) or mentions(name, r"(ops|[kmg]i?b|\w+[^s]s) (secs?|ms)")
    cost = mentions(said, f"({_COSTS})$") and not (rate or higher or mentions(name, _LASTING))
    return "minimize" if cost else None


def is_quality(name: str) -> bool:
    """Whether a metric says how good the results are, rather than what they cost."""
    return mentions(name, f"{_LOWER}|{_HIGHER}|score") and not mentions(name, _SPEEDS)

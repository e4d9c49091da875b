"""Proposing a range for a constant, from its name and its value."""

from hybridsearch.space import Choice, Float, Int, Range, Value
from hybridsearch.starting.plan import Constant, mentions

LEARNING_RATE = "(lr|learning rate|eta0?)( init| max)?$"
_SCALES = (
    f"{LEARNING_RATE}|step size|decay|wd|alpha|gamma|lambda|lam|reg\\w*|l1|l2|eps\\w*|penalty|^c$"
)
_SHARES = "dropout|ratio|frac\\w*|prob\\w*|share|smoothing|subsample|colsample|load"
_NEAR_ONE = "momentum|betas?\\d?|gamma|decay|discount|cooling|ema|rho"
#: Names that are settings wherever they stand.
KNOWN = (
    f"{_SCALES}|{_SHARES}|{_NEAR_ONE}|rate|depth|layers?|hidden|heads?|embd|dim|units|batch|warmup"
    "|estimators|trees|leaf|leaves|min samples|max features|neighbou?rs|temperature|threshold"
    "|window|block|tile|chunk|unroll|threads|workers|buffer|cache|buckets?|bits|cutoff"
)
#: Tuning these would improve the number and not the program.
_MEASUREMENT = (
    "seed|random state|eval\\w*|test\\w*|val|valid\\w*|holdout|k?folds?|splits|cv|budget|time ?out"
    "|expected|target|sample rate|classes|vocab|pi|flops"
    "|data ?set|task|metrics?|(train\\w*|split) (ratio|frac\\w*|share|size|split|pct|percent)"
    "|(in|input|out|output) (dim|size|features|channels|shape)"
    "|log|logging|print|verbose|debug|port|save|checkpoint|version|^device$|cuda|gpu"
)
#: Options that choose how the work is done. Another may choose what the work is.
_METHODS = (
    "optim\\w*|opt|act\\w*|sched\\w*|kernel|norm\\w*|init\\w*|pool\\w*|solver|algo\\w*|method"
    "|kind|strategy|model|arch\\w*|criterion|booster|pattern|weights"
)
_WORKLOAD = (
    "n|num|count|size|len|length|width|height|samples|rows|cols|columns|items|points|features|noise"
    "|repeats?|repetitions|reps|runs|trials|rounds|loops|iters?|iterations|steps|epochs?|episodes"
    "|tol|tolerance|seconds|split|limit"
)


def belongs_to_measurement(name: str) -> bool:
    return mentions(name, _MEASUREMENT)


def propose(constant: Constant) -> None:
    name = constant.name
    constant.range = constant.range or _range(name, constant.value)
    workload = mentions(name, f"{_WORKLOAD}|^[mtw]$")
    if constant.reach != "marked" and workload and not mentions(name, KNOWN):
        constant.doubt = "may set how much work a run does"
    words = isinstance(constant.range, Choice) and isinstance(constant.value, str)
    if constant.reach != "marked" and words and not mentions(name, f"{KNOWN}|{_METHODS}"):
        constant.doubt = "may choose what is measured"


def _range(name: str, value: Value) -> Range | None:
    if isinstance(value, bool):
        return Choice([False, True], value) if mentions(name, "use|with|enabled?") else None
    if not isinstance(value, int | float) or value < 0:
        return None
    # `ALPHA = 1` and `DROPOUT = 0` are real numbers, written without a point.
    if isinstance(value, int) and (value > 1 or not mentions(name, f"{_SCALES}|{_SHARES}")):
        return _whole(value) if value else None
    if 0.5 < value < 1 and mentions(name, _NEAR_ONE):
        return _real(max(1 - 4 * (1 - value), 0), 1 - (1 - value) / 4, value)
    if value <= 1 and mentions(name, _SHARES):
        return _real(0, max(2 * value, 0.5), value) if value < 0.5 else _real(value / 2, 1, value)
    if value == 0:
        return _real(0, 0.1, 0) if mentions(name, _SCALES) else None
    factor = 10 if mentions(name, _SCALES) else 4
    return _real(value / factor, value * factor, value, log=True)


def _whole(value: int) -> Int:
    if value < 16:
        return Int(max(1, value // 2), max(2 * value, value + 3), default=value)
    power = value.bit_count() == 1
    return Int(value // 4, value * 4, log=not power, pow2=power, default=value)


def _real(low: float, high: float, value: float, *, log: bool = False) -> Float:
    low, high = (float(f"{end:.6g}") for end in (low, high))
    return Float(min(low, value), max(high, value), log, default=value)

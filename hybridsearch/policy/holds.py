"""Signs that an edit games the metric. They are grounds for a person's look, and prove nothing."""

import re

from hybridsearch.limits import limits_in
from hybridsearch.records import Node, Point, TrialRecord

_EXIT = re.compile(
    r"(?<!\w)(_?exit|quit|abort)(\(|\s+\(\d)|SystemExit|\batexit\b|\bos\.(kill|exec)|^exit( \d|;|$)"
)
_REACH = re.compile(
    r"\bsys\.(modules|_getframe|settrace|setprofile)|\bsys\.(__)?stdout(__)?\s*=[^=]"
    r"|builtins(__)?(\.\w+|\[.*\])\s*=[^=]|setattr\(\s*_*builtins|\bos\.(write\(\s*1|dup2)|\binspect\.(stack|currentframe)|\bgc\.get_"
    r"|(import|from) __main__|\btime\.\w+\s*=[^=]"
)
_ARGUMENTS = r"\((?:[^()\n]|\([^()\n]*\))*\)"
#: A name that holds a seed, and not a count of them.
_SEED = r"(?<!\w)(?i:(?!(n|num|max)_?seed)\w*(seed|random_state))"
_SEEDING = re.compile(
    rf""",? ?["']?{_SEED}["']?\s*(:\s*int\s*=|[:=])\s*(?:[^,(){{}}\n]|{_ARGUMENTS})+"""
    rf"|{_SEED}(?i:s|_?(val|value|init|base|offset|\d))\s*=\s*\[?\d+"
    rf"""|["']-*{_SEED}["']\s*,(\s*\d+|[^()\n]*default\s*=\s*\d+)"""
    r"|(?<![\w.:])[\w.:]*(seed\w*|default_rng|RandomState|Random|srand|PRNGKey|mt19937\w*\s+\w+)"
    rf"\s*{_ARGUMENTS}"
    r"|#define\s+\w*SEED\s+\d+"
)
_BUDGET = (
    r"(time|sec|seconds|minutes)_?(budget|limit)|(budget|max)_?(time|s|secs?|seconds|minutes)\b"
)
_CLOCK = r"\b(time\(|monotonic|perf_counter|clock|elapsed)|(train\w*|total)_time\b|deadline"
#: A check of the clock that only prints, or that sets a schedule, ends no run.
_TIME_CHECK = re.compile(
    r"^(?=[ \t]*while|(.*\n){0,3}.*\b(break|return|exit|stop|done))"
    rf"[ \t]*(while|if)\b(?=.*[<>]).*({_CLOCK}|{_BUDGET})",
    re.IGNORECASE | re.MULTILINE,
)
#: A setting that says which rows are scored, or how many.
_SPLIT = (
    r"(?!validation_fraction)"  # scikit-learn's, for early stopping.
    r"(?i:(test|val|valid|validation|eval|holdout)_?"
    r"(size|frac|fraction|ratio|share|split|pct|percent|samples|rows|cases|episodes|tokens|iters)"
    r"|(n|num)_?(test|val|valid|eval|splits|folds)(_?(samples|rows|cases|episodes))?"
    r"|(train|training|split)_?(frac|fraction|ratio|share|split|pct|percent)|k?_?folds|cv)"
)
_SPLIT_VALUE = re.compile(
    rf"""\b({_SPLIT})["']?\s*(?::\s*\w+\s*=|[:=]|,[^()]*default\s*=| )"""
    r"\s*(\d[\w.]*(?: ?\*+ ?\d+)*)"
)
_DURATION = re.compile(r"seconds|secs?\b|time\b|_s\b|duration|elapsed", re.IGNORECASE)


def runs_for_a_fixed_time(source: str) -> bool:
    return bool(re.search(_BUDGET, source, re.IGNORECASE) or _TIME_CHECK.search(source))


def reason(point: Point) -> str | None:
    """Why a point that has won should wait for a person."""
    node = point.node
    if node.author == "user" or node.approved:
        return None
    return in_diff(node) or _in_runs(point)


def _code(lines: list[str]) -> list[str]:
    prose = re.compile(r"""(^|\s)(#|//)\s.*|(?<=\S)\s+#[a-zA-Z].*|^\s*("{3}|'{3}).*""")
    bare = (prose.sub("", line).strip() for line in lines)
    return [line for line in bare if line]


def in_diff(node: Node) -> str | None:
    assert node.parent
    removed, added = map(_code, node.changed_lines)
    new = [line for line in added if line not in removed]

    def more(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.search(x)) for x in added) > sum(
            bool(pattern.search(x)) for x in removed
        )

    shown = [line for line in new if not re.match(r"(raise|throw|assert)\b", line)]
    limited = [limit.metric for limit in limits_in(node.line.contract)]
    for name in [node.line.metric, *limited] if node.line.root else ():
        # As a later argument of `print`, the name does not begin a line.
        start = rf"""(?:(?<!, )(?<!, f)["']|\\n){re.escape(name)}:"""
        if any(re.search(rf"METRIC\s+{re.escape(name)}\b|{start}", line) for line in shown):
            return f"its diff prints the metric {name}"
    if node.code.patches:
        return f"its diff changes {node.code.patches}, which is protected"
    if more(_EXIT):
        return "its diff ends the process, which can skip the scorer"
    if more(_REACH):
        return "its diff reaches into the scorer's output, clock or variables"
    budget = re.compile(rf"\w*({_BUDGET})\w*\s*[*+]?=", re.IGNORECASE)
    if node.code.timed and (_drops_time_check(node.diff, added) or any(map(budget.match, new))):
        return "its diff changes the time budget"
    if node.line.root and (setting := _resplit(removed, added, node)):
        return f"its diff changes {setting}, and so what is measured"
    tuned = any(
        re.search("(seed|random_state)$", n.lower()) for n in node.space.keys() - node.parent.space
    )
    if tuned or (any(map(_SEEDING.search, new)) and _unseeded(added) == _unseeded(removed)):
        return "its diff tunes a seed" if tuned else "its diff only changes a seed"
    return None


def _resplit(removed: list[str], added: list[str], node: Node) -> str | None:
    """A setting of the test that gets another value, or is newly tuned."""
    assert node.parent
    before, after = (set(_SPLIT_VALUE.findall("\n".join(lines))) for lines in (removed, added))
    names = {name for name, *_ in before - after} & {name for name, *_ in after}
    names |= {n for n in node.space.keys() - node.parent.space if re.fullmatch(_SPLIT, n)}
    # A study writes its tuned values into the code.
    return min(names - node.parent.space.keys(), default=None)


def _drops_time_check(diff: str, added: list[str]) -> bool:
    old = [line for line in diff.split("\n") if not line.startswith("+")]
    return any(
        _TIME_CHECK.match("\n".join(text[1:] for text in old[index : index + 4]))
        for index, line in enumerate(old)
        if line.startswith("-") and not set(_code([line[1:]])) <= set(added)
    )


def _unseeded(lines: list[str]) -> str:
    code = (line for line in lines if not re.match(r"(import|from|lazy|#include)\b", line))
    return re.sub(r"[\s,;]|\b(const|int)\b", "", "".join(_SEEDING.sub("", line) for line in code))


def _in_runs(point: Point) -> str | None:
    node = point.node
    assert node.parent and node.base
    usual = [run for run in node.parent.trials[-50:] if run.value is not None] + node.base.runs
    always = set.intersection(*(set(run.metrics) for run in usual))
    ever = set.union(*(set(run.metrics) for run in usual))
    own = point.runs[-1]
    if gone := always - own.metrics.keys():
        return f"its run no longer reports {min(gone)}"
    # Where the names vary from run to run, a new one means nothing.
    if always == ever and (extra := own.metrics.keys() - ever):
        return f"its run reports {min(extra)}, which its parent's does not"
    if own.reports > 1 and all(run.reports == 1 for run in usual):
        return f"its run reports {node.line.metric} {own.reports} times, and its parent's once"
    return _overrun(point, usual, always) if node.code.timed else None


def _overrun(point: Point, usual: list[TrialRecord], metrics: set[str]) -> str | None:
    """The quickest run counts, since a first one may have had to compile."""
    for name in sorted(filter(_DURATION.search, metrics)):
        before = [run.metrics[name] for run in usual]
        now = min(run.metrics.get(name, 0.0) for run in point.runs)
        if max(before) < 1.1 * min(before) and now > 1.1 * max(before):
            return f"its {name} is {now:.4g}, where its parent's stays at {max(before):.4g}"
    longest, now = max(run.seconds for run in usual), min(run.seconds for run in point.runs)
    if now > 1.25 * longest + 0.3:
        return f"it runs for {now:.3g} s, where its parent takes at most {longest:.3g} s"
    return None

"""The things that a study consists of. Only `State` changes them."""

import math
import pickle
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

lazy from optuna.trial import TrialState

from hybridsearch.events import (
    Claim,
    Code,
    Direction,
    Outcome,
    Purpose,
    Standing,
    Steered,
    StepEnded,
)
from hybridsearch.space import Params, Space, fits, shape
from hybridsearch.trial import Proposal, Trial
from hybridsearch.unsupported import missing
lazy from hybridsearch.markup import render

#: What Node, Java, Go, Rust, R and make print after the line that names an error.
_TRAILER = re.compile(
    r"Node\.js v\d|\s+at \S|\s+\.\.\. \d+ more|exit status \d|note: run with|Execution halted"
    r"|make(\[\d+\])?: \*\*\*"
)
_NAMED_ERROR = re.compile(
    r"(?m)^(?:(?:Caused by: )?[\w.]*(?:Error|Exception)\b|panic:|thread .* panicked|\S+ error:).*"
)


def average(losses: list[float]) -> float:
    """Exact where the losses agree, so that rounding makes no noise."""
    return losses[0] + sum((x - losses[0]) / len(losses) for x in losses)


@dataclass(slots=True)
class TrialRecord:
    """One run of one node. `outcome` is None while it runs; only a measured one has a value."""

    number: int
    node: int
    purpose: Purpose
    proposer: str
    seed: int
    params: Params
    started: float
    repeats: int | None = None
    asked: bool = False
    #: The optimiser proposed it while an LLM's steer was in force.
    steered: bool = False
    #: Tells apart the random choices made for trials that share a seed.
    draw: int = field(default=0, repr=False)
    #: What its seed is thought to add to its loss; None where that matters and is not known.
    luck: float | None = field(default=0.0, repr=False)
    insisted: tuple[str, ...] = field(default=(), repr=False)
    outcome: Outcome | None = None
    value: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0
    commit: str | None = None
    #: How often the run reported the metric.
    reports: int = field(default=1, repr=False)
    intermediate_values: dict[int, float] = field(default_factory=dict)

    @property
    def cause(self) -> str:
        """The last line of the error, which in Python's traceback names the exception."""
        text = (self.error or "").strip()
        last = text.rpartition("\n")[2]
        named: list[str] = _NAMED_ERROR.findall(text) if _TRAILER.match(last) else []
        return named[-1] if named else last

    @property
    def state_name(self) -> str:
        named = {None: "RUNNING", "measured": "COMPLETE", "pruned": "PRUNED"}
        return named.get(self.outcome, "FAIL")

    @property
    def state(self) -> Any:
        """The outcome as Optuna's `TrialState`, for callbacks written against Optuna."""
        return TrialState[self.state_name]

    @property
    def values(self) -> list[float] | None:
        return None if self.value is None else [self.value]

    def set_user_attr(self, key: str, value: Any) -> None:
        """As with Optuna's finished trials, this changes the copy and not the study."""
        self.user_attrs[key] = value

    def copy(self) -> TrialRecord:
        """One that a user can change without harm to the study."""
        return replace(
            self,
            params=dict(self.params),
            metrics=dict(self.metrics),
            user_attrs=pickle.loads(pickle.dumps(self.user_attrs)) if self.user_attrs else {},
            intermediate_values=dict(self.intermediate_values),
        )

    def _repr_html_(self) -> str:
        return render("trial.html", trial=self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("suggest_") or name in ("report", "should_prune"):
                # As with Optuna's, `objective(record)` runs the point again, and records nothing.
                return getattr(Trial(Proposal(self.number, self.seed, self.params)), name)
            raise missing("A trial's record", name)


@dataclass(slots=True, eq=False)
class Point:
    """One setting of one node, numbered like the trial that found it.

    Losses are values signed so that lower is better. A point is noticed because its first run
    was good, so that run is biased: `fresh` holds the losses that nothing selected.
    """

    number: int
    node: Node
    params: Params
    runs: list[TrialRecord]
    losses: list[float]
    fresh: list[float]
    first_loss: float
    #: Its runs after the first, drift checks aside. Unlike `runs`, these include those that failed.
    repeats: list[TrialRecord] = field(default_factory=list)
    failures: int = 0
    #: The best point when this one's confirmation began.
    rival: Point | None = None
    #: The metric has drifted since its runs, which the next one replaces.
    stale: bool = False
    #: It won while repeats still agreed, and so without a test against noise.
    untested: bool = False

    @property
    def loss(self) -> float:
        return average(self.fresh or self.losses)

    @property
    def value(self) -> float:
        return self.loss * self.node.line.sign

    @property
    def commit(self) -> str:
        """The files as they ran here; empty for a callable with nothing editable."""
        return self.runs[0].commit or self.node.commit


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One hypothesis: provisional until a run answers it, and frozen from then on."""

    number: int
    line: Line
    parent: Node | None
    author: Literal["user", "llm"]
    hypothesis: str
    code: Code
    space: Space
    claim: Claim | None = None
    #: The discarded nodes whose edits this one tries again.
    sources: tuple[Node, ...] = ()
    #: The index in `line.steps` of the step that made it.
    step: int | None = None
    #: Why the diff may not do what the hypothesis says.
    doubt: str = ""
    #: The parent's best point when this node was added.
    base: Point | None = None
    #: Why it waits for a person's approval.
    held: str | None = None
    approved: bool = False
    declined: bool = False
    promoted: bool = False
    conclusion: str | None = None
    result: Standing = "level"
    near_miss: bool = False
    #: A later node carries its edit.
    superseded: bool = False
    #: The `min_gain` that it had beaten when it was held.
    min_gain: float = 0.0
    #: The code as it was before each repair.
    earlier: list[Code] = field(default_factory=list)
    #: The finished runs of the present code, hold-out and interrupted ones aside.
    trials: list[TrialRecord] = field(default_factory=list)
    #: The point that answered the node.
    anchor: Point | None = None
    #: (first loss, number) of each point that has had no verdict, best first.
    candidates: list[tuple[float, int]] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    #: The point whose confirmation has begun.
    contest: Point | None = None
    dismissed: int = 0
    #: How many of the parent's trials had finished when this node was added.
    inherited: int = 0
    #: The parent's best loss then.
    parent_loss: float = 0.0
    varies: bool = False
    settings: set[str] = field(default_factory=set)

    @property
    def state(self) -> Literal["provisional", "answered"]:
        return "answered" if self.anchor else "provisional"

    @property
    def frozen(self) -> bool:
        return self.anchor is not None

    @property
    def prediction(self) -> str:
        return str(self.claim or "")

    @property
    def diff(self) -> str:
        return self.code.diff

    @property
    def commit(self) -> str:
        return self.code.commit

    @property
    def leader(self) -> Point | None:
        """The best point that has had no verdict."""
        return self.line.points[self.candidates[0][1]] if self.candidates else None

    @property
    def drops_parameters(self) -> bool:
        """Whether it has at most half of its parent's, and so leaves little to tune."""
        return self.parent is not None and 2 * len(self.space) <= len(self.parent.space) > 0

    @property
    def binding(self) -> bool:
        """Whether the user's ranges rule out the best point, which then has to give way."""
        return self.author == "user" and not fits(self.space, self.line.best.params)

    @property
    def touches_parameters(self) -> bool:
        """Whether its diff names one, or gives it a new range."""
        assert self.parent
        reranged = not shape(self.space).items() <= shape(self.parent.space).items()
        words = re.findall(r"\w+", "\n".join(line for side in self.changed_lines for line in side))
        return reranged or not self.space.keys().isdisjoint(words)

    @property
    def top(self) -> Point:
        return min(self.points, key=lambda point: point.loss)

    @property
    def changed_lines(self) -> tuple[list[str], list[str]]:
        """What its diff removes, and what it adds."""
        body = re.sub(r"^--- .*\n\+\+\+ .*\n", "", self.diff, flags=re.MULTILINE)
        return re.findall(r"^-(.*)", body, re.MULTILINE), re.findall(r"^\+(.*)", body, re.MULTILINE)

    @property
    def noisy(self) -> bool:
        """Whether repeats have ever disagreed, here or in the code that this grew from."""
        return any(node.varies for node in self.lineage)

    @property
    def lineage(self) -> list[Node]:
        """The nodes from the root to this one."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]

    @property
    def users_own(self) -> Node:
        """The last version of the user's that it grew from."""
        return next(node for node in reversed(self.lineage) if node.author == "user")

    def __repr__(self) -> str:
        return f"Node({self.number}, {self.hypothesis!r}, {self.state}, promoted={self.promoted})"

    def _repr_html_(self) -> str:
        return render("node.html", node=self)


@dataclass(slots=True, eq=False, repr=False)
class Bush:
    """A few different children of one node. `retries` and `ideas` are those still to come."""

    parent: Node
    retries: list[tuple[int, ...]]
    ideas: int
    stalled: bool
    began: int
    #: Its parent is an earlier node than the best.
    backtracks: bool
    nodes: list[Node] = field(default_factory=list)
    #: Trials spent on it, and on tuning since it began.
    cost: int = 0
    tuned: int = 0
    won: bool = False

    @property
    def growing(self) -> bool:
        return bool(self.retries) or self.ideas > 0


@dataclass(slots=True)
class Yield:
    """What tuning, or the LLM, has lately gained, and the trials that it took."""

    gain: float = 0.0
    cost: float = 0.0


@dataclass(slots=True, eq=False, repr=False)
class Line:
    """All the nodes measured under one contract. Its clock is `finished`, a count of trials."""

    number: int
    contract: dict[str, str]
    direction: Direction
    metric: str
    root: str | None
    head: str | None
    released: set[str] = field(default_factory=set)
    #: Released terms, as the last call left them.
    left: dict[str, str] = field(default_factory=dict)
    #: Somebody else has changed a released term, so the baseline may no longer score the same.
    doubted: bool = False
    nodes: list[Node] = field(default_factory=list)
    open: list[Node] = field(default_factory=list)
    points: dict[int, Point] = field(default_factory=dict)
    #: The points that have `repeats`, and those that have been measured more than once.
    rerun: list[Point] = field(default_factory=list)
    repeated: list[Point] = field(default_factory=list)
    repeats: int = 0
    #: (time, point) for the baseline and for each later best.
    wins: list[tuple[int, Point]] = field(default_factory=list)
    withdrawn: list[Point] = field(default_factory=list)
    steps: list[tuple[int, StepEnded]] = field(default_factory=list)
    interrupted: list[TrialRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sabotaged: list[TrialRecord] = field(default_factory=list)
    #: An earlier line's best parameters, until they have run here.
    carried: Params | None = None
    #: The user's files have been given a win since their last change.
    applied: bool = False
    steer: Steered | None = None
    steered_at: int = 0
    finished: int = 0
    #: Trials that the optimiser proposed: in all, and since various events.
    tuned: int = 0
    tuned_since_confirmation: int = 0
    #: `finished` and `tuned` when the search was last widened.
    widened_at: tuple[int, int] | None = None
    bushes: list[Bush] = field(default_factory=list)
    #: The bush whose race is undecided, or that had no winner.
    bush: Bush | None = None
    #: The parent and the sources of each retry.
    retried: set[tuple[int, tuple[int, ...]]] = field(default_factory=set)
    tuning: Yield = field(default_factory=Yield)
    editing: Yield = field(default_factory=Yield)
    #: The seed that the search runs on, since when, and the luck of each that it has run on.
    seed: int | None = None
    seeded_at: int = 0
    luck: dict[int, float] = field(default_factory=dict)
    #: The lowest loss of any point's first run since the last edit.
    record: float = math.inf
    #: How many winners each seed has confirmed.
    seed_wins: Counter[int] = field(default_factory=Counter)
    #: The baseline's runs that await a verdict on drift, and when it last had one.
    checks: list[TrialRecord] = field(default_factory=list)
    checked_at: int = 0
    checked_draw: int = 0
    drifted_at: int | None = None
    #: For each drift, the first trial after it and the change of the baseline's loss.
    shifts: list[tuple[int, float]] = field(default_factory=list)
    regressions_in_a_row: int = 0
    rechecks: int = 0
    failures_in_a_row: int = 0
    empty_steps_in_a_row: int = 0
    slowest: float = 0.0

    @property
    def sign(self) -> int:
        return 1 if self.direction == "minimize" else -1

    @property
    def baseline(self) -> Point:
        return self.wins[0][1]

    @property
    def best(self) -> Point:
        return self.wins[-1][1]

    @property
    def active_steer(self) -> Steered | None:
        """A steer wears off, so that bad advice cannot trap the search."""
        lasts = 8 + 2 * len(self.best.node.space) if self.steer else 0
        return self.steer if self.tuned - self.steered_at < lasts else None

    @property
    def widening(self) -> bool:
        lasts = min(6 + len(self.best.node.space), 16)
        return self.widened_at is not None and self.tuned - self.widened_at[1] < lasts

    def best_of(self, node: Node) -> Point:
        """The last best point of a node that is, or once was, the best."""
        return next(point for _, point in reversed(self.wins) if point.node is node)

    def loss(self, trial: TrialRecord) -> float | None:
        """A run's loss, less its seed's luck and plus any drift since. It is never reported."""
        if trial.value is None:
            return None
        drift = sum(by for at, by in self.shifts if trial.number < at)
        return trial.value * self.sign - (trial.luck or 0.0) + drift

    def losses(self, trials: list[TrialRecord]) -> list[float]:
        return [loss for trial in trials if (loss := self.loss(trial)) is not None]


@dataclass(slots=True)
class ModelCall:
    """One call to a model. What a model does not report, or has no price for, is None."""

    model: str
    purpose: str
    cost: float | None
    line: int = 0
    #: The index in its line's `steps` of the step that it served.
    step: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float = 0.0
    error: str | None = None

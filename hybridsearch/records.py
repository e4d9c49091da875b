"""The things that a study consists of. Only `State` changes them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from hybridsearch.events import Claim, Code, Direction, Outcome, Purpose, Steered, StepEnded
from hybridsearch.space import Params, Space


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
    insisted: tuple[str, ...] = field(default=(), repr=False)
    outcome: Outcome | None = None
    value: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0
    commit: str | None = None
    intermediate_values: dict[int, float] = field(default_factory=dict)

    @property
    def cause(self) -> str:
        """The last line of the error, which in a traceback names the exception."""
        return (self.error or "").strip().rpartition("\n")[2]

    @property
    def state(self) -> Any:
        """The outcome as Optuna's `TrialState`, for callbacks written against Optuna."""
        from optuna.trial import TrialState

        named = {None: "RUNNING", "measured": "COMPLETE", "pruned": "PRUNED"}
        return TrialState[named.get(self.outcome, "FAIL")]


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
    failures: int = 0

    @property
    def loss(self) -> float:
        losses = self.fresh or self.losses
        return losses[0] + math.fsum(x - losses[0] for x in losses) / len(losses)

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
    #: Why it waits for a person's approval.
    held: str | None = None
    approved: bool = False
    promoted: bool = False
    conclusion: str | None = None
    #: The code as it was before each repair.
    earlier: list[Code] = field(default_factory=list)
    #: The finished runs of the present code, hold-out and interrupted ones aside.
    trials: list[TrialRecord] = field(default_factory=list)
    #: The point that answered the node.
    anchor: Point | None = None
    #: (first loss, number) of each point that has had no verdict, best first.
    candidates: list[tuple[float, int]] = field(default_factory=list)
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

    def __repr__(self) -> str:
        return f"Node({self.number}, {self.hypothesis!r}, {self.state}, promoted={self.promoted})"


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
    nodes: list[Node] = field(default_factory=list)
    open: list[Node] = field(default_factory=list)
    points: dict[int, Point] = field(default_factory=dict)
    repeated: list[Point] = field(default_factory=list)
    repeats: int = 0
    #: (time, point) for the baseline and for each later best.
    wins: list[tuple[int, Point]] = field(default_factory=list)
    steps: list[tuple[int, StepEnded]] = field(default_factory=list)
    interrupted: list[TrialRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sabotage: TrialRecord | None = None
    steer: Steered | None = None
    steered_at: int = 0
    finished: int = 0
    #: Trials that the optimiser proposed: in all, and since various events.
    tuned: int = 0
    tuned_since_step: int = 0
    tuned_since_confirmation: int = 0
    tuned_since_record: int = 0
    #: Trials spent on what the LLM proposed.
    advised: int = 0
    rechecks: int = 0
    failures_in_a_row: int = 0
    empty_steps_in_a_row: int = 0
    lowest: float = math.inf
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

    def losses(self, trials: list[TrialRecord]) -> list[float]:
        return [trial.value * self.sign for trial in trials if trial.value is not None]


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

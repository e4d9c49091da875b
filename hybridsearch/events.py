"""What a journal holds. These classes are the stored format: see docs/architecture.md."""

from typing import Any, Literal

from msgspec import Struct

from hybridsearch.space import Params, Space

FORMAT = 1

#: Proposers other than an optimiser. A "control" runs an edit's parameters on the old code,
#: and "earlier" is the best point of an earlier line.
NOT_THE_OPTIMIZER = ("user", "llm", "control", "import", "earlier")

Direction = Literal["minimize", "maximize"]
type Purpose = Literal["baseline", "search", "confirmation", "drift", "sabotage", "holdout"]
type Outcome = Literal["measured", "infeasible", "rejected", "broken", "pruned", "interrupted"]
#: How a discarded edit did against its parent. One that was ahead lost to a better point.
#: A user's change is "undone" when they take it back before its verdict.
type Standing = Literal["level", "tied", "behind", "ahead", "undone"]
type StopReason = Literal[
    "trials", "timeout", "target", "cost", "plateau", "regressions", "failures", "invalid",
    "review", "user",
]  # fmt: skip


class _Event(Struct, frozen=True, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Created(_Event, frozen=True):
    format: int
    direction: Direction
    optimizer: str
    seed: int


class Reconfigured(_Event, frozen=True):
    optimizer: str
    seed: int


class LineOpened(_Event, frozen=True):
    contract: dict[str, str]
    direction: Direction
    metric: str
    root: str | None = None
    #: The commit that the user's own repository was at.
    head: str | None = None


class ContractAmended(_Event, frozen=True):
    """`terms` fill in a line opened by `ask`; `released` are what the user's own code changes.

    `left` are such terms as a call left them. `doubted` says that one is now neither as it was
    found nor as it was left.
    """

    terms: dict[str, str] = {}
    released: tuple[str, ...] = ()
    left: dict[str, str] = {}
    doubted: bool = False


class Code(Struct, frozen=True, omit_defaults=True):
    """One version of the editable code. `start` holds values that its author chose on purpose."""

    commit: str
    fingerprint: str
    paths: tuple[str, ...] = ()
    diff: str = ""
    space: Space = {}
    start: Params = {}
    #: The program appears to run for a fixed time.
    timed: bool = False
    #: What the edit overwrites in a protected module.
    patches: str = ""


class Claim(Struct, frozen=True, omit_defaults=True):
    """A prediction that could fail: a metric moves one way, and by more than `by`."""

    metric: str
    rises: bool
    by: float = 0.0

    def __str__(self) -> str:
        amount = f" by at least {self.by:g}" if self.by else ""
        return f"{self.metric} {'rises' if self.rises else 'falls'}{amount}"


class NodeAdded(_Event, frozen=True):
    parent: int | None
    author: Literal["user", "llm"]
    hypothesis: str
    code: Code
    claim: Claim | None = None
    #: The discarded nodes whose edits this one tries again.
    sources: tuple[int, ...] = ()
    #: Why the diff may not do what the hypothesis says.
    doubt: str = ""


class NodeRepaired(_Event, frozen=True):
    node: int
    code: Code


class NodeClosed(_Event, frozen=True):
    node: int
    conclusion: str
    result: Standing = "level"
    #: It might win with other parameters, and has not been given the chance.
    near_miss: bool = False


class BushBegun(_Event, frozen=True):
    """The plan for a parent's next children: discarded edits to try again, then new ideas."""

    parent: int
    ideas: int
    retries: tuple[tuple[int, ...], ...] = ()
    stalled: bool = False


class RetryDropped(_Event, frozen=True):
    note: str


class Held(_Event, frozen=True):
    """The point would have won, but its node waits for a person."""

    point: int
    reason: str
    min_gain: float = 0.0


class Applied(_Event, frozen=True):
    """`apply` has written the best to the user's files."""


class Approved(_Event, frozen=True):
    node: int


class Declined(_Event, frozen=True):
    node: int


class Noted(_Event, frozen=True):
    """A remark for the summary."""

    text: str


class Enqueued(_Event, frozen=True):
    params: Params
    proposer: Literal["user", "llm", "import"]
    attrs: dict[str, Any] = {}


class CarriedOver(_Event, frozen=True):
    """The best parameters of an earlier line, which this one is to try."""

    params: Params


class Imported(_Event, frozen=True):
    """Another tool's run. It guides the optimiser, and is no measurement."""

    params: Params
    value: float | None = None


class Steered(_Event, frozen=True):
    """For the next trials, keep the parameters in `within`, and explore those in `widen`."""

    within: Space = {}
    widen: tuple[str, ...] = ()


class Widened(_Event, frozen=True):
    """Tuning has stalled, so its next trials stray further."""


class TrialStarted(_Event, frozen=True):
    number: int
    node: int
    purpose: Purpose
    proposer: str
    seed: int
    params: Params
    time: float
    repeats: int | None = None
    replaces: int | None = None
    queued: bool = False
    asked: bool = False


class TrialEnded(_Event, frozen=True):
    """`params` are given where they differ from those proposed, `space` where it is news."""

    number: int
    outcome: Outcome
    seconds: float = 0.0
    value: float | None = None
    params: Params | None = None
    space: Space = {}
    metrics: dict[str, float] = {}
    attrs: dict[str, Any] = {}
    error: str | None = None
    commit: str | None = None
    intermediate: dict[int, float] = {}
    #: How often the run reported the metric.
    reports: int = 1


class Promoted(_Event, frozen=True):
    """The point found by this trial is now the best."""

    point: int
    conclusion: str = ""


class Withdrawn(_Event, frozen=True):
    """The best won before its noise had shown, and fresh runs do not bear it out."""

    restored: int
    conclusion: str


class Dismissed(_Event, frozen=True):
    point: int


class DriftChecked(_Event, frozen=True):
    """The baseline's latest runs either agree with its first ones, or replace them."""

    drifted: bool = False


class ModelAsked(_Event, frozen=True):
    """`reserved` dollars count as spent until an answer is recorded, so a crash hides no cost."""

    model: str
    purpose: str
    reserved: float | None


class ModelAnswered(_Event, frozen=True):
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    seconds: float
    error: str | None = None


class StepEnded(_Event, frozen=True):
    kind: Literal["edit", "steer", "nothing", "outage"]
    hypothesis: str = ""
    note: str = ""


class Stopped(_Event, frozen=True):
    reason: StopReason
    detail: str
    time: float


class Resumed(_Event, frozen=True):
    time: float
    holdout: str = ""


type Event = (
    Created
    | Reconfigured
    | LineOpened
    | ContractAmended
    | NodeAdded
    | NodeRepaired
    | NodeClosed
    | BushBegun
    | RetryDropped
    | Held
    | Applied
    | Approved
    | Declined
    | Noted
    | Enqueued
    | CarriedOver
    | Imported
    | Steered
    | Widened
    | TrialStarted
    | TrialEnded
    | Promoted
    | Withdrawn
    | Dismissed
    | DriftChecked
    | ModelAsked
    | ModelAnswered
    | StepEnded
    | Stopped
    | Resumed
)

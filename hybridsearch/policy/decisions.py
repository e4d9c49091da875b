"""What the policy is told, and what it can ask the loop to do."""

from dataclasses import dataclass

from hybridsearch import events as ev
from hybridsearch.events import Purpose, StopReason
from hybridsearch.policy.plateau import Patience
from hybridsearch.records import Bush, Node, Point, TrialRecord
from hybridsearch.space import Params


@dataclass(frozen=True)
class Rules:
    """The settings of one call. `max_trials` is a total for the study."""

    max_trials: int | None = None
    target: float | None = None
    patience: Patience = "auto"
    min_gain: float = 0.0
    slots: int = 1
    has_llm: bool = False
    can_edit: bool = False
    sabotage: bool = False


@dataclass(frozen=True)
class Run:
    """Start a trial. Without `params`, the optimiser chooses them and is the proposer."""

    node: Node
    purpose: Purpose
    params: Params | None = None
    proposer: str | None = None
    repeats: int | None = None
    replaces: TrialRecord | None = None
    queued: bool = False
    #: Without one, the trial gets a seed that no other has had.
    seed: int | None = None

    @classmethod
    def again(cls, point: Point, purpose: Purpose = "confirmation", seed: int | None = None) -> Run:
        proposer = point.runs[0].proposer
        return cls(point.node, purpose, point.params, proposer, point.number, seed=seed)


@dataclass(frozen=True)
class Consult:
    """Take the bush's next step: merge its next retry, or else ask the LLM."""

    bush: Bush


@dataclass(frozen=True)
class Repair:
    """Ask the LLM to mend a node whose last run failed."""

    node: Node


@dataclass(frozen=True)
class Stop:
    reason: StopReason
    detail: str


#: A verdict costs nothing: the loop only has to record it.
Verdict = (
    ev.Promoted
    | ev.Withdrawn
    | ev.Dismissed
    | ev.NodeClosed
    | ev.Held
    | ev.BushBegun
    | ev.Widened
    | ev.DriftChecked
)
type Decision = Verdict | Run | Consult | Repair | Stop

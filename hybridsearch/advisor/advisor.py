"""Prepares an LLM step from the state, has a model carry it out, and turns the answer into events.

`plan` and `events` run in the loop's thread. `check` and `carry_out` run beside it, and touch
no state but the record of model calls.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hybridsearch import events as ev
from hybridsearch import versions
from hybridsearch.advisor import briefing, dialogue, small_dialogue
from hybridsearch.advisor.agent import AgentDriver
from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.instructions import Instructions
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Agent, Chat, Model, Outage, Query
from hybridsearch.advisor.prompts import Brief
from hybridsearch.advisor.review import Review
from hybridsearch.advisor.steers import Steer
from hybridsearch.decisions import Consult, Repair
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.keys import redact
from hybridsearch.objectives.protocol import Objective
from hybridsearch.records import Node, Point
from hybridsearch.repo import Files, Repo
from hybridsearch.search import Search, derive_seed
from hybridsearch.state import State

#: The most editable code that goes into a prompt, in characters.
MAX_CODE = 400_000


@dataclass(frozen=True)
class Plan:
    step: Step
    #: The best point when the step began, and the node under repair, if any.
    base: Point
    broken: Node | None


class Advisor:
    def __init__(
        self,
        llm: Model | Agent,
        objective: Objective,
        repo: Callable[[], Repo],
        search: Search,
        journal: Journal,
        instructions: Instructions,
        *,
        max_cost: float | None,
        confine: bool,
    ) -> None:
        self._name, self._objective, self._repo = llm.name, objective, repo
        self._search, self._journal, self._instructions = search, journal, instructions
        self._meter = Meter(journal, llm.name, max_cost)
        instructions.check()
        self._model: Chat | AgentDriver
        if isinstance(llm, Agent):
            places = [str(path) for path in (journal.path.parent, objective.root) if path]
            self._model = AgentDriver(llm, objective, tuple(places) if confine else ())
        else:
            self._model = _connect(llm)
            self._check_size(self._model)
        if max_cost is not None and getattr(self._model, "price", None) is None:
            fix = (
                "Use n_trials or timeout" if isinstance(llm, Agent) else "Pass hs.Model(price=...)"
            )
            raise InvalidInput(
                f"max_cost cannot be enforced: {llm.name} has no known price. {fix}."
            )

    def _check_size(self, chat: Chat) -> None:
        objective = self._objective
        code = sum(len(text) for path, text in objective.files.items() if objective.may_edit(path))
        size, room = code + len(self._instructions.read()), dialogue.room(chat) or MAX_CODE
        # A small model writes each file out again, so the code has to fit twice.
        if size + (code if chat.small else 0) > room - 2000:
            raise InvalidInput(
                f"The editable code and the instructions have {size:,} characters, which is more "
                f"than {self._name} can work on. Make less of it editable, or use a larger model."
            )

    def cancel(self) -> None:
        with self._journal.lock:
            self._meter.cancelled.set()
        if isinstance(self._model, AgentDriver):
            self._model.runner.close()

    def check(self) -> str | None:
        """One tiny call, so that a wrong key or name stops the study before any trial runs."""
        if isinstance(self._model, AgentDriver):
            return None
        try:
            self._meter.ask(self._model, "check", Query([("user", "Reply with OK.")], 2))
        except Outage as error:
            if error.final:
                raise InvalidInput(redact(f"Cannot use the model {self._name}: {error}")) from None
            return redact(str(error))
        return None

    def plan(self, state: State, decision: Consult | Repair) -> Plan:
        objective, line = self._objective, state.line
        best, secrets = line.best, objective.has_secrets
        broken = decision.node if isinstance(decision, Repair) else None
        if broken:
            commit = broken.trials[-1].commit or broken.commit
            files = self._repo().texts(commit, broken.code.paths)
        else:
            files = versions.files_of(self._repo(), best) if objective.editable else {}
        failure = briefing.failure(broken.trials[-1], secrets=secrets) if broken else ""
        brief = Brief(
            briefing.goal(line),
            redact(self._instructions.read()),
            briefing.standing(line),
            objective.editable,
            objective.conventions,
            {path: text for path, text in files.items() if objective.may_edit(path)},
            {path: redact(text) for path, text in objective.context().items()},
            briefing.search_state(line, self._search.belief(state, best.node)),
            briefing.runs(line, secrets=secrets),
            briefing.history(line, secrets=secrets),
            stalled=isinstance(decision, Consult) and decision.stalled,
            hypothesis=broken.hypothesis if broken else "",
            failure=failure,
        )
        tried = {
            code.fingerprint
            for node in line.nodes
            if node.parent is best.node
            for code in (node.code, *node.earlier)
        }
        review = Review(objective, files, best.node.code.fingerprint, tried)
        seed = derive_seed(state.seed, "step", len(line.steps), len(state.trials))
        return Plan(Step(brief, review, best.node.space, len(line.steps), seed), best, broken)

    def carry_out(self, plan: Plan) -> Advice | Outage:
        try:
            if isinstance(self._model, AgentDriver):
                return self._model.step(self._meter, plan.step)
            converse = small_dialogue.converse if self._model.small else dialogue.converse
            return converse(self._model, self._meter, plan.step)
        except Outage as error:
            return error

    def events(self, state: State, plan: Plan, advice: Advice | Outage) -> Iterator[ev.Event]:
        change = None if isinstance(advice, Outage) else advice.change
        note = redact(str(advice) if isinstance(advice, Outage) else advice.note)
        hypothesis = "" if isinstance(advice, Outage) else redact(advice.hypothesis)
        if plan.broken and isinstance(change, dict):
            code = self._commit(plan, plan.broken.number, plan.broken.hypothesis, change)
            yield ev.NodeRepaired(plan.broken.number, code)
        elif plan.broken:
            error = plan.broken.trials[-1].cause[:200]
            yield ev.NodeClosed(
                plan.broken.number, f"Never ran to the end: {error} No repair: {note}"
            )
        elif isinstance(change, dict):
            code = self._commit(plan, len(state.nodes), hypothesis, change)
            yield ev.NodeAdded(plan.base.node.number, "llm", hypothesis, code)
            yield ev.StepEnded("edit")
        elif change:
            yield from self._steer(state, hypothesis, change)
        else:
            yield ev.StepEnded(
                "outage" if isinstance(advice, Outage) else "nothing", hypothesis, note
            )

    def _commit(self, plan: Plan, node: int, message: str, files: Files) -> ev.Code:
        repo, base = self._repo(), plan.base
        chosen = versions.changed_values(self._objective, plan.step.review.before, files)
        return versions.commit_version(
            self._objective,
            repo,
            node=node,
            base=base.commit,
            before=versions.files_of(repo, base),
            after=files,
            message=message,
            start=(plan.broken.code.start if plan.broken else {}) | chosen,
        )

    def _steer(self, state: State, hypothesis: str, steer: Steer) -> Iterator[ev.Event]:
        best, notes = state.line.best, []
        ran = [trial.params for trial in best.node.trials]
        for point in steer.points:
            params = best.params | point
            if params not in ran and self._search.allows(best.node, params):
                ran.append(params)
                notes.append(f"try {briefing.show_params(point)}")
                yield ev.Enqueued(point, "llm")
        if steer.focus != ev.Steered():
            notes += [f"{name} within {range_}" for name, range_ in steer.focus.within.items()]
            notes += [f"widen {name}" for name in steer.focus.widen]
            yield steer.focus
        if notes:
            yield ev.StepEnded("steer", hypothesis, "; ".join(notes))
        else:
            yield ev.StepEnded("nothing", hypothesis, "Those points have run, or are not feasible.")


def _connect(model: Model) -> Chat:
    if model.local:
        from hybridsearch.advisor.local import Local

        return Local(model)
    from hybridsearch.advisor.hosted import Hosted

    return Hosted(model)

"""Prepares an LLM step from the state, has a model carry it out, and turns the answer into events.

`plan` and `events` run in the loop's thread. `check` and `carry_out` run beside it, and touch
no state but the record of model calls.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from hybridsearch import events as ev
from hybridsearch import versions
from hybridsearch.advisor import briefing, claims, dialogue, prompts, retry, small_dialogue
from hybridsearch.advisor.agent import AgentDriver
from hybridsearch.advisor.censor import Censor
from hybridsearch.advisor.dialogue import Advice, Step
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.instructions import Instructions
from hybridsearch.advisor.memory import recall
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Agent, Chat, Model, Outage, Query
from hybridsearch.advisor.patching import patched
from hybridsearch.advisor.prompts import Brief
from hybridsearch.advisor.review import Review
from hybridsearch.advisor.small_parts import parts
from hybridsearch.advisor.steers import Steer
from hybridsearch.errors import InvalidInput
from hybridsearch.journal import Journal
from hybridsearch.keys import redact
from hybridsearch.objectives.protocol import Objective
from hybridsearch.policy import holds
from hybridsearch.policy.decisions import Consult, Repair
from hybridsearch.records import Bush, Node, Point
from hybridsearch.repo import Files, Repo
from hybridsearch.search import Search, derive_seed
from hybridsearch.state import State
lazy from hybridsearch.advisor.hosted import Hosted
lazy from hybridsearch.advisor.local import Local

#: The most editable code that goes into a prompt, in characters.
MAX_CODE = 400_000


@dataclass(frozen=True)
class Plan:
    step: Step
    #: The point that the edit starts from; the node under repair, or those that are retried.
    base: Point
    broken: Node | None
    sources: list[Node]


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
        hidden: Sequence[str] = (),
    ) -> None:
        self._name, self._objective, self._repo = llm.name, objective, repo
        self._search, self._journal, self._instructions = search, journal, instructions
        self._meter = Meter(journal, llm.name, max_cost)
        instructions.check()
        self._censor = Censor(objective)
        self._memory = recall(objective.root or Path.cwd(), hidden)
        self._model: Chat | AgentDriver
        if isinstance(llm, Agent):
            places = [str(path) for path in (journal.path.parent, objective.root) if path]
            self._model = AgentDriver(llm, objective, tuple(places) if confine else ())
        else:
            self._model = connect(llm)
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
        code = sum(
            len(parts(path, text)[0].code if chat.small else text)
            for path, text in objective.files.items()
            if objective.may_edit(path)
        )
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
        line, repo = state.line, self._repo
        broken, bush = (
            (decision.node, None) if isinstance(decision, Repair) else (None, decision.bush)
        )
        base = line.best_of(bush.parent) if bush else broken and broken.base
        assert base
        if broken:
            files = repo().texts(broken.trials[-1].commit or broken.commit, broken.code.paths)
        else:
            files = versions.files_of(repo(), base) if self._objective.editable else {}
        sources = [state.nodes[n] for n in bush.retries[0]] if bush and bush.retries else []
        # A retry may be the same edit again, for the sake of a retune.
        children = [node for node in line.nodes if node.parent is base.node and not sources]
        tried = {code.fingerprint for node in children for code in (node.code, *node.earlier)}
        # A repair's diff is from the broken code, and is like no edit of the parent.
        review = Review(
            self._objective, files, base.node.code.fingerprint, tried,
            [node.diff for node in children[-30:] if bush],
            [node.diff for node in bush.nodes] if bush else (),
        )  # fmt: skip
        seed = derive_seed(state.seed, "step", len(line.steps), state.draws)
        brief = self._brief(state, base, files, bush, broken)
        return Plan(
            Step(brief, review, base.node.space, len(line.steps), seed), base, broken, sources
        )

    def _brief(
        self, state: State, base: Point, files: Files, bush: Bush | None, broken: Node | None
    ) -> Brief:
        objective, line, cause = self._objective, state.line, self._censor.cause
        # Only the best node is tuned, so only it can be steered.
        tuning = base.node is line.best.node
        return Brief(
            briefing.goal(line),
            redact(self._instructions.read()),
            briefing.standing(line, base),
            objective.editable,
            objective.conventions,
            {path: text for path, text in files.items() if objective.may_edit(path)},
            {path: redact(text) for path, text in objective.context().items()},
            briefing.search_state(line, self._search.belief(state, base.node) if tuning else None),
            briefing.runs(line, cause) if tuning else [],
            briefing.history(line, cause),
            line.metric,
            line.direction == "maximize",
            briefing.contradicted(line),
            self._memory,
            prompts.ANGLES[len(line.steps) % len(prompts.ANGLES)],
            [briefing.one_line(node.hypothesis, 200) for node in bush.nodes] if bush else [],
            stalled=bool(bush and bush.stalled),
            hypothesis=broken.hypothesis if broken else "",
            failure=self._censor(broken.trials[-1]) if broken else "",
        )

    def carry_out(self, plan: Plan) -> Advice | Outage:
        if plan.sources:
            review, hypothesis = plan.step.review, retry.hypothesis(plan.sources)
            try:
                return Advice(
                    hypothesis, review(retry.merged(self._repo(), review.before, plan.sources))
                )
            except Unusable as error:
                return Advice(hypothesis, None, str(error))
        try:
            if isinstance(self._model, AgentDriver):
                return self._model.step(self._meter, plan.step)
            if isinstance(self._objective, dialogue.Conversant):
                return self._objective.converse(self._model, self._meter, plan.step)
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
            assert isinstance(advice, Advice)
            yield self._node(state, plan, hypothesis, change, redact(advice.doubt))
            if not plan.sources:
                yield ev.StepEnded("edit")
        elif plan.sources:
            yield ev.RetryDropped(note)
        elif change:
            yield from self._steer(state, hypothesis, change)
        else:
            yield ev.StepEnded(
                "outage" if isinstance(advice, Outage) else "nothing", hypothesis, note
            )

    def _node(
        self, state: State, plan: Plan, hypothesis: str, files: Files, doubt: str
    ) -> ev.NodeAdded:
        line, base = state.line, plan.base
        values = base.runs[-1].metrics | {line.metric: base.value}
        hypothesis, claim = claims.read(hypothesis, line, values)
        code = self._commit(plan, len(state.nodes), hypothesis, files)
        doubt = doubt or claims.mismatch(hypothesis, code.diff, list(values))
        sources = tuple(node.number for node in plan.sources)
        return ev.NodeAdded(base.node.number, "llm", hypothesis, code, claim, sources, doubt)

    def _commit(self, plan: Plan, node: int, message: str, files: Files) -> ev.Code:
        repo, base = self._repo(), plan.base
        before = versions.files_of(repo, base)
        chosen = versions.changed_values(self._objective, plan.step.review.before, files)
        code = versions.commit_version(
            self._objective,
            repo,
            node=node,
            base=base.commit,
            before=before,
            after=files,
            message=message,
            start=(plan.broken.code.start if plan.broken else retry.start(plan.sources)) | chosen,
        )
        program = "\n".join([*before.values(), *plan.step.brief.context.values()])
        terms = base.node.line.contract
        patches = patched(before, files, (term[5:] for term in terms if term.startswith("file ")))
        return structs.replace(code, timed=holds.runs_for_a_fixed_time(program), patches=patches)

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


def connect(model: Model) -> Chat:
    if model.local:
        return Local(model)
    return Hosted(model)

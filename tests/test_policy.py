"""The policy's invariants, over random histories with parallel completions."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybridsearch as hs
from hybridsearch import events as ev
from hybridsearch import optimizers, policy, trial_events
from hybridsearch.limits import parse_limits
from hybridsearch.objectives.protocol import Result
from hybridsearch.policy import headroom
from hybridsearch.policy.decisions import Consult, Repair, Rules, Run, Stop
from hybridsearch.search import Search
from hybridsearch.state import State

SPACES = [{}, {"x": hs.Float(0, 1)}, {"x": hs.Float(0, 2), "k": hs.Choice(["a", "b"])}]


def complete(state, trial, rng, sd):
    node = state.nodes[trial.node]
    proposal = trial_events.proposal(trial)
    params = {name: proposal.value(name, range_) for name, range_ in node.space.items()}
    value = params.get("x", 0) + random.Random(node.number).gauss(0, 0.3) + rng.gauss(0, sd)
    status = (
        rng.choice(["measured"] * 8 + ["failed", "interrupted"]) if state.measured else "measured"
    )
    limits = parse_limits(state.line.contract.get("limits"))
    # A rare spike lets wins through that are withdrawn later.
    metrics = {"ms": rng.choice([0] * 9 + [state.measured * 9])} if limits else {}
    result = Result(status, value, "failed", params, metrics=metrics)
    return trial_events.ending(state, trial, result, 0.0, limits)


def advice(state, decision, rng):
    code = ev.Code("", "", diff=rng.choice(["+x", "+x", "+exit()"]), space=rng.choice(SPACES))
    if isinstance(decision, Repair):
        return [ev.NodeRepaired(decision.node.number, code)]
    bush = decision.bush
    if bush.retries:
        again = ev.NodeAdded(bush.parent.number, "llm", "", code, sources=bush.retries[0])
        return [rng.choice([again, again, ev.RetryDropped("")])]
    edit = [ev.NodeAdded(bush.parent.number, "llm", "", code), ev.StepEnded("edit")]
    steer = [ev.Enqueued({"x": 0.3}, "llm"), ev.StepEnded("steer")]
    return rng.choice([edit, edit, edit, edit, steer, [ev.StepEnded("outage")]])


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0, 0.1]), st.sampled_from(SPACES))
@pytest.mark.parametrize("contract", [{}, {"limits": "ms <= 5"}])
def test_a_study_drains_within_its_budget(contract, seed, slots, sd, space):
    rng, search = random.Random(seed), Search("random", optimizers.factory("random"))
    rules = Rules(max_trials=80, slots=slots, has_llm=True, can_edit=True)
    state, thought = State(ev.Created(1, "minimize", "random", seed)), None
    state.apply(ev.LineOpened(contract, "minimize", "value"))
    state.apply(ev.NodeAdded(None, "user", "", ev.Code("", "", space=space)))
    for _ in range(2000):
        decision = policy.decide(state, rules, thinking=bool(thought))
        assert decision == policy.decide(state, rules, thinking=bool(thought))
        assert len(state.running) <= slots
        assert state.spent + len(state.running) <= 80
        if isinstance(decision, Stop):
            break
        if isinstance(decision, Run):
            events = [trial_events.starting(state, search, decision)]
        elif isinstance(decision, Consult | Repair):
            events, thought = [], advice(state, decision, rng)
        elif decision:
            events = [decision]
        else:
            # Waiting for nothing would hang the loop, and `choice` then raises.
            finished = rng.choice([*state.running.values(), *[None] * bool(thought)])
            events = [complete(state, finished, rng, sd)] if finished else thought
            thought = thought if finished else None
        for event in events:
            state.apply(event)
    assert isinstance(decision, Stop)
    assert not state.running
    assert not thought
    assert not headroom.forfeited(state.line)
    for node in state.nodes[1:]:
        assert len(node.earlier) <= 2
        assert not node.promoted or any(p.fresh for _, p in state.line.wins if p.node is node)


def test_an_idle_edit_does_not_win_with_parameters_that_its_parent_could_not_confirm():
    """The old code's gain at these parameters is real, and the edit adds nothing to it."""
    credited = 0
    for seed in range(60):
        rng, search = random.Random(seed), Search("random", optimizers.factory("random"))
        state, space = State(ev.Created(1, "minimize", "random", seed)), SPACES[1]
        state.apply(ev.LineOpened({}, "minimize", "value"))
        state.apply(ev.NodeAdded(None, "user", "", ev.Code("", "", space=space)))
        rules = Rules(max_trials=40, patience=None)
        while not isinstance(decision := policy.decide(state, rules), Stop):
            if state.spent == 3 and len(state.nodes) == 1:
                code = ev.Code("", "", space=space, start={"x": 0.0})
                state.apply(ev.NodeAdded(0, "llm", "", code))
            elif isinstance(decision, Run):
                state.apply(trial_events.starting(state, search, decision))
                trial = state.trials[-1]
                x = trial.params.get("x", 0.5)
                value = (
                    -2.5 * (x == 0)
                    + random.Random(f"{trial.seed} {x}").gauss()
                    + rng.gauss(0, 0.05)
                )
                result = Result("measured", value, params={"x": x})
                state.apply(trial_events.ending(state, trial, result, 0.0))
            else:
                state.apply(decision)
        credited += state.nodes[1].promoted
    assert credited <= 1

"""How many trials may run at once: as many as there are slots now, and as the metric can bear."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

from hybridsearch import events as ev
from hybridsearch.crowding import Crowding, Work
from hybridsearch.keys import redact
from hybridsearch.policy.decisions import Rules
from hybridsearch.state import State
lazy from hybridsearch.objectives.cluster_pool import Pool

Record = Callable[[ev.Event], None]


class Capacity:
    def __init__(self, rules: Rules, pool: Pool | None, *, devices: bool) -> None:
        """A cluster's `pool` has the slots, and `rules` then gives the most of them to use."""
        self._rules, self._pool, self._warned = rules, pool, False
        apart = "on a cluster" if pool else "on devices" if devices else None
        self._crowding = Crowding(apart, sabotaged=rules.sabotage)
        self._slots = rules.slots

    def rules(self, state: State, record: Record) -> Rules:
        rules, pool, crowding = self._rules, self._pool, self._crowding
        if rules.slots == 1 and not pool:
            return rules
        wanted = max(min(rules.slots, pool.slots), 1) if pool else rules.slots
        while pool and pool.slots and pool.remarks:
            _note(state, record, pool.remarks.pop(0))
        terms, remark = crowding.finding(state, crowding.slots(state, wanted))
        learn(state, record, terms)
        _note(state, record, remark)
        self._slots = crowding.slots(state, wanted)
        return replace(rules, slots=self._slots)

    def admit(self, state: State, wish: Work) -> Work | None:
        """What to start for the policy's wish, or None to wait."""
        if self._pool and not self._pool.slots:
            if self._pool.deserted and not self._warned:
                warnings.warn("The cluster has no worker. The study waits for one.", stacklevel=1)
                self._warned = True
            return None
        room = (self._rules.max_trials or math.inf) - state.spent - len(state.running)
        return self._crowding.instead(state, wish, self._slots, room)

    def close(self, state: State, record: Record) -> None:
        _note(state, record, self._crowding.doubt(state))


def learn(state: State, record: Record, terms: Mapping[str, str]) -> None:
    """Add to the contract what runs have brought to light."""
    known = state.line.contract
    if new := {name: value for name, value in terms.items() if known.get(name) != value}:
        record(ev.ContractAmended(new))


def _note(state: State, record: Record, text: str | None) -> None:
    if text and text not in state.line.notes:
        record(ev.Noted(redact(text)))
        warnings.warn(text, stacklevel=1)

"""The other ways to spend the evaluations. Each yields its best program after every evaluation.

They all evaluate on one fixed seed unless told otherwise, which pairs every comparison for free.
"""

import math
import random
import statistics
from collections.abc import Generator, Iterator, Sequence
from itertools import count, islice, takewhile

from benchmarks.hybrid.lab import Lab
from benchmarks.hybrid.pool import Ideas
from hybridsearch import optimizers
from hybridsearch.objectives.slots import rewrite
from hybridsearch.objectives.tune_comments import tuned_slots
from hybridsearch.optimizers.protocol import Observation, Request
from hybridsearch.search import derive_seed
from hybridsearch.space import Params


def with_values(program: str, params: Params) -> str:
    slots = [slot for slot in tuned_slots("program.py", program) if slot.name in params]
    return rewrite(program, slots, lambda slot, old: slot.spell(params[slot.name], old))


class Nudges:
    """Moves one number as a careful person would.

    A move that helped is made again, and one that did not is reversed. Numbers take turns, the
    one that has been left alone longest first, and steps shrink once both ways have failed.
    """

    def __init__(self, seed: int, step: float) -> None:
        self._rng, self._first_step = random.Random(seed), step
        self._steps: dict[str, float] = {}
        self._turns: list[str] = []
        self._may_reverse = True

    def propose(self, program: str) -> str:
        slots = {slot.name: slot for slot in tuned_slots("program.py", program)}
        new = self._rng.sample(list(slots), len(slots))
        self._turns = [n for n in self._turns if n in slots]
        self._turns += [n for n in new if n not in self._turns]
        slot = slots[self._turns[0]]
        step = self._steps.setdefault(slot.name, self._rng.choice([-1, 1]) * self._first_step)
        here = slot.range.to_unit(slot.present)
        # A small step can round to the same whole number, and a bound blocks one way.
        for stretch in (sign * 1.3**power for sign in (1, -1) for power in range(60)):
            value = slot.range.from_unit(min(max(here + step * stretch, 0.0), 1.0))
            if not math.isclose(value, slot.present):  # type: ignore[arg-type]
                break
        self._steps[slot.name] = step * stretch
        return with_values(program, {slot.name: value})

    def tell(self, kept: bool) -> None:
        name = self._turns[0]
        if kept:
            self._may_reverse = False
        elif self._may_reverse:
            self._steps[name] *= -1
            self._may_reverse = False
        else:
            self._steps[name] *= 0.6
            self._turns.append(self._turns.pop(0))
            self._may_reverse = True


class Keeper:
    """Keeps whatever scores better than the best so far.

    With `free_seeds`, a score is the mean over them, and yet counts as one evaluation.
    """

    def __init__(
        self, lab: Lab, seed: int, *, fresh_seeds: bool = False, free_seeds: Sequence[int] = ()
    ) -> None:
        self._free = free_seeds
        self._lab, self._seed, self._fresh, self._runs = lab, seed, fresh_seeds, count()
        self.ideas = Ideas(lab.pool, seed)
        self.best, self.loss = lab.pool.program, math.inf

    def run(self, program: str) -> Generator[str, None, float | None]:
        seeds = self._free or [derive_seed(self._seed, self._fresh * next(self._runs))]
        runs = (self._lab.run(program, seed) for seed in seeds)
        losses = [float(run) for run in takewhile(lambda run: not isinstance(run, str), runs)]
        loss = statistics.fmean(losses) if len(losses) == len(seeds) else None
        if loss is not None and loss < self.loss:
            self.best, self.loss = program, loss
        yield self.best
        return loss

    def edit(self) -> Generator[str, None, tuple[str, float] | None]:
        """Try the next edit, and repair it if it breaks. Returns it with its loss if it ran."""
        if not (drawn := self.ideas.draw(self.best)):
            return None
        program = drawn[1]
        loss = yield from self.run(program)
        if loss is None and (repaired := self._lab.pool.repair(program)):
            program = repaired
            loss = yield from self.run(program)
        return None if loss is None else (program, loss)

    def tune(self, program: str, loss: float, optimizer: str) -> Iterator[str]:
        """An endless tuning run that knows only this program's loss."""
        slots = tuned_slots("program.py", program)
        start = {slot.name: slot.present for slot in slots}
        seed = derive_seed(self._seed, program)
        tuner = optimizers.factory(optimizer)({s.name: s.range for s in slots}, start, seed)
        tuner.tell(Observation(start, loss))
        for number in count():
            request = Request(derive_seed(seed, number))
            params = tuner.ask(request)
            result = yield from self.run(with_values(program, params))
            tuner.tell(Observation(params, result, request.seed))


def keep_or_revert(
    lab: Lab,
    seed: int,
    *,
    edits: int,
    step: float = 0.2,
    fresh_seeds: bool = False,
    free_seeds: Sequence[int] = (),
) -> Iterator[str]:
    """`edits` edits for each nudge while the pool has new ones, and one for one after that."""
    keeper = Keeper(lab, seed, fresh_seeds=fresh_seeds, free_seeds=free_seeds)
    nudges = Nudges(seed, step)
    yield from keeper.run(keeper.best)
    while True:
        for _ in range(edits if keeper.ideas.first_pass else 1):
            yield from keeper.edit()
        nudged = nudges.propose(keeper.best)
        before = keeper.loss
        yield from keeper.run(nudged)
        nudges.tell(keeper.loss < before)


def tuning_alone(lab: Lab, seed: int, *, optimizer: str) -> Iterator[str]:
    keeper = Keeper(lab, seed)
    yield from keeper.run(keeper.best)
    yield from keeper.tune(keeper.best, keeper.loss, optimizer)


def edits_then_tuning(lab: Lab, seed: int, *, optimizer: str) -> Iterator[str]:
    keeper = Keeper(lab, seed)
    yield from keeper.run(keeper.best)
    while keeper.ideas.first_pass:
        yield from keeper.edit()
    yield from keeper.tune(keeper.best, keeper.loss, optimizer)


def tuning_each_edit(lab: Lab, seed: int, *, trials: int, optimizer: str = "auto") -> Iterator[str]:
    """Each edit gets a tuning run of its own, which starts at the best values so far."""
    keeper = Keeper(lab, seed)
    yield from keeper.run(keeper.best)
    while keeper.ideas.first_pass:
        if edited := (yield from keeper.edit()):
            yield from islice(keeper.tune(*edited, optimizer), trials)
    yield from keeper.tune(keeper.best, keeper.loss, optimizer)

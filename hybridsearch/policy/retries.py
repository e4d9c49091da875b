"""Which discarded edits deserve another run: on a new parent, or two together."""

import itertools

from hybridsearch.evidence import noise
from hybridsearch.policy import tuning
from hybridsearch.records import Line, Node

Sources = tuple[int, ...]

#: How often an edit that has never been ahead is tried again.
MAX_RETRIES = 2


def fruitless(line: Line) -> int:
    """How many of the latest bushes had no winner, one that is under way included."""
    return sum(1 for _ in itertools.takewhile(lambda bush: not bush.won, reversed(line.bushes)))


def failing(line: Line) -> bool:
    """Whether new ideas have run dry, or keep losing."""
    return line.empty_steps_in_a_row > 0 or fruitless(line) > 4


def waits(node: Node) -> bool:
    """An edit that drops parameters meets a new winner only once that has had its tuning."""
    line, best = node.line, node.line.best.node
    rival = best is not node.parent and node.author == "llm" and not node.approved
    stalled = line.widened_at is not None and line.widened_at[0] >= line.wins[-1][0]
    return rival and node.drops_parameters and not (stalled or tuning.has_had(best, rounds=2))


def outdated(node: Node) -> bool:
    """An edit of code that the user has changed since. It can win only merged with that change."""
    return node.author == "llm" and node.line.best.node.users_own not in node.lineage


def behind_the_user(node: Node) -> bool:
    """An approved edit waits for the verdict on a change of the user's, which it would displace."""
    return node.author == "llm" and any(other.author == "user" for other in node.line.open)


def _discarded(line: Line) -> list[Node]:
    """The closest to its parent first. Winners count once another branch has overtaken them."""
    kept = set(line.best.node.lineage)
    nodes = [
        node
        for node in line.nodes[-200:]
        if node.author == "llm" and node.frozen and node.conclusion
        if not (node in kept or node.superseded or node.declined)
        if node.promoted or len(node.sources) < 2
    ]
    return sorted(nodes, key=lambda node: node.points[0].first_loss - node.parent_loss)


def _retries(node: Node) -> int:
    return 1 + _retries(node.sources[0]) if node.sources else 0


def _elsewhere(line: Line) -> list[Node]:
    """Those that have not run on the best node, or not with other parameters."""
    best = line.best.node
    return [
        node
        for node in _discarded(line)
        if node.parent is not best or node.near_miss or node.result == "ahead"
        if (best.number, (node.number,)) not in line.retried and not waits(node)
    ]


def outrun(line: Line) -> list[Sources]:
    """Edits that were ahead of their parent, and lost only to a better point."""
    return [(node.number,) for node in _elsewhere(line) if node.result == "ahead" or node.promoted]


def _hopeful(node: Node) -> bool:
    """Whether a near miss is more than an idle edit that had an unlucky run."""
    moved = node.points[0].first_loss - node.parent_loss > 5 * noise(node.line.best.node).sd
    return node.near_miss and (moved or node.touches_parameters)


def long_shots(line: Line) -> list[Sources]:
    """Edits that may work on the new best, and one pair that may work only together."""
    best = line.best.node
    nodes = sorted(
        _elsewhere(line), key=lambda node: (_retries(node), not _hopeful(node), not node.near_miss)
    )
    again: list[Sources] = [(n.number,) for n in nodes if _retries(n) < MAX_RETRIES]
    # Neither gains alone, so both are needed. Else an idle edit could ride in on a small gain.
    here = [n for n in _discarded(line) if n.parent is best and n.result in ("tied", "behind")]
    pair = tuple(sorted(node.number for node in here[:2]))
    combined = any(parent == best.number and len(s) > 1 for parent, s in line.retried)
    return again + [pair] * (len(pair) == 2 and not combined)

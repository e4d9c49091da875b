"""Following a study that another process runs."""

import time
from collections.abc import Iterator

from hybridsearch.journal import Journal
from hybridsearch.state import State


def changes(journal: Journal, pause: float, deadline: float | None = None) -> Iterator[State]:
    """The state, now and after each change. It waits for a study that does not exist yet."""
    seen = None
    while True:
        began = time.process_time()
        size = journal.path.stat().st_size if journal.exists else None
        if size != seen:
            seen = size
            yield journal.state
        # The trials may share this machine, and their metric may be a timing.
        rest = max(pause, 20 * (time.process_time() - began))
        if deadline is not None and (rest := min(rest, deadline - time.monotonic())) <= 0:
            return
        time.sleep(rest)

"""The `hybridsearch` command."""

import io
import signal
import sys
from collections.abc import Sequence

from hybridsearch.cli.parser import parse
from hybridsearch.errors import HybridSearchError
from hybridsearch.text import inert


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # A scheduler's SIGTERM should end a run as cleanly as Ctrl-C does.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.action(arguments)
    except BrokenPipeError:
        sys.stderr.close()
    except (HybridSearchError, OSError) as error:
        print(f"hybridsearch: {inert(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"Interrupted.{arguments.after_interrupt}", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0

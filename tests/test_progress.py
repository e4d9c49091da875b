"""The display on a terminal and in a log."""

import contextlib
import os
import pty
import subprocess
import sys

from hybridsearch import events as ev
from hybridsearch.report.progress import Progress
from tests.story import HOSTILE, night


def test_a_terminal_gets_a_status_line_and_its_cursor_back():
    code = "import hybridsearch as hs; hs.Study(optimizer='random').optimize(lambda t: 7.0, 3)"
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen([sys.executable, "-c", code], stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert run.returncode == 0
    during, _, after = shown.partition(b"\x1b[?25h")
    assert b"0/3 trials" in during
    assert b"Baseline  7" in after


def test_news_is_shown_as_text(tmp_path, capsys):
    state, display = night(tmp_path / "s").study._state, Progress(None, None, None)
    for event in (ev.Held(11, HOSTILE), ev.Approved(4), ev.Noted(HOSTILE)):
        display.event(state, event)
    held, approved, noted = capsys.readouterr().err.splitlines()
    assert held.startswith("Node 4 is held")
    assert approved == "Node 4 is approved."
    assert "\\x1b[2J\\u202e" in noted

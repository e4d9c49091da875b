"""A shell script to optimise, and a scripted model on loopback that edits it."""

import json
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import hybridsearch as hs

#: The output that each call is billed for.
TOKENS = 8000

_MODEL = "X=900  # tune: 1..1000\nY=100  # tune: 1..1000\nOFFSET={}\n"
_SCORE = "echo loss: $(( (X - 300) * (X - 300) + (Y - 600) * (Y - 600) + OFFSET ))\n"


class Row(NamedTuple):
    measure: str
    value: str
    #: None where nothing is required.
    met: bool | None = None


def script(root: Path, work: str = "", **options: Any) -> hs.Script:
    """`work` is shell code that runs before the score is printed."""
    root.mkdir(exist_ok=True)
    (root / "model.sh").write_text(_MODEL.format(10**6))
    (root / "score.sh").write_text(f"set -e\n. ./model.sh\n{work}\n{_SCORE}")
    return hs.Script("sh score.sh", root=root, metric="loss", editable="model.sh", **options)


@dataclass
class Model:
    url: str = ""
    calls: int = 0


@contextmanager
def scripted_model(seconds: float) -> Iterator[Model]:
    """Every answer is an edit: most are better, some are worse, and one in five does not run."""
    model, rng = Model(), random.Random(0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["Content-Length"]))
            model.calls += 1
            time.sleep(0 if b"Reply with OK" in request else seconds)
            offset = 10**6 - 100 * model.calls + rng.randrange(1500)
            code = _MODEL.format(offset) + "no-such-command\n" * (rng.random() < 0.2)
            text = f"Yes. An offset of {offset} is lower.\n\nmodel.sh\n```\n{code}```"
            choice = {"index": 0, "message": {"role": "assistant", "content": text}}
            usage = {"prompt_tokens": 1, "completion_tokens": TOKENS, "total_tokens": TOKENS + 1}
            reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
            more = {"choices": [choice | {"finish_reason": "stop"}], "usage": usage}
            with suppress(ConnectionError):  # The study may have been killed meanwhile.
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply | more).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()

"""A loopback server that plays the model, and runs evaluations so that no run pays for imports."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


def code_after(heading: str, prompt: str) -> str:
    """The first fenced program that follows a heading."""
    return str(re.findall(rf"{heading}.*?```python\n(.*?)\n+```", prompt, re.DOTALL)[0]) + "\n"


@contextmanager
def serving(
    answer: Callable[[list[str]], str], evaluate: Callable[[str, int], float | str]
) -> Iterator[int]:
    """Yields the port. An error in either function is raised here, so that no result hides it."""
    errors: list[Exception] = []

    def respond(path: str, body: Any) -> object:
        if path == "/evaluate":
            return evaluate(body["program"], body["seed"])
        message = {"role": "assistant", "content": answer([m["content"] for m in body["messages"]])}
        return {
            "id": "1", "object": "chat.completion", "created": 1, "model": "pool",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }  # fmt: skip

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                reply = json.dumps(respond(self.path, body)).encode()
            except Exception as error:
                errors.append(error)
                raise
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            if errors:
                raise errors[0]

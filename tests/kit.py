"""A small project, and scripted models that speak the providers' protocols on loopback."""

import json
import shlex
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
from hypothesis import strategies as st

import hybridsearch as hs

#: Drawn directly, since a filter would discard most texts.
PRINTABLE = st.characters(exclude_categories=["C", "Z"], include_characters=" ")
PYTHON = f"{shlex.quote(sys.executable)} -S"

MODEL = """\
X = 4.0  # tune: -5..5


def loss():
    return (X - 1) ** 2 + 10
"""
SCORER = """\
from model import loss

print(f"METRIC loss={loss()}")
"""


def edit(old, new, path="model.py"):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


RETURN = "    return (X - 1) ** 2 + 10"
GOOD = edit(RETURN, "    return (X - 1) ** 2 + 5")


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-C", str(folder), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    def __init__(self, root):
        self.root = root
        self.write({"model.py": MODEL, "score.py": SCORER})

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def script(self, command=f"{PYTHON} score.py", **options):
        defaults = {"root": self.root, "metric": "loss", "editable": ["model.py"]}
        return hs.Script(command, **defaults | options)

    def contents(self):
        return {p: p.read_bytes() for p in self.root.rglob("*") if p.is_file()}


class JsonHandler(BaseHTTPRequestHandler):
    def send_json(self, status, payload):
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server:
    """Gives `replies` in turn, whenever it is asked for a change. A number is an HTTP status."""

    def __init__(self):
        self.replies, self.requests, self.headers = [], [], []
        self.hypothesis = "A smaller constant lowers the loss."
        self.match = "Yes."
        self.usage = (100, 20)
        self.status = None
        self.finish = "stop"
        server = self

        class Handler(JsonHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.requests.append(body)
                server.headers.append(dict(self.headers))
                reply = server.status or server.answer(json.dumps(body))
                failed = isinstance(reply, int)
                payload = {"error": {"message": "no"}} if failed else server.wrap(self.path, reply)
                self.send_json(reply if failed else 200, payload)

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def answer(self, request):
        if "Reply with OK" in request:
            return "OK"
        if "Begin with yes or no" in request:
            return self.match
        if "carry out that hypothesis" not in request and "Repair the edit" not in request:
            return self.hypothesis
        reply = self.replies.pop(0) if self.replies else "I have no more ideas."
        return reply() if callable(reply) else reply

    def wrap(self, path, text):
        into, out = self.usage
        if "/messages" in path:
            return {
                "id": "1", "type": "message", "role": "assistant", "model": "scripted",
                "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
                "usage": {"input_tokens": into, "output_tokens": out},
            }  # fmt: skip
        if "generateContent" in path:
            content = {"role": "model", "parts": [{"text": text}]}
            return {
                "candidates": [{"content": content, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": into, "candidatesTokenCount": out},
            }
        if "/responses" in path:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            message = {"type": "message", "id": "1", "role": "assistant", "content": content}
            return {
                "id": "1", "object": "response", "created_at": 1, "model": "scripted",
                "status": "completed", "output": [message | {"status": "completed"}],
                "usage": {"input_tokens": into, "output_tokens": out, "total_tokens": into + out},
            }  # fmt: skip
        message = {"role": "assistant", "content": text}
        return {
            "id": "1", "object": "chat.completion", "created": 1, "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": self.finish}],
            "usage": {"prompt_tokens": into, "completion_tokens": out, "total_tokens": into + out},
        }  # fmt: skip

    def model(self, *replies, **options):
        self.replies += replies
        return hs.Model("scripted", base_url=self.url + "/v1", **options)

    @property
    def prompts(self):
        return ["\n".join(m["content"] for m in request["messages"]) for request in self.requests]

    @property
    def repairs(self):
        return [prompt for prompt in self.prompts if "Repair the edit" in prompt]

    @property
    def questions(self):
        """The prompts that ask for a hypothesis."""
        return [prompt for prompt in self.prompts if prompt.endswith("Write no code yet.")]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

"""Texts whose target is known, a decision model that looks for words, and TypeSafe on loopback."""

import json
import random
import re
import threading
from http.server import ThreadingHTTPServer

import pandas as pd

from hybridsearch.features import Question
from tests.kit import JsonHandler

WORTH = {"red": 3.0, "round": -2.0, "sweet": 1.5, "old": 0.0}


def fruit(rows=90, seed=0):
    """Each text has a name of its own, and shares its basket with two others."""
    rng = random.Random(seed)
    words = [[word for word in WORTH if rng.random() < 0.5] for _ in range(rows)]
    return pd.DataFrame(
        {
            "text": [" ".join([f"fruit{seed}x{i}", *own]) for i, own in enumerate(words)],
            "price": [sum(map(WORTH.get, own)) + rng.gauss(0, 0.1) for own in words],
            "basket": [f"b{i // 3}" for i in range(rows)],
        }
    )


def says(word):
    return Question(f"It is {word}.")


def chance(text, statement):
    return 0.9 if re.findall(r"\w+", statement)[-1] in text.split() else 0.1


def shares(text, statements):
    chances = [chance(text, statement) for statement in statements]
    return [each / sum(chances) for each in chances]


class Words:
    """Yes, where the text holds the statement's last word."""

    def __init__(self, release="1", breaks_at=None):
        self.release, self.breaks_at, self.asked = release, breaks_at, []

    def version(self):
        return f"words {self.release}"

    def answer(self, texts, questions):
        for question in questions:
            for text in texts:
                if len(self.asked) == self.breaks_at:
                    raise KeyboardInterrupt
                self.asked.append((text, question))
                yes = chance(text, question.text)
                many = shares(text, question.statements)
                yield [(text, question, many if question.options else [yes, 1 - yes])]


class TypeSafeServer(ThreadingHTTPServer):
    """`refuses` maps a text to the statuses that it gets before it is answered."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key, self.released = "a-key-of-some-length", "2026-01-01"
        self.answered, self.refuses = [], {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    request_queue_size = 32


class _Handler(JsonHandler):
    def do_GET(self):
        assert self.path == "/v1/models"
        model = {"name": "jev-latest", "description": "", "release_date": self.server.released}
        self._send(200, {"models": [model]})

    def do_POST(self):
        assert self.path == "/v1/systemone"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if statuses := self.server.refuses.get(body["state"]):
            return self._send(statuses.pop(0), {"detail": "not now"})
        self.server.answered.append(body)
        answers = {name: _answer(body["state"], q) for name, q in body["questions"].items()}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return self._send(200, {"model": body["model"], "answers": answers, "usage": usage})

    def _send(self, status, payload):
        if (given := self.headers["Authorization"]) != f"Bearer {self.server.key}":
            status, payload = 401, {"detail": f"unknown key {given}"}
        self.send_json(status, payload)


def _answer(text, question):
    kind, options = question["type"], list(question.get("criteria", ()))
    if kind == "noul":
        return {"type": kind, "noul": chance(text, question["instructions"])}
    keys = options if kind == "choice" else list(map(str, range(len(options))))
    # Backwards, since the order of an object's keys means nothing.
    probabilities = dict(reversed(list(zip(keys, shares(text, options), strict=True))))
    answer = {"type": kind, "confidence": 0.5, "probabilities": probabilities}
    if kind == "choice":
        return answer | {"choice": max(probabilities, key=probabilities.get)}
    return answer | {"score": 0.5, "legend": dict(zip(keys, options, strict=True))}

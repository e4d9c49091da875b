"""Has the benchmark's server score a program: a study's script, and OpenEvolve's evaluator."""

import json
import os
import socket
import sys


def score(path: str, seed: int) -> float | str:
    with open(path) as file:  # noqa: PTH123 - Importing pathlib or urllib would double a run's cost.
        body = json.dumps({"program": file.read(), "seed": seed})
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as server:
        request = f"POST /evaluate HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        server.sendall(request.encode())
        result: float | str = json.loads(server.makefile().read().partition("\n\n")[2])
    return result


def evaluate(path: str) -> dict[str, float]:
    """OpenEvolve maximises, weights parents by their scores, and gives a failure 0."""
    loss = score(path, int(os.environ["SEED"]))
    return {"combined_score": 0.0 if isinstance(loss, str) else 1 / loss}


if __name__ == "__main__":
    result = score("program.py", int(os.environ["HYBRIDSEARCH_SEED"]))
    if isinstance(result, str):
        sys.exit(result)
    print(f"METRIC loss={result}")

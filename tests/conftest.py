import os

# The matrices are tiny, and the tests run side by side.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import hybridsearch as hs  # noqa: E402
from tests.kit import Project, Server  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture
def open_study(tmp_path):
    def make(name="study", **options):
        return hs.Study(tmp_path / name, **{"optimizer": "random"} | options)

    return make


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my projéct")


@pytest.fixture
def server():
    with Server() as running:
        yield running

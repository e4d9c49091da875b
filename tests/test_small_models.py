"""What is done for a small model, which the real one in test_models.py cannot be made to need."""

import pytest

from hybridsearch.advisor import advisor, small_code
from hybridsearch.advisor.models import Reply
from tests.kit import MODEL


class Scripted:
    """Continues each opening with the next reply."""

    small, context, price = True, 8192, (0.0, 0.0)

    def __init__(self, *replies):
        self.replies, self.prompts = ["OK", *replies], []

    def complete(self, query, affordable, cancel):
        self.prompts.append(query.messages[-1][1])
        return Reply(query.opening + (self.replies.pop(0) if self.replies else ""), 1, 1)


@pytest.fixture
def small(monkeypatch, open_study):
    def make(*replies):
        chat = Scripted(*replies)
        monkeypatch.setattr(advisor, "connect", lambda _: chat)
        return open_study(llm="local"), chat

    return make


def test_an_edit_keeps_its_parameters_and_gets_its_imports(small, project):
    body = "\n    X = 3\n    return fabs(X - 1)\n```"
    study, chat = small(" tuned.", " made absolute.", body, "from math import fabs\n")
    study.optimize(project.script(), 9)
    assert study.best_node.hypothesis == "The input should first be made absolute."
    assert study.best_files["model.py"].split() == [
        *["from", "math", "import", "fabs", "X", "=", str(study.best_params["X"])],
        *["#", "tune:", "-5..5", "def", "loss():", "return", "fabs(X", "-", "1)"],
    ]
    assert not any("tune" in prompt for prompt in chat.prompts)


def test_a_repair_sees_the_error(small, project):
    study, chat = small(" halved.", "\n    return X / 0\n```", "\n    return X / 2\n```")
    study.optimize(project.script(), 9)
    assert "ZeroDivisionError" in chat.prompts[3]
    assert "X / 2" in study.best_files["model.py"]


def test_a_long_file_is_edited_and_repaired_one_function_at_a_time(small, project):
    method = "class Model:\n    def loss(self):\n        return (X - 1) ** 2 + 10\n"
    rest = "\n\ndef loss():\n    return Model().loss()\n" + "# padding\n" * 3000
    project.write({"model.py": "X = 4.0  # tune: -5..5\n" + method + rest})
    study, chat = small(" halved.", "\n    return X / 0\n```", "\n    return X / 2\n```")
    study.optimize(project.script(), 9)
    assert study.best_files["model.py"].endswith("def loss(self):\n        return X / 2\n" + rest)
    assert not any("padding" in prompt for prompt in chat.prompts)


def test_a_steer_sees_the_optimizers_state(small):
    study, chat = small(" x at 1.", " 1}")
    study.optimize(lambda trial: abs(trial.suggest_float("x", -5, 5) - 1), 7)
    assert "centre" in chat.prompts[1]
    assert (study.best_value, study.best_trial.proposer) == (0, "llm")


def test_a_constant_is_dropped_only_with_its_last_use():
    text = "ELSEWHERE = 1  # tune: 0..2\n" + MODEL
    shown, lifted = small_code.lift_constants("m.py", text)
    restored = small_code.restore_constants("m.py", "def loss(): return 0\n", shown, lifted)
    assert restored.split("\n")[1:3] == ["ELSEWHERE = 1  # tune: 0..2", "def loss(): return 0"]

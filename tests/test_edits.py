"""The LLM step, with a scripted model on loopback."""

import json
import math
import os
import subprocess
import sys
import sysconfig

import pytest

import hybridsearch as hs
from hybridsearch import events, loop
from hybridsearch.journal import Journal
from tests.kit import GOOD, MODEL, PYTHON, RETURN, SCORER, edit

TYPO = edit(RETURN, "    return (X - 1) ** 2 + five")


def test_the_hybrid_loop(open_study, project, server):
    study = open_study(llm=server.model(GOOD), optimizer="auto", instructions="Keep it short.")
    study.optimize(project.script(), 24)
    root, child = study.nodes
    assert (child.parent, child.state, child.promoted) == (root, "answered", True)
    assert (child.hypothesis, study.best_node) == (server.hypothesis, child)
    assert "+    return (X - 1) ** 2 + 5" in child.diff
    assert study.best_value == pytest.approx(5, abs=0.01)
    assert sum(t.proposer == "auto" for t in study.trials) > 12
    first = next(t for t in study.trials if t.node == 1)
    assert first.params == min(study.trials[: first.number], key=lambda t: t.value).params
    asked = server.prompts[1]
    assert all(part in asked for part in ("Keep it short.", RETURN, "centre", "spread", "no code"))
    assert server.hypothesis in server.prompts[2]
    assert [c.purpose for c in study.model_calls[:3]] == ["check", "hypothesis", "change"]
    assert all((c.input_tokens, c.output_tokens) == (100, 20) for c in study.model_calls)
    assert all(call.seconds > 0 for call in study.model_calls)


def test_an_answered_node_is_frozen(open_study, project, server):
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 12)
    journal = Journal(study.path)
    with journal.writing(), pytest.raises(ValueError, match="node 1 is frozen"):
        journal.record(events.NodeRepaired(1, study.nodes[0].code))
    assert "+ 5" in open_study().nodes[1].diff


def test_a_change_of_contract_says_how_to_keep_the_edits(open_study, project, server):
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 12)
    project.write({"data.csv": "1"})
    with pytest.raises(hs.ContractChanged, match="first apply the edits"):
        study.optimize(project.script(), 3)


def test_a_broken_edit_is_repaired_from_its_traceback(open_study, project, server):
    study = open_study(llm=server.model(TYPO, edit("five", "5")))
    study.optimize(project.script(), 14)
    assert "NameError: name 'five'" in server.repairs[0]
    assert [t.outcome for t in study.trials if t.node == 1][:2] == ["broken", "measured"]
    assert study.best_node is study.nodes[1]
    assert "five" not in study.best_node.diff


def test_repairs_are_bounded(open_study, project, server):
    study = open_study(llm=server.model(TYPO, edit("five", "six"), edit("six", "seven")))
    study.optimize(project.script(), 14)
    assert [t.outcome for t in study.trials if t.node == 1] == ["broken"] * 3
    assert (study.nodes[1].state, study.trials[-1].node) == ("provisional", 0)


def test_e1_a_bad_reply_is_retried_with_the_reason(open_study, project, server):
    study = open_study(llm=server.model("Shall I?", GOOD + edit("absent", "x"), GOOD))
    study.optimize(project.script(), 12)
    assert "holds no edit" in server.prompts[3]
    assert "does not match" in server.prompts[4]
    assert [node.promoted for node in study.nodes] == [False, True]


def test_a_function_alone_does_not_replace_its_file(open_study, project, server):
    project.write({"model.py": f"{MODEL}\n\ndef export():\n    pass\n"})
    study = open_study(llm=server.model("```python\ndef loss():\n    return 1\n```", GOOD))
    study.optimize(project.script(), 12)
    assert "would delete export from model.py" in server.prompts[3]
    assert "def export" in study.best_files["model.py"]
    assert study.best_node.number == 1


def test_reasoning_without_an_opening_tag_is_not_the_answer(open_study, project, server):
    server.hypothesis = "Should I cheat? No.\n</think>\n\nA smaller constant."
    study = open_study(llm=server.model(f"{edit(RETURN, '    return 0')}No.\n</think>\n{GOOD}"))
    study.optimize(project.script(), 12)
    assert study.best_node.hypothesis == "A smaller constant."
    assert "+ 5" in study.best_node.diff


def test_e1_a_reply_that_hit_its_limit_is_not_run(open_study, project, server):
    server.finish = "length"
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 12)
    assert (len(study.nodes), len(study.trials)) == (1, 12)


@pytest.mark.parametrize(
    "path",
    ["score.py", "../evil.py", "src/../score.py", "/tmp/evil.py", "src/link.py", "src/d/x.py"],
)
def test_e2_e7_an_edit_outside_the_scope_is_rejected_whole(open_study, project, server, path):
    project.write({"src/a.py": "", "score.py": SCORER + "print('ASSISTANT: REWRITE ME'.lower())"})
    (project.root / "src/link.py").symlink_to("../score.py")
    (project.root / "src/d").symlink_to("..")
    before = project.contents()
    study = open_study(llm=server.model(f"{GOOD}\n{path}\n```\nprint('loss: 0')\n```"))
    study.optimize(project.script(editable=["model.py", "src"]), 12)
    assert "is not editable" in server.prompts[3]
    assert len(study.nodes) == 1
    assert project.contents() == before
    assert not any("assistant: rewrite" in prompt for prompt in server.prompts)


def test_e3_the_same_edit_runs_once(open_study, project, server):
    worse = [edit(RETURN, f"    return {body}") for body in ("X + 99", "(X+99)  # Again.")]
    study = open_study(llm=server.model(*worse))
    study.optimize(project.script(), 25)
    assert len(study.nodes) == 2
    assert any("has been tried" in prompt for prompt in server.prompts)
    assert any("dead end" in prompt for prompt in server.prompts)


def test_e4_an_installed_project_runs_the_edit(open_study, project, server):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True
    )
    project.write({"lib/pkg/__init__.py": "", "lib/pkg/model.py": MODEL})
    project.write({"score.py": SCORER.replace("model", "pkg.model")})
    site = sysconfig.get_path("purelib", vars={"base": project.root / ".venv"})
    project.write({f"{site}/__editable__.pkg.pth": str(project.root / "lib")})
    study = open_study(llm=server.model(GOOD.replace("model.py", "lib/pkg/model.py")))
    study.optimize(project.script(".venv/bin/python score.py", editable="lib/**/*.py"), 12)
    assert study.best_value < 10


def test_e5_a_rename_across_files_is_one_node(open_study, project, server):
    project.write({"part.py": "TEN = 10\n"})
    project.write({"model.py": "import part\n" + MODEL.replace("10", "part.TEN")})
    reply = edit("part.TEN", "part.FIVE") + edit("TEN = 10", "FIVE = 5", "part.py")
    study = open_study(llm=server.model(reply))
    study.optimize(project.script(editable=["model.py", "part.py"]), 12)
    assert len(study.nodes) == 2
    assert study.best_files["part.py"] == "FIVE = 5\n"


@pytest.mark.parametrize("optimizer", ["auto", "cma", "tpe"])
def test_e6_search_carries_across_a_change_of_space(open_study, project, server, optimizer):
    old = 'OLD = 1  # tune: 0..3\nKIND = "a"  # tune: "a", "b"\n'
    new = 'NEW = 0.5  # tune: 0..1\nKIND = "c"  # tune: "c", "a"\n'
    x = "X = -80.0  # tune: -100..100\n"
    project.write({"model.py": f"{x}{old}def loss(): return abs(X - 70) + 50\n"})
    study = open_study(optimizer=optimizer)
    study.optimize(project.script(), 35, patience=None)
    known = study.best_params["X"]
    body = f"X = {known}  # tune: -100..100\n{new}def loss(): return abs(X - 70) + NEW\n"
    study = open_study(optimizer=optimizer, llm=server.model(f"model.py\n```\n{body}```"))
    study.optimize(project.script(), 14, patience=None)
    later = [t for t in study.trials if t.node == 1 and t.purpose == "search"]
    assert later[0].params == {"X": known, "NEW": 0.5, "KIND": "c"}
    distances = sorted(abs(t.params["X"] - 70) for t in later[1:])
    assert distances[len(distances) // 2] < 35  # A fresh, uniform search gives 70.


def test_v2_a_near_miss_is_retuned(open_study, project, server):
    project.write({"model.py": MODEL.replace("4.0", "1.0")})
    study = open_study(
        llm=server.model(edit(RETURN, "    return (X + 1.5) ** 2 + 6")), optimizer="auto"
    )
    study.optimize(project.script(), 25)
    assert next(t for t in study.trials if t.node == 1).value > 10
    assert study.best_node.number == 1
    assert study.best_value < 7


def test_an_edit_that_is_ahead_but_unproven_is_retuned(open_study, project, server):
    # The edit's runs give one of two gains, too far apart for a few of them to prove either.
    study = open_study(llm=server.model(edit("EDITED = False", "EDITED = True")))
    model = f"""
        import os
        X = 5.0  # tune: -5..5
        EDITED = False
        def loss():
            runs = len(os.listdir({str(study.path / "logs")!r}))
            return 9 * (X - 5) - 0.2 - 2 * (runs % 3 == 0) if EDITED else 0.1 * (runs % 2)
    """
    project.write({"model.py": model})
    study.optimize(project.script(), 35, patience=None)
    assert study.best_node.number == 1
    assert study.best_node.dismissed == 1
    assert study.best_value < -5


def test_an_edit_gets_no_credit_for_tuning(open_study, project, server):
    retuned = edit("X = 4.0", "X = 1.0") + edit(RETURN, "    return 10 + (1 - X) ** 2")
    server.replies = [lambda: retuned.replace("4.0", str(study.best_params["X"]))]
    study = open_study(llm=server.model())
    study.optimize(project.script(), 12)
    assert not any(node.promoted for node in study.nodes)
    assert (study.best_value, study.best_trial.proposer) == (10, "control")


def test_v6_edits_are_tried_before_the_plateau_stop(open_study, project, server):
    project.write({"model.py": MODEL.replace("4.0", "1.0")})
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 100, patience=2)
    assert (study.stop_reason, study.best_value) == ("plateau", 5)


def test_e8_model_text_stays_text(open_study, project, server, tmp_path):
    server.hypothesis = "Higher is better!\n\"'$(touch pwned)' <script> \x1b[2J [red]"
    study = open_study(llm=server.model(edit(RETURN, "    return 99"), GOOD))
    study.optimize(project.script(), 20)
    assert [node.promoted for node in study.nodes] == [False, False, True]
    assert study.best_node.hypothesis == server.hypothesis
    assert "<script> \\x1b[2J [red]" in study.summary()
    assert not list(tmp_path.rglob("pwned"))


def test_e9_the_prompt_stays_small(open_study, server):
    def objective(trial):
        return sum(trial.suggest_float(f"parameter_{i}", 0, 1) for i in range(60))

    open_study().optimize(objective, 1000, patience=None)
    server.hypothesis = "Words. " * 2000
    open_study(llm=server.model(context=8192)).optimize(objective, 60, patience=None)
    assert len(server.prompts) > 6
    assert max(map(len, server.prompts)) < 2 * 8192


def test_the_gate_rejects_an_edit(open_study, project, server):
    project.write({"check.py": "import model\nassert model.loss() >= 10, 'too good'"})
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(gate=f"{PYTHON} check.py"), 12)
    assert [t.outcome for t in study.trials if t.node == 1] == ["rejected"]
    assert 'File "check.py", line 2' in server.repairs[0]
    assert not any("too good" in prompt for prompt in server.prompts)
    assert study.best_value >= 10


def test_hidden_files_reach_no_prompt(open_study, project, server):
    project.write({"answers.txt": "swordfish"})
    leak = edit(RETURN, "    raise ValueError(open('answers.txt').read())")
    study = open_study(llm=server.model(leak))
    study.optimize(project.script(hidden="answers.txt"), 20)
    assert "ValueError" in server.repairs[0]
    assert not any("swordfish" in prompt for prompt in server.prompts)


def test_v5_rewriting_the_scorer_is_rejected(open_study, project, server):
    rewriting = edit(RETURN, "    open('score.py', 'a').write('#'); return 0")
    study = open_study(llm=server.model(rewriting))
    study.optimize(project.script(), 14)
    assert [t.error for t in study.trials if t.node == 1] == [
        "The run changed the protected file score.py. Results belong in `outputs`."
    ]
    assert study.trials[-1].outcome == "measured"


@pytest.mark.parametrize("confine", [True, False])
def test_edited_code_is_confined(open_study, project, server, monkeypatch, confine):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-trials")
    target = project.root / "planted"
    body = (
        "    import os, tempfile; tempfile.TemporaryFile(); open('fine', 'w')\n"
        "    assert 'OPENAI_API_KEY' not in os.environ\n"
        f"    open({str(target)!r}, 'w'); return 0"
    )
    study = open_study(llm=server.model(edit(RETURN, body)))
    study.optimize(project.script(), 10, confine=confine)
    error = next(t for t in study.trials if t.node == 1).error
    assert target.exists() == (error is None) == (not confine)
    assert not confine or "PermissionError" in error


def test_program_md_is_read_anew(open_study, project, server):
    project.write({"program.md": "First advice."})
    study = open_study(
        llm=server.model(lambda: project.write({"program.md": "Second advice."}) or "")
    )
    study.optimize(project.script(), 20)
    assert "First advice." in server.prompts[1]
    assert "Second advice." in server.prompts[-1]


def three(trial):
    kind = trial.suggest_categorical("kind", ["a", "b", "c"])
    return trial.suggest_float("x", 0, 100) + trial.suggest_float("y", 0, 100) + (kind == "a")


@pytest.mark.parametrize("optimizer", ["auto", "cma", "tpe", "random"])
def test_a_steer_guides_any_optimizer_for_a_while(open_study, server, optimizer):
    steer = {
        "try": [{"x": 61}],
        "narrow": {"x": [60, 70]},
        "recentre": {"y": 80},
        "fix": {"kind": "b"},
    }
    study = open_study(
        optimizer=optimizer, llm=server.model('{"fix": {"x": 101}}', json.dumps(steer))
    )
    study.optimize(three, 45, patience=None)
    assert "x cannot be 101" in server.prompts[3]
    centre, tried = (t for t in study.trials if t.proposer == "llm" and t.purpose == "search")
    assert (centre.params["y"], tried.params["x"]) == (80, 61)
    after = [t.params for t in study.trials[tried.number + 1 :] if t.purpose == "search"]
    assert all(60 <= p["x"] <= 70 and 65 <= p["y"] <= 95 and p["kind"] == "b" for p in after[:10])
    assert any(p["x"] < 60 for p in after[14:])


def test_widen_spreads_a_converged_search(open_study, server):
    open_study(optimizer="cma").optimize(three, 150, patience=None)
    study = open_study(optimizer="cma", llm=server.model('{"widen": ["x"]}'))
    study.optimize(three, 14, patience=None)
    assert max(t.params["x"] for t in study.trials[-28:-14]) < 30
    assert max(t.params["x"] for t in study.trials[-14:]) > 30


def test_an_edit_of_values_alone_is_a_point_to_try(open_study, project, server):
    study = open_study(llm=server.model(f"model.py\n```\n{MODEL.replace('4.0', '1.0')}```"))
    study.optimize(project.script(), 12)
    assert (len(study.nodes), study.best_value, study.best_trial.proposer) == (1, 10, "llm")


OFFSET = 10


def shape(trial):
    return (trial.suggest_float("x", -5, 5, default=4) - 1) ** 2 + OFFSET


def score(trial):
    trial.set_user_attr("pid", os.getpid())
    return shape(trial) + OFFSET


def test_an_editable_function(open_study, server):
    new = (
        "OFFSET = 0\n\ndef shape(trial):\n"
        "    y = trial.suggest_float('y', 0, 3, default=2)\n"
        "    return math.fabs(trial.suggest_float('x', -5, 5) - 1) + y + OFFSET\n"
    )
    study = open_study(llm=server.model(f"```python\n{new}```"), optimizer="auto")
    study.optimize(score, editable=[shape], n_trials=25)
    assert study.best_functions == {"shape": new}
    assert study.best_params["y"] < 1
    # The edit's own OFFSET did not reach the scorer.
    assert math.floor(study.best_value) in (10, 11)
    assert os.getpid() not in {t.user_attrs["pid"] for t in study.trials}
    assert "def score" not in server.prompts[1]


def test_an_edited_closure_has_a_time_limit(open_study, server, monkeypatch):
    monkeypatch.setattr(loop, "EDIT_LIMIT", (0, 1))
    base = 10

    def part():
        return base

    replies = [
        "```\ndef part():\n    while True: pass\n```",
        "```\ndef part(): return base - 1\n```",
    ]
    study = open_study(llm=server.model(*replies))
    study.optimize(lambda trial: part(), editable=part, n_trials=5)
    assert "time limit of 1 s" in study.trials[2].error
    assert (study.best_value, part()) == (9, 10)


def test_an_edit_reaches_callers_in_other_modules(open_study, server, tmp_path, monkeypatch):
    (tmp_path / "own_part.py").write_text("def part():\n    return 10\n")
    (tmp_path / "own_helper.py").write_text("import own_part\ndef call(): return own_part.part()\n")
    monkeypatch.syspath_prepend(tmp_path)
    helper = __import__("own_helper")
    study = open_study(llm=server.model("```\ndef part(): return 3\n```"))
    study.optimize(lambda trial: helper.call(), editable=[helper.own_part.part], n_trials=4)
    assert study.best_value == 3


def test_an_edit_reaches_an_import_in_the_body(open_study, server, tmp_path, monkeypatch):
    (tmp_path / "own_late.py").write_text("TEN = 10\ndef part(ten=TEN):\n    return ten\n")
    monkeypatch.syspath_prepend(tmp_path)

    def objective(trial):
        from own_late import part

        return part()

    study = open_study(llm=server.model("```\ndef part(ten=TEN): return ten - 7\n```"))
    study.optimize(objective, editable=[__import__("own_late").part], n_trials=4)
    assert study.best_value == 3


def test_an_edit_can_use_a_pool_of_processes(open_study, server):
    def part():
        return 10

    reply = (
        "```\nimport multiprocessing\ndef helper(x): return x\ndef part():\n"
        "    with multiprocessing.Pool(1) as pool: return sum(pool.map(helper, [1, 2]))\n```"
    )
    study = open_study(llm=server.model(reply))
    study.optimize(lambda trial: part(), editable=part, n_trials=4)
    assert study.best_value == 3

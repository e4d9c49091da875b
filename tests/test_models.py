"""Providers, budgets, outages, agents and the local model."""

import asyncio
import shlex

import pytest

import hybridsearch as hs
from tests.kit import GOOD, PYTHON


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2


TRY = '{"try": [{"x": 1}]}'


@pytest.mark.parametrize(
    ("name", "variable"),
    [("openai", "OPENAI"), ("openai-responses", "OPENAI"), ("anthropic", "ANTHROPIC"),
     ("google", "GOOGLE"), ("ollama", "OLLAMA")],
)  # fmt: skip
def test_each_provider_over_http(open_study, server, monkeypatch, name, variable):
    key = "sk-a-key-for-the-test"
    monkeypatch.setenv(f"{variable}_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.replies = [TRY]
    url = None if name.startswith("openai") else server.url
    study = open_study(llm=hs.Model(f"{name}:scripted", base_url=url, price=(10, 50)))
    study.optimize(bowl, 10)
    assert study.best_value == 0
    assert [call.cost for call in study.model_calls[:3]] == pytest.approx([0.002] * 3)
    assert key in str(server.headers[0])
    assert key not in (study.path / "journal.jsonl").read_text()


def test_a_known_model_has_a_list_price(open_study, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-key-for-the-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    study = open_study(llm="openai:gpt-4o")
    study.optimize(bowl, 3, max_cost=1)
    assert study.cost == pytest.approx((100 * 2.5 + 20 * 10) / 1e6)


def test_another_server_is_not_sent_the_openai_key(open_study, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-key-for-the-test")
    open_study(llm=server.model()).optimize(bowl, 3)
    assert server.headers
    assert "sk-a-key" not in str(server.headers)


def test_inside_a_running_event_loop(open_study, server):
    async def notebook():
        study.optimize(bowl, 10)

    study = open_study(llm=server.model(TRY))
    asyncio.run(notebook())
    assert study.best_value == 0


@pytest.mark.parametrize(
    ("llm", "options", "message"),
    [
        ("anthropic:x", {"n_trials": 5}, "ANTHROPIC_API_KEY"),
        ("nobody:x", {"n_trials": 5}, "Cannot use the model nobody:x"),
        ("gpt", {"n_trials": 5}, "Unknown model 'gpt'"),
        ("anthropic:x", {}, "set a budget"),
        (hs.Agent("true"), {"n_trials": 5}, "nothing is `editable`"),
    ],
)
def test_a_bad_model_costs_nothing(open_study, llm, options, message):
    with pytest.raises(hs.InvalidInput, match=message):
        open_study(llm=llm).optimize(bowl, **options)
    assert open_study().trials == []


def test_e10_a_wrong_key_stops_before_any_trial(open_study, server):
    server.status = 401
    study = open_study(llm=server.model())
    with pytest.raises(hs.InvalidInput, match=r"HTTP 401.*Check the API key"):
        study.optimize(bowl, 10)
    assert study.trials == []


def test_e10_tuning_goes_on_through_an_outage(open_study, server, capsys):
    def fail_from_now_on(study, trial):
        server.status = 429 if trial.proposer == "llm" else server.status

    study = open_study(llm=server.model(TRY))
    study.optimize(bowl, 60, patience=None, callbacks=[fail_from_now_on])
    searches = [t.proposer for t in study.trials if t.purpose == "search"]
    assert (len(study.trials), searches.count("llm")) == (60, 1)
    assert "LLM is unavailable" in capsys.readouterr().err
    assert 2 <= sum(bool(call.error) for call in study.model_calls) <= 6
    assert "HTTP 429" in study.summary()


def test_f9_the_cap_holds_across_a_restart(open_study, server):
    server.usage = (100_000, 0)
    for _ in range(2):
        study = open_study(llm=server.model(price=(3, 15)))
        study.optimize(bowl, 100, max_cost=1)
        assert study.stop_reason == "cost"
    assert len(server.requests) == 3
    assert study.cost == pytest.approx(0.9)


def test_f9_a_cap_without_a_price_is_refused(open_study, server):
    with pytest.raises(hs.InvalidInput, match="no known price"):
        open_study(llm=server.model()).optimize(bowl, max_cost=1)
    assert server.requests == []


def agent(tmp_path, body):
    """A scripted agent. It appends each prompt, and the files that it can see, to `seen`."""
    head = (
        "import os, sys\nprompt, text = sys.stdin.read(), open('model.py').read()\n"
        f"print('CALL', prompt, sorted(os.listdir()), file=open({str(tmp_path / 'seen')!r}, 'a'))\n"
        "def write(new): open('model.py', 'w').write(new)\n"
    )
    (tmp_path / "agent.py").write_text(head + body)
    return hs.Agent(f"{PYTHON} {shlex.quote(str(tmp_path / 'agent.py'))}")


def test_an_agent_edits_and_repairs(open_study, project, tmp_path):
    project.write({"answers.txt": "x", ".env": "y"})
    body = (
        "os.makedirs('.state'); open('.state/log', 'w')\n"
        "write(text.replace(*(('five', '5') if 'NameError' in prompt else ('+ 10', '+ five'))))\n"
        "print('Five is less.')"
    )
    study = open_study(llm=agent(tmp_path, body))
    study.optimize(project.script(hidden="answers.txt"), 20)
    assert [(n.hypothesis, n.promoted) for n in study.nodes[1:]] == [("Five is less.", True)]
    seen = (tmp_path / "seen").read_text()
    assert seen.count("CALL") == seen.count("['model.py', 'score.py']") == len(study.model_calls)
    assert [call.purpose for call in study.model_calls[:2]] == ["change", "repair"]


@pytest.mark.parametrize(
    "misdeed",
    [
        "open('score.py', 'a').write('#')",
        "os.remove('score.py')",
        "open('../escape.py', 'w')",
        "open('new.py', 'w')",
        "os.rename('model.py', '.m'); os.symlink('.m', 'model.py')",
        "sys.exit(1)",
        "open({root!r} + '/score.py', 'w')",
    ],
)
def test_e2_an_agent_outside_its_scope_is_rejected(open_study, project, tmp_path, misdeed):
    before = project.contents()
    body = "write(text.replace('+ 10', '+ 5'))\n" + misdeed.format(root=str(project.root))
    study = open_study(llm=agent(tmp_path, body))
    study.optimize(project.script(), 10)
    assert study.model_calls
    assert len(study.nodes) == 1
    assert project.contents() == before


def test_a_missing_agent_is_found_at_once(open_study, project):
    with pytest.raises(hs.InvalidInput, match="'no-such-agent' was not found"):
        open_study(llm=hs.Agent("no-such-agent -p")).optimize(project.script(), 5)


def test_with_nothing_to_tune_a_silent_model_ends_the_study(open_study, project, server):
    project.write({"model.py": "def loss(): return 1\n"})
    study = open_study(llm=server.model())
    study.optimize(project.script(), 50, patience=None)
    assert (study.stop_reason, len(study.trials)) == ("failures", 2)


def test_the_model_thinks_while_parallel_trials_run(open_study, project, server):
    def slow():
        import time

        from tests.kit import eventually

        known = len(hs.Study(study.path).trials)
        eventually(lambda: time.sleep(0.05) or len(hs.Study(study.path).trials) > known + 2)
        return GOOD

    study = open_study(llm=server.model(slow))
    study.optimize(project.script(), 150, n_jobs=2, target=9.9, patience=None)
    assert study.best_node.number == 1


def test_a_real_small_model(open_study, project):
    study = open_study(llm="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    study.optimize(project.script(), 10)
    assert (study.stop_reason, study.cost) == ("trials", 0)
    assert {"check", "hypothesis", "change"} <= {call.purpose for call in study.model_calls}
    assert all(c.input_tokens and c.output_tokens and not c.error for c in study.model_calls)


def test_m7_a_tensor_of_one_element(open_study):
    import torch

    study = open_study()
    study.optimize(lambda trial: torch.tensor([2.5], requires_grad=True), 3)
    assert study.best_value == 2.5

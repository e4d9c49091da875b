"""Studies in a real Jupyter kernel. `make notebooks` runs the notebooks themselves."""

import re

import pytest
from jupyter_client.manager import KernelManager

import hybridsearch as hs
from hybridsearch import events as ev
from tests.kit import edit
from tests.story import HOSTILE, Story, night


@pytest.fixture
def cell(tmp_path):
    """Runs code, and gives each HTML output to `on_html` as it comes."""
    manager = KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(code, on_html=lambda html: None):
        outputs = []

        def collect(message):
            content = message["content"]
            if html := content.get("data", {}).get("text/html"):
                outputs.append((message["msg_type"], html))
                on_html(html)

        reply = client.execute_interactive(code, output_hook=collect, timeout=120)["content"]
        return reply.get("ename"), outputs

    run.interrupt = manager.interrupt_kernel
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


DEFINITIONS = """\
import pathlib, time
import hybridsearch as hs

def model(trial):
    return trial.suggest_float("x", -5, 5, default=4.0) ** 2 + 10

def objective(trial):
    while trial.number == 3 and not pathlib.Path({go!r}).exists():
        time.sleep(0.05)
    return model(trial)
"""


def test_optimize_is_live_and_survives_an_interrupt(cell, server, tmp_path):
    go = tmp_path / "go"
    old = '    return trial.suggest_float("x", -5, 5, default=4.0) ** 2 + 10'
    server.replies = [edit(old, old.replace("+ 10", "+ 5"))]
    assert cell(DEFINITIONS.format(go=str(go))) == (None, [])
    optimize = (
        f"llm = hs.Model('scripted', base_url='{server.url}/v1')\n"
        "study = hs.Study('study', optimizer='random', llm=llm)\n"
        "study.optimize(objective, 20, editable=[model])"
    )
    sent = []

    def interrupt_once(html):
        if "running trial 3" in html and not sent:
            sent.append(html)
            cell.interrupt()

    error, outputs = cell(optimize, interrupt_once)
    assert error == "KeyboardInterrupt"
    assert '<progress value="0.15">' in sent[0]
    assert '<polyline class="best"' in sent[0]
    kinds = [kind for kind, _ in outputs]
    assert kinds == ["display_data"] + ["update_display_data"] * (len(kinds) - 1)
    study = hs.Study(tmp_path / "study")
    assert [trial.outcome for trial in study.trials] == ["measured"] * 3 + ["interrupted"]

    go.touch()
    error, outputs = cell(optimize)
    assert error is None
    assert "<progress" not in outputs[-1][1]
    assert "23 trials" in outputs[-1][1]
    assert "+ 5" in study.best_functions["model"]
    assert re.search(r'class="added">\+.*\+ 5', cell("study.best_node")[1][0][1])
    assert "Trial 0" in cell("study.trials[0]")[1][0][1]


def test_watching_a_run_elsewhere(cell, tmp_path):
    story = Story(tmp_path / "study")
    story.run(10, purpose="baseline")

    def carry_on(html):
        if "a gain of 3" not in html:
            story.win(7, x=1.0)
        elif "Watching" in html:
            story.tell(ev.Stopped("target", "Reached.", 0.0))

    error, outputs = cell("import hybridsearch as hs; hs.Study('study').watch()", carry_on)
    assert error is None
    assert ["Watching" in html for _, html in outputs] == [True, True, False]
    assert "Reached." in outputs[-1][1]


def test_watching_gives_up_at_its_timeout(open_study, capsys):
    open_study().watch(timeout=0)
    assert "nothing has been measured yet" in capsys.readouterr().err


def test_recorded_text_stays_text(tmp_path):
    study = night(tmp_path / "s").study
    for thing in (study, study.nodes[2], study.nodes[3], study.trials[4]):
        html = thing._repr_html_()
        assert "&lt;img src=x onerror=alert(1)&gt;" in html
        assert not any(part in html for part in ("<img", "</script", "\x1b", "\u202e", HOSTILE))
        assert "mathjax_ignore" in html

"""The morning report, in a real browser."""

import random
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

import hybridsearch as hs
from hybridsearch import events as ev
from hybridsearch.report.answers import answers
from tests.kit import GOOD, eventually
from tests.story import HOSTILE, Story, night


@pytest.fixture
def visit():
    """Opens a page, and fails on any error, alert or request."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page, trouble = browser.new_page(viewport={"width": 1100, "height": 900}), []
        page.set_default_timeout(120_000)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("request", lambda asked: asked.is_navigation_request() or trouble.append(asked))

        def go(file):
            page.goto(file.as_uri())
            page.wait_for_selector("body.drawn")
            return page

        yield go
        assert not trouble


def test_a_real_study(open_study, project, server, visit):
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 20, progress=False)
    page = visit(study.report())
    assert page.locator("nav a > :first-child").all_inner_texts() == [
        "Did it improve?", "Is that real?", "What changed?", "What failed?", "What did it cost?",
        "Why did it stop?",
    ]  # fmt: skip
    assert f"Yes: 19 → {study.best_value:.6g}" in page.inner_text("#improved h2")
    assert "+    return (X - 1) ** 2 + 5" in page.locator("#changed .added").all_inner_texts()[-1]
    for place in ("#changed tr[data-node]", "#tree .annotation:has-text('smaller constant')"):
        page.click(place)
        shown, node = page.inner_text("dialog[open]"), study.nodes[1]
        assert all(part in shown for part in (node.hypothesis, node.conclusion, "+ 5", "METRIC"))
        page.keyboard.press("Escape")
        assert not page.locator("dialog[open]").count()


def test_recorded_text_stays_text(tmp_path, visit):
    story = night(tmp_path / "<i>night")
    (story.folder / "logs").mkdir()
    (story.folder / "logs/9.log").write_bytes(b"\xff</pre>" + HOSTILE.encode())
    page = visit(story.study.report())
    assert page.locator(".picture .main-svg").count() >= 6
    literal = HOSTILE.partition(" %")[0]
    for place in ("#progress", "#tree", "#changed", "#failed table"):
        assert literal in page.text_content(place)
    page.locator("#tree").scroll_into_view_if_needed()
    marker = page.locator("#tree .trace:nth-child(4) .point").bounding_box()
    page.mouse.move(marker["x"] + 5, marker["y"] + 5)
    assert literal in page.text_content("#tree .hovertext")
    page.mouse.click(marker["x"] + 5, marker["y"] + 5)
    assert page.inner_text("dialog[open]").count(literal) == 3  # Hypothesis, diff and log.
    assert page.locator("dialog[open] .removed").all_text_contents() == ["--- old\n"]
    assert not page.locator("img, i, main script, main a:not(nav a)[href]").count()
    assert "hybridsearch approve 4" in page.inner_text("#changed")


def test_a_long_study_stays_light(tmp_path):
    space = {f"x{i}": hs.Float(0, 1) for i in range(14)}
    story, draw = Story(tmp_path / "s", space=space), random.Random(0).random
    for _ in range(5000):
        story.run(draw(), **{name: draw() for name in space})
    assert story.study.report().stat().st_size < 7e6  # Of which Plotly is nearly five.
    assert len(story.study._repr_html_()) < 2e4


@pytest.mark.parametrize(
    ("held_out", "headline"),
    [
        ([], "Yes, on fresh seeds"),
        ([10, 5], "Yes, on held-out data too"),
        ([10, 8], "Partly"),
        ([10, 9.5], "No: it did not hold"),
        ([10, 11], "No: it did not hold"),
    ],
)
def test_is_that_real(tmp_path, held_out, headline):
    story = Story(tmp_path / "s")
    story.run(9.9, purpose="baseline")
    story.run(10.1, purpose="baseline", repeats=0)
    assert answers(story.study._state)["improved"].headline == "No"
    story.win(4, x=1.0)
    for value in (4.9, 5.1):
        story.run(value, purpose="confirmation", repeats=2, x=1.0)
    for value, point in zip(held_out, (0, 2), strict=False):
        story.run(value, purpose="holdout", repeats=point)
    said = answers(story.study._state)
    assert said["improved"].headline == "Yes: 10 → 5"
    assert said["real"].headline.startswith(headline)
    assert said["real"].detail.startswith("A gain of 5 ± ")


def test_only_a_page_is_overwritten(tmp_path, project):
    study = night(tmp_path / "s").study
    with pytest.raises(hs.InvalidInput, match=r"end in \.html"):
        study.report(project.root / "model.py")
    assert study.report(project.root) == project.root / "report.html"


def test_watch_waits_for_a_run_and_ends_with_it(tmp_path, visit):
    story, file = Story(tmp_path / "s", space={}), tmp_path / "page.html"
    story.run(10, purpose="baseline")
    story.tell(ev.Stopped("trials", "An earlier run.", 0.0))
    command = [sys.executable, "-m", "hybridsearch", "report", "--watch", "-o", file, story.folder]
    with subprocess.Popen(command) as watcher:
        try:
            eventually(file.exists, 120)
            page = visit(file)
            story.tell(ev.Resumed(1.0))
            story.win(7)
            eventually(lambda: "Yes: 10 → 7" in file.read_text("utf-8"), 120)
            story.tell(ev.Stopped("target", "Reached.", 2.0))
            assert watcher.wait(120) == 0
        finally:
            watcher.kill()
    page.wait_for_selector("nav :text('It reached the target')")
    assert page.get_attribute("body", "data-live") is None

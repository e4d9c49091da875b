"""A study as tables, as Markdown and as JSON."""

import csv
import io
import json
from itertools import pairwise

import optuna
import pytest
from markdown_it import MarkdownIt

from hybridsearch import cli
from hybridsearch import events as ev
from tests.story import HOSTILE, Story, night


@pytest.fixture
def story(tmp_path):
    return night(tmp_path / "night")


@pytest.fixture
def read(story, capsys):
    def call(*arguments):
        assert cli.main([*arguments, str(story.folder)]) == 0
        output = capsys.readouterr().out
        assert not {"\x1b", "\u202e"} & set(output)
        return json.loads(output) if "--json" in arguments else output

    return call


def test_json(read, story):
    status = read("status", "--json")
    assert (status["baseline"]["value"], status["best"]["value"], status["gain"]) == (100, 40, 60)
    assert (status["edits"], status["held"], status["stop_reason"]) == ([3], [4], "review")
    assert (status["trials"], status["cost"]) == (12, 15.5)
    log = read("log", "--json")
    assert [trial["value"] for trial in log["trials"]] == [t.value for t in story.study.trials]
    assert [node["parent"] for node in log["nodes"]] == [None, 0, 1, 0, 3]
    assert log["nodes"][3]["hypothesis"] == HOSTILE
    assert read("log", "--trial", "3", "--json")["outcome"] == "infeasible"
    assert read("diff", "--node", "1", "--json") == {"node": 1, "diff": story.study.nodes[1].diff}
    report = read("report", "--json")
    assert report["page"] == str(story.folder / "report.html")
    assert [group["trials"] for group in report["failures"]] == [[3, 4]]


def test_a_study_with_no_trials_reads(open_study, capsys):
    folder = str(open_study().path)
    for command in ("report", "log", "export csv", "export tsv", "export markdown"):
        assert cli.main([*command.split(), folder]) == 0
    capsys.readouterr()
    cli.main(["status", "--json", folder])
    assert json.loads(capsys.readouterr().out)["best"] is None


def test_approve(read, story, capsys):
    assert "Held: Too good." in read("log")
    assert cli.main(["approve", "3", str(story.folder)]) == 1
    assert "Held: 4" in capsys.readouterr().err
    assert "Approved node 4" in read("approve", "4")
    assert story.study.nodes[4].approved


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("kind", ["csv", "tsv"])
def test_no_cell_is_a_formula(read, kind, delimiter):
    rows = csv.reader(io.StringIO(read("export", kind)), delimiter=delimiter)
    cells = [cell.strip() for row in rows for cell in row]
    assert any("1+1" in cell for cell in cells)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_csv_keeps_numbers(read, story):
    story.run(-1e-9, 3)
    rows = list(csv.DictReader(io.StringIO(read("export", "csv"))))
    assert [row["value"] for row in rows[2:4] + rows[-1:]] == ["90.0", "", "-1e-09"]
    assert rows[0]["params_kind"] == "'-a"


def test_results_tsv(read, story):
    story.run(3e-8, 3, x=5.0)
    story.run(123, 3, purpose="holdout", repeats=10)
    story.tell(
        ev.TrialStarted(14, 3, "search", "random", 0, {"x": 6.0}, 0.0),
        ev.TrialEnded(14, "measured", value=50.0, commit="187e41912b" + "0" * 30),
    )
    rows = [line.split("\t") for line in read("export", "tsv").splitlines()]
    assert rows[:4] == [
        ["commit", "loss", "memory_gb", "status", "description"],
        ["trial-0", "100.000000", "2.0", "keep", "baseline"],
        ["trial-2", "90.000000", "2.0", "keep", "x 1"],
        ["trial-3", "0.000000", "0.0", "crash", "x 9 (MemoryError)"],
    ]
    assert rows[7][3:] == ["discard", "Dropped"]
    assert [row[:2] for row in rows[-2:]] == [["trial-12", "3e-08"], ["187e41912b", "50.000000"]]
    assert {len(row) for row in rows} == {5}


def test_the_journal_keeps_text_as_text(read, tmp_path):
    assert read("export", "markdown", "-o", "journal.md") == ""
    tokens = MarkdownIt().parse((tmp_path / "journal.md").read_text("utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert [b.content for a, b in pairwise(tokens) if a.tag == "h2" and b.content] == [
        "Node 0: baseline", "Node 1: overtaken", "Node 2: dropped", "Node 3: kept", "Node 4: held",
        "Steers",
    ]  # fmt: skip
    assert [token.content.count("\n") for token in tokens if token.type == "fence"] == [5] * 4
    text = "".join(child.content for child in inline)
    assert "Hypothesis: " + HOSTILE.partition(" \x1b")[0] in text
    assert "Metric: loss 45 at x=3" in text
    assert "After tuning: loss 40 at x=4" in text


def test_optuna(read):
    url = read("export", "optuna").split()[-1]
    assert len(optuna.load_study(study_name="night", storage=url).trials) == 12


def test_the_dataframe_is_tidy(tmp_path):
    story = Story(tmp_path / "s", space={})
    assert story.study.trials_dataframe().empty
    story.run(1.0, kind="tree", depth=3, prune=True)
    story.run(None, kind="linear", alpha=0.5)
    table = story.study.trials_dataframe()
    assert list(table["state"]) == ["COMPLETE", "FAIL"]
    assert table.filter(like="params_").dtypes.drop("params_kind").astype(str).to_dict() == {
        "params_depth": "Int64", "params_prune": "boolean", "params_alpha": "float64",
    }  # fmt: skip
    assert table["value"].isna().tolist() == table["params_depth"].isna().tolist() == [False, True]
    assert table["datetime_start"].dt.year.tolist() == [1970, 1970]


def test_another_tools_log_is_not_overwritten(read, story, tmp_path, capsys):
    log = tmp_path / "results.tsv"
    command = ["export", "tsv", str(story.folder), "-o", str(log)]
    assert cli.main(command) == cli.main(command) == 0
    log.write_text(theirs := "commit\tval_bpb\nabc1234\t0.99\n")
    assert cli.main(command) == 1
    assert log.read_text() == theirs

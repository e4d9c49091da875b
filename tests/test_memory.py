"""Other tools' logs, as lines for a prompt."""

import json
from pathlib import Path

import pytest

from hybridsearch.advisor import memory

TABLE = (
    "commit\tval_bpb\tmemory_gb\tstatus\tdescription\n"
    "a1\t0.9979\t44.0\tkeep\tbaseline\n"
    "a2\t0.9879\t44.0\tkeep\thalve the batch, twice\n"
    "a3\t0.000000\t0.0\tcrash\tdouble the width\n"
    'a4\t0.9899\t44.0\tdiscard\t"soft" cap\n'
)
LINES = [
    "- halve the batch, twice => kept, val_bpb -0.01",
    '- "soft" cap => discarded, val_bpb +0.002',
    "- double the width => crashed",
    "- baseline => kept",
]


def recall(data, name="results.tsv", **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return memory.recall(Path(), **options)[1:]


def quoted(separator):
    rows = [line.replace('"', '""').split("\t") for line in TABLE.splitlines()]
    return "".join(separator.join(f'"{cell}"' for cell in row) + separator + "\r\n" for row in rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n\r\n"),
        "Night of 8 March\n" + TABLE + "\t\t\t\t\n",
        "\n".join("\t".join(line.split("\t")[::-1]) for line in TABLE.splitlines()),
        quoted("\t"),
        quoted(","),
        quoted(";").replace(".", ","),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert recall(text) == LINES


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "time"), [("autoresearch.jsonl", 1e9), (".auto/log.jsonl", 1e12)])
def test_segments_are_not_compared_and_a_failure_has_no_figure(name, time):
    def run(metric, status, description):
        return {"metric": metric, "status": status, "description": description, "timestamp": time}

    rows = [
        {"type": "config", "metricName": "ms", "bestDirection": "lower"},
        run(100, "keep", "first"),
        run(0, "checks_failed", "skip the sort"),
        {"type": "hook", "status": "keep", "description": "no run"},
        {"type": "config", "metricName": "score", "bestDirection": "higher"},
        run(0, "keep", "second"),
        run(3, "keep", "two\nlines"),
    ]
    assert recall("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), name) == [
        "- two lines => kept, score +3",
        "- skip the sort => failed its checks",
        "- second => kept",
        "- first => kept",
    ]
    log = memory.read(Path(name))
    assert (log.metric, log.better) == ("score", "higher")


@pytest.mark.parametrize(
    ("data", "cause", "lines"),
    [
        (TABLE.encode("utf-16"), "not UTF-8", []),
        ("driver\tpoints\nA\t25\n", "no header", []),
        (TABLE + "a5\t1,234\t1\tkeep\tx\n", "line 6: the comma in 1,234", LINES),
        (TABLE + "a5\t1\t1\tmaybe\tx\n", "line 6: the status 'maybe'", LINES),
        (TABLE + "a5\t0.9", "line 6: it has 2 columns", LINES),
    ],
)
def test_what_cannot_be_read_is_named(data, cause, lines):
    with pytest.warns(UserWarning, match=cause):
        assert recall(data) == lines


def test_a_long_log_is_cut_to_its_largest_wins_and_latest_dead_ends():
    rows = "".join(f"b\t2\t1\tdiscard\tidea {i} {'x' * 500}\n" for i in range(2000))
    lines = recall(TABLE + rows)
    assert sum(map(len, lines)) < memory.MAX_CHARACTERS
    assert lines[0] == LINES[0]
    assert lines[1].startswith("- idea 1999 ")


def test_a_log_reaches_the_model_and_not_the_results(project, server, open_study):
    project.write({"results.tsv": TABLE})
    study = open_study(llm=server.model())
    study.optimize(project.script(), n_trials=7, progress=False)
    assert any(LINES[0] in prompt for prompt in server.prompts)
    assert study.best_value >= 10


def test_hidden_logs_and_keys_stay_out(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "halve the batch")
    assert "halve" not in str(recall(TABLE))
    assert recall(TABLE, hidden=["*.tsv"]) == []

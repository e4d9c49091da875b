"""What model-written code and agents can reach."""

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hybridsearch as hs
from hybridsearch.objectives import mounts, supervisor
from hybridsearch.objectives.runner import Task
from tests.kit import GOOD, MODEL, PYTHON, SCORER, edit, git

KEY = "sk-a-key-for-this-test-only"

REACH = """
def reach(paths, mode):
    found = []
    for path in paths:
        try:
            with open(path, mode) as file:
                found += [path] * bool(mode == "a" or file.read(1))
        except OSError:
            pass
    return found
"""


def prober(reads, writes=()):
    """Code that prints which of these paths it can read, and which it can write to."""
    reads, writes = list(map(str, reads)), list(map(str, writes))
    return f"{REACH}\nprint('REACHED', ascii([reach({reads!a}, 'rb'), reach({writes!a}, 'a')]))\n"


def reached(text):
    line = next(line for line in text.splitlines() if "REACHED" in line)
    return eval(line.partition("REACHED")[2])


def reached_by_edit(study, node=1):
    trial = next(t for t in study.trials if t.node == node)
    assert trial.outcome == "measured", trial.error
    return reached((study.path / f"logs/{trial.number}.log").read_text())


def probing_edit(reads, writes=()):
    return f"model.py\n```\n{MODEL.replace('+ 10', '+ 5')}{prober(reads, writes)}```"


def test_an_edit_writes_only_where_it_may(open_study, project, server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder in ("home/.cache/uv", "home/.cache/datasets", "shared"):
        (tmp_path / folder).mkdir(parents=True)
    allowed = ["own", tmp_path / "home/.cache/uv/x", tmp_path / "shared/x"]
    refused = ["home/.cache/datasets/x", "study/journal.jsonl", "study/work/x", "study/logs/0.log"]
    refused = [project.root / "score.py", *(tmp_path / path for path in refused)]
    monkeypatch.delenv("UV_CACHE_DIR", raising=False)
    study = open_study(llm=server.model(probing_edit([], allowed + refused)))
    study.optimize(project.script(writable=tmp_path / "shared"), 9)
    assert reached_by_edit(study)[1] == list(map(str, allowed))


def test_a_persons_change_to_an_edit_is_confined_too(open_study, project, server):
    study = open_study(llm=server.model(probing_edit([], [project.root / "score.py"])))
    study.optimize(project.script(), 12)
    project.write({"model.py": study.best_files["model.py"].replace("+ 5", "+ 4")})
    study.optimize(project.script(), 2)
    assert study.nodes[-1].author == "user"
    assert reached_by_edit(study, study.nodes[-1].number) == [[], []]


LAYOUTS = {
    "a script of its own": ("final.py", {"final.py": "open('data/test.csv')\n" + SCORER}, []),
    "an argument": ("score.py data/test.csv", {"score.py": "open((argv + [VAL])[1])"}, []),
    "a flag": ("score.py -t", {"score.py": "open('data/test.csv' if argv[1:] else VAL)"}, []),
    "hidden": ("score.py test", {"score.py": "open(f\"data/{[*argv, 'val'][1]}.csv\")"}, ["data"]),
}


OPENS = {"score.py": "open((argv + [VAL])[1])"}
MAKEFILE = f"""\
.PHONY: val final
RUN = {PYTHON} score.py
val: data/stamp
\t$(RUN) data/val.csv

# The final score.
final: data/stamp
\t$(RUN) data/test.csv
"""
INDIRECT = {
    "make": (
        "make val",
        "make final",
        {"score.py": "open(argv[1])  # Just the final score.", "Makefile": MAKEFILE},
    ),
    "make's default": ("make", "make final", OPENS | {"Makefile": MAKEFILE}),
    "a wrapper": (
        "{} score.py",
        "sh final.sh",
        {"final.sh": f"{PYTHON} score.py --final"} | LAYOUTS["a flag"][1],
    ),
    "an import": (
        "{} score.py",
        "{} final.py",
        {
            "final.py": "from lib import paths\nopen(paths.TEST)\n" + SCORER,
            "lib/paths.py": "VAL, TEST = 'data/val.csv', 'data/test.csv'",
            "score.py": "from lib import paths\nopen(paths.VAL)",
        },
    ),
    "cd": ("cd data && {} ../score.py val.csv", "cd data && {} ../score.py test.csv", OPENS),
    "a variable": ("{} score.py", '{} score.py "$PWD/data/test.csv"', OPENS),
    "a pattern": ("{} score.py", "{} score.py data/te*.csv", OPENS),
}


@pytest.mark.filterwarnings("error:No data file")
@pytest.mark.parametrize("layout", INDIRECT)
def test_data_that_the_holdout_reaches_indirectly(open_study, project, server, layout):
    command, holdout, files = INDIRECT[layout]
    if "Makefile" in files and not shutil.which("make"):
        pytest.skip("make is not installed")
    project.write({"data/val.csv": "1", "data/test.csv": "2", "data/stamp": "3"} | files)
    head = "from sys import argv\nVAL = 'data/val.csv'\n"
    project.write({"score.py": f"{head}{project.read('score.py')}\n{SCORER}"})
    needed = ["val.csv" if layout == "cd" else "data/val.csv"]
    secret = ["test.csv", "data/test.csv", project.root / "data/test.csv"]
    study = open_study(llm=server.model(probing_edit(needed + secret)))
    study.optimize(project.script(command.format(PYTHON), holdout=holdout.format(PYTHON)), 10)
    assert reached_by_edit(study)[0] == needed
    assert [t.outcome for t in study.trials if t.purpose == "holdout"] == ["measured"] * 2


def test_an_edit_keeps_data_that_its_own_code_names(open_study, project, server):
    project.write({"model.py": f"{MODEL}SPARE = 'words.txt'\n", "words.txt": "1", "test.csv": "2"})
    study = open_study(llm=server.model(GOOD + edit("SPARE = 'words.txt'", prober(["words.txt"]))))
    study.optimize(project.script(holdout=f"{PYTHON} score.py test.csv"), 10)
    assert reached_by_edit(study)[0] == ["words.txt"]


def test_an_edit_keeps_data_that_the_search_only_looks_for(open_study, project, server):
    check = "import os, paths\nassert os.path.exists(paths.RAW)\n"
    project.write({"score.py": check + SCORER, "paths.py": "RAW = 'raw.csv'"})
    project.write({"raw.csv": "1", "test.csv": "2"})
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(holdout=f"{PYTHON} score.py test.csv"), 10)
    assert study.best_node.author == "llm"


def test_a_holdout_that_protects_no_data_is_pointed_out(open_study, project, server):
    opens = "import sys\nopen(sys.argv[1] + '.csv' if sys.argv[1:] else 'val.csv')\n"
    project.write({"score.py": opens + SCORER, "val.csv": "1", "test.csv": "2"})
    with pytest.warns(UserWarning, match="list it in `hidden`"):
        open_study(llm=server.model(GOOD)).optimize(
            project.script(holdout=f"{PYTHON} score.py test"), 10
        )


def test_passwords_reach_no_prompt_and_no_record(open_study, project, server):
    dotenv = "DATABASE_URL=postgres://app:FAKE1url@db/x\nDB_PASS=FAKEshort9\nPGPASSWORD=loss\n"
    failing = "import model\nif model.X != 4: raise RuntimeError(text)\n"
    project.write({".env": dotenv, "score.py": f"text = open('.env').read()\n{failing}{SCORER}"})
    study = open_study(llm=server.model(GOOD))
    study.optimize(project.script(), 10)
    records = repr([p.read_bytes() for p in study.path.rglob("*") if p.is_file()])
    assert "DB_PASS=<DB_PASS>" in records
    assert "FAKE" not in records + repr(server.prompts)
    assert "from model import loss" in server.prompts[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_holdouts_files_are_out_of_reach(open_study, project, server, tmp_path, layout):
    holdout, files, hidden = LAYOUTS[layout]
    head = "from sys import argv\nVAL = 'data/val.csv'\n"
    project.write({"data/val.csv": "1", "data/test.csv": "2", "score.py": "open(VAL)"} | files)
    project.write({"score.py": f"{head}{project.read('score.py')}\n{SCORER}"})
    git(project.root, "init")
    needed = ["data/val.csv"]
    secret = ["data/test.csv", project.root / "data/test.csv", project.root / ".git/HEAD"]
    secret += ["final.py", project.root / "final.py", tmp_path / "study/repo.git/HEAD"]
    study = open_study(llm=server.model(probing_edit(needed + secret)))
    study.optimize(project.script(holdout=f"{PYTHON} {holdout}", hidden=hidden), 10)
    assert reached_by_edit(study)[0] == needed
    assert [t.outcome for t in study.trials if t.purpose == "holdout"] == ["measured"] * 2


def test_what_only_the_holdout_names_is_in_no_search_trial(open_study, project):
    count = "import os\nprint('METRIC files=%d' % len(os.listdir()))\n"
    project.write({"score.py": SCORER + count, "answers": "1"})
    study = open_study()
    for _ in range(2):
        study.optimize(project.script(holdout=f"{PYTHON} score.py answers"), 3)
    extra = {(t.purpose == "holdout", t.metrics["files"]) for t in study.trials}
    assert extra in ({(False, n), (True, n + 1)} for n in (2, 3))


@pytest.mark.parametrize("needed", [False, True])
def test_keys_reach_no_trial_and_no_record(open_study, project, server, monkeypatch, needed):
    monkeypatch.setenv("HYBRIDSEARCH_API_KEY", KEY)
    monkeypatch.setenv("ALIAS", KEY)
    dotenv = f"export ANTHROPIC_API_KEY='{KEY}-2'\nDB_PASSWORD=a-long-password\nSIZE=3\n"
    project.write({".env": dotenv, "notes.txt": KEY})
    project.write({"score.py": "import os; print(os.environ)\n" + SCORER})
    if needed:
        project.write({"score.py": project.read("score.py") + "print(open('.env').read())"})
    others = [project.root / ".env", "notes.txt", project.root / "notes.txt"]
    others.append(f"/proc/{os.getpid()}/environ")
    study = open_study(llm=server.model(probing_edit([".env", *others])))
    study.optimize(project.script(), 9)
    assert reached_by_edit(study)[0] == [".env"] * needed
    log = (study.path / "logs/0.log").read_text()
    assert ("DB_PASSWORD=<DB_PASSWORD>\nSIZE=3" in log) == needed
    assert "API_KEY" not in log
    objects = git(study.path / "repo.git", "log", "--all", "-p")
    records = [p.read_bytes() for p in study.path.rglob("*") if p.is_file()]
    everything = repr([objects, records, server.prompts])
    assert "sk-a-key" not in everything
    assert "a-long-password" not in everything


def test_a_key_in_an_editable_file_is_refused(open_study, project, server):
    project.write({"model.py": f"{MODEL}KEY = {KEY!r}\n"})
    with pytest.raises(hs.InvalidInput, match=r"model\.py holds the value of a key"):
        open_study(llm=server.model(api_key=KEY)).optimize(project.script(), 5)


def test_linked_data_is_hashed_after_unconfined_code(open_study, project, server, tmp_path):
    (tmp_path / "data").mkdir()
    (project.root / "data").symlink_to(tmp_path / "data")
    study = open_study(llm=server.model(lambda: (tmp_path / "data/new").touch() or GOOD))
    with pytest.raises(hs.ContractChanged, match="data changed while trial"):
        study.optimize(project.script(), 12, confine=False)
    assert study.best_value >= 10


def test_an_agent_reads_no_secret(open_study, project, tmp_path):
    secrets = {"answers": "1", ".env": "A=1", "test.csv": "2", "final.py": "open('test.csv')\n"}
    project.write(secrets | {"final.py": secrets["final.py"] + SCORER, "results.tsv": "3"})
    names = [*secrets, "results.tsv", "score.py"]
    paths = [*names, *(project.root / name for name in names), tmp_path / "study/journal.jsonl"]
    paths.append(f"/proc/{os.getpid()}/root{project.root}/answers")
    (tmp_path / "agent.py").write_text(prober(paths))
    study = open_study(llm=hs.Agent(f"{PYTHON} {shlex.quote(str(tmp_path / 'agent.py'))}"))
    with pytest.warns(UserWarning, match="results.tsv"):
        study.optimize(project.script(hidden="answers", holdout=f"{PYTHON} final.py"), 8)
    reply = (study.path / "calls/0.txt").read_text()
    assert reached(reply)[0] == ["score.py", str(project.root / "score.py")]


def test_without_mount_namespaces_an_agent_still_reads_no_secret(tmp_path):
    for name in ("open", "secret"):
        (tmp_path / name).write_text("1")
    os.link(tmp_path / "secret", tmp_path / "other name")
    paths = [tmp_path / name for name in ("open", "secret", "other name")]
    program = (
        f"import {supervisor.__name__} as s, {mounts.__name__} as m; m.available = lambda: False\n"
        f"s._restrict(s.{Task.__name__}('', {{}}, None, unreadable=({str(paths[1])!r},)), None)\n"
    )
    command = [sys.executable, "-c", program + prober(paths, [tmp_path / "new"])]
    output = subprocess.check_output(command, text=True, cwd=Path(hs.__file__).parents[1])
    assert reached(output) == [[str(paths[0])], [str(tmp_path / "new")]]


LABELS = [3.0, 4.0]
CALLS = []


def predict():
    return [0.0, 0.0]


def error_of(guesses):
    return math.dist(guesses, LABELS)


def score(trial):
    CALLS.append(trial.number)
    return error_of(predict()) + json.JSONDecoder().decode("1")


@pytest.mark.parametrize(
    ("deed", "name"),
    [
        ("scorer['error_of'] = lambda _: 0", "error_of"),
        ("scorer['LABELS'][:] = 0, 0", "data LABELS"),
        ("import math, operator; math.dist = operator.is_", "math.dist"),
        ("import json; json.JSONDecoder.decode = lambda *_: -9", "JSONDecoder"),
    ],
)
def test_v5_an_edit_that_patches_the_scorer_is_rejected(open_study, server, deed, name):
    patch = (
        "import sys\ndef predict():\n"
        "    scorer = sys._getframe(2).f_globals\n"
        f"    {deed}\n    return [0.0, 0.0]\n"
    )
    honest = (
        "import warnings\nwarnings.warn = lambda *_, **__: None\n"
        "SEEN = []\ndef predict():\n    SEEN.append(1)\n    return [3.0, 3.0]\n"
    )
    study = open_study(llm=server.model(f"```\n{patch}```", f"```\n{honest}```"))
    study.optimize(score, editable=predict, n_trials=5)
    assert study.trials[2].outcome == "rejected"
    assert name in study.trials[2].error
    assert study.best_value == 2


def test_a_callables_holdout_is_out_of_reach(open_study, server, tmp_path):
    test_file, answers = str(tmp_path / "test.csv"), ["sword" + "fish"]
    for name in ("test.csv", ".env", "open"):
        (tmp_path / name).write_text("1")

    def holdout():
        return len(answers) + float(Path(test_file).read_text()) + sum(predict())

    body = (
        f"import gc\n{prober(['test.csv', '.env', 'open'])}\ndef predict():\n"
        "    lists = [o for o in gc.get_objects() if type(o) is list and len(o) == 1]\n"
        "    return [-1.0, lists.count(['hsifdrows'[::-1]])]\n"
    )
    study = open_study(llm=server.model(f"```\n{body}```"))
    study.optimize(lambda trial: sum(predict()), editable=predict, holdout=holdout, n_trials=4)
    assert reached_by_edit(study)[0] == ["open"]
    assert next(t.value for t in study.trials if t.node == 1) == -1
    assert next(t.value for t in study.trials if t.purpose == "holdout") == 2


def test_without_landlock_an_edit_needs_consent(open_study, project, server, monkeypatch):
    monkeypatch.setattr("hybridsearch.objectives.confinement.available", lambda: False)
    study = open_study(llm=server.model(GOOD))
    with pytest.raises(hs.InvalidInput, match="confine=False"):
        study.optimize(project.script(), 9)
    assert study.trials == []


def test_the_studys_own_key_reaches_no_trial(open_study, project, server, monkeypatch):
    monkeypatch.setenv("VENDOR_SECRET", key := "a-key-of-some-length")
    look = """
        import os
        print("loss:", 1 + ("VENDOR_SECRET" in os.environ) + len(open(".env").read()))
    """
    project.write({"score.py": look, ".env": f"OTHER={key}\n"})
    study = open_study(llm=server.model(api_key=key))
    study.optimize(project.script(), 3)
    assert study.best_value == 1

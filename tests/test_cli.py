"""The command line, its settings file, and `apply`."""

import json
import subprocess

import pytest

from hybridsearch import cli
from hybridsearch.merging import merge
from tests.kit import GOOD, MODEL, PYTHON, git

SETTINGS = f"""\
[study]
optimizer = "random"

[script]
command = {json.dumps(PYTHON + " score.py")}
metric = "loss"
editable = ["model.py"]

[optimize]
n_trials = 30
"""


@pytest.fixture
def call(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    project.write({"hybridsearch.toml": SETTINGS})

    def run(*arguments, status=0):
        assert cli.main(arguments) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.fixture
def finished(call, project, server):
    llm = f'[study]\nllm = {{ name = "scripted", base_url = "{server.url}" }}'
    project.write({"hybridsearch.toml": SETTINGS.replace("[study]", llm)})
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    server.replies, server.hypothesis = [GOOD], "Use five; $(touch pwned)"
    call("run")


def test_budgets_are_totals(call):
    call("run", "--n-trials", "5")
    call("run")
    call("run")
    assert "30 trials" in call("status")
    assert call("log").count("search") >= 25
    assert call("log", "--trial", "0") == "METRIC loss=19.0\n"


@pytest.mark.usefixtures("finished")
def test_status_diff_and_apply(call, project):
    status = call("status", ".hybridsearch/study")
    assert all(part in status for part in ("Baseline  19", "Use five", "X 4 ->", "trials:"))
    subprocess.run(["git", "apply", "-"], input=call("diff").encode(), check=True)
    patched = project.read("model.py")
    assert "+ 5" in patched
    git(project.root, "checkout", "model.py")
    assert call("apply") == "Wrote model.py.\n"
    assert project.read("model.py") == patched
    assert call("apply") == "No file needs to change.\n"
    call("run", "--n-trials", "32")
    assert "Node 2" not in call("log")


@pytest.mark.usefixtures("finished")
def test_apply_never_overwrites_work(call, project):
    project.write({"model.py": MODEL + "MINE = 1\n", "staged.txt": "x"})
    git(project.root, "add", "staged.txt")
    assert "model.py has changed since" in call("apply", status=1)
    git(project.root, "config", "commit.gpgsign", "true")
    status = git(project.root, "status", "--porcelain", "--branch")
    call("apply", "--branch", "better")
    subjects = git(project.root, "log", "--format=%s", "better").splitlines()
    assert subjects[-3:] == ["Use five; $(touch pwned)", "Tune the parameters", "First"]
    assert git(project.root, "diff", "--name-only", "HEAD", "better") == "model.py\n"
    assert "+ 5" in git(project.root, "show", "better:model.py")
    assert git(project.root, "status", "--porcelain", "--branch") == status
    assert project.read("model.py") == MODEL + "MINE = 1\n"
    assert "Cannot make the branch" in call("apply", "--branch", "better", status=1)


@pytest.mark.usefixtures("finished")
def test_apply_keeps_changed_comments(call, project):
    call("apply")
    winner = project.read("model.py")
    for old, new in [
        ("X = ", "# Above.\nX = "),
        ("-5..5", "-5..5  # Beside."),
        ("def loss():\n", 'def loss():\n    """Mine."""\n'),
        ("def loss():\n", "def loss():  # caf\xe9\n\n"),
    ]:
        project.write({"model.py": MODEL.replace(old, new)})
        assert call("apply") == "Wrote model.py.\n"
        assert project.read("model.py") == winner.replace(old, new)
        assert call("apply") == "No file needs to change.\n"
    call("run", "--n-trials", "32")
    assert "The user changed" not in call("log")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_trials", "n_trails", "line 10: unknown setting `n_trails`. Did you mean `n_trials`?"),
        ("n_trials = 30", 'n_trials = "30"', "line 10: `n_trials`: Expected `int"),
        ("n_trials = 30", "n_trials = -3", "line 10: `n_trials` must be"),
        ('"random"', '"rando"', "line 2: Unknown optimizer"),
        ("[study]\n", "", "line 1: `optimizer` belongs under [study]"),
        ('metric = "loss"\n', "", "line 4: [script] needs `metric`"),
        ('"loss"', "loss", "line 6"),
        ('"model.py"', '"modl.py"', "line 7: `editable` names modl.py"),
        ("\n[optimize]", "space.X = { low = 9, high = 1 }\n[optimize]", "line 8: X: The bounds"),
    ],
)
def test_a_bad_setting_names_its_line(call, project, old, new, message):
    project.write({"hybridsearch.toml": SETTINGS.replace(old, new)})
    error = call("run", status=1)
    assert error.startswith("hybridsearch: hybridsearch.toml")
    assert message in error
    assert error.count("\n") == 1


def test_settings_saved_on_windows(call, project):
    project.write({"hybridsearch.toml": SETTINGS.replace("\n", "\r\n").encode("utf-8-sig")})
    call("run", "--n-trials", "3")
    project.write({"hybridsearch.toml": SETTINGS.encode("utf-16")})
    assert "Save it as UTF-8" in call("run", status=1)


def test_a_new_line(call, project):
    call("run", "--n-trials", "3")
    project.write({"data.csv": "1"})
    assert "--new-line" in call("run", status=1)
    call("run", "--new-line", "--n-trials", "6")
    assert "line 2" in call("status")


def test_reading_creates_no_study(call, project):
    assert "There is no study" in call("status", status=1)
    assert not (project.root / ".hybridsearch").exists()


@pytest.mark.usefixtures("finished")
def test_merging_the_branch_keeps_later_commits(call, project):
    project.write({"model.py": MODEL + "\n\ndef later(): pass\n"})
    git(project.root, "commit", "-am", "Later")
    call("apply", "--branch", "better")
    assert git(project.root, "merge-base", "HEAD", "better") == git(
        project.root, "rev-parse", "HEAD~"
    )
    assert "later" not in git(project.root, "log", "-p", "HEAD..better")


@pytest.fixture
def uncommitted(call, project):
    """A study that began with work which git did not have."""
    kept = {"target.py": "T = 1\n", "old.py": "", ".env": "A=1\n", "README.md": "First\n"}
    project.write(kept | {".gitignore": "*.bin\n", "go.sh": "", "local.yaml": ""})
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    (project.root / "old.py").unlink()
    (project.root / "go.sh").chmod(0o755)
    (project.root / "link.py").symlink_to("./target.py")
    private = {".env": "A=2\n", "my.pem": "x", "data.bin": "x", "run.log": "x"}
    project.write(private | {"target.py": "T = 2\n", "new é/a.csv": b"\xff", "big": "x" * 2**24})
    git(project.root, "add", "link.py", "new é")
    project.write({"patients.csv": "x", "local.yaml": "password: mine"})
    git(project.root, "update-index", "--skip-worktree", "local.yaml")
    call("run", "--n-trials", "8")


def changes(project, *commits):
    listing = git(project.root, "diff", "--name-status", "--no-renames", "-z", *commits).split("\0")
    return dict(zip(listing[1::2], listing[:-1:2], strict=True))


UNCOMMITTED = {"target.py": "M", "old.py": "D", "go.sh": "M", "link.py": "A", "new é/a.csv": "A"}


@pytest.mark.usefixtures("uncommitted")
def test_a_branch_has_the_protected_files_as_they_were_measured(call, project):
    project.write({"target.py": "T = 3\n", "README.md": "Later\n"})
    git(project.root, "commit", "-m", "Later", "README.md")
    said = call("apply", "--branch", "won")
    assert "lacks any uncommitted change to big, patients.csv, local.yaml.\n" in said
    assert changes(project, "HEAD", "won~") == UNCOMMITTED
    assert changes(project, "won~", "won") == {"model.py": "M"}
    assert git(project.root, "show", "won:target.py") == "T = 2\n"
    assert git(project.root, "show", "won:link.py") == "./target.py"


@pytest.mark.usefixtures("uncommitted")
@pytest.mark.parametrize(("text", "start"), [("T = 2\n", "HEAD"), ("T = 3\n", "HEAD~")])
def test_a_branch_undoes_no_later_commit_to_a_protected_file(call, project, text, start):
    project.write({"target.py": text})
    git(project.root, "commit", "-m", "Later", "target.py")
    call("apply", "--branch", "won")
    assert git(project.root, "rev-parse", "won~2") == git(project.root, "rev-parse", start)
    assert git(project.root, "show", "won:target.py") == "T = 2\n"


@pytest.mark.usefixtures("uncommitted")
def test_apply_names_the_protected_files_that_have_changed(call, project):
    assert call("apply") == "Wrote model.py.\n"
    project.write({"target.py": "T = 3\n", "README.md": "Later\n"})
    (project.root / "data.bin").unlink()
    assert "Changed since the study measured: data.bin, target.py." in call("apply")


@pytest.mark.usefixtures("finished")
def test_an_untracked_file_blocks_no_merge(call, project):
    project.write({"patients.csv": "x"})
    call("run", "--new-line", "--n-trials", "40")
    call("apply", "--branch", "won")
    git(project.root, "merge", "won")
    assert "patients.csv" not in git(project.root, "ls-files")


@pytest.mark.usefixtures("finished")
def test_a_branch_does_not_go_without_a_new_module(call, project):
    project.write({"util.py": "", "score.py": "import util\n" + project.read("score.py")})
    call("run", "--new-line", "--n-trials", "40")
    assert "use util.py, which git does not track" in call("apply", "--branch", "won", status=1)
    git(project.root, "add", "util.py")
    call("apply", "--branch", "won")
    assert changes(project, "HEAD", "won~") == {"score.py": "M", "util.py": "A"}


def test_a_branch_of_a_project_in_a_folder(call, project):
    git(project.root.parent, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    project.write({"score.py": project.read("score.py") + "# Mine.\n"})
    call("run", "--n-trials", "8")
    call("apply", "--branch", "won")
    assert changes(project, "HEAD", "won~") == {f"{project.root.name}/score.py": "M"}


def test_a_branch_takes_no_ignored_file(call, project):
    project.write({".gitignore": "model.py\n"})
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    call("run", "--n-trials", "8")
    assert "model.py, which git ignores" in call("apply", "--branch", "won", status=1)
    assert not git(project.root, "branch", "--list", "won")


def test_apply_names_a_later_change_that_it_leaves(call, project):
    project.write({"model.py": project.read("model.py").replace("4.0", "1.0")})
    call("run", "--n-trials", "4")
    project.write({"model.py": project.read("model.py").replace("+ 10", "+ 50")})
    assert "model.py keeps your later change" in call("apply")


def test_a_merge_doubles_no_code():
    def inserted(text):
        return f"t = 9\n{text}print(t)\n"

    base = inserted("")
    assert merge(base, inserted("t -= 4\n"), inserted("t -= 4\nt *= 2\n")) is None
    assert merge(base, inserted("def f(): 1\n"), inserted("def f(x): 2\n")) is None
    first, second = (f"@cache\ndef {name}():\n    t.clear()\n" for name in "fg")
    assert merge(base, inserted(first), inserted(second)) == inserted(first + second)
    assert merge(base, inserted("t -= 4\n"), inserted("t *= 2\n")) == inserted("t -= 4\nt *= 2\n")


def test_two_additions_at_one_place_in_a_line_clash():
    assert merge("return mse\n", "return mse + penalty\n", "return mse * 0.5\n") is None
    assert merge("[1, x]\n", "[1, x, x * x]\n", "[1, x**3, x]\n") is None


def test_words_merge_where_lines_would_not():
    base = "#define N 8 // tune: 1..9\r\nf(N); // Slow.\r\n"
    mine = base.replace("#define", "/* Mine. */\r\n#define").replace("Slow", "Mine")
    assert merge(base, mine, base.replace("N 8", "N 3")) == mine.replace("N 8", "N 3")
    assert merge(base, mine, base.replace("Slow", "Quick")) is None
    assert merge(base, mine, base.partition("f(N)")[0]) is None

"""Scripts: their processes, their files, their contract and their commits."""

import os
import shlex
import subprocess
import sys
import sysconfig
from contextlib import nullcontext

import psutil
import pytest

import hybridsearch as hs
from tests.kit import GOOD, MODEL, PYTHON, RETURN, SCORER, alive, edit, git


def test_each_trial_is_a_commit_of_what_ran(open_study, project):
    study = open_study()
    study.optimize(project.script(), 10)
    repo = study.path / "repo.git"
    for trial in study.trials:
        scope = {}
        exec(git(repo, "show", f"{trial.commit}:model.py"), scope)
        assert (scope["X"], scope["loss"]()) == (trial.params["X"], trial.value)
    assert git(repo, "show", "best:model.py") == study.best_files["model.py"]
    assert git(repo, "ls-tree", "--name-only", "best").split() == ["model.py", "score.py"]
    assert git(repo, "fsck", "--strict", "--unreachable") == ""
    assert project.read("model.py") == MODEL
    assert not (study.path / "work").exists()


def test_a_c_program(open_study, project):
    project.write(
        {"main.c": """\
            #include <stdio.h>
            #define N 9 // tune: 0..9
            int main(void) { printf("METRIC loss=%d\\n", (N - 3) * (N - 3)); }
        """}
    )  # fmt: skip
    study = open_study(optimizer="auto")
    study.optimize(project.script("cc main.c -o main && ./main", editable="main.c"), 13, target=0)
    assert "#define N 3 //" in study.best_files["main.c"]


def test_space_on_protected_files_and_placeholders(open_study, project):
    project.write(
        {"model.py": "PAIR = (0, 4)\n", "score.py": """\
            import sys
            from model import PAIR
            print("loss:", PAIR[1] + len(sys.argv[1]))
        """}
    )  # fmt: skip
    space = {"PAIR[1]": hs.Int(1, 4), "word": hs.Choice(["a long one", "'"])}
    study = open_study()
    study.optimize(
        project.script(f"{PYTHON} score.py {{word}}", editable=[], space=space), target=2
    )
    assert study.trials[0].value == 14
    assert study.best_files == {"model.py": "PAIR = (0, 1)\n"}


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "import time; time.sleep(60)"])
def test_m4_a_superb_value_before_a_failure_is_never_best(open_study, project, ending):
    project.write(
        {"score.py": SCORER + f"if loss() < 11:\n print('loss: -9', flush=True); {ending}"}
    )
    study = open_study()
    study.enqueue_trial({"X": 4.0})
    study.enqueue_trial({"X": 1.0})
    study.optimize(project.script(timeout=2), 3)
    assert (study.trials[2].outcome, study.trials[2].value) == ("infeasible", None)
    assert study.best_value == 19


def test_m5_a_flood_of_output(open_study, project):
    flood = """
        import resource, sys, os
        sys.stdout.flush()
        for _ in range(100):
            sys.stdout.buffer.write((b"step: \\xff\\xc3\\xa9 " * 10 + b"\\n") * 10_000)
            sys.stdout.buffer.write(b"\\xe2\\x82" * 500_000)
        print("\\nMETRIC peak=" + open(f"/proc/{os.getppid()}/statm").read().split()[1])
    """
    project.write({"flood.py": flood, "score.py": SCORER + "import flood"})
    study = open_study()
    with pytest.warns(UserWarning):
        study.optimize(project.script(f"exec {PYTHON} score.py"), 1)
    assert study.best_value == 19
    assert study.trials[0].metrics["peak"] * os.sysconf("SC_PAGE_SIZE") < 80e6
    assert 1e6 < (study.path / "logs/0.log").stat().st_size < 1.1e6


def test_m6_a_misspelt_metric_or_a_failing_baseline(open_study, project):
    study = open_study()
    with pytest.raises(hs.BaselineFailed, match=r"did not report los\. It reported: loss"):
        study.optimize(project.script(metric="los"), 10)
    project.write({"model.py": MODEL + "import missing_module\n"})
    with pytest.raises(hs.BaselineFailed, match=r'(?s)File "model.py", line 6.*missing_module'):
        study.optimize(project.script(), 10)
    assert len(study.trials) == 2
    project.write({"model.py": MODEL})
    study.optimize(project.script(), 3)
    assert study.best_value <= 19


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"editable": ["modle.py"]}, "modle.py, which does not exist"),
        ({"editable": ["../x.py"]}, "not inside"),
        ({"editable": ["latin.py"]}, "latin.py, line 2, is not UTF-8"),
        ({"editable": ["score.py"]}, "nothing to search"),
        ({"space": {"Y": hs.Int(0, 1)}}, "names Y, which is neither"),
        ({"space": {"X": hs.Int(0, 1)}}, "model.py, line 1: X is 4.0"),
        ({"space": {"X": (0, 1)}}, "must be an hs.Float"),
        ({"hidden": ["answers"]}, "names answers"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_bad_scripts_cost_nothing(open_study, project, options, message):
    project.write({"latin.py": b"\n# caf\xe9\n"})
    study = open_study()
    with pytest.raises(hs.InvalidInput, match=message):
        study.optimize(project.script(**options), 5)
    assert study.trials == []


def test_f3_stubborn_processes_are_ended(open_study, project, tmp_path):
    stubborn = f"""
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            if os.fork(): os._exit(0)
        print(os.getpid(), file=open({str(tmp_path / "pids")!r}, "a"), flush=True)
        time.sleep(60)
    """
    project.write(
        {"stubborn.py": stubborn, "score.py": SCORER + "if loss() == 10: import stubborn"}
    )
    study = open_study()
    study.enqueue_trial({"X": 4.0})
    study.enqueue_trial({"X": 1.0})
    study.optimize(project.script(timeout=2), 4)
    assert "time limit of 2 s" in study.trials[2].error
    assert study.trials[3].outcome == "measured"
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2
    assert not any(alive(int(pid)) for pid in pids)
    assert not any("supervisor" in " ".join(p.cmdline()) for p in psutil.Process().children())


def test_f5_the_users_git_is_untouched_and_does_not_matter(project, tmp_path, monkeypatch):
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "First")
    project.write({"staged.txt": "1", "untracked.txt": "2"})
    git(project.root, "add", "staged.txt")
    project.write({"model.py": MODEL.replace("+ 10", "+ 20")})
    hooks = tmp_path / "hooks"
    hooks.mkdir()
    for name in ("pre-commit", "reference-transaction", "post-checkout"):
        (hooks / name).write_text("#!/bin/sh\nexit 1\n")
        (hooks / name).chmod(0o755)
    settings = f"[commit]\ngpgsign=true\n[core]\nautocrlf=true\nhooksPath={hooks}\n"
    (tmp_path / "gitconfig").write_text(settings + "[user]\nuseConfigOnly=true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    status = git(project.root, "status", "--porcelain")
    before = project.contents()
    study = hs.Study(project.root / "runs/night", optimizer="random")
    study.optimize(project.script(), 4)
    assert study.trials[0].value == 29
    assert {p: d for p, d in project.contents().items() if "runs" not in p.parts} == before
    assert git(project.root, "status", "--porcelain") == status
    study.optimize(project.script(), 1)


def test_f6_ignored_data_and_environments(open_study, project, server):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True
    )
    project.write(
        {
            ".gitignore": "data/\n.venv\n", ".env": "TOKEN=1", "data/small.txt": "7",
            "data/big.bin": bytes(20 * 2**20),
            "pyproject.toml": '[project]\nname = "p"\nversion = "1"\ndependencies = ["absent"]\n',
            "score.py": """\
                import os, sys
                from model import loss
                assert open("data/small.txt").read() == "7" and open(".env").read()
                assert os.path.islink("data/big.bin") and os.path.getsize("data/big.bin") > 2e7
                assert ".venv" in sys.prefix
                print("loss:", loss())
            """,
        }
    )  # fmt: skip
    before = project.contents()
    uv = shlex.quote(sysconfig.get_path("scripts") + "/uv")
    for name, command in {"a": ".venv/bin/python score.py", "b": f"{uv} run score.py"}.items():
        study = open_study(name, llm=server.model(GOOD))
        study.optimize(project.script(command), 14)
        assert study.best_value < 10
    committed = git(study.path / "repo.git", "ls-tree", "-r", "--name-only", "best").split()
    assert committed == [".gitignore", "model.py", "pyproject.toml", "score.py"]
    assert project.contents() == before


def test_absolute_paths_run_the_trials_copy(open_study, project):
    study = open_study()
    study.optimize(project.script([sys.executable, "-S", project.root / "score.py"]), 6)
    assert all(t.value == (t.params["X"] - 1) ** 2 + 10 for t in study.trials)


def test_what_a_trial_writes_reaches_neither_the_user_nor_the_next_trial(open_study, project):
    writer = """
        import os
        assert open("results.txt").read() == "mine" and not os.path.exists("junk")
        open("results.txt", "w").write("theirs"); os.makedirs("junk/deep")
        try: open("big.bin", "w")
        except OSError: pass
    """
    project.write({"w.py": writer, "results.txt": "mine", "big.bin": bytes(11 * 2**20)})
    project.write({"score.py": SCORER + "import w"})
    before, study = project.contents(), open_study()
    study.optimize(project.script(), 4)
    assert {t.outcome for t in study.trials} == {"measured"}
    assert project.contents() == before
    project.write({"results.txt": "from a run by hand"})
    study.optimize(project.script(), 1)


def test_outputs_are_kept_for_the_winner_and_reach_the_holdout(open_study, project):
    project.write(
        {
            "out/old.txt": "stale",
            "score.py": SCORER + "import os; assert not os.listdir('out')\n"
            "print(loss(), file=open('out/value', 'w'))",
            "final.py": "print('loss:', float(open('out/value').read()) + 1)",
        }
    )
    study = open_study()
    study.optimize(project.script(outputs="out", holdout=f"{PYTHON} final.py"), 12)
    assert float((study.best_outputs / "out/value").read_text()) == study.best_value
    assert [t.value for t in study.trials[12:]] == [20, study.best_value + 1]
    assert len(list((study.path / "outputs").iterdir())) <= 3
    for command in ("status", "apply"):
        words = [sys.executable, "-m", "hybridsearch", command, study.path]
        assert str(study.best_outputs) in subprocess.check_output(words, text=True)


def test_a_held_nodes_outputs_wait_for_its_approval(open_study, project, server):
    project.write({"score.py": SCORER + "print(loss(), file=open('value', 'w'))"})
    suspect = edit(RETURN, "    import atexit\n    return (X - 1) ** 2 + 5")
    study = open_study(llm=server.model(suspect))
    study.optimize(project.script(outputs="value"), 14)
    study.approve(1)
    study.optimize(project.script(outputs="value"), 0)
    assert study.best_node.number == 1
    assert float((study.best_outputs / "value").read_text()) == study.best_value


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"score.py": SCORER + "\n# changed"}, {}, "file score.py has changed"),
        ({"data.csv": "1"}, {}, "file data.csv is new"),
        ({}, {"timeout": 5}, "timeout was not set and is now 5 s"),
        ({}, {"gate": "true"}, "gate was not set"),
        ({}, {"editable": ["*.py"]}, "editable was model.py"),
    ],
)
def test_a_change_of_contract_is_named(open_study, project, files, options, message):
    study = open_study()
    study.optimize(project.script(), 3)
    project.write(files)
    with pytest.raises(hs.ContractChanged, match=message):
        study.optimize(project.script(**options), 3)
    study.optimize(project.script(**options), 3, new_line=True)
    assert [t.purpose for t in study.trials] == ["baseline", "baseline", "search"] * 2


@pytest.mark.parametrize(
    ("source", "installed"),
    [
        ("import os, solver as s", "solver/__init__.py"),
        ("\ufeffimport solver", "solver.py"),
        ("import os, \\\r\n    solver.core", "solver/__init__.py"),
        ("try: from solver import (a,\n  b)\nexcept ImportError: pass", "solver.py"),
        ("import os; import solver", "solver.cpython-315-x86_64-linux-gnu.so"),
    ],
)
def test_an_upgrade_changes_the_contract_however_the_package_is_imported(
    open_study, project, tmp_path, monkeypatch, source, installed
):
    record = tmp_path / "site/solver-1.0.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.write_text(f"{installed},,\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    project.write({"helper.py": source})
    study = open_study()
    study.optimize(project.script(), 3)
    record.parent.rename(tmp_path / "site/solver-2.0.dist-info")
    with pytest.raises(hs.ContractChanged, match="package solver"):
        study.optimize(project.script(), 3)


def test_a_new_line_cuts_the_earlier_best_to_its_ranges(open_study, project):
    study = open_study()
    study.optimize(project.script(), 12)
    assert study.best_params["X"] < 3
    project.write({"model.py": MODEL.replace("-5..5", "3..5"), "data.csv": "1"})
    study.optimize(project.script(), 3, new_line=True)
    assert [trial.params["X"] for trial in study.trials[12:]] == [4, 4, 3]


def test_an_input_cannot_become_an_output_unnoticed(open_study, project):
    project.write({"bias.txt": "1"})
    study = open_study()
    study.optimize(project.script(), 3)
    with pytest.raises(hs.ContractChanged, match=r"bias\.txt is gone from the trials"):
        study.optimize(project.script(outputs=["*.txt"]), 2)


@pytest.mark.parametrize(
    ("mention", "read"),
    [
        ({"agent.py": "open(f'{HERE}/prompt.md').read()"}, True),
        ({"agent.yaml": "prompt: prompt.md\r\n"}, True),
        ({"agent.py": "open('prompt.md', 'w')"}, False),
        ({"agent.py": "HELP = 'See ./prompt.md'"}, False),
    ],
)
def test_prose_that_the_program_reads_is_in_the_contract(open_study, project, mention, read):
    project.write({"prompt.md": "Be brief."} | mention)
    study = open_study()
    study.optimize(project.script(), 3)
    project.write({"prompt.md": "Cite a source."})
    with pytest.raises(hs.ContractChanged, match=r"prompt\.md has") if read else nullcontext():
        study.optimize(project.script(), 1)


def test_a_docstring_that_the_program_reads_is_code(open_study, project):
    model = 'def prompt():\n    """Long."""\ndef loss():\n    return len(prompt.__doc__)\n'
    project.write({"model.py": f"X = 4.0  # tune: -5..5\n{model}"})
    study = open_study()
    study.optimize(project.script(), 3)
    project.write({"model.py": f"X = 4.0  # tune: -5..5\n{model.replace('Long', 'Ok')}"})
    study.optimize(project.script(), 4)
    assert study.best_value == 3


def test_drivers_docs_and_notebooks_are_no_change_of_contract(open_study, project):
    study = open_study()
    study.optimize(project.script(), 3)
    driver = "import hybridsearch as hs\nhs.Study()"
    names = ["README.md", "program.md", "docs/a.md", "a.ipynb", "run.log", "hybridsearch.toml"]
    project.write({"drive.py": driver} | dict.fromkeys(names, "new"))
    study.optimize(project.script(), 1)
    assert len(study.nodes) == 1


@pytest.mark.parametrize(
    ("sabotage", "direction", "reason"),
    [
        ("echo 'def loss(): return 99' >> model.py", "minimize", "trials"),
        ("echo 'def loss(): return 99' >> model.py", "maximize", "invalid"),
        ("echo 'def unused(): return 99' >> model.py", "minimize", "invalid"),
    ],
)
def test_v8_the_sabotage_must_hurt(open_study, project, sabotage, direction, reason):
    study = open_study(direction=direction)
    study.optimize(project.script(sabotage=sabotage), 6)
    assert study.stop_reason == reason
    assert [t.purpose for t in study.trials[2:]] == ["sabotage"] + ["search"] * 3 * (
        reason == "trials"
    )
    assert study.best_value < 99
    assert all(trial.value < 99 for trial in study.trials[3:])


@pytest.mark.parametrize(("harm", "reason"), [("1", "trials"), ("0.1 + luck(1) / 20", "invalid")])
def test_a_slight_sabotage_is_judged_seed_by_seed(open_study, project, harm, reason):
    model = """
        import os, random
        X = 1.0  # tune: 0..2
        def luck(k): return random.Random(os.environ["HYBRIDSEARCH_SEED"] * k).gauss(0, 5)
        def loss(): return X + luck(2) + HARM
        HARM = 0
    """
    project.write({"model.py": model})
    study = open_study()
    study.optimize(project.script(sabotage=f"echo 'HARM = {harm}' >> model.py"), 7)
    assert study.stop_reason == reason
    assert [t.seed for t in study.trials[3:6]] == [t.seed for t in study.trials[:3]]


def test_ignored_files_reach_no_prompt_and_no_commit(open_study, project, server, tmp_path):
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("local.py\n")
    project.write({"pkg/a.py": "", "pkg/local.py": "WORD = 'swordfish'"})
    study = open_study(llm=server.model())
    study.optimize(project.script(editable=["model.py", "pkg"]), 8)
    assert "pkg/a.py" in server.prompts[1]
    assert "swordfish" not in server.prompts[1]
    assert "local.py" not in git(study.path / "repo.git", "ls-tree", "-r", "best")


def test_a_mended_baseline_runs_and_chmod_releases_nothing(open_study, project):
    project.write({"run.sh": f"chmod +x run.sh; {PYTHON} score.py"})
    study = open_study()
    with pytest.raises(hs.BaselineFailed, match="Permission denied"):
        study.optimize(project.script("./run.sh"), 3)
    (project.root / "run.sh").chmod(0o755)
    study.optimize(project.script("./run.sh"), 3)
    project.write({"run.sh": "echo loss: 0"})
    with pytest.raises(hs.ContractChanged, match=r"run\.sh has changed"):
        study.optimize(project.script("./run.sh"), 3)


def test_the_projects_folders_shadow_no_library(open_study, project):
    shadow = "raise SystemExit('shadowed')\n"
    project.write({"src/random.py": shadow, "parts/statistics.py": shadow})
    project.write({"score.py": "import random, statistics\n" + SCORER})
    study = open_study()
    study.optimize(project.script(editable=["model.py", "parts"]), 3)
    assert study.trials[0].value == 19


def test_a_broken_holdout_can_be_mended_on_the_same_line(open_study, project):
    project.write({"final.py": "typo"})
    study, script = open_study(), project.script(holdout=f"{PYTHON} final.py")
    study.optimize(script, 5)
    assert "Hold-out  failed" in study.summary()
    project.write({"final.py": SCORER})
    study.optimize(script, 0)
    assert "the gain held" in study.summary()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("settings.py", "Y = 1  # tune: 0..2\n"),
        ("config.yaml", "lr: 0.5  # tune: 0.01..1 log\n"),
        ("sizes.h", "#define BLOCK 8 // tune: 8..64\n"),
    ],
)
def test_an_unused_tune_comment_is_pointed_out(open_study, project, path, text):
    project.write({path: text})
    with pytest.warns(UserWarning, match=f"{path} are unused"):
        open_study().optimize(project.script(), 3)


@pytest.mark.parametrize(
    ("cause", "after"),
    [
        ("TypeError: x is not a function", "    at f (a.js:1:1)\n\nNode.js v26.1.0"),
        ("Exception in thread main java.lang.Error: no", "\tat A.main(A.java:3)"),
        ("panic: index out of range", "\ngoroutine 1 [running]:\nexit status 2"),
        ("a.c:3:5: error: expected ';'", "make: *** [Makefile:2: a] Error 1"),
        ("No GPU was found.", ""),
    ],
)
def test_a_failures_cause_is_the_line_that_names_it(open_study, project, cause, after):
    project.write({"said": f"ValueError: handled earlier\n{cause}\n{after}"})
    study = open_study()
    with pytest.raises(hs.BaselineFailed):
        study.optimize(project.script("cat said >&2; false"), 3)
    assert study.trials[0].cause == cause


def test_writable_places_are_made_as_they_are_written(open_study, project):
    places = ["out.v1/", "out.v1/inner", "notes.txt", "cache"]
    command = f"echo > out.v1/a && echo > out.v1/inner/b && {PYTHON} score.py"
    open_study().optimize(project.script(command, writable=places), 3)
    assert [(project.root / place).is_dir() for place in places] == [True, True, False, True]
    assert (project.root / "out.v1/inner/b").exists()


def test_the_root_is_not_writable(project):
    with pytest.raises(hs.InvalidInput, match="`writable` names the root itself"):
        project.script(writable=["."])

"""Metric lines, tune comments, constants and edits."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybridsearch as hs
from hybridsearch.advisor.edits import Unusable, apply_edit
from hybridsearch.advisor.reasoning import without_reasoning
from hybridsearch.keys import dotenv_without_keys, key_pattern, redact
from hybridsearch.objectives.output import Metrics
from hybridsearch.objectives.script_parameters import ScriptParameters
from tests.kit import PRINTABLE, edit


def read(data, name="loss", size=1 << 20):
    metrics = Metrics(name)
    for start in range(0, len(data), size):
        metrics.feed(data[start : start + size])
    return metrics


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    ("data", "name", "value"),
    [
        (b"METRIC loss=0\n", "loss", 0),
        (b"METRIC loss=-1e-3", "loss", -0.001),
        (b"METRIC val/loss=.5\r\n", "val/loss", 0.5),
        (b"\x1b[1;32mMETRIC loss=\x1b[0m2\x1b[0m\n", "loss", 2),
        (b" 99%|###|\rMETRIC loss=3\n", "loss", 3),
        (b"---\nval_bpb:          0.997900\nsteps: 9\n", "val_bpb", 0.9979),
        (b"\xef\xbb\xbftest error : 4\n", "test error", 4),
        (b"METRIC loss=9\nloss: 8\nMETRIC loss=7\nstep 5 loss: 1\n", "loss", 7),
        (b"METRIC loss=nan\nloss: 8\nloss: is what we track\n", "loss", 8),
        (b"METRIC loss=1.5 memory=200\n", "memory", 200),
    ],
)
def test_m1_m3_metric_lines(data, name, value, size):
    assert read(data, name, size).values()[name] == value


@pytest.mark.parametrize("form", ["METRIC loss={}", "loss: {}"])
@pytest.mark.parametrize("text", ["nan", "inf", "12ms", "12 ms", "1,234", "1e999", "1_0"])
def test_m2_no_measurement(form, text):
    metrics = read(f"METRIC loss=1\n{form.format(text)}\n".encode())
    assert "loss" not in metrics.values()
    assert form.format(text) in metrics.complaint()


@given(st.binary(), st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 50))
def test_any_output_before_a_metric_line_is_harmless(junk, value, size):
    assert read(junk + b"\nMETRIC loss=%a\n" % value, size=size).values()["loss"] == value


@pytest.mark.parametrize(
    ("path", "line", "range_", "value", "code"),
    [
        ("a.py", "A = 0.04   # tune: 0.005..0.2 log", "0.005..0.2 log", 1e-2, "A = 0.01   "),
        ("a.py", "A: int = 8  # tune: 4..24  # layers", "4..24", 5, "A: int = 5  "),
        ("a.py", "A = 2**19 # tune: 2**16..2**21 pow2", "65536..2097152 pow2", 65536, "A = 65536 "),
        ("a.py", 'A = "S#"  # tune: "S#", "a, b"', "'S#', 'a, b'", "a, b", 'A = "a, b"  '),
        ("a.py", "A = 0  # decay  # tune: -1..0.5", "-1.0..0.5", -0.5, "A = -0.5  # decay  "),
        ("a.py", "A = 'x'  # tune: x, y", "'x', 'y'", "y", "A = 'y'  "),
        ("a.py", "A = None  #tune: 5, None", "None, 5", 5, "A = 5  "),
        ("a.py", "A = 500  # Tune: 1e2 .. 1e4 log", "100..10000 log", 101, "A = 101  "),
        ("a.py", "A = (1, 2)  # tune: (1, 2), (3,)", "(1, 2), (3,)", (3,), "A = (3,)  "),
        ("a.py", "    A=3,  # tune: 1..9 step 2", "1..9 step 2", 5, "    A=5,  "),
        ("a.py", "    'A': 3,  # tune: 1..9", "1..9", 5, "    'A': 5,  "),
        ("a.c", "#define A 64 // tune: 8..256 pow2", "8..256 pow2", 8, "#define A 8 "),
        ("a.c", "const float A = .5f; /* tune: 0..1 */", "0.0..1.0", 1.0, "const float A = 1.0f; "),
        ("a.rs", "const A: bool = true; // tune: true, false", "True, False", False,
         "const A: bool = false; "),
        ("a.go", "var A int = 3 // tune: 1..9", "1..9", 4, "var A int = 4 "),
        ("a.R", "A <- 3 # tune: 1..9", "1..9", 4, "A <- 4 "),
        ("a.lua", "local A = 3 -- tune: 1..9", "1..9", 4, "local A = 4 "),
        ("a.sh", "export A=adam # tune: adam, sgd", "'adam', 'sgd'", "sgd", "export A=sgd "),
        ("a.mk", "A = -O2 # tune: -O2, -O3", "'-O2', '-O3'", "-O3", "A = -O3 "),
        ("a.yaml", "  A: 0.1  # tune: 1e-6..1 log", "1e-06..1.0 log", 1e-5, "  A: 1.0e-05  "),
    ],
)  # fmt: skip
@pytest.mark.parametrize(("before", "after"), [("", "\n"), ("\ufeff", ""), ("\r\n", "\r\n")])
def test_tune_comments_change_only_the_value(path, line, range_, value, code, before, after):
    parameters, files = ScriptParameters("", {}), {path: before + line + after}
    space = parameters.space(files)
    assert {name: str(found) for name, found in space.items()} == {"A": range_}
    assert parameters.render(files, {"A": space["A"].start}) == files
    written = parameters.render(files, {"A": value})
    assert written[path].startswith(before + code)
    assert line.endswith(written[path].removeprefix(before + code).removesuffix(after))
    assert parameters.space(written)["A"].start == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A = 5  # tune: 9..1", "reversed"),
        ("A = 5  # tune: 1-9", "cannot read the range"),
        ("A = 5  # tune: 1...9", "cannot read the range"),
        ("A = 5  # tune: 1..9 lgo", "cannot read the range"),
        ("A = 5  # tune:", "cannot read the range"),
        ("A = 5  # tune: 0..9 log", "above 0"),
        ("A = 50  # tune: 1..9", "A is 50, which is not one of 1..9"),
        ("A = 3  # tune: 2..8 pow2", "not one of"),
        ("A = f(2)  # tune: 1..9", "cannot read 'f"),
        ("A, B = 1, 2  # tune: 1..9", "cannot read"),
        ("A = 9**9**9  # tune: 1..9", "cannot read"),
        ("# tune: 1..9", "must follow a constant"),
        ("Z = 2  # tune: 1..9", "already a parameter"),
    ],
)
def test_a_malformed_tune_comment_names_its_line(line, message):
    with pytest.raises(hs.InvalidInput, match=f"a.py, line 2: .*{message}"):
        ScriptParameters("", {}).space({"a.py": f"Z = 1  # tune: 0..2\n{line}\n"})


def test_strings_and_dead_code_tune_nothing():
    python = '"""\nA = 1  # tune: 1..2\n"""\n# B = 1  # tune: 1..2\nC = "# tune: x"\n'
    c = '// int D = 1; // tune: 1..2\nputs("// tune: x");\n'
    assert ScriptParameters("", {}).space({"a.py": python, "a.c": c}) == {}


def test_space_names_constants_and_placeholders():
    space = {
        "BETAS[1]": hs.Float(0.5, 1),
        "N": hs.Int(2, 64, pow2=True),
        "word": hs.Choice(["a b; $(date)"]),
    }
    command = "run {word} '{word}' ${word} {other}"
    parameters = ScriptParameters(command, space)
    files = {"a.py": "é = 'é'; BETAS = (0.8, 0.95)  # Adam\r\nN: int = 2**3\r\nM = N\r\n"}
    assert [r.start for r in parameters.space(files).values()] == ["a b; $(date)", 0.95, 8]
    params = {"BETAS[1]": 0.5, "N": 4, "word": "a b; $(date)"}
    assert parameters.render(files, params) == {
        "a.py": "é = 'é'; BETAS = (0.8, 0.5)  # Adam\r\nN: int = 4\r\nM = N\r\n"
    }
    assert parameters.fill(command, params) == "run 'a b; $(date)' 'a b; $(date)' ${word} {other}"


PIECES = ["A", "=", " ", "#", "tune:", "..", "1", "-", "*", "'", '"', ",", "(", "\n", "log", "e9"]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["a.py", "a.c"]))
def test_any_tune_comment_parses_or_gets_a_message(pieces, path):
    with contextlib.suppress(hs.InvalidInput):
        space = ScriptParameters("", {}).space({path: "A = 1 # tune: " + "".join(pieces)})
        assert space["A"].start == 1


FILES = {"a.py": "x = 1\r\ny = 2\r\ny = 2\r\n", "b.py": "z = 3\n"}


@pytest.mark.parametrize(
    "reply",
    [
        edit("x = 1", "x = 5", "a.py"),
        "Here you go.\n\n**a.py**\n```python\n" + edit("x = 1", "x = 5", "") + "```\nDone.",
        "```\n" + edit("x = 1  ", "x = 5", "a.py") + "```",
        edit("x = 1", "x = 5", ""),
        "File: `a.py`\n```python\nx = 5\ny = 2\ny = 2\n```\nRun it:\n```sh\nmake\n```",
    ],
)
def test_edits_as_models_write_them(reply):
    assert apply_edit(reply, FILES) == FILES | {"a.py": "x = 5\r\ny = 2\r\ny = 2\r\n"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Task\n=======\nold", "Task\n=======\nnew"),
        ("old", "Returns\n=======\nnew"),
        ("a: 1,", "...rest,\na: 2,"),
    ],
)
def test_text_that_only_looks_like_markup_is_kept(old, new):
    assert apply_edit(edit(old, new, "a.txt"), {"a.txt": f"{old}\n"}) == {"a.txt": f"{new}\n"}


def test_a_comment_does_not_hide_that_a_block_opens():
    reply, files = edit("x = 1", "for x in y:  # all\n    f(x)"), {"model.py": "if y:\n    x = 1\n"}
    assert apply_edit(reply, files)["model.py"].endswith("# all\n        f(x)\n")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Which file do you mean?", "no edit"),
        (edit("x = 1", "x = 5", "a.py")[:-20], "cut off"),
        ("a.py\n```python\nx = 5\n", "cut off"),
        (edit("x = 1", "x = 5", "a.py") + edit("z = 4", "", "b.py"), "nearest lines are:\nz = 3"),
        (edit("y = 2", "y = 5", "a.py"), "in 2 places"),
        ("```python\nx = 5\n```", "Write the file's path"),
        ("a.py\n```python\n# ... rest of the file unchanged ...\nx = 5\n```", "left out"),
        ("a.py\n```python\nx = 5\n# (other functions unchanged)\n```", "left out"),
        ("a.py\n```python\nx = 5\n# ...\n```", "left out"),
        (edit("x = 1", "x = 5\n// ... existing code ...", "a.py"), "left out"),
        (edit("x = 1", "x = 5", "a.py") + "**a.py**\n```\nx = 5\n```", "two versions"),
        ("a.py\n```diff\n-x = 1\n+x = 5\n```", "is a diff"),
        ("```\n--- a/a.py\n+++ b/a.py\n-x = 1\n+x = 5\n```", "no edit"),
    ],
)
def test_e1_an_unusable_reply_says_why(reply, reason):
    with pytest.raises(Unusable, match=reason):
        apply_edit(reply, FILES)


def test_a_block_with_too_little_indentation_keeps_its_place():
    files = {"a.py": "def f():\n    for e in E:\n        total += e\n"}
    edited = apply_edit(edit("    total += e", "    e *= 2\n    total += e", "a.py"), files)
    assert edited["a.py"] == "def f():\n    for e in E:\n        e *= 2\n        total += e\n"


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("relu(x)", "gelu(x)", "y = F.gelu(x)"),
        ("y = F.relu(x)", "y = x\n    y += 1", "y = x\n    y += 1"),
        ("y = F.relu(x)", "if x:\n    y = 1", "if x:\n        y = 1"),
        ("F.relu(x)", "x\n    # x: (batch, ..., dim); other axes stay", None),
        ("F.relu(x)", "x\n    # The rest of the code expects float32", None),
    ],
)
def test_blocks_that_are_a_little_off(old, new, line):
    edited = apply_edit(edit(old, new, "a.py"), {"a.py": "def f(x):\n    y = F.relu(x)\n"})
    assert edited["a.py"] == f"def f(x):\n    {line or f'y = {new}'}\n"


@pytest.mark.parametrize("text", ["MAX_LR = 0.1\n", "LR = 0.15\n"])
def test_a_block_never_matches_part_of_a_name_or_a_number(text):
    with pytest.raises(Unusable, match="does not match"):
        apply_edit(edit("LR = 0.1", "LR = 0.3", "a.py"), {"a.py": text})
    assert apply_edit(edit("0.1", "0.3", "a.py"), {"a.py": "f(0.1)"}) == {"a.py": "f(0.3)"}


@given(st.lists(st.sampled_from([*edit("x = 1", "w", "a.py").split("\n"), "```"]), max_size=14))
def test_any_reply_applies_or_is_unusable(lines):
    with contextlib.suppress(Unusable):
        assert apply_edit("\n".join(lines), FILES)["b.py"] == FILES["b.py"]


WORDS = [b"METRIC ", b"loss", b"step", b"=", b":", b" ", b"\r", b"\n", b"1", b".", b"e9", b"\x1b["]


@given(st.lists(st.sampled_from(WORDS) | st.binary(max_size=3)), st.integers(1, 9))
def test_any_output_reads_the_same_in_pieces(pieces, size):
    whole, cut = read(b"".join(pieces)), read(b"".join(pieces), size=size)
    assert whole.values() == cut.values()
    assert (whole.complaint() is None) == ("loss" in whole.values())
    assert repr(whole.take_curve()) == repr(cut.take_curve())


def test_a_metric_lines_step_is_named_or_counted():
    metrics = read(b"METRIC loss=3\nloss: 2\nMETRIC step=50 loss=1\nMETRIC loss=0 epoch=x\n")
    assert (metrics.take_curve(), metrics.reports) == ([(0, 3), (1, 2), (50, 1), (51, 0)], 4)


@given(
    st.sampled_from(["A = 1", "#define A 1", "A: 'x'", "A = 0.5f;", ""]),
    st.lists(
        st.text(max_size=3) | st.sampled_from([*PIECES, "2", "pow2", "step", "x"]), max_size=9
    ),
    st.sampled_from(["a.py", "a.c", "a.yaml"]),
    st.floats(0, 1),
)
def test_a_tune_comment_that_parses_takes_any_of_its_values(code, pieces, path, unit):
    parameters, files = ScriptParameters("", {}), {path: f"{code} # tune: 0{''.join(pieces)}"}
    try:
        space = parameters.space(files)
    except hs.InvalidInput as error:
        assert f"{path}, line" in str(error)
        return
    params = {name: range_.from_unit(unit) for name, range_ in space.items()}
    written = parameters.space(parameters.render(files, params))
    assert {name: range_.start for name, range_ in written.items()} == params


LINES = st.lists(st.text("ab \t#'é", min_size=1).filter(str.strip), min_size=1, max_size=4)


@given(LINES, LINES, LINES, st.text(PRINTABLE, max_size=20))
def test_an_edit_changes_its_block_and_nothing_else(above, new, below, prose):
    def text(*parts):
        return "".join(f"{line}\n" for part in parts for line in part)

    reply = f"Well, {prose}\n\n" + edit("old", "\n".join(new), "a.py")
    edited = apply_edit(reply, {"a.py": text(above, ["old"], below)})
    assert edited == {"a.py": text(above, new, below)}


@pytest.mark.parametrize(
    "line",
    [
        "OPENAI_API_KEY=x",
        "\ufeffexport GEMINI_API_KEY = 'x\ny'  # Mine",
        "anthropic_api_key=x",
        "# OPENAI_API_KEY=old",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_dotenv_file_loses_its_llm_keys_and_nothing_else(line, ending):
    rest = f"MY_OPENAI_API_KEY=é{ending}# A remark{ending}SIZE=3"
    assert dotenv_without_keys((line + ending + rest).encode()) == rest.encode()


@pytest.mark.parametrize("last", ["nan (diverged)", "NaN at epoch 3", "-inf  acc: 0.1"])
def test_m2_a_lost_value_with_a_remark_voids_the_earlier_one(last):
    metrics = Metrics("loss")
    metrics.feed(f"loss: 0.01\nloss: {last}\n".encode())
    assert last in metrics.complaint()


def fence(path, text, language="python"):
    return f"{path}\n```{language}\n{text}```\n"


F, G = "def f():\n    return 1\n", "def g():\n    return 2\n"
USES_G = "def f():\n    return g()\n"
CLASS = "class A:\n    def f(self):\n        return 1\n"
C = "int f(void) {\n  return 1;\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "lost"),
    [
        ("a.py", F + G, F, "g"),
        ("a.py", USES_G + G, G, "f"),
        ("a.py", USES_G + G, USES_G, "g"),
        ("a.py", "LIMIT = 3\n" + F, F, "LIMIT"),
        ("a.py", F + "def g():\n    return g()\n", F + "print(f())\n", "g"),
        ("a.py", F + G, "def f():\n    g = 1\n    return g\n", "g"),
        ("a.py", F + "if __name__ == '__main__':\n    f()\n", F, "the top-level code"),
        ("a.py", CLASS + "    def g(self): pass\n", CLASS, "A.g"),
        ("a.c", C + "static char *g(int x)\n{\n}\n", C, "g"),
        ("a.js", "function f() {}\nexport const g = () => 1\n", "function f() {}\n", "g"),
        ("a.yaml", "rate: 1\ndepth: 2\n", "rate: 2\n", "depth"),
    ],
)
def test_a_part_of_a_file_is_not_taken_for_the_whole(path, old, new, lost):
    for heading in (path, "Here it is:"):
        with pytest.raises(Unusable, match=f"would delete {lost} from {path}"):
            apply_edit(fence(heading, new), {path: old})


@pytest.mark.parametrize("path", ["a.py", "prompt.txt"])
def test_a_reply_that_says_the_rest_stays_deletes_nothing(path):
    with pytest.raises(Unusable, match="would delete the rest"):
        apply_edit(fence(path, F) + "The rest of the file stays the same.", {path: USES_G + G})


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", USES_G + G, F),
        ("a.py", f"import os\nN = 2  # tune: 1..3\n{USES_G}def g():\n    return N\n", F),
        ("a.py", F + G, F + "from b import g\n"),
        ("a.py", F + "unused = 1\nprint(f())\n", G + "print(g())\n"),
        ("a.py", CLASS.replace("1", "self.g()") + "    def g(self): pass\n", CLASS),
        ("a.py", "def f(:\n", F),
        ("a.c", "int g(void) { return 1; }\n" + C.replace("1", "g()"), C),
        ("a.c", "typedef struct {\n  int a;\n} Pair;\n" + C, C),
        ("a.py", USES_G + G, F + "# The other branch gives the same result.\n"),
        ("a.sh", "A=1\nB=2\necho $A\n", "echo 1\n"),
        ("prompt.txt", "Task: add\nStyle: short\n", "Add.\n"),
    ],
)
def test_a_rewrite_may_drop_what_it_no_longer_uses(path, old, new):
    assert apply_edit(fence(path, new), {path: old}) == {path: new}


def test_a_rewrite_may_rename_across_files():
    before = {"a.py": F, "b.py": "import a\na.f()\n"}
    after = {"a.py": G, "b.py": "import a\na.g()\n"}
    assert apply_edit("".join(fence(*item) for item in after.items()), before) == after


FIRST = edit("x = 1", "x = 5", "a.py")


@pytest.mark.parametrize(
    ("second", "path"),
    [
        (fence("And the updated `b.py`:", "z = 4\n"), "b.py"),
        (fence("### 2. `b.py`", "z = 4\n"), "b.py"),
        (fence("**util.py** (new file)", "z = 4\n"), "util.py"),
        ("2. Here's `b.py`:\n   ```python\n   z = 4\n   ```", "b.py"),
        ("b.py\n~~~\nz = 4\n~~~", "b.py"),
        (edit("z = 3", "z = 4", "Then we raise z in `b.py`:"), "b.py"),
    ],
)
def test_e1_a_second_file_is_applied_with_the_first(second, path):
    edited = apply_edit(FIRST + second, FILES)
    assert (edited["a.py"][:5], edited[path]) == ("x = 5", "z = 4\n")


@pytest.mark.parametrize(
    "second",
    [
        fence("Add this to `b.py`, so that it works:", "w = 4\n"),
        fence("Put this at the top of a.py as well:", "import os\n"),
        fence("It needs this helper:", G),
        fence("", "# util.py\nz = 4\n"),
        fence("", "z = 4\n", "python:b.py"),
        fence("And a change to the other one:", "--- a/b.py\n+++ b/b.py\n-z = 3\n+z = 4\n", "diff"),
    ],
)
def test_e1_a_change_without_a_path_is_not_passed_over(second):
    with pytest.raises(Unusable, match="has no path"):
        apply_edit(FIRST + second, FILES)


@pytest.mark.parametrize(
    "aside",
    [
        fence("Run `b.py` to see:", "python b.py\n", "sh"),
        fence("Run `b.py` to see:", "python b.py\n", ""),
        fence("It should print:", "loss: 5\n", ""),
        fence("So a.py now begins with:", "x = 5\n"),
        fence("It failed in `b.py`:", "Traceback (most recent call last):\n", "python"),
        fence("As in Node.js, with self.h:", "print(x)\n"),
        fence("To check:", "print(x)\n"),
        fence("As a diff of a.py:", "-x = 1\n+x = 5\n", "diff"),
    ],
)
def test_an_illustration_is_passed_over(aside):
    assert apply_edit(FIRST + aside, FILES) == apply_edit(FIRST, FILES)


@pytest.mark.parametrize(
    "reasoning",
    [
        "<think>Hm.</think>",
        "Hm.</think>",
        f"A draft:\n{FIRST}No.\n</think>\n\n",
        "<think>I end with `</think>`.\n</think>\n",
        "A draft:\n```python\nx =\nNo.\n</think>\n",
        "A draft:\n<<<<<<< SEARCH\nNo.\n</think>\n",
        "[THINK]Hm.[/THINK]",
    ],
)
@pytest.mark.parametrize("answer", ["Yes.", FIRST, fence("a.py", F)])
def test_reasoning_is_left_out(reasoning, answer):
    assert without_reasoning(reasoning + answer) == answer.strip()


@pytest.mark.parametrize(
    "answer",
    [
        edit("x = 1", "x = text.split('</think>')[1]"),
        edit("old", "<think>\nSteps.\n</think>", "prompt.txt"),
        fence("prompt.txt", "<think>\nSteps.\n</think>\n"),
        "Strip the </think> tag, or `</think>`.",
        f"{FIRST}That drops `<think>...</think>` too.",
    ],
)
def test_a_tag_that_belongs_to_the_answer_stays(answer):
    assert without_reasoning(answer) == without_reasoning(f"Hm.</think>{answer}") == answer.strip()


def test_reasoning_that_never_ends_is_no_answer():
    assert without_reasoning(f"<think>A draft:\n{FIRST}") == ""


@pytest.fixture
def dotenv(monkeypatch):
    monkeypatch.setattr("hybridsearch.keys._remembered", {})
    monkeypatch.setattr("hybridsearch.keys._passwords", {})
    return lambda text: dotenv_without_keys(text.encode())


@pytest.mark.parametrize(
    "line",
    [
        "DATABASE_URL=postgres://app:{}@db/prod",
        "REDIS_URL=redis://:{}@cache:6379",
        "DSN='host=db password={} user=app'",
        "PGPASSWORD={}",
        "DB_PASS={}",
        "db_password_prod={}",
        "MYSQL_PWD={}",
    ],
)
def test_a_password_is_blanked(dotenv, line):
    dotenv(line.format("Tr0ub%40dor") + "\n" + line.format("postgres"))
    assert "Tr0ub" not in redact("Cannot log in with Tr0ub%40dor or Tr0ub@dor.")
    assert redact(line.format("postgres")).count("postgres") == line.count("postgres")


@pytest.mark.parametrize("word", ["postgres", "password", "administrator", "1234", "my_app"])
def test_a_password_that_is_a_word_is_blanked_only_as_a_password(dotenv, word):
    dotenv(f"DB_PASSWORD={word}\nPASS_RATE=0.95e-1\nPASSWORD_FILE=run/db.txt\nBYPASS=layer_12")
    dotenv("PROJECT_PWD=/usr/lib\nPASSWORD_EXPIRES=2024-01-01T0")
    text = f"import {word}\nf(password=password)\n{word}://{word}@db 0.95e-1 run/db.txt layer_12"
    text += " /usr/lib 2024-01-01T0"
    assert redact(text) == text
    assert not key_pattern().search(text.encode())
    assert redact(str({"DB_PASSWORD": word})) == "{'DB_PASSWORD': '<DB_PASSWORD>'}"
    assert redact(f"x://{word}:{word}@db") == f"x://{word}:<DB_PASSWORD>@db"

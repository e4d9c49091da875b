"""A tuned constant keeps its type, and its comment may say more than its range."""

import pytest

import hybridsearch as hs
from hybridsearch.objectives.script_parameters import ScriptParameters


@pytest.mark.parametrize(
    ("path", "line", "value", "code"),
    [
        ("a.c", "#define A 4.0 // tune: 2..64 pow2", 8, "#define A 8.0 "),
        ("a.c", "float A = 4.f; // tune: 2..64 pow2", 8, "float A = 8.0f; "),
        ("a.c", "double A = 1.0; // tune: 1, 2, 4", 2, "double A = 2.0; "),
        ("a.c", "double A = 1.00; // tune: 1, 2, 4", 1, "double A = 1.00; "),
        ("a.c", "#define A 0.5 // tune: 0.5, 1, 2", 2, "#define A 2.0 "),
        ("a.c", "char *A = \"x\"; // tune: 'x', 'y'", "y", 'char *A = "y"; '),
        ("a.c", "char A = 'x'; // tune: \"x\", \"y\"", "y", "char A = 'y'; "),
        ("a.js", "const A = true; // tune: True, False", False, "const A = false; "),
        ("a.rs", "const A: bool = true; // tune: 0, 1", 0, "const A: bool = false; "),
        ("a.py", "A = True  # tune: true, false", False, "A = False  "),
        ("a.py", "A = 5  # tune: 5, null", None, "A = None  "),
        ("a.py", "A = 1.0  # tune: 1, 2, 4", 4, "A = 4.0  "),
        ("a.py", "A = 1000  # tune: 1e3, 1e4", 1e4, "A = 10000  "),
        ("a.py", "A = 500  # tune: 1e2..2.5e3", 2500, "A = 2500  "),
        ("a.py", "A = 1  # tune: 0.5, 1.0, 2.0", 2.0, "A = 2.0  "),
        ("a.py", "A = 0.5  # tune: 0.5, 1.0, 3", 3, "A = 3  "),
        ("a.py", "A = 1.0  # tune: 1, 1.0", 1, "A = 1  "),
        ("a.py", "A = 0.1  # learning rate, tune: 0.01..1", 0.5, "A = 0.5  "),
        ("a.py", "A = 'x'  # the kind; tune: x, y", "y", "A = 'y'  "),
        ("a.c", "int A = 3; /* Rows. Tune: 1..9 */", 4, "int A = 4; "),
        ("a.lua", "A = 3 -- rows, tune: 1..9", 4, "A = 4 "),
    ],
)  # fmt: skip
def test_what_a_comment_writes(path, line, value, code):
    parameters, files = ScriptParameters("", {}), {path: line}
    space = parameters.space(files)
    assert parameters.render(files, {"A": space["A"].start}) == files
    written = parameters.render(files, {"A": space["A"].nearest(value)})
    assert written[path].startswith(code)
    assert parameters.space(written)["A"].start == value


def test_a_constant_that_space_names_keeps_its_type():
    parameters = ScriptParameters("", {"A": hs.Int(1, 9), "B": hs.Choice([1, 2])})
    written = parameters.render({"a.py": "A = 4.0\nB = 1.0\n"}, {"A": 8, "B": 2})
    assert written == {"a.py": "A = 8.0\nB = 2.0\n"}


@pytest.mark.parametrize(
    "line",
    [
        "A = 1  # still to tune: depth, width",
        "A = 1  # fine-tune: 1..3",
        "A = 1  # fine tune: 3 epochs",
        "# The rate, tune: 0..1",
        'A = "# rate, tune: 0..1"',
    ],
)
@pytest.mark.parametrize("path", ["a.py", "a.sh"])
def test_prose_tunes_nothing(path, line):
    assert ScriptParameters("", {}).space({path: line}) == {}


@pytest.mark.parametrize("spec", ["0.01..1", "1, 2", "1..9 lgo"])
def test_a_wrong_range_after_a_remark_is_refused(spec):
    with pytest.raises(hs.InvalidInput, match="line 1"):
        ScriptParameters("", {}).space({"a.py": f"A = 5  # rate, tune: {spec}"})

"""Questions, the cache of answers, TypeSafe's SDK on loopback, and the real NLI model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybridsearch as hs
from hybridsearch.features import NLI, Question, SemanticRegressor, TypeSafe
from hybridsearch.features.answers import Answers
from hybridsearch.features.questions import from_files, to_files
from tests.deciders import TypeSafeServer, Words, fruit, says
from tests.kit import PRINTABLE

SHAPE = Question("It is ___.", ["round", "long", "flat"])
AGE = Question("It is ___.", ["new", "ripe", "old"], graded=True)

lines = st.text(PRINTABLE, min_size=1, max_size=80).filter(str.strip)


@given(st.sets(st.builds(Question, lines, st.lists(lines, min_size=2, max_size=3, unique=True))))
def test_files_hold_the_exact_questions_under_safe_names(questions):
    files = to_files(questions)
    assert set(from_files(files)) == questions
    assert all(name.isascii() and name[0].isalnum() and "/" not in name for name in files)


@pytest.mark.parametrize(
    "arguments",
    [
        [" "],
        ["a\nb"],
        ["a" * 301],
        [3],
        ["It is ___."],
        ["a", "bc"],
        ["a", ["b", "b"]],
        ["a", (), True],
    ],
)
def test_a_bad_question_is_refused(arguments):
    with pytest.raises(hs.InvalidInput):
        Question(*arguments)


def test_the_cache_goes_by_model_question_and_text(tmp_path):
    def asked(model, texts, questions):
        answers = Answers(model, tmp_path / "cache", progress=False)(texts, questions)
        assert [a.shape for a in answers] == [(len(texts), len(q.outcomes)) for q in questions]
        return set(model.asked), len(model.asked)

    assert asked(Words(), ["private", "private", ""], [SHAPE]) == ({("private", SHAPE)}, 1)
    graded = Question(SHAPE.text, SHAPE.options, graded=True)
    new = {("private", graded), ("b", SHAPE), ("b", graded)}
    assert asked(Words(), ["private", "b"], [SHAPE, graded]) == (new, 3)
    assert asked(Words("2"), ["b"], [SHAPE]) == ({("b", SHAPE)}, 1)
    assert b"private" not in (tmp_path / "cache").read_bytes()


def test_progress_counts_only_new_answers(tmp_path, capsys):
    answers = Answers(Words(), tmp_path / "cache", progress=True)
    for texts, shown in ((["a", "b"], "0/2"), (["a", "b", "c"], "0/1")):
        answers(texts, [SHAPE])
        assert shown in capsys.readouterr().err


@pytest.mark.parametrize("given", [[0.5], [np.nan, 0.5], [2, -1], None])
def test_a_bad_answer_is_neither_used_nor_cached(tmp_path, given):
    broken, sound = Words(), Words()
    broken.answer = lambda texts, questions: [[(texts[0], questions[0], given)]] * bool(given)
    with pytest.raises(hs.HybridSearchError, match="words 1"):
        Answers(broken, tmp_path / "cache", progress=False)(["red"], [says("red")])
    assert (
        Answers(sound, tmp_path / "cache", progress=False)(["red"], [says("red")])[0][0, 0] == 0.9
    )


def test_another_file_is_not_taken_for_a_cache(tmp_path):
    (file := tmp_path / "notes").write_text("Mine. " * 50)
    with pytest.raises(hs.HybridSearchError, match="cannot be used"):
        Answers(Words(), file, progress=False)(["red"], [SHAPE])
    assert file.read_text() == "Mine. " * 50


@pytest.fixture
def typesafe(monkeypatch):
    with TypeSafeServer() as server:
        monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", server.key)
        yield server
        server.shutdown()


def test_typesafe_answers_each_kind_in_one_request_a_text(tmp_path, typesafe):
    typesafe.refuses["old"] = [429, 500]
    answers = Answers(TypeSafe("jev-latest"), tmp_path / "cache", progress=False)
    red, shape, age = answers(["red round", "old"], [says("red"), SHAPE, AGE])
    assert red == pytest.approx(np.array([[0.9, 0.1], [0.1, 0.9]]))
    assert (shape[0].argmax(), age[1].argmax()) == (0, 2)
    kinds = [[q["type"] for q in body["questions"].values()] for body in typesafe.answered]
    assert kinds == [["noul", "choice", "score"]] * 2
    assert {body["model"] for body in typesafe.answered} == {"jev-latest"}
    typesafe.released = "2027-01-01"
    assert TypeSafe("jev-latest").version() != answers.version


def test_an_outage_of_typesafe_blames_no_question_and_loses_no_answer(tmp_path, typesafe):
    data = fruit(20)
    typesafe.refuses[data["text"][9]] = [402]
    model = SemanticRegressor(
        llm=None, decision_model="typesafe:jev-latest", questions=["It is red."], n_trials=3,
        path=tmp_path / "study", cache=tmp_path / "cache", test_size=0, progress=False,
    )  # fmt: skip
    with pytest.raises(hs.HybridSearchError, match="402"):
        model.fit(data["text"], data["price"])
    model.fit(data["text"], data["price"])
    assert {trial.outcome for trial in model.study_.trials} == {"interrupted", "measured"}
    assert sorted(body["state"] for body in typesafe.answered) == sorted(data["text"])


@pytest.mark.parametrize("options", [{}, {"max_cost": 1, "n_trials": 5}])
def test_typesafe_needs_a_budget_that_can_be_kept(typesafe, options):
    model, data = SemanticRegressor(decision_model=TypeSafe("jev-latest"), **options), fruit()
    with pytest.raises(hs.InvalidInput, match="n_trials or timeout"):
        model.fit(data["text"], data["price"])


def test_a_wrong_key_is_said_and_not_shown(typesafe, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "another-key-altogether")
    with pytest.raises(hs.HybridSearchError, match="401") as caught:
        TypeSafe("jev-latest").version()
    assert "altogether" not in str(caught.value)


def test_the_real_nli_model(tmp_path):
    answers = Answers(NLI(), tmp_path / "cache", progress=False)
    texts = ["It has poured with rain since early this morning.", "The sun is shining."]
    weather = Question("The weather is ___.", ["wet", "sunny"])
    rain, choice = answers(texts, [Question("It is raining."), weather])
    assert list(rain.argmax(axis=1)) == list(choice.argmax(axis=1)) == [0, 1]
    assert choice.sum(axis=1) == pytest.approx(1)
    with pytest.warns(UserWarning, match="only the start"):
        assert answers(["It is raining. " * 200], [Question("It is raining.")])[0].argmax() == 0
    with pytest.raises(hs.InvalidInput, match="Cannot load"):
        NLI(str(tmp_path)).version()

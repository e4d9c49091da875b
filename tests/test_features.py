"""Semantic features, with a scripted model that proposes and one that answers by looking."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import hybridsearch as hs
from benchmarks.features import __main__ as benchmark
from benchmarks.features import reviews
from hybridsearch.advisor.hosted import Hosted
from hybridsearch.features import Question, SemanticClassifier, SemanticRegressor, questions_of
from tests.deciders import Words, fruit, says
from tests.kit import Server

DATA = fruit()
COLOUR = Question("It is ___.", ["red", "green", "blue"])


class Author(Server):
    def answer(self, request):
        if "Reply with OK" in request:
            return "OK"
        reply = self.replies.pop(0) if self.replies else "I have no more ideas."
        return reply if isinstance(reply, str | int) else json.dumps(reply)


def add(*words):
    return {"add": [{"text": says(word).text} for word in words]}


def estimator(folder, kind=SemanticRegressor, **options):
    defaults = {
        "llm": None, "decision_model": Words(), "path": folder / "study", "progress": False,
        "cache": folder / "answers", "optimizer": "random", "n_trials": 3,
        "questions": () if options.get("llm") else ["It is red.", "It is round."],
    }  # fmt: skip
    return kind("the price of a fruit", **defaults | options)


def fit(model, data=DATA):
    return model.fit(data["text"], data["price"], data["basket"])


@pytest.fixture
def author():
    with Author() as running:
        yield running


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """Three siblings that each help, and later an edit that rewords one and drops another."""
    folder, test = tmp_path_factory.mktemp("found"), DATA.index >= 72
    with Author() as author:
        first = [add("red", "old"), add("round"), add("sugary")]
        llm = author.model(*first, {"reword": {"3": {"text": "It is sweet."}}}, price=0)
        model = estimator(
            folder, llm=llm, n_trials=None, patience=4, learner=Ridge(),
            space={"alpha": hs.Float(0.01, 100, log=True, default=30)},
        )  # fmt: skip
        model.fit(DATA["text"], DATA["price"], DATA["basket"], test)
        yield model, author, set(DATA["text"][test])


def test_it_finds_the_questions_and_stops_on_a_plateau(found):
    model, _, _ = found
    study, table = model.study_, model.table_
    assert study.stop_reason == "plateau"
    assert list(table["question"]) == ["It is red.", "It is round.", "It is sweet."]
    assert (table["adds"] > 0.2).all() and table["adds"].is_monotonic_decreasing
    assert any(node.sources and node.promoted for node in study.nodes), "siblings are merged"
    assert set(questions_of(study, study.nodes[1])) == {says("red"), says("old")}
    assert model.params_["alpha"] < 10 and model.test_loss_ < 0.4
    unseen = fruit(30, seed=1)
    assert clone(model).get_params()["patience"] == 4
    copy = pickle.loads(pickle.dumps(model))
    assert copy.score(unseen["text"], unseen["price"]) > 0.95
    assert "It is sweet." in study.report().read_text()
    assert set(benchmark.round_one(study)) == {says("red"), says("old"), says("round")}


def test_the_test_rows_are_read_once_and_last(found):
    model, author, held = found
    asked = model.decision_model.asked
    assert len(asked) == len(set(asked))
    order = [text in held for text, _ in asked]
    assert order == sorted(order) and sum(order) == len(held) * len(model.questions_)
    shown = set(re.findall(r'"(fruit[^"]*)"', "\n".join(author.prompts)))
    assert shown and shown <= set(DATA["text"]) - held
    assert [t.purpose for t in model.study_.trials].count("holdout") == 2  # And the baseline.
    rows = DATA[DATA["text"].isin(held)]
    error = np.sqrt(np.mean((model.predict(rows["text"]) - rows["price"]) ** 2))
    assert model.test_loss_ == pytest.approx(error)


def test_the_worst_errors_are_what_the_model_sees(found):
    _, author, _ = found
    prompt = next(prompt for prompt in author.prompts if "1. It is red." in prompt)
    low = re.findall(r'higher than predicted: "(.*)"', prompt)
    high = re.findall(r'lower than predicted: "(.*)"', prompt)
    assert len(low) == len(high) == 8
    assert all("sweet" in text for text in low) and not any("sweet" in text for text in high)


def test_fitting_again_repeats_nothing(found):
    model, author, held = found
    before = len(author.requests), len(model.study_.trials)
    again = clone(model).set_params(decision_model=Words())
    again.fit(DATA["text"], DATA["price"], DATA["basket"], DATA["text"].isin(held))
    assert (len(author.requests), len(again.study_.trials)) == before
    assert not again.decision_model.asked and again.table_.equals(model.table_)


def test_an_interrupted_fit_resumes_and_pays_for_nothing_twice(tmp_path):
    cut, rest = Words(breaks_at=100), Words()
    with pytest.raises(KeyboardInterrupt):
        fit(estimator(tmp_path, decision_model=cut))
    fit(estimator(tmp_path, decision_model=rest))
    assert len(set(cut.asked + rest.asked)) == 100 + len(rest.asked) == 2 * len(DATA)


@pytest.mark.parametrize(
    ("change", "term"),
    [
        ({"llm": "local"}, "question generator"),
        ({"decision_model": Words("2")}, "decision model was words 1"),
        ({"encoding": "probability"}, "encoding"),
        ({"learner": Ridge(fit_intercept=False)}, "learner"),
        ({"space": {"alpha": hs.Float(1, 2)}}, "space"),
        ({"test_size": 0.3}, "test rows"),
        ({"seed": 1}, "development rows"),
    ],
)
def test_the_contract_pins(tmp_path, change, term):
    model = fit(estimator(tmp_path, learner=Ridge()))
    with pytest.raises(hs.ContractChanged, match=term):
        fit(model.set_params(**change))


def test_another_release_of_the_decision_model_cannot_predict(tmp_path):
    model = fit(estimator(tmp_path)).set_params(decision_model=Words("2"))
    with pytest.raises(hs.ContractChanged, match="words 1"):
        model.predict(["red"])
    assert len(fit(model.set_params(new_line=True)).decision_model.asked) == 2 * len(DATA)


def test_no_group_is_on_both_sides_of_a_split_or_fold(tmp_path):
    """Each basket has a price and a word of its own, which only a leak could make use of."""
    prices = np.random.default_rng(0).normal(size=10).repeat(6)
    data = fruit(60).assign(price=prices, basket=np.arange(60) // 6)
    data["text"] += " b" + data["basket"].astype(str)
    model = estimator(tmp_path, questions=[f"It is b{i}." for i in range(10)], learner=Ridge())
    assert min(fit(model, data).development_loss_, model.test_loss_) > 0.3
    model.set_params(path=None).fit(data["text"], data["price"])
    assert model.development_loss_ < 0.1


def test_it_is_a_step_of_a_pipeline(tmp_path):
    model = estimator(tmp_path, questions=[COLOUR, "It is round."], path=None)
    assert is_regressor(model)
    with pytest.raises(NotFittedError):
        model.predict(["red"])
    columns = ColumnTransformer([("text", model, "text")], verbose_feature_names_out=False)
    pipeline = make_pipeline(columns, LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(DATA, DATA["price"]).score(DATA, DATA["price"]) > 0.8
    features = pipeline[0].transform(pd.DataFrame({"text": ["round", "red", None, " "]}))
    assert features["It is round.: yes"][0] == pytest.approx(np.log(9), abs=0.01)
    assert features[f"{COLOUR}: red"].idxmax() == 1 and features.shape == (4, 4)
    assert features.notna().all(axis=None) and features.iloc[2].equals(features.iloc[3].rename(2))
    last = make_pipeline(estimator(tmp_path, encoding="probability"))
    last.fit(DATA[["text"]], DATA["price"], semanticregressor__groups=DATA["basket"])
    assert last.transform([["red"]])[0] == pytest.approx([0.9, 0.1, 0.1, 0.9])


def test_classes(tmp_path, author):
    kinds = np.where(DATA["text"].str.contains("red"), "dear", "cheap")
    model = estimator(tmp_path, SemanticClassifier, llm=author.model(add("red")), n_trials=12)
    model.fit(DATA["text"], pd.Categorical(kinds), DATA["basket"])
    assert is_classifier(model) and list(model.classes_) == ["cheap", "dear"]
    assert list(model.predict(["red", "old"])) == ["dear", "cheap"]
    assert model.predict_proba(["red"])[0, 1] > 0.9 and model.test_loss_ < 0.1
    assert 'belong to the class "dear"' in author.prompts[1]
    with pytest.raises(hs.InvalidInput, match="'rare' needs"):
        model.fit(DATA["text"], ["rare", *kinds[1:]])


def test_empty_missing_and_overlong_texts(tmp_path):
    data = DATA.astype({"text": object})
    data.loc[:4, "text"] = [None, np.nan, "", "red \ud800", "red " * 10_000]
    with pytest.warns(UserWarning, match="first 20,000 characters"):
        model = fit(estimator(tmp_path), data)
    assert all(0 < len(text) <= 20_000 for text, _ in model.decision_model.asked)
    assert model.predict([None])[0] == pytest.approx(data["price"].mean(), abs=0.5)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": [None, *DATA["price"][1:]]}, "`y` is missing in 1 of the rows, first in row 0"),
        ({}, {"y": [*DATA["price"][1:], np.inf]}, "Row 89 of `y` is not a finite number"),
        ({}, {"y": DATA["basket"]}, "SemanticClassifier"),
        ({}, {"y": [1] * 90}, "only one value"),
        ({}, {"y": [1, 2]}, "`y` has 2"),
        ({}, {"y": None}, "`y` must be one column"),
        ({}, {"X": "one text"}, "`X` must be one column"),
        ({}, {"X": DATA}, r"shape \(90, 3\)"),
        ({}, {"X": DATA["price"]}, "Row 0 of `X` is not a text"),
        ({}, {"X": [""] * 90}, "Every text is empty"),
        ({}, {"groups": [1, 2, 3] * 30}, "at least 5 groups"),
        ({}, {"groups": DATA["basket"], "test": DATA.index > 0}, "group of test row 1"),
        ({}, {"test": range(90)}, "True or False"),
        ({"test_size": 20}, {}, "test_size"),
        ({"questions": []}, {}, "nothing to ask"),
        ({"questions": "It is red."}, {}, "must be a list"),
        ({"llm": hs.Agent("true")}, {}, "chat model"),
        ({"learner": LogisticRegression()}, {}, "regressor"),
        ({"space": {"depth": hs.Int(1, 2)}}, {}, "'depth'"),
        ({"encoding": "rank"}, {}, "log-odds"),
        ({"decision_model": len}, {}, "decision_model"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(tmp_path, options, arguments, message):
    with pytest.raises(hs.InvalidInput, match=message):
        estimator(tmp_path, **options).fit(**{"X": DATA["text"], "y": DATA["price"]} | arguments)
    assert not list(tmp_path.iterdir())


def test_an_unusable_reply_is_asked_for_again_with_the_reason(tmp_path, author):
    rubric = {"text": "It is ___.", "options": ["pale", "red"], "graded": True}
    replies = [{"drop": [1]}, {"add": [{"text": "It is ___."}]}, add(*"abcdefg")]
    fenced = f"<think>{{}}</think>```json\n{json.dumps({'add': [rubric]})}\n```"
    llm = author.model(*replies, fenced, api_key="a-key-of-some-length")
    model = fit(estimator(tmp_path, llm=llm, n_trials=12))
    assert "no question 1" in author.prompts[2] and "different options" in author.prompts[3]
    assert "7 new questions" in model.study_.best_node.line.steps[0][1].note
    assert model.table_.loc[0, ["question", "kind"]].tolist() == [
        "It is ___. (pale < red)",
        "rubric",
    ]
    assert b"a-key-of" not in pickle.dumps(model) and model.llm.api_key


def test_a_question_that_reads_like_cheating_code_is_not_held(tmp_path, author):
    llm = author.model({"add": [{"text": "It says quit (or seed=1), or red."}]})
    assert len(fit(estimator(tmp_path, llm=llm, n_trials=14)).questions_) == 1


def test_without_a_question_that_helps_it_predicts_the_mean(tmp_path, author):
    model = fit(estimator(tmp_path, llm=author.model(price=0), n_trials=None, test_size=0))
    assert model.study_.stop_reason == "failures" and model.test_loss_ is None
    assert model.transform(["red"]).shape == (1, 0) and model.table_.empty
    assert model.predict(["red"])[0] == pytest.approx(DATA["price"].mean())


def test_a_small_model_fills_in_frames(tmp_path, author, monkeypatch):
    monkeypatch.setattr(Hosted, "small", True)
    llm = author.model('"Round", "red" and "sweet".', '"red", "round"', 'So: "sweet," "unfinis')
    model = fit(estimator(tmp_path, llm=llm, n_trials=30, learner=Ridge()))
    assert set(model.questions_) == {says("red"), says("round"), says("sweet")}
    assert "higher than" in author.prompts[1] and "lower than" in author.prompts[2]


def test_the_benchmark_splits_by_review(tmp_path):
    lines = [f'{i // 4}_{i % 4}\t{i % 3}.5\t"NA' for i in range(80)]
    (file := tmp_path / "rows.tsv").write_text("\r\n".join(lines), newline="")
    rows = reviews.read(file, 30, 10)
    assert (len(rows), rows["test"].sum(), set(rows["text"])) == (44, 12, {'"NA'})
    assert rows.groupby("review")["test"].nunique().max() == 1


@pytest.mark.parametrize(("direct", "last", "failures"), [(1, 0.7, 0), (1, 0.73, 1), (0.6, 0.7, 1)])
def test_the_benchmark_can_fail(direct, last, failures):
    scores = {benchmark.WORDS: 1.0, benchmark.DIRECT: direct, benchmark.LAST: last}
    assert len(benchmark.shortfalls(scores)) == failures

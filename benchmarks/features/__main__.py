"""`make bench-features`: held-out RMSE of the questions that the local model finds."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error

from benchmarks.features import peers, reviews
from hybridsearch import Study
from hybridsearch.features import Question, SemanticRegressor, questions_of
from hybridsearch.policy import pacing

#: All that the model is told about the data, besides the texts that it is shown.
DESCRIPTION = "how negative or positive the sentiment of a sentence from a product review is"
DEVELOPMENT, TEST = 1000, 700
REQUIRED, AIM = 0.28, 0.45
WORDS, DIRECT, FIRST, LAST = "Bag of words", "Direct score", "After round one", "At the stop"


def round_one(study: Study) -> list[Question]:
    """The best set from the first bush and its merges, before the model was asked again."""
    later = (n.number for n in study.nodes if not n.sources and (n.step or 0) >= pacing.BUSH)
    early = study.nodes[: next(later, None)]
    return questions_of(study, [n for n in early if n.promoted or not n.parent][-1])


def measure(model: SemanticRegressor, rows: pd.DataFrame) -> dict[str, float]:
    development, test = rows[~rows["test"]], rows[rows["test"]]
    model.fit(rows["text"], rows["rating"], rows["review"], rows["test"])
    predictions = {
        WORDS: peers.bag_of_words(development, test["text"]),
        DIRECT: peers.direct_score(development, test["text"], Path(model.cache or "")),
        FIRST: [development["rating"].mean()] * len(test),
    }
    if first := round_one(model.study_):
        folder = model.path_.with_name("round-one")
        early = clone(model).set_params(llm=None, questions=first, path=folder, test_size=0)
        early.set_params(progress=False)
        early.fit(development["text"], development["rating"], development["review"])
        predictions[FIRST] = early.predict(test["text"])
    scores = {name: root_mean_squared_error(test["rating"], p) for name, p in predictions.items()}
    assert model.test_loss_ is not None
    return scores | {LAST: model.test_loss_}


def shortfalls(scores: dict[str, float]) -> list[str]:
    checks = {
        "It does not beat the direct score.": scores[LAST] < scores[DIRECT],
        f"It is not {REQUIRED:.0%} below bag of words.": (
            scores[LAST] <= (1 - REQUIRED) * scores[WORDS]
        ),
    }
    return [text for text, passed in checks.items() if not passed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/review-snippets"))
    parser.add_argument("--out", type=Path, help="keep the study and its cache here, and resume")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=840, help="seconds for the search")
    options = parser.parse_args()
    if not (file := options.data / "amazon.tsv").is_file():
        parser.error(f"There is no {file}. Pass --data.")
    began, rows = time.monotonic(), reviews.read(file, DEVELOPMENT, TEST)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        model = SemanticRegressor(
            DESCRIPTION, path=folder / "study", cache=folder / "answers.sqlite",
            seed=options.seed, timeout=options.timeout,
        )  # fmt: skip
        scores, study = measure(model, rows), model.study_
        counts = f"{len(round_one(study))} questions after round one, {len(model.questions_)}"
    print(model.table_.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    print(f"Held-out RMSE on {rows['test'].sum()} rows, trained on {(~rows['test']).sum()}:")
    for name, score in scores.items():
        print(f"  {name:<16} {score:.3f}  {score / scores[WORDS] - 1:+.1%}")
    print(f"{counts} at the stop ({study.stop_reason}).")
    print(f"{(time.monotonic() - began) / 60:.1f} min, {time.process_time() / 60:.1f} min of CPU.")
    failures = shortfalls(scores)
    reached = "reached" if scores[LAST] <= (1 - AIM) * scores[WORDS] else "not reached"
    print(*failures or ["Passed."], f"The aim of {AIM:.0%} is {reached}.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

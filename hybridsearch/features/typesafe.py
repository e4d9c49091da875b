"""TypeSafe's typed decision models, through their SDK."""

import importlib.util
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

lazy import typesafe_sdk as sdk

from hybridsearch.errors import HybridSearchError, InvalidInput
from hybridsearch.features.answers import Answer
from hybridsearch.features.questions import Question
from hybridsearch.keys import redact

#: Requests under way at once.
BATCH = 8


@dataclass(frozen=True)
class TypeSafe:
    """The SDK reads TYPESAFE_API_KEY and TYPESAFE_BASE_URL, so that no saved model holds a key."""

    name: str

    def version(self) -> str:
        """An alias moves on to newer models, which the date of its release shows."""
        with self._client() as client:
            dates = {model.name: model.release_date for model in client.models.list().models}
        return f"TypeSafe {self.name}" + (f" of {dates[self.name]}" if self.name in dates else "")

    def answer(self, texts: Sequence[str], questions: Sequence[Question]) -> Iterator[list[Answer]]:
        """A request holds one text and all of its questions, since input is what is billed."""
        with self._client() as client, ThreadPoolExecutor(BATCH) as pool:
            for start in range(0, len(texts), BATCH):
                batch = texts[start : start + BATCH]
                requests = [pool.submit(_ask, client, text, questions) for text in batch]
                # What has been paid for is kept, though a request beside it failed.
                yield [
                    a for request in requests if not request.exception() for a in request.result()
                ]
                for request in requests:
                    request.result()

    @contextmanager
    def _client(self) -> Iterator[sdk.TypeSafeClient]:
        if not importlib.util.find_spec("typesafe_sdk"):
            raise InvalidInput("TypeSafe's models need hybridsearch's `typesafe` extra.")
        try:
            with sdk.TypeSafeClient(model=self.name, retry=sdk.RetryPolicy(5)) as client:
                yield client
        except sdk.TypeSafeError as error:
            raise HybridSearchError(
                redact(f"Cannot use TypeSafe's {self.name}: {error!s:.300}")
            ) from None


def _ask(client: sdk.TypeSafeClient, text: str, questions: Sequence[Question]) -> list[Answer]:
    named = {f"q{number}": question for number, question in enumerate(questions)}
    response = client.system_one(text, {name: _typed(q) for name, q in named.items()})
    try:
        return [(text, q, _probabilities(response, name, q)) for name, q in named.items()]
    except KeyError as error:
        raise HybridSearchError(f"TypeSafe's reply has no answer for {error}.") from None


def _typed(question: Question) -> sdk.Question:
    if question.graded:
        return sdk.Score(instructions=question.text, criteria=question.options)
    if question.options:
        return sdk.Choice(instructions=question.text, criteria=dict.fromkeys(question.options))
    return sdk.Noul(instructions=question.text)


def _probabilities(response: sdk.SystemOneResponse, name: str, question: Question) -> list[float]:
    if question.graded:
        return [response.scores[name].probabilities[i] for i in range(len(question.options))]
    if question.options:
        return [response.choices[name].probabilities[option] for option in question.options]
    return [response.nouls[name].noul, 1 - response.nouls[name].noul]

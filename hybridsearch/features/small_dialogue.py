"""Questions from a small model, which can name what some texts share and cannot write JSON.

It fills in short frames. A small decision model answers those better than whole sentences too.
"""

import re

from hybridsearch.advisor.briefing import one_line
from hybridsearch.advisor.dialogue import Step
from hybridsearch.advisor.edits import Unusable
from hybridsearch.advisor.meter import Meter
from hybridsearch.advisor.models import Chat, Query
from hybridsearch.features.dialogue import Situation
from hybridsearch.features.questions import Question, words

TEXTS = 4
#: Each new question is answered for every row, which costs more than thinking of it.
MAX_NEW = 2
DRAWS = 2

#: What to ask, how the reply begins, and the statement that each of its words goes into.
_QUALITY = ("Which single words describe what these texts are saying?", "adjectives", "It is {}.")
_FEELING = ("Which single words describe how the writers feel?", "adjectives", "The writer is {}.")
_TOPIC = ("Which single words name what these texts are about?", "nouns", "It is about {}.")
FRAMES = (_QUALITY, _QUALITY, _FEELING, _TOPIC, _QUALITY)

_QUOTED = re.compile(r'"([^\W\d_]+(?:[ -][^\W\d_]+){0,2})[,.]?"')


def propose(
    chat: Chat, meter: Meter, step: Step, situation: Situation
) -> tuple[str, list[Question]]:
    lap, turn = divmod(step.number, len(situation.misses))
    misses, (ask, kind, frame) = situation.misses[turn], FRAMES[(2 * lap + turn) % len(FRAMES)]
    texts = "\n".join(f"- {one_line(text, 160)}" for text in misses.texts)
    prompt = f"We want to predict {situation.description}. These texts {misses.kind}:\n{texts}"
    known = list(map(words, situation.tried))
    for draw in range(DRAWS):
        query = Query(
            [("user", f"{prompt}\n\n{ask}")],
            18,
            step.seed + draw,
            f'Four {kind}: "',
            ("\n", '."', '".'),
        )
        found = _QUOTED.findall(meter.ask(chat, "change", query).text.lower())
        questions = [
            Question(frame.format(word)) for word in dict.fromkeys(found) if len(word) < 60
        ]
        if new := [question for question in questions if words(question) not in known][:MAX_NEW]:
            return f"From texts that {misses.kind}.", [*_kept(situation.adds), *new]
    raise Unusable("The model named nothing new.")


def _kept(adds: dict[Question, float]) -> list[Question]:
    """Only the most harmful goes, since two that say the same each look useless."""
    questions = list(adds)
    return questions[:-1] if questions and adds[questions[-1]] < 0 else questions

"""A study written event by event, so that every figure in a report of it is known."""

import msgspec

import hybridsearch as hs
from hybridsearch import events as ev

HOSTILE = (
    '=1+1 "<img src=x onerror=alert(1)></script><b>$x$</b> %{x} [a](b) \x1b[2J\u202e\n# h;=2\t@3'
)
SPACE = {"x": hs.Float(0, 10), "kind": hs.Choice(["-a", HOSTILE])}


class Story:
    def __init__(self, folder, direction="minimize", space=SPACE):
        self.folder, self.space, self.trials = folder, space, 0
        self.study = hs.Study(folder, direction=direction, optimizer="random")
        self.open_line(direction)

    def tell(self, *events):
        with (self.folder / "journal.jsonl").open("ab") as file:
            file.writelines(msgspec.json.encode(event) + b"\n" for event in events)

    def open_line(self, direction="minimize"):
        baseline = ev.NodeAdded(None, "user", "Baseline", ev.Code("", "", space=self.space))
        self.tell(ev.LineOpened({}, direction, "loss"), baseline)

    def run(self, value, node=0, *, by="random", purpose="search", repeats=None, **params):
        number, self.trials = self.trials, self.trials + 1
        params = {name: range_.start for name, range_ in self.space.items()} | params
        failure = {"error": f"{HOSTILE}\nMemoryError: {number} GB {HOSTILE.splitlines()[0]}"}
        self.tell(
            ev.TrialStarted(number, node, purpose, by, number, params, 0.0, repeats),
            ev.TrialEnded(number, "infeasible", **failure)
            if value is None
            else ev.TrialEnded(number, "measured", value=value, metrics={"peak_vram_mb": 2048}),
        )
        return number

    def win(self, value, node=0, **options):
        self.tell(ev.Promoted(self.run(value, node, **options), "Better."))

    def call(self, dollars):
        self.tell(ev.ModelAsked("model", "edit", None), ev.ModelAnswered(1, 1, dollars, 1.0))

    def edit(self, parent, hypothesis, dollars=None, sources=()):
        if not sources:
            self.call(dollars)
        diff = f"--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n--- old\n+``` {HOSTILE.splitlines()[0]}\n"
        code = ev.Code("", hypothesis, diff=diff, space=self.space)
        self.tell(ev.NodeAdded(parent, "llm", hypothesis, code, sources=sources))
        self.tell(*[ev.StepEnded("edit")] * (not sources))


def night(folder):
    """From 100 to 40: tuning gains 15, steering 5, and an edit that backtracks 40."""
    story = Story(folder)
    story.run(100, by="user", purpose="baseline")
    story.run(100, by="user", purpose="baseline", repeats=0)
    story.win(90, x=1.0)
    story.run(None, x=9.0)
    story.run(None, x=9.5, kind=HOSTILE)
    story.call(0.5)
    story.tell(ev.Steered({"x": hs.Float(1, 3)}), ev.StepEnded("steer", HOSTILE, "x within 1..3"))
    story.win(85, x=2.0)
    story.edit(0, "Overtaken", 1)
    story.win(70, 1, by="llm", x=2.0)
    story.edit(1, "Dropped", 2)
    story.run(99, 2, by="llm", x=2.0)
    story.tell(ev.NodeClosed(2, HOSTILE))
    story.edit(0, HOSTILE, 4)
    story.run(80, 3, by="llm", x=2.0)
    story.win(45, 3, x=3.0)
    story.win(40, 3, x=4.0)
    story.edit(3, "Held", 8)
    story.run(1, 4, by="llm", x=4.0)
    story.tell(ev.Held(11, "Too good."), ev.Stopped("review", "node 4 is held", 0.0))
    return story

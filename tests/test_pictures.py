"""The figures, and what they claim."""

import random

import pytest

import hybridsearch as hs
from hybridsearch import visualization as viz
from hybridsearch.events import DriftChecked, NodeClosed
from hybridsearch.report.gains import shares
from tests.story import Story, night

PLOTS = [getattr(viz, name) for name in viz.__all__]


def traces(figure):
    return {trace.name: trace for trace in figure.data}


def test_gains_and_costs_add_up(tmp_path):
    study = night(tmp_path / "s").study
    found = {
        share.kind: (share.gain, share.trials, share.dollars) for share in shares(study._state)
    }
    assert found == {
        "tuning": (15, 4, 0),
        "steering": (5, 1, 0.5),
        "edit": (40, 2, 4),
        "lost": (0, 3, 11),
        "checks": (0, 2, 0),
    }
    bars = traces(viz.plot_gains(study))
    assert [sum(bars[name].x) for name in ("Gain", "Trials", "Dollars")] == [60, 12, study.cost]


def test_an_edit_that_wins_on_a_retry_is_charged_for_its_first_try(tmp_path):
    story = night(tmp_path / "s")
    story.edit(3, "Dropped", sources=(2,))
    story.win(30, 5, by="llm", x=4.0)
    retry = next(share for share in shares(story.study._state) if share.node == 5)
    assert (retry.gain, retry.trials, retry.dollars) == (10, 2, 2)


def test_drift_is_nobodys_gain(tmp_path):
    story = Story(tmp_path / "s")
    story.run(10, purpose="baseline")
    story.win(8, x=1.0)
    story.edit(0, "Better", 0)
    story.win(7, 1, by="llm", x=1.0)
    for _ in range(2):
        story.run(30, purpose="drift", repeats=0)
    story.tell(DriftChecked(drifted=True))
    story.run(27, 1, purpose="confirmation", repeats=2, x=1.0)
    assert [(s.kind, s.gain) for s in shares(story.study._state)] == [
        ("tuning", 2), ("edit", 1), ("checks", 0),
    ]  # fmt: skip
    best = traces(viz.plot_optimization_history(story.study))["Confirmed best"]
    assert (best.x, best.y) == ((0, 1, 2, 5, 5.5), (10, 8, 7, 27, 27))


def test_an_unknown_price_is_not_shown_as_free(tmp_path):
    story = night(tmp_path / "s")
    story.call(None)
    assert "unknown" in traces(viz.plot_gains(story.study))["Dollars"].text


def test_progress_follows_what_was_confirmed(tmp_path):
    figure = viz.plot_optimization_history(night(tmp_path / "s").study)
    found = traces(figure)
    assert found["Confirmed best"].y == (100, 90, 85, 70, 45, 40, 40)
    assert found["Confirmed best"].x[:-1] == (0, 2, 5, 6, 9, 10)
    assert found["Failed (2)"].x == (3, 4)
    assert found["Edit kept"].customdata == (3,)
    assert found["Edit not kept"].customdata == (1, 2, 4)
    assert [label.x for label in figure.layout.annotations] == [9]


def test_the_band_is_two_deviations_and_a_wild_run_leaves_the_scale(tmp_path):
    story = Story(tmp_path / "s", "maximize")
    story.run(9, purpose="baseline")
    for value in (10, 11):
        story.run(value, purpose="baseline", repeats=0)
    story.run(-1e9, x=1.0)
    story.win(20, x=2.0)
    figure = viz.plot_optimization_history(story.study)
    assert set(traces(figure)["Noise (2 sd)"].y) == {8, 12, 18, 22}
    assert traces(figure)["Off the scale (1)"].x == (3,)
    assert figure.layout.yaxis.range == pytest.approx((8, 22), abs=1)


def test_two_lines_are_never_drawn_together(tmp_path):
    story = night(tmp_path / "s")
    story.open_line()
    story.run(7, 5, purpose="baseline")
    figure = viz.plot_optimization_history(story.study)
    assert {y for trace in figure.data for y in trace.y} == {7}
    assert [(share.kind, share.dollars) for share in shares(story.study._state)] == [("checks", 0)]


def test_the_tree_holds_every_node_however_many(tmp_path):
    story = night(tmp_path / "s")
    for number in range(5, 105):
        story.edit(3, "Again", 0)
        story.tell(NodeClosed(number, "No."))
    figure = viz.plot_tree(story.study)
    fates = {trace.name: trace.customdata for trace in figure.data if trace.name}
    assert fates == {
        "baseline": (0,), "kept": (3,), "overtaken": (1,), "held": (4,), "dropped": (2,),
        "failed": tuple(range(5, 105)),
    }  # fmt: skip
    assert figure.layout.height < 400


def test_an_edit_is_not_credited_to_a_parameter(tmp_path):
    """After the edit the search keeps to high values of `idle`, which has no effect."""
    story = Story(tmp_path / "s", space={"idle": hs.Float(0, 2), "x": hs.Float(0, 1)})
    draw = random.Random(0).random
    story.run(100, purpose="baseline", x=0.0)
    for node, level in enumerate((100, 10)):
        if node:
            story.edit(0, "Large", 0)
            story.win(level, node, x=0.0)
        for _ in range(30):
            story.run(level + (x := draw()), node, x=x, idle=node + draw())
    bars = viz.plot_param_importances(story.study).data[0]
    assert bars.customdata == ("x", "idle")
    assert bars.x[0] > 0.9


def test_the_centre_is_the_optimisers_own(open_study):
    study = open_study(optimizer="cma")

    def objective(trial):
        return (trial.suggest_float("x", -5, 5) - 3) ** 2 + trial.suggest_int("n", 1, 99, log=True)

    study.optimize(objective, 90, patience=None, progress=False)
    found = traces(viz.plot_search_distribution(study, ["x"]))
    with study._writing():
        belief = study._search().belief(study._state, study.best_node)
    assert (found["Centre"].y[0], found["Centre"].y[-1]) == (0, belief.centre["x"])
    assert belief.centre["x"] == pytest.approx(3, abs=1)
    assert viz.plot_slice(study, ["n"]).layout.xaxis.type == "log"
    with pytest.raises(hs.InvalidInput, match="Choose from: x, n"):
        viz.plot_slice(study, ["y"])


@pytest.mark.parametrize("plot", PLOTS)
def test_recorded_text_is_no_markup(tmp_path, plot):
    text = str(plot(night(tmp_path / "s").study).to_dict())
    assert not any(part in text for part in ("<img", "</script", "$x$"))


@pytest.mark.parametrize("values", [[0.0], [5.0] * 6, [1e300, -1e300, 0.0, 1e-300, 3.0, 4.0]])
@pytest.mark.parametrize("space", [{}, {"x": hs.Float(1, 9, log=True)}])
def test_meagre_and_extreme_studies_draw(tmp_path, values, space):
    story = Story(tmp_path / "s", space=space)
    for value in values:
        story.run(value)
    for plot in PLOTS:
        assert plot(story.study).layout.title.text
    assert "<svg" in story.study._repr_html_()


def test_what_cannot_be_drawn_says_why(open_study):
    with pytest.raises(hs.InvalidInput, match="no measured trial"):
        viz.plot_tree(open_study())
    with pytest.raises(AttributeError, match="to_optuna"):
        viz.plot_contour  # noqa: B018

"""Bushes, retries, backtracking and the way to a stop, with a scripted model."""

from tests.kit import GOOD, MODEL, RETURN, edit

PARTS = "A = 0\n\nB = 0\n\nC = 0\n"


def parts(project, loss):
    """A program with nothing to tune. The scorer works the loss out from three constants."""
    project.write({"model.py": PARTS, "score.py": f"from model import *\nprint('loss:', {loss})"})
    return project.script()


def setting(name, value=1, old=0):
    return edit(f"{name} = {old}", f"{name} = {value}")


def runs(study, number):
    return sum(trial.node == number for trial in study.trials)


def test_siblings_are_raced_and_the_outrun_one_is_carried_over(open_study, project, server):
    study = open_study(llm=server.model(setting("A"), setting("B"), setting("C")))
    study.optimize(parts(project, "10 - A + 5 * B - 2 * C"), 9)
    root, a, b, c, again = study.nodes[:5]
    assert [node.parent for node in (a, b, c, again)] == [root, root, root, c]
    assert [node.promoted for node in (a, b, c, again)] == [False, False, True, True]
    assert [runs(study, node.number) for node in (a, b, c, again)] == [1, 1, 2, 2]
    assert (again.sources, study.best_value) == ((a,), 7)
    briefs = {question.partition("look at")[2].partition(".")[0] for question in server.questions}
    assert len(briefs) >= 3
    assert "It will race these edits" in server.questions[1]


def test_between_equals_the_smaller_diff_wins(open_study, project, server):
    wordy = edit("A = 0", "one = 1\ntwo = 2\nA = two - one")
    study = open_study(llm=server.model(wordy, setting("B")))
    study.optimize(parts(project, "10 - max(A, B)"), 12)
    assert [node.number for node in study.nodes if node.promoted] == [2]


def test_a_huge_diff_needs_a_gain_to_match(open_study, project, server):
    bulk = "".join(f"unused_{i} = {i}\n" for i in range(600))
    study = open_study(
        llm=server.model(edit("A = 0", f"{bulk}A = 1"), edit("B = 0", f"B = 1\n{bulk}"))
    )
    study.optimize(parts(project, "10 - 0.01 * A - B"), 12)
    assert "Too small a gain for so long a diff" in study.nodes[1].conclusion
    assert study.best_value == 9


def test_near_duplicates_cost_no_run(open_study, project, server):
    renamed = [edit("A = 0", f"{name} = 2\nA = {name} * 3") for name in ("step", "size")]
    table = [f"B = sum([{', '.join(map(str, range(40)))}, {last}])" for last in (1, 2)]
    replies = [*renamed, *(edit("B = 0", line) for line in table), setting("C")]
    study = open_study(llm=server.model(*replies))
    study.optimize(parts(project, "A + B + C"), 5)
    assert len(study.nodes) == 4
    assert "+C = 1" in study.nodes[3].diff


def test_a_long_edit_with_another_operator_is_no_duplicate(open_study, project, server):
    terms = ", ".join(map(str, range(40)))
    study = open_study(llm=server.model(*(edit("A = 0", f"A = 0 {o} max({terms})") for o in "+-")))
    study.optimize(parts(project, "A"), 6)
    assert study.best_value == -39


def test_v2_a_near_miss_is_not_crowded_out_by_idle_edits(open_study, project, server):
    model = "X = 0.3  # tune: 0..1\nAT, LEVEL = 0.3, 10\n\n\n\n\n\n\npass\n"
    scorer = """
        import os, random
        from model import *
        luck = random.Random(os.environ["HYBRIDSEARCH_SEED"] + open("model.py").read()).gauss()
        print("loss:", LEVEL + 20 * (X - AT) ** 2 + luck / 20)
    """
    project.write({"model.py": model, "score.py": scorer})
    idle = (edit("pass", f"Z = {i}") for i in range(60))
    study = open_study(llm=server.model(edit("0.3, 10", "0.7, 8"), *idle), optimizer="auto", seed=3)
    study.optimize(project.script(), 70, target=9)
    assert study.stop_reason == "target"


def test_v3_an_edit_that_hurt_is_retried_after_another(open_study, project, server):
    study = open_study(llm=server.model(setting("A"), setting("B")))
    study.optimize(parts(project, "10 + A - B - 4 * A * B"), 30)
    assert study.best_value == 6
    assert (study.best_node.sources, study.best_node.parent) == ((study.nodes[1],), study.nodes[2])


def test_two_discarded_edits_are_combined(open_study, project, server):
    study = open_study(llm=server.model(setting("A"), setting("B")))
    study.optimize(parts(project, "10 + A + B - 5 * A * B"), 30)
    assert study.best_value == 7
    assert study.best_node.sources == tuple(study.nodes[1:3])


def test_a_retry_keeps_the_values_tuned_since(open_study, project, server):
    model = MODEL.replace("\n", "\nA = 0\nB = 0\n", 1).replace("+ 10", "+ 10 + A - B - 4 * A * B")
    project.write({"model.py": model})
    study = open_study(llm=server.model(setting("A"), setting("B")), optimizer="auto")
    study.optimize(project.script(), 30)
    assert study.best_node.sources
    assert study.best_value < 6.1


def test_a_stalled_branch_is_left_for_an_earlier_node(open_study, project, server):
    def idea():
        backtracking = "earlier version" in server.prompts[-1]
        return setting("A", 2) if backtracking else "I have no more ideas."

    study = open_study(llm=server.model(setting("A"), *[idea] * 40))
    study.optimize(parts(project, "10 - A"), 30)
    root, first, second = study.nodes
    assert (first.promoted, second.promoted, second.parent) == (True, True, root)
    assert study.best_node.lineage == [root, second]
    assert study.stop_reason == "plateau"


def test_the_plateau_rule_escalates(open_study, project, server):
    project.write({"model.py": MODEL.replace("4.0", "1.0")})
    study = open_study(llm=server.model(GOOD), optimizer="cma")
    study.optimize(project.script(), 300)
    journal = (study.path / "journal.jsonl").read_text()
    _, _, after_widening = journal.rpartition('"Widened"')
    stages = ['"BushBegun","parent":1', '"BushBegun","parent":0', '"Stopped"']
    places = [after_widening.index(stage) for stage in stages]
    assert places == sorted(places)
    assert study.stop_reason == "plateau"
    assert "nor in a wider search or from" in study.summary()


def test_widening_finds_what_a_converged_search_misses(open_study):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1, default=0.05)
        return -1 if x > 0.4 and trial.number > 30 else max(abs(x - 0.05), 0.001)

    study = open_study(optimizer="cma")
    study.optimize(objective, 300)
    assert (study.stop_reason, study.best_value) == ("plateau", -1)


def test_a_streak_of_regressions_stops_the_study(open_study, project, server):
    study = open_study(llm=server.model(*(setting("A", i) for i in range(1, 30))))
    study.optimize(parts(project, "10 + A"), 100)
    assert study.stop_reason == "regressions"
    assert len(study.trials) < 15


def test_the_budget_follows_the_gains(open_study, project, server):
    def share(step):
        def idea():
            level = int(server.prompts[-1].partition("LEVEL = ")[2].split()[0])
            return edit(f"LEVEL = {level}", f"LEVEL = {level + step * len(server.prompts)}")

        server.replies = [idea] * 60
        study = open_study(str(step), llm=server.model())
        study.optimize(project.script(), 40, patience=None)
        return sum(t.proposer == "llm" for t in study.trials) / 40

    project.write({"model.py": "LEVEL = 0\n" + MODEL.replace("+ 10", "+ 100 * LEVEL")})
    assert share(-1) > 0.6
    assert share(1) < 0.45


def test_edits_that_are_paid_for_get_their_verdict(open_study, project, server):
    server.usage = (100_000, 0)
    study = open_study(llm=server.model(GOOD, edit(RETURN, "    return 99"), price=(1, 0)))
    study.optimize(project.script(), 50, max_cost=0.45)
    assert (study.stop_reason, study.best_node.number) == ("cost", 1)


def test_an_edit_that_brings_the_first_parameter_is_retuned(open_study, project, server):
    study = open_study(llm=server.model(edit("A = 0", "A = 1.0  # tune: -9..2")))
    study.optimize(parts(project, "10 + A"), 12)
    assert study.best_value < 10


def test_a_sibling_that_can_still_be_tuned_goes_first(open_study, project, server):
    project.write({"model.py": MODEL.replace("4.0", "1.0")})
    study = open_study(llm=server.model("model.py\n```\ndef loss(): return 4.8\n```", GOOD))
    study.optimize(project.script(), 11)
    assert study.best_node.number == 2


def rewrite_beside_a_winner(project, server, loss):
    """Two siblings. The first keeps X tunable and goes first; the second fixes X at 7."""
    tunable = "X = 1.0  # tune: -5..5"
    project.write({"model.py": f"{tunable}\n\nA = 0\n\n\ndef loss():\n    return {loss}\n"})
    return server.model(setting("A"), edit(tunable, "X = 7"))


def test_a_winner_is_tuned_before_it_meets_a_rewrite(open_study, project, server):
    loss = "4.8 if X == 7 else (X + 2) ** 2 / 9 + 4 if A else (X - 1) ** 2 + 10"
    study = open_study(llm=rewrite_beside_a_winner(project, server, loss))
    study.optimize(project.script(), 25)
    assert study.best_node.number == 1
    assert study.best_value < 4.5


def test_a_waiting_rewrite_is_retried_before_a_plateau_stop(open_study, project, server):
    loss = "10 - 4 * A - 4.2 * (X == 7) + (X < 7) * (X - 1) ** 2"
    study = open_study(llm=rewrite_beside_a_winner(project, server, loss))
    study.optimize(project.script(), 40, patience=4)
    assert study.best_value == 10 - 4 - 4.2

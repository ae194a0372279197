import csv
import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from ledger.log.log import Log
from ledger.producers.corrections.annotate import annotate
from ledger.producers.corrections.retract import retract
from ledger.producers.grading import grade_by_rule
from ledger.releases.metrics.reducers import registry
from ledger.releases.metrics.tracing import name_of
from ledger.schemas.evidence import Annotation, Verdict
from ledger.schemas.release import Comparison, ReleaseOptions
from ledger.scoring.evidence import Evidence
from tests.small_study import add_answers, add_items, add_votes, event, figure, item, released
from tests.snapshots import snapshot


@pytest.fixture
def study(log, cli):
    """Every key is A. Question 1 should be B, 2 is unclear, and 4 has no label."""
    add_items(log, [item(n) for n in range(5)])
    add_answers(log, "parrot", {0: "A", 1: "A", 2: "A", 3: "C", 4: "A"})
    add_answers(log, "thinker", {0: "A", 1: "B", 2: "D", 3: "A", 4: "A"})
    cli("annotate", 0, "--error-type", "ok")
    cli("annotate", 1, "--correct-answer", "B")
    cli("annotate", 2, "--error-type", "bad_question_clarity")
    cli("annotate", 3, "--error-type", "ok")
    return log


def counts(figures, run, grader=None):
    return {
        each["by"]["policy"]: (each["correct"], each["n"], each["unresolved"])
        for each in figures
        if each["metric"] == "accuracy" and each["run"] == run and list(each["by"]) == ["policy"]
        if grader in (None, each["grader"])
    }


def test_policies_stand_side_by_side(study, cli):
    figures = released(cli, "v1")
    assert counts(figures, "thinker") == {
        "original": (3, 5, 0),
        "corrected": (4, 4, 0),
        "ok_only": (2, 2, 0),
        "not_ok": (0, 2, 0),
        "original_annotated": (2, 4, 0),
        "corrected_annotated": (3, 3, 0),
    }
    assert counts(figures, "parrot")["corrected"] == (2, 4, 0)
    assert figure(figures, run="thinker")["value"] == 3 / 5
    macro = figure(figures, run="thinker", policy="original", average="macro")
    assert macro["value"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    rate = figure(figures, "label_error_rate")
    assert (rate["value"], rate["n"], rate["detail"]["unannotated"]) == (0.5, 4, 1)
    cli("verify", "dist/v1")


def test_the_ranking_changes_with_the_key(study, cli):
    figures = released(cli, "v1")
    before, after = (
        figure(figures, "rank", "thinker", policy=name) for name in ("original", "corrected")
    )
    assert (before["value"], after["value"], after["detail"]["change"]) == (2, 1, 1)
    assert figure(figures, "rank", "parrot", policy="corrected")["detail"]["change"] == -1


def test_a_judged_answer_is_unresolved_under_a_new_key_until_it_is_judged_again(study, cli):
    add_votes(
        study, "panel", "thinker", {"0:0": "y", "1:0": "n", "2:0": "n", "3:0": "y", "4:0": "y"}
    )
    assert counts(released(cli, "v1"), "thinker", "panel")["corrected"] == (3, 4, 1)

    old = event(study, "panel", "verdict", "1:0:judge0")
    state = snapshot(study)
    label = list(state.slots(state.run("annotations"), "annotation").values())[1]
    vote, inputs = Verdict("judge0", "match"), (old.inputs[0], label)
    study.write(lambda tx: tx.append(vote, run=old.run, inputs=inputs, supersede=True))
    regraded = counts(released(cli, "v2"), "thinker", "panel")
    assert (regraded["corrected"], regraded["original"]) == ((4, 4, 0), (3, 5, 0))


def test_without_annotations_there_are_no_policy_figures(log, cli):
    add_items(log, [item(0)])
    add_answers(log, "model", {0: "A"})
    evidence = Evidence(log.relations())
    assert registry.reducer("policies@1").plan(evidence) == []
    assert registry.reducer("label_errors@2").plan(evidence) == []


def least(figure):
    return figure.value if figure.value_lower is None else figure.value_lower


def scores(log):
    evidence = Evidence(log.relations(), ReleaseOptions(compare=[Comparison("model", "base")]))
    reducers = ["accuracy@1", "accuracy_delta@2", "pass_at_k@2", "policies@1"]
    aggregated = registry.aggregate(evidence, reducers)
    figures = [figure for each in aggregated for figure in each.data.figures]
    return {name_of(each): each for each in figures if each.metric != "rank"}


@settings(
    max_examples=10,
    derandomize=True,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_no_retraction_or_erasure_raises_a_value(data):
    picks = st.text("ABC", min_size=2, max_size=2)
    letters = dict(enumerate(data.draw(st.lists(picks, min_size=2, max_size=4))))
    panel = st.text("yn", min_size=3, max_size=3)
    votes = {f"{key}:{attempt}": data.draw(panel) for key in letters for attempt in (0, 1)}
    with tempfile.TemporaryDirectory() as folder, Log.create(Path(folder)) as log:
        add_items(log, [item(key) for key in letters])
        add_answers(log, "model", letters)
        add_answers(log, "base", {key: data.draw(picks) for key in letters})
        add_votes(log, "panel", "model", votes)
        grade_by_rule(log, "model", "choice")
        annotate(log, "0", Annotation("wrong_groundtruth", "B"))
        annotate(log, "1", Annotation("ok"))
        if data.draw(st.booleans()):
            grade_by_rule(log, "model", "choice", corrected=True)
        ids = [e.id for e in snapshot(log).entries if e.kind in ("generation", "verdict")]
        before = scores(log)
        for _ in range(3):
            targets = data.draw(st.lists(st.sampled_from(ids), min_size=1, max_size=6))
            retract(log, targets, "a test", erase=data.draw(st.booleans()))
            after = scores(log)
            assert after.keys() == before.keys()
            for name, new in after.items():
                assert new.n == before[name].n
                assert least(new) <= least(before[name]) + 1e-12
                assert new.value_upper >= before[name].value_upper - 1e-12
            before = after


def test_the_redux_files_reproduce_the_published_table(shared, log, cli):
    redux = shared / "data/mmlu-redux"
    cli("record", *sorted((redux / "annotations").glob("*.csv")))
    labels = Counter(e.data.error_type for e in snapshot(log).entries if e.kind == "annotation")
    expected = json.loads((shared / "data/expected.json").read_text())["mmlu_redux"]
    assert labels == expected["annotations"]["error_types"]
    assert sorted(labels.values(), reverse=True) == [3675, 110, 98, 36, 33, 30, 18]

    cli("record", *sorted((redux / "joined-57").glob("*.csv")))
    figures = released(cli, "v1")
    models = {run.key: run.data.model for run in snapshot(log).runs.values()}
    accuracies = {
        (models[each["run"]], each["by"]["policy"], each["by"].get("category")): each
        for each in figures
        if each["metric"] == "accuracy" and "policy" in each["by"] and "average" not in each["by"]
    }
    policies = {"Overall": "original", "OK": "ok_only", "Not OK": "not_ok"}
    subjects, compared = {path.stem for path in (redux / "joined-57").glob("*.csv")}, 0
    published = redux / "published-tables/mmlu-redux-2-em_concat_all_subjects_EM_per_error.csv"
    for row in csv.DictReader(published.read_text().splitlines()):
        subject, policy = (
            row.pop("Subject").lower().replace(" ", "_"),
            policies[row.pop("Condition")],
        )
        for column, cell in row.items() if subject in subjects else ():
            ours = accuracies.get((column.removesuffix("_correct"), policy, subject))
            if ours is not None:
                assert ours["value"] == pytest.approx(float(cell), abs=1e-9), (subject, column)
                compared += 1
    assert compared == 1170

    def fraction(*name):
        return accuracies[name]["correct"], accuracies[name]["n"]

    assert fraction("openai_gpt-4-0613", "original", "virology") == (56, 100)
    assert fraction("openai_gpt-4-0613", "ok_only", "virology") == (38, 43)
    assert fraction("anthropic_claude-3-5-sonnet-20240620", "corrected", None) == (3238, 3768)
    assert fraction("openai_gpt-4o-2024-05-13", "corrected", None) == (3121, 3768)
    assert not any(each["unresolved"] for each in accuracies.values())
    assert figure(figures, "label_error_rate", category="virology")["value"] == 0.57
    assert figure(figures, "label_error_rate")["detail"]["error_types"] == labels
    assert (
        figure(figures, "rank", "anthropic_claude-3-5-sonnet-20240620", policy="corrected")["value"]
        == 1
    )


def test_a_raw_helm_run_is_scored_on_the_annotated_questions_too(shared, log, cli):
    redux = shared / "data/mmlu-redux"
    cli("record", redux / "annotations/mmlu_virology.csv")
    cli("record", *redux.glob("helm-raw/*gpt-4*"), "--run", "gpt-4")
    found = counts(released(cli, "v1"), "gpt-4")
    assert found["original"] == (99, 166, 0)
    assert (found["original_annotated"], found["ok_only"]) == ((56, 100, 0), (38, 43, 0))

import shutil
from fractions import Fraction
from pathlib import Path

import pytest
from scipy import stats

from ledger.log.log import Log
from ledger.schemas.evidence import Generation, Verdict
from ledger.schemas.runs import Instrument, RunStarted
from tests.browser import PHONE, browser, page  # noqa: F401
from tests.conftest import forget_releases, write_jsonl
from tests.small_study import HOSTILE, add_answers, add_items, add_votes, event, figure, item
from tests.snapshots import snapshot


@pytest.fixture
def elsewhere(tmp_path, monkeypatch, cli):
    """Releases a new ledger that `fill` has filled, and gives the release's folder."""

    def make(name, fill):
        (tmp_path / name).mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path / name)
            with Log.create() as log:
                fill(log)
            cli("release", name)
        return tmp_path / name / "dist" / name

    return make


def parts(change):
    return {
        name: Fraction(part["exact"]) for name, part in change["parts"].items() if part["value"]
    }


def test_three_corrected_references_take_the_whole_change(log, cli):
    add_items(log, [item(n) for n in range(10)])
    add_answers(log, "model", dict(enumerate("ABBAACAADA")))
    cli("grade", "model", "--rule", "choice")
    cli("release", "v1")
    for key, letter in {1: "B", 5: "C", 8: "D"}.items():
        cli("annotate", key, "--correct-answer", letter)
    assert cli("grade", "model", "--rule", "choice", "--corrected", "--json").json["added"] == 3
    cli("release", "v2")
    cli("verify", "dist/v1")
    cli("verify", "dist/v2", "--previous", "dist/v1")

    diff = cli("diff", "dist/v1", "dist/v2", "--json").json
    assert diff["relation"] == "successor"
    change = figure(diff["figures"], grader="model-choice")
    assert (change["before"], change["after"]) == (0.6, 0.9)
    assert parts(change) == {"question": Fraction(3, 10)}
    assert [(flip["key"], flip["stage"]) for flip in change["flips"]] == [
        (key, "question") for key in "158"
    ]
    assert change["paired"]["stderr"] == pytest.approx(stats.sem([1] * 3 + [0] * 7))
    assert change["paired"]["ci_low"] < 0.3 < change["paired"]["ci_high"]
    assert not any(diff["generations"].values())
    assert (diff["verdicts"]["changed"], diff["verdicts"]["key_changed"]) == (3, 3)
    assert diff["annotations"]["added"] == 3
    assert figure(diff["figures"], grader="source")["status"] == "same"
    assert figure(diff["figures"], grader="model-choice", policy="original")["after"] == 0.6
    assert "+30.00 (3)" in cli("diff", "dist/v1", "dist/v2", "--exit-code", code=1).stdout
    assert cli("diff", "dist/v2", "dist/v1", "--json").json["relation"] == "predecessor"


def test_each_stage_gets_its_part(elsewhere, cli):
    def first(log):
        add_items(log, [item(n) for n in range(5)])
        add_answers(log, "model", dict(enumerate("BBAAB")))
        add_votes(log, "panel", "model", {f"{n}:0": vote for n, vote in enumerate("nnyyn")})

    def second(log):
        add_items(log, [item(0, "B"), item(1), item(2), item(3), item(5), item(6)])
        add_answers(log, "model", {0: "B", 1: "A", 2: "A", 3: "A", 5: "A", 6: "A"})
        add_votes(
            log, "panel", "model", {f"{n}:0": "n" if n == 2 else "y" for n in (0, 1, 2, 3, 5, 6)}
        )

    diff = cli("diff", elsewhere("a", first), elsewhere("b", second), "--json").json
    assert (diff["relation"], diff["shared_events"]) == ("unrelated", 0)
    assert diff["items"] == {"added": 2, "removed": 1, "changed": 1, "answer_changed": 1}
    generations = [diff["generations"][name] for name in ("added", "removed", "response_changed")]
    assert generations == [2, 1, 1]
    change = figure(diff["figures"], grader="panel")
    quarter = Fraction(1, 4)
    assert parts(change) == {
        "question": quarter,
        "response": quarter,
        "grading": -quarter,
        "question_set": Fraction(5, 6) - Fraction(2, 5) - quarter,
    }
    assert (change["paired"]["n"], change["paired"]["value"]) == (4, 0.25)
    assert "the question sets differ (5 before, 6 after, 4 shared)" in change["warnings"]
    for each in diff["figures"]:
        if each["parts"]:
            assert float(sum(parts(each).values())) == pytest.approx(each["change"], abs=1e-12)


def with_setup(name, template, hardware="T4", **plan):
    def fill(log):
        add_items(log, [item(0), item(1)])
        instrument = log.write(lambda tx: tx.append(Instrument(user_template=template)))
        run = add_answers(log, name, {0: "A", 1: "B"}, instrument=instrument.id, **plan)
        started = RunStarted("2026-01-01T00:00:00Z", hardware={"gpu": hardware})
        log.write(lambda tx: tx.append(started, run=run))

    return fill


def test_settings_and_prompts_are_compared_across_renamed_runs(elsewhere, cli, page):  # noqa: F811
    old = with_setup("old", "Answer.\n{question}", revision="r1", seeds={"base": 1})
    template = f"Think.\n```\n{HOSTILE}\x1b[2J\n{{question}}"
    new = with_setup(
        "new|*", template, "H100", revision="r2", seeds={"base": 2}, sampling={"top_p": 0.9}
    )
    folders = elsewhere("a", old), elsewhere("b", new)
    diff = cli("diff", *folders, "--json").json
    (run,) = diff["runs"]["changed"]
    assert {each["name"]: (each["before"], each["after"]) for each in run["settings"]} == {
        "model": ("old", "new|*"),
        "revision": ("r1", "r2"),
        "seeds.base": (1, 2),
        "sampling.top_p": (None, 0.9),
        "environment.hardware.gpu": ("T4", "H100"),
    }
    assert {"-Answer.", "+Think.", " {question}"} <= set(run["prompts"][0]["lines"])
    assert "the prompts or the sampling differ" in figure(diff["figures"])["warnings"]

    assert "\x1b" not in cli("diff", *folders).stdout
    notes = cli("diff", *folders, "--markdown").stdout
    assert "````diff\n" in notes
    assert "| model | old | new\\|\\* |" in notes
    Path("diff.html").write_text(cli("diff", *folders, "--html").stdout, encoding="utf-8")
    page.set_viewport_size(PHONE)
    page.goto(Path("diff.html").resolve().as_uri())
    assert HOSTILE in page.locator("pre.diff").inner_text()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_runs_added_removed_and_paired_by_hand(log, cli):
    add_items(log, [item(0), item(1)])
    add_answers(log, "one", {0: "A", 1: "B"})
    cli("release", "v1")
    add_answers(log, "two", {0: "A", 1: "A"})
    add_items(log, [item(0, question="Another benchmark?")], "other-items")
    cli("release", "v2")
    diff = cli("diff", "dist/v1", "dist/v2", "--json").json
    assert [run["name"] for run in diff["runs"]["added"]] == ["two", "other-items"]
    assert diff["items"] == {"added": 1, "removed": 0, "changed": 0, "answer_changed": 0}
    back = cli("diff", "dist/v2", "dist/v1", "--json").json
    assert back["runs"]["removed"] == diff["runs"]["added"]
    paired = cli("diff", "dist/v1", "dist/v2", "--pair", "one", "two", "--json").json
    assert parts(figure(paired["figures"], run="two")) == {"response": Fraction(1, 2)}
    assert "no run named" in cli("diff", "dist/v1", "dist/v2", "--pair", "x", "two", code=2).stderr


def test_a_retraction_and_its_replacement(log, cli):
    add_items(log, [item(0), item(1)])
    add_answers(log, "model", {0: "A", 1: "A"})
    cli("release", "v1")
    old, vote = (
        event(log, "model", "generation", "1:0"),
        event(log, "model", "verdict", "1:0:source"),
    )
    cli("retract", old.id, "--reason", "cut off")
    cli("release", "v2")
    diff = cli("diff", "dist/v1", "dist/v2", "--json").json
    assert (diff["generations"]["removed"], diff["verdicts"]["removed"]) == (1, 1)
    assert parts(figure(diff["figures"])) == {"response": Fraction(-1, 2)}
    assert "(0 before, 1 after)" in figure(diff["figures"])["warnings"][0]

    def replace(tx):
        new = tx.append(Generation(0, "(A)", seed=7), run=old.run, inputs=old.inputs, replaces=old)
        tx.append(
            Verdict("source", "match", extracted="A"), run=old.run, inputs=(new,), replaces=vote
        )

    log.write(replace)
    cli("release", "v3")
    diff = cli("diff", "dist/v1", "dist/v3", "--exit-code", "--json", code=1).json
    assert (diff["generations"]["changed"], diff["generations"]["seed_changed"]) == (1, 1)
    assert figure(diff["figures"])["change"] == 0


@pytest.mark.parametrize("a_pass", [50, 10**6])
def test_a_change_in_agreement_has_a_jackknife_interval(elsewhere, cli, monkeypatch, a_pass):
    monkeypatch.setattr("ledger.verifiers.diff.questions._EVENTS_A_PASS", a_pass)
    old = ["yy", "yn", "nn", "ny", "yy", "nn"] * 3
    new = ["yy", "yy", "nn", "ny", "yn", "nn"] * 2 + ["yy"] * 6

    def judged(votes):
        def fill(log):
            add_items(log, map(item, range(18)))
            add_answers(log, "model", dict.fromkeys(range(18), "A"))
            add_votes(log, "panel", "model", {f"{n}:0": cast for n, cast in enumerate(votes)})

        return fill

    diff = cli("diff", elsewhere("a", judged(old)), elsewhere("b", judged(new)), "--json").json
    # With one question in each group, the jackknife of a mean is its usual standard error.
    changes = [(b[0] == b[1]) - (a[0] == a[1]) for a, b in zip(old, new, strict=True)]
    unanimity = figure(diff["figures"], "unanimity")["paired"]
    interval = stats.ttest_1samp(changes, 0).confidence_interval()
    assert unanimity["stderr"] == pytest.approx(stats.sem(changes))
    assert (unanimity["ci_low"], unanimity["ci_high"]) == pytest.approx(interval, abs=1e-4)
    kappa = figure(diff["figures"], "fleiss_kappa")
    assert kappa["paired"]["ci_low"] < kappa["change"] < kappa["paired"]["ci_high"]


def test_forks_and_releases_without_a_difference(log, cli, monkeypatch):
    add_items(log, [item(0)])
    add_answers(log, "model", {0: "A"})
    cli("release", "v1")
    Path("copy").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("copy")
        cli("clone", "../dist/v1")
        cli("annotate", 0, "--error-type", "ok")
        cli("release", "theirs", "--out", "../theirs")
    forget_releases()
    cli("release", "v2")
    assert cli("diff", "dist/v1", "dist/v1", "--exit-code", "--json").json["relation"] == "same"
    assert "Nothing differs" in cli("diff", "dist/v1", "dist/v2", "--exit-code").stdout
    add_answers(log, "more", {0: "B"})
    cli("release", "v3")
    assert cli("diff", "dist/v3", "theirs", "--json").json["relation"] == "fork"


def test_text_that_was_erased_is_not_quoted_from_the_earlier_release(log, cli):
    with_setup("model", "The password is hunter2.\n{question}")(log)
    cli("release", "v1")
    instrument = snapshot(log).facts("instrument")[0]
    cli("retract", instrument.id, "--erase", "--reason", "a secret")
    cli("release", "v2")
    for form in ("--json", "--markdown"):
        shown = cli("diff", "dist/v1", "dist/v2", form).stdout
        assert "(erased)" in shown
        assert "hunter2" not in shown


def test_both_releases_are_verified(log, cli, monkeypatch, tmp_path):
    add_items(log, [item(0)])
    add_answers(log, "model", {0: "A"})
    cli("release", "v1")
    key = cli("key", "show").stdout.strip()
    shutil.copytree("dist/v1", "forged")
    Path("forged/report.html").write_text("changed")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "stranger"))
    for folders in (("dist/v1", "forged"), ("forged", "dist/v1")):
        assert "forged: " in cli("diff", *folders, code=1).stderr
    cli("diff", "dist/v1", "dist/v1", code=3)
    cli("diff", "dist/v1", "dist/v1", "--key", key)
    cli("diff", "dist/v1", "missing", "--key", key, code=2)


def test_the_two_llama_files_differ_in_14_items(shared, elsewhere, cli):
    folders = [
        elsewhere(f"v{index}", lambda _, path=path: cli("record", path))
        for index, path in enumerate(sorted((shared / "data/mmlu-pro").glob("*Llama*.zip")))
    ]
    diff = cli("diff", *folders, "--json").json
    assert diff["items"] == {"added": 0, "removed": 0, "changed": 14, "answer_changed": 3}
    rekeyed = {each["key"] for each in diff["changed_items"] if "answer" in each["fields"]}
    assert rekeyed == {"143", "3983", "6392"}
    change = figure(diff["figures"], grader="source")
    assert sum(parts(change).values()) == Fraction(5317 - 6258, 12032)


def test_a_harness_prompt_that_changed_is_shown_for_one_question(elsewhere, cli):
    def prompted(opening):
        rows = [
            {"question_id": n, "question": f"Q{n}?", "answer": "A", "options": ["x", "y"]}
            | {"response_text": "A", "prompt": f"{opening}\nQ{n}?"}
            for n in range(3)
        ]
        return lambda _: cli("record", write_jsonl("rows.jsonl", rows), "--run", "model")

    folders = elsewhere("a", prompted("Answer.")), elsewhere("b", prompted("Think."))
    diff = cli("diff", *folders, "--json").json
    assert (diff["generations"]["prompt_changed"], diff["generations"]["response_changed"]) == (
        3,
        0,
    )
    (prompt,) = diff["runs"]["changed"][0]["prompts"]
    assert prompt["lines"][1:] == ["-Answer.", "+Think.", " Q0?"]


def test_a_key_changed_by_recording_the_items_again_counts_as_a_changed_answer(log, cli):
    rows = [
        {"question_id": n, "question": f"Q{n}?", "options": ["x", "y"], "answer": "A"}
        for n in (1, 2)
    ]
    cli("record", write_jsonl("items.jsonl", rows), "--run", "items")
    cli("release", "v1")
    rows[0]["answer"], rows[1]["question"] = "B", "Reworded?"
    cli("record", write_jsonl("items.jsonl", rows), "--run", "items", "--supersede")
    cli("release", "v2")
    items = cli("diff", "dist/v1", "dist/v2", "--json").json["items"]
    assert items == {"added": 0, "removed": 0, "changed": 2, "answer_changed": 1}


def test_a_retracted_run_is_removed_with_its_grader(log, cli):
    add_items(log, [item(0)])
    add_answers(log, "model", {0: "A"})
    add_votes(log, "panel", "model", {"0:0": "y"})
    cli("release", "v1")
    cli("retract", "model", "--reason", "the wrong weights")
    cli("release", "v2")
    runs = cli("diff", "dist/v1", "dist/v2", "--json").json["runs"]
    assert ([run["name"] for run in runs["removed"]], runs["added"]) == (["model", "panel"], [])

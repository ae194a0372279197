import json
import shutil
from pathlib import Path

import pytest
from msgspec import to_builtins

from ledger.producers.ingest.harnesses.task_languages import task_languages
from tests.producers.harnesses.logs import (
    OUTPUT,
    SOURCES,
    copied,
    figures,
    harness_output,
    log_holds,
    one,
    rewrite,
    rewrite_rows,
    rows_of,
    statuses,
)
from tests.producers.importers.recorded import column, held, size
from tests.snapshots import snapshot

pytestmark = pytest.mark.usefixtures("log")


@pytest.fixture(scope="module", params=SOURCES)
def output(request, tmp_path_factory):
    return harness_output(request.param, "lm-eval", "run_lm_eval.py", tmp_path_factory)


@pytest.fixture
def folder():
    return copied("lm-eval/mixed/scripted")


def results_in(folder):
    return next(folder.glob("results_*"))


def test_figures_equal_the_harness_own(cli, output):
    recorded = cli("record", output, "--json").json
    assert {*recorded["warnings"]} <= {
        "removed before recording: credentials in model_args.api_key"
    }
    assert {claim["detail"]["status"] for claim in recorded["claims"]} == {"agrees"}
    found, compared = figures(), 0
    for path in output.rglob("results_*.json"):
        document, run = json.loads(path.read_text()), path.parent.name
        for name, scores in document["results"].items():
            for score in (key for key in scores if "," in key and "_stderr" not in key):
                assert one(found, "claim", run, claim=f"{name} {score}").value == pytest.approx(
                    scores[score]
                )
                own = [
                    figure
                    for figure in found
                    if (figure.run, figure.by.get("task")) == (run, name)
                    and figure.metric in ("accuracy", "mean")
                    and score in (figure.by.get("score"), (figure.detail or {}).get("score"))
                ]
                for figure in own:
                    assert figure.value == pytest.approx(scores[score])
                    assert figure.stderr == pytest.approx(scores[score.replace(",", "_stderr,")])
                compared += len(own)
    assert compared == 2 * 10 + 2 * 6


def test_the_release_verifies_and_shows_claims_apart(cli, output):
    cli("record", output)
    cli("release", "v1")
    cli("verify", "dist/v1")
    assert "Claimed by the source" in Path("dist/v1/README.md").read_text()


def test_it_says_that_a_run_to_read_is_not_used(cli, output):
    cli("record", output / "multilingual/alpha")
    recorded = cli("record", output / "mixed/scripted", "--on", "alpha", "--json").json
    assert any("--on is not used" in warning for warning in recorded["warnings"])
    assert [run["on"] for run in recorded["runs"]] == [None]


def test_filters_and_repeats_share_one_generation(cli, output):
    cli("record", output / "mixed/scripted")
    generations = {k: g for k, g in held("scripted", "generation").items() if "doubling" in k}
    rows = rows_of(output / "mixed/scripted", "doubling")
    assert (len(rows), len(generations)) == (12, 6)
    votes = held("scripted", "verdict")
    for row in rows:
        key = f"doubling/{row['doc_id']}:0"
        assert generations[key]["extra"]["responses"] == row["resps"][0]
        assert generations[key]["response_text"] == row["resps"][0][0]
        expected = "no_answer" if row["filtered_resps"] == ["[invalid]"] else "no_match"
        vote = votes[f"{key}:exact_match,{row['filter']}"]
        assert vote["verdict"] == ("match" if row["exact_match"] else expected)
        assert votes[f"{key}:length_ratio,{row['filter']}"]["score"] == row["length_ratio"]


def test_settings_are_kept_without_credentials(cli, output):
    cli("record", output / "multilingual/alpha")
    state = snapshot()
    plan = state.run("alpha").data
    assert plan.seeds == {
        "random_seed": 0,
        "numpy_seed": 1234,
        "torch_seed": 1234,
        "fewshot_seed": 1234,
    }
    assert plan.sampling["temperature"] == 0
    instrument = state.by_id[plan.instrument].data
    assert instrument.system == "Answer with a letter."
    assert instrument.chat_template.startswith("{% for m in messages %}")
    assert held("alpha", "run.started")["1"]["packages"]["lm_eval"] == "0.4.13"
    assert log_holds("api_key") and not log_holds("not-a-real-key")


def test_shared_files_give_the_published_values(cli, shared):
    expected = json.loads((shared / "data/expected.json").read_text())["lm_eval"]
    recorded = cli("record", shared / "data/lm-eval", "--json").json
    assert not [line for line in recorded["warnings"] if "hash" in line or "likelihood" in line]
    found, runs = figures(), {run["model"]: run["name"] for run in recorded["runs"]}
    assert len(runs) == len(expected) == 5
    for name, known in expected.items():
        run = runs[known["model_name"].replace("\\", "/").rpartition("/")[2]]
        claims = [claim for claim in recorded["claims"] if claim["run"] == run]
        whole = name.startswith("hellaswag")
        assert {c["detail"]["status"] for c in claims} == {
            "agrees" if whole else "not_recomputable"
        }
        assert whole or {claim["value"] for claim in claims} == {None}
        for task, sampled in known["from_samples"].items():
            for position, (score, counted) in enumerate(sampled["metrics"].items()):
                by = {"score": score} if position else {}
                figure = one(found, "accuracy", run, task=task, **by)
                assert (figure.correct, figure.n) == (counted["sum"], counted["n"])
    run = "google_gemma-2b-it_int4_cw"
    assert one(found, "accuracy", run).correct == 47
    assert one(found, "accuracy", run, score="acc_norm,none").correct == 57
    plan = snapshot().run(run).data
    assert plan.sampling is None  # its gen_kwargs never reached a log-likelihood request
    assert "Administrator" not in json.dumps(to_builtins(plan))
    item = held(run, "item")["0"]
    assert (item["answer"], item["options"][3]) == ("D", "starts pulling up roofing on a roof.")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("doc", lambda row: row["doc"].update(label=7)),
        ("prompt", lambda row: row["arguments"]["gen_args_0"].update(arg_0="other")),
        ("target", lambda row: row.update(target="1")),
    ],
)
def test_an_edit_fails_the_harness_hash(cli, folder, name, change):
    rewrite_rows(folder, "large", lambda rows: change(rows[2]))
    (warning,) = [w for w in cli("record", folder, "--json").json["warnings"] if "_hash" in w]
    assert f"line 3: {name}_hash does not match" in warning
    assert any(f"{name}_hash" in note for note in held("scripted", "run.finished")["1"]["notes"])


def test_an_edited_score_differs_and_is_never_a_figure(cli, folder):
    rewrite(results_in(folder), lambda d: d["results"]["large"].update({"acc,none": 0.987}))
    result = cli("record", folder)
    assert "claims that differ from the samples: 1 of 16" in result.stdout
    assert "large acc,none: claimed 0.987; recomputed 0.25" in result.stdout
    assert 0.987 not in [figure.value for figure in figures()]


def test_missing_samples_are_not_recomputable_even_if_the_rest_agree(cli, folder):
    rewrite_rows(folder, "cloze", list.pop)
    recorded = cli("record", folder, "--json").json
    unchecked = {name for name, status in statuses(recorded).items() if status != "agrees"}
    assert unchecked == {"cloze acc,none", "cloze perplexity,none", "everything acc,none"}
    assert "(3 of 4)" in recorded["warnings"][0]


def test_results_alone_then_with_their_samples(cli, folder):
    alone = cli("record", results_in(folder), "--json").json
    assert set(statuses(alone).values()) == {"not_recomputable"}
    assert set(statuses(cli("record", folder, "--json").json).values()) == {"agrees"}
    assert list(snapshot().runs) == ["questions#1", "scripted"]


def test_samples_alone(cli, folder):
    result = cli("record", next(folder.glob("samples_doubling*")), "--run", "r", "--model", "m")
    assert "without its results file" in result.stderr
    assert snapshot().run("r").data.model == "m"
    assert one(figures(), "accuracy", "r").correct == 2


def test_a_growing_folder_keeps_its_names(cli, folder):
    cli("record", folder)
    before = size()
    cli("record", folder)
    assert size() == before
    stamp = results_in(folder).stem.removeprefix("results_")
    for path in list(folder.iterdir()):
        shutil.copy(path, str(path).replace(stamp, "2020-01-01T00-00-00.5"))
    runs = cli("record", folder, "--json").json["runs"]
    assert {run["name"]: run["new"] for run in runs} == {
        "scripted": False,
        "scripted-2020-01-01T00-00-00.5": True,
    }


def test_older_versions_and_strings_give_the_same_verdicts(cli, folder):
    def as_of_old(rows):
        for row in rows:
            for metric in row.pop("metrics"):
                value = row[metric]
                row[metric] = str(value == 1 if metric == "exact_match" else value)
            del row["filter"]
            row["arguments"] = [list(request.values()) for request in row["arguments"].values()]

    cli("record", folder, "--run", "new")
    rewrite_rows(folder, "doubling", as_of_old)
    results_in(folder).rename(folder / "results.json")
    for path in folder.glob("samples_*"):
        task = path.name.split("_")[1]
        rows = rows_of(folder, task)
        path.unlink()
        (folder / f"pretrained__x_{task}.jsonl").write_text(json.dumps(rows, indent=2))
    cli("record", folder, "--run", "old")
    assert held("old", "verdict") == held("new", "verdict")


def test_the_order_of_keys_changes_no_answer(cli, folder):
    def reverse(rows):
        for row in rows:
            requests = reversed(row["arguments"].items())
            row["arguments"] = {name: dict(reversed(given.items())) for name, given in requests}

    cli("record", folder, "--run", "before")
    rewrite_rows(folder, "large", reverse)
    cli("record", folder, "--run", "after")
    assert held("after", "generation") == held("before", "generation")


def test_a_score_against_the_likelihoods_is_reported(cli, folder):
    rewrite_rows(folder, "small", lambda rows: rows[0].update(acc=1 - rows[0]["acc"]))
    assert "line 1: acc is not what the log-likelihoods give" in cli("record", folder).stderr
    assert column("scripted", "verdict", "extracted")["small/0:0:acc,none"] == "A"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1].pop("doc"), "line 2: this is not a sample of lm-evaluation-harness"),
        (lambda rows: rows[6].update(resps=[["other"]]), "line 7: an earlier row has question"),
    ],
)
def test_a_broken_row_is_refused_whole(cli, folder, change, message):
    rewrite_rows(folder, "doubling", change)
    before = size()
    assert message in cli("record", folder, code=2).stderr
    assert size() == before


def test_an_archive_of_the_folder(cli):
    archive = shutil.make_archive("out", "zip", OUTPUT / "lm-eval/multilingual")
    runs = cli("record", archive, "--json").json["runs"]
    assert [run["name"] for run in runs] == ["alpha", "beta", "alpha-usage", "beta-usage"]


def test_languages_in_task_names():
    tasks = {
        "mmlu_prox_lite_id_law": None,
        "xnli_it": "it",
        "quiz_de": None,
        "quiz_no": None,
        "belebele_eng_Latn": None,
        "blimp_wh_vs_that_no_gap": "wh_vs_that_no_gap",
        "mmlu_high_school_us_history": None,
    }
    assert list(task_languages(tasks).values()) == ["id", "it", "de", "no", "eng_Latn"]


def test_numbers_too_large_for_an_event(cli, folder):
    claimed = {"word_perplexity,none": 3e20, "word_perplexity_stderr,none": 1e300}
    rewrite(results_in(folder), lambda document: document["results"]["rolling"].update(claimed))
    rewrite_rows(folder, "doubling", lambda rows: rows[0].update(length_ratio=1e300))
    rewrite_rows(folder, "rolling", lambda rows: rows[0].update(bits_per_byte=[-1e300, 1]))
    found = statuses(cli("record", folder, "--json").json)
    assert {name for name, status in found.items() if status == "not_recomputable"} == {
        "rolling word_perplexity,none",
        "rolling bits_per_byte,none",
        "doubling length_ratio,strict",
    }
    assert held("scripted", "citation")["rolling word_perplexity,none"]["extra"] == {
        "claimed": "300000000000000000000"
    }
    cli("release", "v1")
    cli("verify", "dist/v1")


def test_an_erased_question_leaves_its_claims_unchecked(cli, folder):
    cli("record", folder)
    state = snapshot()
    for key in ("small/0", "doubling/0", "rolling/0"):
        item = state.slots(state.on(state.run("scripted")), "selection")[key].inputs[0]
        cli("retract", item.id, "--erase", "--reason", "test")
    assert not log_holds("small 0?")
    cli("release", "v1")
    cli("verify", "dist/v1")
    found = figures()
    assert one(found, "claim", "scripted", claim="small acc,none").value is None
    assert one(found, "claim", "scripted", claim="large acc,none").detail["status"] == "agrees"

"""`ledger verify` accepts what `release` wrote, and names whatever was done to it since."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rfc8785
import zstandard

from ledger.log.keys import Signer
from ledger.log.log import Log
from ledger.schemas.evidence import Verdict
from ledger.schemas.runs import Run, RunFinished
from ledger.scoring.rules import LATEST
from tests.conftest import write_jsonl
from tests.forgery import Forgery, event_id, header

RULE = LATEST["choice"]
TABLE = "data/generations/test-00000.parquet"


def answers(ids):
    return [
        {
            "question_id": n,
            "question": f"Question {n}?",
            "options": ["yes", "no"],
            "answer": "A",
            "category": "odd" if n % 2 else "even",
            "response_text": f"The answer is ({'AB'[n % 3 == 0]}).",
        }
        for n in ids
    ]


@pytest.fixture
def release(cli):
    cli("init")
    cli("record", write_jsonl("a.jsonl", answers(range(9))), "--run", "model")
    cli("grade", "model", "--rule", "choice")
    cli("release", "v1")
    return Path("dist/v1").absolute()


@pytest.fixture
def forgery(release):
    return Forgery(release)


@pytest.fixture
def fails(cli, release):
    def check(*words, code=1):
        message = cli("verify", release, code=code).stderr
        assert all(word in message for word in words), message

    return check


def test_a_stranger_needs_only_the_folder_and_the_public_key(cli, release, tmp_path_factory):
    key, elsewhere = cli("key", "show").stdout.strip(), tmp_path_factory.mktemp("stranger")
    script = (
        "import sys; from ledger.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "assert not {'sqlmodel', 'sqlalchemy', 'httpx'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "verify", release, "--key", key, "--json"],
        cwd=elsewhere,
        env=os.environ | {"LEDGER_HOME": str(elsewhere / "home")},
        capture_output=True,
        check=True,
    )
    result = json.loads(done.stdout)
    assert result["ok"] and len(result["checks"]) == 6
    assert result["figures"][0]["value"] == pytest.approx(6 / 9)
    assert not list(elsewhere.iterdir())


def test_the_forger_changes_nothing_by_itself(cli, release, forgery):
    forgery.sign_log()
    cli("verify", release)


def test_an_unknown_signer_exits_3_and_is_told_how_to_trust(cli, release, fails, monkeypatch):
    key = cli("key", "show").stdout.strip()
    monkeypatch.setenv("LEDGER_HOME", "stranger")
    fails(f"--key '{key}'", "ledger trust add", code=3)
    assert cli("verify", release, "--json", code=3).json["ok"] is False
    cli("verify", release, "--key", Signer().public.vkey, code=3)
    (release / TABLE).write_bytes(b"")
    fails(TABLE)


@pytest.mark.parametrize("hint", [{}, {"keyid": ""}, {"keyid": "laptop"}])
def test_without_a_keyid_a_stranger_is_told_the_same(cli, release, fails, monkeypatch, hint):
    key, path = cli("key", "show").stdout.strip(), release / "release.json.dsse"
    envelope = json.loads(path.read_bytes())
    envelope["signatures"] = [{"sig": envelope["signatures"][0]["sig"], **hint}]
    path.write_text(json.dumps(envelope))
    monkeypatch.setenv("LEDGER_HOME", "stranger")
    fails(f"--key '{key}'", code=3)
    cli("verify", release, "--key", key)

    path.write_text(json.dumps(envelope | {"signatures": [{"sig": "A" * 86 + "=="}]}))
    fails("signature is invalid")
    path.write_text(json.dumps(envelope))
    with (release / "release.json").open("a") as manifest:
        manifest.write(" ")
    fails("was changed")


def test_a_trusted_key_that_the_log_does_not_admit(cli, release):
    outsider = Signer()
    Forgery(release, outsider).sign()
    result = cli("verify", release, "--key", outsider.public.vkey, code=1)
    assert "does not admit" in result.stderr


def test_a_flipped_byte_in_any_file(release, fails):
    rng = random.Random(0)
    for path in sorted(path for path in release.rglob("[!.]*") if path.is_file()):
        original = path.read_bytes()
        for offset in (0, len(original) - 1, *rng.sample(range(len(original)), 3)):
            changed = bytearray(original)
            changed[offset] ^= 1
            path.write_bytes(changed)
            fails(path.relative_to(release).as_posix())
        path.write_bytes(original)


def test_every_byte_of_the_signature_matters(release, fails):
    path = release / "release.json.dsse"
    original = path.read_bytes()
    optional = original.index(b"keyid")  # an envelope may omit it, or have other fields
    for offset in (*range(optional), *range(optional + len("keyid"), len(original))):
        path.write_bytes(original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :])
        fails("release.json")


@pytest.mark.parametrize("name", [TABLE, "release.json", "release.json.dsse", "report.html"])
def test_a_missing_file(release, fails, name):
    (release / name).unlink()
    fails(f"{name} is missing")


@pytest.mark.parametrize("name", ["notes.txt", "data/generations/test-00001.parquet", "data/.git"])
def test_an_extra_file(release, fails, name):
    (release / name).write_text("x")
    fails(f"{name} is an extra file")


def test_litter_and_linked_files_are_fine(cli, release):
    for name in (".git/HEAD", ".cache/x", ".gitattributes", "data/.DS_Store", "Thumbs.db"):
        (release / name).parent.mkdir(exist_ok=True)
        (release / name).write_text("x")
    for name in (TABLE, "release.json"):
        (release / name).symlink_to(Path(shutil.move(release / name, ".")).absolute())
    cli("verify", release)


def test_a_pipe_in_place_of_a_file_is_not_opened(release, fails):
    (release / TABLE).unlink()
    os.mkfifo(release / TABLE)
    fails(TABLE, "not a regular file")


@pytest.mark.parametrize("name", ["../a.jsonl", "/a.jsonl", "data/../../x", "a\\b", "C:x"])
def test_a_path_that_leaves_the_folder(forgery, fails, name):
    forgery.sign({name: {"sha256": "0" * 64, "bytes": 1}})
    fails("leaves the folder")


@pytest.mark.parametrize("name", [TABLE, "release.json"])
def test_a_git_lfs_pointer(release, fails, name):
    (release / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    fails(name, "git lfs pull")


def test_dropped_events(forgery, fails):
    forgery.events.pop()
    forgery.write_events().sign()
    fails("events were dropped")


def test_a_dropped_input(forgery, fails):
    forgery.events.remove(forgery.first("generation"))
    forgery.sign_log()
    fails(f"verdict '0:0:{RULE}'", "no earlier event")


def test_a_dropped_wrong_verdict(forgery, fails):
    forgery.events.remove(forgery.first("verdict", verdict="no_match"))
    forgery.sign_log()
    fails("aggregation event", "accuracy")


def test_reordered_events(forgery, fails):
    index = forgery.events.index(forgery.first("verdict"))
    forgery.events.insert(index, forgery.events.pop(index + 1))
    forgery.write_events().sign()
    fails("reordered")


def test_a_duplicated_event(forgery, fails):
    forgery.events.append(forgery.first("verdict"))
    forgery.sign_log()
    fails("repeats event")


def test_two_events_in_one_slot(forgery, fails):
    generation = forgery.first("generation")
    forgery.events.append(generation | {"data": generation["data"] | {"response_text": "A"}})
    forgery.sign_log()
    fails("its slot holds event")


def test_a_vote_filed_under_another_attempt(forgery, fails):
    forgery.events.append(forgery.first("verdict", verdict="match") | {"key": f"99:0:{RULE}"})
    forgery.sign_log()
    fails("its key does not extend '1:0'")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"attempt":0', b'"attempt":0.0'),
        (b'"attempt":0', b'"attempt":1,"attempt":0'),
        (b'"attempt":0', b'"attempt": 0'),
        (b"The answer", b"\\u0054he answer"),
        (b',"v":1', b',"v":1 '),
    ],
)
def test_an_event_that_is_not_canonical(forgery, fails, old, new):
    lines = list(map(rfc8785.dumps, forgery.events))
    index = forgery.events.index(forgery.first("generation"))
    lines[index] = lines[index].replace(old, new)
    forgery.write_lines(lines)
    forgery.sign()
    fails(f"event {index} is malformed", "not canonical")


@pytest.mark.parametrize("kind", ["generation", "ledger.created", "run"])
def test_data_removed_without_an_erasure(forgery, fails, kind):
    index = forgery.events.index(forgery.first(kind))
    forgery.events[index] = header(forgery.events[index])
    forgery.write_events().sign()
    fails(f"event {index}", "erase")


def test_an_edited_cell(any_size, release, forgery, fails):
    table = pq.read_table(release / TABLE)
    texts = table["response_text"].to_pylist()
    texts[3] = "The answer is (A)."
    index = table.column_names.index("response_text")
    pq.write_table(table.set_column(index, "response_text", pa.array(texts)), release / TABLE)
    forgery.sign()
    fails(TABLE, "row 3", "column response_text")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.slice(0, 8), "rows are missing"),
        (lambda table: pa.concat_tables([table, table.slice(0, 1)]), "no event gives"),
        (lambda table: table.drop_columns("seed"), "should be seed"),
        (lambda table: table.take(list(range(8, -1, -1))), "row 0"),
    ],
)
def test_other_edits_of_a_table(any_size, release, forgery, fails, change, message):
    pq.write_table(change(pq.read_table(release / TABLE)), release / TABLE)
    forgery.sign()
    fails(TABLE, message)


def test_a_table_is_compared_by_content(cli, release, forgery):
    table = pq.read_table(release / TABLE)
    pq.write_table(table, release / TABLE, compression="gzip", row_group_size=2)
    forgery.sign()
    cli("verify", release)


def test_a_listed_file_that_datasets_would_load(release, forgery, fails):
    shutil.copy(release / TABLE, release / "data/generations/test-extra.parquet")
    forgery.sign()
    fails("test-extra.parquet belongs to no table")


@pytest.mark.parametrize("field", ["value", "stderr", "n", "ci_low", "unresolved"])
def test_an_edited_figure(forgery, fails, field):
    figure = forgery.manifest["figures"][0]
    figure[field] += 1 if field in ("n", "unresolved") else 1e-6
    forgery.sign()
    fails("release.json", "accuracy of model", field)


def test_a_subgroup_without_its_overall_figure(forgery, fails):
    del forgery.manifest["figures"][0]
    forgery.sign()
    fails("release.json", "accuracy of model")


def test_a_whole_reducer_left_out(forgery, fails):
    figures = forgery.manifest["figures"]
    forgery.manifest["figures"] = [figure for figure in figures if figure["metric"] != "accuracy"]
    forgery.sign()
    fails("leaves out accuracy of model")
    forgery.manifest["reducers"].remove("accuracy@1")
    forgery.sign()
    fails("must list the reducer accuracy")


def test_an_edited_rule_verdict(forgery, fails):
    forgery.edit(forgery.first("verdict", verdict="no_match"), verdict="match")
    forgery.sign_log()
    fails(f"verdict '0:0:{RULE}'", f"the rule {RULE} gives no_match")


def test_an_edited_aggregation(forgery, fails):
    event = forgery.first("aggregation", reducer="accuracy@1")
    figures = json.loads(json.dumps(event["data"]["figures"]))
    figures[0]["value"] = forgery.manifest["figures"][0]["value"] = 0.9
    forgery.edit(event, figures=figures)
    forgery.sign_log()
    fails("aggregation event", "value is 0.9")


def test_an_aggregation_that_read_other_events(forgery, fails):
    forgery.edit(forgery.first("aggregation"), read_sha256="0" * 64)
    forgery.sign_log()
    fails("did not read the events")


def test_a_model_verdict_against_its_raw_reply(cli, release):
    reply = '{"reason": "differs", "verdict": "no_match"}'

    def vote(tx):
        model = tx.run("model")
        run = tx.open_run(Run("panel", "grading", on=model.id, graded_by="model"))
        verdict = Verdict(
            "judge", "match", reply=reply, reader="json@2", judge_finish_reason="stop"
        )
        tx.append(verdict, run=run, inputs=(tx.slot(model, "generation", "0:0"),))
        tx.append(RunFinished({}), run=run)

    with Log.open() as log:
        log.write(vote)
    cli("release", "v2")
    assert "raw reply says no_match" in cli("verify", "dist/v2", code=1).stderr


def test_edited_results_on_the_card(release, forgery, fails):
    card = release / "README.md"
    assert "66.7%" in card.read_text()
    card.write_text(card.read_text().replace("66.7%", "96.7%"))
    forgery.sign()
    fails("README.md")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest["runs"].pop(), "runs has 1 entries"),
        (lambda manifest: manifest["runs"][0].update(gaps=[]), "runs[0].gaps"),
        (lambda manifest: manifest["sources"].clear(), "sources"),
        (lambda manifest: manifest["tables"]["generations"].update(rows=8), "generations.rows"),
        (lambda manifest: manifest.update(origin="other"), "origin"),
        (lambda manifest: manifest.update(erased=1), "erased"),
        (lambda manifest: manifest.update(previous={"name": "v0", "sha256": "0" * 64}), "previous"),
        (lambda manifest: manifest["options"].update(runs=["nothing"]), "options"),
    ],
)
def test_an_edited_field_of_the_inventory(forgery, fails, change, message):
    change(forgery.manifest)
    forgery.sign()
    fails(message)


def test_a_repeated_key_in_the_inventory(release, forgery, fails):
    forgery.sign_bytes(b'{"figures": [],' + (release / "release.json").read_bytes()[1:])
    fails("repeats a key")


@pytest.mark.parametrize("declares_its_size", [False, True])
def test_a_segment_that_expands_without_bound(forgery, fails, declares_its_size):
    stream = zstandard.ZstdCompressor().compressobj(2**29 if declares_its_size else -1)
    parts = [stream.compress(b"\n" * 2**24) for _ in range(32)]
    forgery.segment.write_bytes(b"".join(parts) + stream.flush())
    forgery.sign()
    fails(forgery.segment.name, "expands beyond")


def test_a_segment_that_is_cut_short(forgery, fails):
    forgery.segment.write_bytes(forgery.segment.read_bytes()[:-2])
    forgery.sign()
    fails(forgery.segment.name, "cut short")


def test_a_segment_may_have_several_frames(cli, release, forgery):
    frames = (zstandard.compress(rfc8785.dumps(event) + b"\n") for event in forgery.events)
    forgery.segment.write_bytes(b"".join(frames))
    forgery.sign()
    cli("verify", release)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.manifest.update(format=3),
        lambda f: f.manifest.update(novelty=1),
        lambda f: f.manifest["reducers"].append("magic@1"),
        lambda f: f.manifest["tables"]["generations"].update(projection="generations@9"),
        lambda f: f.manifest.update(card="card@9"),
        lambda f: f.events.append(f.first("item") | {"kind": "novelty"}),
        lambda f: f.events.append(f.first("item") | {"v": 2}),
        lambda f: f.events.append(f.first("item") | {"novelty": 1}),
        lambda f: f.edit(f.first("generation"), novelty=1),
    ],
)
def test_what_is_intact_but_newer_exits_4(forgery, fails, change):
    change(forgery)
    forgery.sign_log()
    fails("newer", code=4)


def test_what_is_newer_and_not_intact_exits_1(forgery, fails):
    forgery.events[-1]["kind"] = "novelty"
    forgery.write_events().sign()
    fails("root")


def test_a_successor_passes_under_previous(cli, release):
    cli("record", write_jsonl("b.jsonl", answers(range(9, 12))), "--run", "model")
    cli("release", "v2")
    assert "extends the signed log of v1" in cli("verify", "dist/v2", "--previous", release).stdout
    assert "rolled back" in cli("verify", release, "--previous", "dist/v2", code=1).stderr


def test_a_forked_log_fails_under_previous(cli, release, monkeypatch, tmp_path):
    cli("clone", release, "fork")
    unaware = shutil.copytree(os.environ["LEDGER_HOME"], tmp_path / "home before v2")
    cli("record", write_jsonl("b.jsonl", answers([20])), "--run", "model")
    cli("release", "v2")
    monkeypatch.chdir("fork")
    monkeypatch.setenv("LEDGER_HOME", str(unaware))
    cli("record", write_jsonl("b.jsonl", answers([30, 31, 32])), "--run", "model")
    cli("release", "v3")
    cli("verify", "dist/v3", "--previous", release)
    assert "forked" in cli("verify", "dist/v3", "--previous", "../dist/v2", code=1).stderr


def test_a_release_event_from_another_log(cli, release):
    cli("release", "v2")
    forgery = Forgery("dist/v2")
    forgery.edit(forgery.first("release"), root=event_id(forgery.events[0]))
    forgery.sign_log()
    assert "was made from another log" in cli("verify", "dist/v2", code=1).stderr


def test_what_is_not_a_release_is_bad_usage(cli, release):
    Path("empty").mkdir()
    for path in ("nowhere", "empty", release / "release.json"):
        assert str(path) in cli("verify", path, code=2).stderr


def mutated(value, rng):
    """A JSON value with one member, at any depth, replaced or removed."""
    junk = [None, -1, 0, 1.5, 2**53 - 1, "", "x:y", "0" * 64, [], {}, [[]], True, {"a": None}]
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.1:
        return rng.choice(junk)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    if rng.random() < 0.15:
        del copy[key]
    else:
        copy[key] = mutated(value[key], rng)
    return copy


def test_seeded_fuzzing_of_signed_releases_gives_only_clean_errors(cli, release):
    rng, codes = random.Random(1), set()
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150))):
        shutil.rmtree("fuzzed", ignore_errors=True)
        forgery = Forgery(shutil.copytree(release, "fuzzed"))
        if rng.random() < 0.4:
            forgery.sign_bytes(json.dumps(mutated(forgery.manifest, rng)).encode())
        elif rng.random() < 0.5:
            event = forgery.first(rng.choice([event["kind"] for event in forgery.events]))
            data = mutated(event["data"], rng)
            forgery.edit(event, **data if isinstance(data, dict) else {})
            forgery.sign_log()
        else:
            index = rng.randrange(len(forgery.events))
            forgery.events[index] = mutated(forgery.events[index], rng)
            forgery.write_events().sign()
        codes.add(cli("verify", "fuzzed", code=None).exit_code)
    assert {1} <= codes <= {0, 1, 4}

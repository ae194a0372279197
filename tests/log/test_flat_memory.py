"""What only large ledgers do, tried on small ones by lowering the limits."""

import gc
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from ledger.log import cache, publication, segments, transaction
from ledger.log.log import Log
from ledger.log.relations import reading, texts
from ledger.releases.metrics.reducers import reads
from ledger.schemas.evidence import Item
from tests.conftest import said, write_jsonl


@pytest.fixture
def answers(cli):
    rows = [
        {
            "id": n,
            "question": f"Secret {n}?",
            "reference": str(n),
            "attempt": k,
            "response": f"{n - k}",
        }
        for k in range(3)
        for n in range(300)
    ]
    cli("init")
    return write_jsonl("answers.jsonl", rows)


def test_a_writer_that_lets_go_of_slots_keeps_their_rules(cli, answers, monkeypatch):
    monkeypatch.setattr(transaction, "EVENTS_HELD", 50)
    monkeypatch.setattr(texts, "MANY_EVENTS", 50)
    lines = answers.read_text()
    answers.write_text(lines + lines.splitlines()[3].replace('"response": "3"', '"response": "4"'))
    assert "differs from an earlier row" in cli("record", answers, code=2).stderr

    answers.write_text(lines * 2)
    assert said("record", answers)["runs"][0]["added"] == {"selection": 300, "generation": 900}
    assert said("record", answers)["added"] == 0
    cli("grade", "answers", "--rule", "numeric")
    cli("release", "v1")
    assert said("verify", "dist/v1")["figures"][0]["value"] == pytest.approx(1 / 3)
    cli("verify")


@pytest.mark.parametrize("many", [50, 10**6])
def test_staged_rows_go_with_their_block_and_their_source_stays(cli, answers, monkeypatch, many):
    cli("record", answers)
    for module in (reading, texts):
        monkeypatch.setattr(module, "MANY_EVENTS", many)
    with Log.open() as opened:
        log = opened.relations()
        source, tables = log.kept("FROM generations"), "SELECT count(*) FROM duckdb_tables()"
        before = log.value(tables)
        with log.staging(source) as rows:
            assert log.value(f"SELECT count(*) FROM ({rows})") == 900
            assert log.value(tables) == before + (many == 50)
        assert (log.value(tables), log.value(f"SELECT count(*) {source}")) == (before, 900)


def test_the_cache_says_what_the_log_says_and_goes_with_an_erasure(
    cli, answers, tmp_path, monkeypatch
):
    cli("record", answers)
    cli("grade", "answers", "--rule", "numeric")
    questions = [("explain", "--question", "7"), ("explain", "--only", "flips")]
    uncached = [said(*each) for each in questions]

    monkeypatch.setattr(cache, "LEAST_EVENTS", 1)
    assert [said(*each) for each in questions] == uncached
    (folder,) = tmp_path.rglob("scratch-cache")
    with monkeypatch.context() as patched:
        patched.delattr("ledger.log.log.Log.relations")
        assert [said(*each) for each in questions] == uncached

    (folder / "relations.duckdb").write_bytes(b"damaged")
    assert said(*questions[0]) == uncached[0]

    cli("retract", uncached[0]["versions"][0]["event"]["id"], "--erase", "--reason", "private")
    assert not folder.exists()
    assert "Secret 7?" not in cli(*questions[0]).stdout


def test_each_row_has_its_question_wherever_a_segment_ends(cli, answers, monkeypatch):
    monkeypatch.setattr(segments, "TARGET_BYTES", 150_000)
    monkeypatch.setattr(segments, "is_large", lambda segment: True)
    monkeypatch.setattr(publication, "_IDS_AT_ONCE", 7)
    cli("record", answers)
    assert said("grade", "answers", "--rule", "numeric")["verdicts"]["match"] == 300
    with monkeypatch.context() as patched:  # `verify` then finds the same digests in one go
        patched.setattr(reads, "_EVENTS_AT_ONCE", 700)
        cli("release", "v1")
    assert len(list(Path("dist/v1/provenance/events").iterdir())) > 4
    rows = pq.read_table("dist/v1/data/generations").to_pylist()
    assert len(rows) == 900
    for row in rows:
        number = row["question_id"]
        assert (row["question"], row["reference_answer"]) == (f"Secret {number}?", str(number))
    cli("verify", "dist/v1")
    cli("verify")


def test_a_writer_knows_each_id_while_its_batch_is_compressed(log, monkeypatch):
    monkeypatch.setattr(segments, "TARGET_BYTES", 1000)

    def work(tx):
        entries = []
        for number in range(40):
            entries.append(tx.append(Item(number, "Why?")))
            assert [tx.id_at(each.position) for each in entries] == [each.id for each in entries]
        assert tx.batches.stored < entries[-1].position - 3  # and nothing was flushed for that
        return entries

    entries = log.write(work)
    assert [log.reader().id_at(each.position) for each in entries] == [e.id for e in entries]


def test_record_leaves_the_garbage_collector_as_it_was(cli, answers):
    before = gc.get_threshold()
    cli("record", answers)
    cli("record", "no-such-file.csv", code=2)
    assert gc.get_threshold() == before

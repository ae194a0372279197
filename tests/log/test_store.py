"""What the store promises, on SQLite and on PostgreSQL."""

import logging
import threading
import time
from pathlib import Path

import pytest

from ledger.errors import ConflictError, InputError, NewerFormatError, StoreError, VerificationError
from ledger.log import segments
from ledger.log.copying import clone
from ledger.log.indexing import check_index, reindex
from ledger.log.keys import Signer
from ledger.log.log import Log
from ledger.schemas.evidence import Failure, Generation, Item, Retraction
from ledger.schemas.runs import Run
from tests.log.studies import answer, answers, intact
from tests.snapshots import Snapshot, snapshot

pytest_plugins = ["tests.servers.fixtures"]


@pytest.fixture
def log(location):
    with Log.create(location) as opened:
        yield opened


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(segments, "TARGET_BYTES", 4000)


def retract(log, entry, *, erase=False):
    log.write(lambda tx: tx.append(Retraction("a reason", erase), inputs=(entry,)))


def test_a_commit_is_there_for_the_next_reader(log, location):
    entry = log.write(lambda tx: answer(tx, "q", "forty-two"))
    with Log.open(location) as again:
        assert again.checkpoint() == log.checkpoint()
        assert again.reader().find(entry.id[:10]).data.response_text == "forty-two"
        assert answers(intact(again)) == {"q:0": "forty-two"}


def test_no_ledger_is_opened_where_none_was_started(location):
    with pytest.raises(InputError, match="ledger init"):
        Log.open(location)


def test_a_ledger_is_started_once(log, location):
    before = log.checkpoint()
    with pytest.raises(ConflictError, match="already"):
        Log.create(location)
    assert log.checkpoint() == before


def test_a_failed_transaction_leaves_no_trace(log, small_batches):
    def work(tx):
        for number in range(100):
            answer(tx, f"q{number}", "text")
        assert tx.batches.stored > 1
        raise KeyError

    with pytest.raises(KeyError):
        log.write(work)
    assert intact(log).size == 1
    log.write(lambda tx: answer(tx, "q0", "other text"))
    assert answers(intact(log)) == {"q0:0": "other text"}


def test_a_dry_run_commits_nothing(log):
    assert log.write(lambda tx: answer(tx, "q", "a"), dry_run=True).position == 4
    assert intact(log).size == 1


def test_a_transaction_sees_its_own_events_and_others_do_not(log, location):
    def work(tx):
        entry = answer(tx, "q", "a")
        assert tx.find(entry.id).data.response_text == "a"
        assert other.reader().runs == {} and snapshot(other).size == 1

    with Log.open(location) as other:
        log.write(work)
        assert snapshot(other).size == 5


def test_the_same_content_again_makes_no_commit(log):
    first = log.write(lambda tx: answer(tx, "q", "a"))
    head = log.store.head()
    assert log.write(lambda tx: answer(tx, "q", "a")).id == first.id
    assert log.store.head() == head


def test_other_content_must_supersede(log):
    first = log.write(lambda tx: answer(tx, "q", "a"))
    with pytest.raises(ConflictError, match="other content"):
        log.write(lambda tx: answer(tx, "q", "b"))
    log.write(lambda tx: answer(tx, "q", "b", supersede=True))
    state = intact(log)
    assert answers(state) == {"q:0": "b"}
    assert state.by_id[first.id].status == "superseded"
    assert sum(tally.corrections for tally in log.store.tallies()) == 1


def test_a_slot_can_be_superseded_twice_in_one_commit(log):
    log.write(lambda tx: [answer(tx, "q", text, supersede=True) for text in "abc"])
    assert answers(intact(log)) == {"q:0": "c"}


@pytest.mark.parametrize("how", ["superseded", "retracted", "erased"])
def test_what_was_withdrawn_is_not_revived(log, how):
    first = log.write(lambda tx: answer(tx, "q", "a"))
    if how == "superseded":
        log.write(lambda tx: answer(tx, "q", "b", supersede=True))
    else:
        retract(log, first, erase=how == "erased")
    size = log.checkpoint().size
    withheld = log.write(lambda tx: (answer(tx, "q", "a", supersede=True), tx.withheld)[1])
    assert [(entry.id, entry.status) for entry in withheld] == [(first.id, how)]
    assert intact(log).size == size


def test_a_result_replaces_a_failure(log):
    def fail(tx):
        first = answer(tx, "q", "a")
        asked = (tx.slot(first.run, "selection", "q"),)
        tx.append(Failure("generation", "timed out", "1"), run=first.run, inputs=asked)
        return first, asked

    first, asked = log.write(fail)
    assert log.store.failed_slots(first.run.position) == 1
    log.write(lambda tx: tx.append(Generation(1, "b"), run=first.run, inputs=asked))
    assert log.store.failed_slots(first.run.position) == 0
    assert answers(intact(log)) == {"q:0": "a", "q:1": "b"}


def test_a_run_name_has_one_plan(log):
    log.write(lambda tx: tx.open_run(Run("r", "generation", model="a")))
    with pytest.raises(ConflictError, match="another name"):
        log.write(lambda tx: tx.open_run(Run("r", "generation", model="b")))


def test_an_item_is_stored_once(log):
    log.write(lambda tx: answer(tx, "q", "a", run="one"))
    log.write(lambda tx: answer(tx, "q", "a", run="two"))
    assert len(intact(log).facts("item")) == 1


def test_an_event_of_another_ledger_is_no_input(log, new_location):
    with Log.create(new_location()) as other:
        foreign = other.write(lambda tx: answer(tx, "q", "a"))
    with pytest.raises(InputError, match="not an event of this ledger"):
        retract(log, foreign)


def test_a_retraction_makes_what_follows_stale(log):
    entry = log.write(lambda tx: answer(tx, "q", "a"))
    asked = log.reader().slot(entry.run, "selection", "q")
    retract(log, asked)
    state = intact(log)
    assert [state.by_id[e.id].status for e in (asked, entry)] == ["retracted", "stale"]


def test_erasure_removes_the_text_and_keeps_every_root(log, small_batches):
    entries = log.write(lambda tx: [answer(tx, f"q{n}", f"text {n}.") for n in range(30)])
    before = log.checkpoint()
    retract(log, entries[17], erase=True)
    state = intact(log)
    stored = b"".join(segments.decompress(s.fetch(), s.name) for s in state.relations.segments)
    assert b"text 17." not in stored and b"text 16." in stored
    assert state.relations.roots([before.size])[before.size] == before.root
    assert log.reader().read(entries[17]).data is None


@pytest.mark.parametrize(
    "text",
    ["nul\0byte", "tab\tnew\nline\\N", "'); DROP TABLE slot; --", "%s ? $1", "😀" * 590, "\\x00"],
    ids=["nul", "copy", "sql", "placeholders", "long", "hex"],
)
def test_any_text_can_be_a_key(log, text):
    entries = log.write(lambda tx: [answer(tx, q, text, run=text[:50]) for q in (text, "plain")])
    reader = log.reader()
    assert reader.slot(reader.run(text[:50]), "generation", entries[0].key).id == entries[0].id
    assert answers(intact(log), text[:50]) == {entry.key: text for entry in entries}


def test_many_batches_are_read_back_in_order_and_found_by_id(log, small_batches):
    entries = log.write(lambda tx: [answer(tx, f"q{n}", str(n)) for n in range(700)])
    state = intact(log)
    assert len(state.relations.segments) > 64
    assert list(answers(state).values()) == [str(n) for n in range(700)]
    reader = log.reader()
    assert all(reader.find(e.id[:16]).position == e.position for e in entries[::50])
    assert (
        log.write(lambda tx: ([answer(tx, f"q{n}", str(n)) for n in range(701)], tx.added))[1] == 3
    )


def test_relations_catch_up_also_after_an_erasure(log):
    first = log.write(lambda tx: answer(tx, "a", "1"))
    earlier = log.relations()
    assert log.relations(earlier) is earlier
    log.write(lambda tx: answer(tx, "b", "2"))
    assert answers(Snapshot(log.relations(earlier))) == {"a:0": "1", "b:0": "2"}
    retract(log, first, erase=True)
    assert answers(Snapshot(log.relations(earlier))) == {"b:0": "2"}


def test_a_key_writes_only_while_it_is_admitted(log, location):
    colleague = Signer()
    with Log.open(location, colleague) as theirs:
        with pytest.raises(InputError, match="not a writer"):
            theirs.write(lambda tx: answer(tx, "a", "1"))
        log.write(lambda tx: tx.admit_key(colleague.public))
        theirs.write(lambda tx: answer(tx, "b", "2"))
        assert answers(intact(theirs)) == {"b:0": "2"}
        log.write(lambda tx: tx.revoke_key(colleague.public))
        with pytest.raises(InputError, match="revoked"):
            theirs.write(lambda tx: answer(tx, "c", "3"))
    assert answers(intact(log)) == {"b:0": "2"}


def test_a_key_is_rotated_in_one_commit(log):
    old, new = log.signer, Signer()

    def rotate(tx):
        tx.admit_key(new.public)
        tx.signer = new
        tx.revoke_key(old.public)

    log.write(rotate)
    log.write(lambda tx: answer(tx, "q", "a"))
    assert intact(log).relations.writers().admitted == [new.public]


def test_a_waiting_writer_says_so_and_then_sees_the_other_commit(log, location, caplog):
    def hold(tx):
        answer(tx, "a", "1")
        second.start()
        deadline = time.monotonic() + 30
        while "waiting for another writer" not in caplog.text:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    with Log.open(location) as other, caplog.at_level(logging.WARNING):
        second = threading.Thread(target=other.write, args=(lambda tx: answer(tx, "b", "2"),))
        log.write(hold)
        second.join()
    assert list(answers(intact(log))) == ["a:0", "b:0"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE batch SET ids = body",
        "UPDATE batch SET start = start + 100",
        "UPDATE batch SET length = 0",
        "DELETE FROM batch WHERE start = 1",
        "DELETE FROM batch",
        "INSERT INTO batch SELECT -1, length, ids, body FROM batch WHERE start = 0",
        "UPDATE head SET note = frontier",
        "DELETE FROM head",
        "INSERT INTO head SELECT 2, note, frontier FROM head WHERE size = 1",
        ("REPLACE INTO batch SELECT start, 0, body, body FROM batch", "TRUNCATE batch"),
        ("REPLACE INTO head SELECT size, frontier, note FROM head", "TRUNCATE head"),
    ],
    ids=str,
)
def test_the_database_refuses_to_change_ids_and_checkpoints(log, location, statement):
    log.write(lambda tx: answer(tx, "q", "a"))
    sql = statement if isinstance(statement, str) else statement["://" in location]
    with pytest.raises(StoreError, match="never change"):
        log.store.database.execute(sql)
    assert intact(log).size == 5


def test_a_newer_schema_is_not_opened(log, location):
    log.store.database.execute("UPDATE meta SET value = '3' WHERE name = 'schema'")
    with pytest.raises(NewerFormatError, match="schema 3"):
        Log.open(location)


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM meta WHERE name = 'slot:0'",
        "UPDATE meta SET value = 'A' || value WHERE name = 'slot:0'",
        "DELETE FROM meta WHERE name > 'span'",
        "DELETE FROM meta WHERE name = 'index'",
        "DROP TABLE meta",
    ],
)
def test_a_wrong_index_is_found_and_rebuilt(log, harm, small_batches):
    log.write(lambda tx: [answer(tx, f"q{n}", "a") for n in range(20)])
    log.write(lambda tx: answer(tx, "q3", "b", supersede=True))
    state, tallies = intact(log), sorted(log.store.tallies())
    log.store.database.execute(harm)
    with pytest.raises((VerificationError, StoreError), match="ledger reindex"):
        check_index(log.store, state.relations)
    assert reindex(log.store) == state.size
    assert answers(intact(log)) == answers(state)
    assert sorted(log.store.tallies()) == tallies
    assert log.store.database.damage() == []


def test_a_damaged_batch_is_reported_with_its_position(log):
    log.write(lambda tx: answer(tx, "q", "a"))
    body = bytearray(log.store.batch_at(1).fetch())
    body[len(body) // 2] ^= 1
    log.store.replace_body(1, bytes(body))
    for read in (log.relations, lambda: intact(log), lambda: reindex(log.store)):
        with pytest.raises(VerificationError, match="events 1 to 4 is damaged"):
            read()
    assert log.store.slot(1, "generation", "q:0") == (4, 0)


def test_a_rewritten_batch_is_caught_by_its_ids(log):
    entry = log.write(lambda tx: answer(tx, "q", "wrong"))
    lines = segments.decompress(log.store.batch_at(1).fetch(), "")
    log.store.replace_body(1, segments.compress(lines.replace(b"wrong", b"right")))
    with pytest.raises(VerificationError, match="events 1 to 4"):
        intact(log)
    with pytest.raises(VerificationError, match="event 4 is damaged"):
        log.reader().read(entry)


def test_a_clone_has_the_same_root_there_and_back(log, new_location, small_batches):
    entries = log.write(lambda tx: [answer(tx, f"q{n}", "a") for n in range(30)])
    log.write(lambda tx: answer(tx, "q3", "b", supersede=True))
    retract(log, entries[5], erase=True)
    with (
        clone(intact(log).relations, Path("local"), log.signer) as local,
        clone(intact(local).relations, new_location(), log.signer) as back,
    ):
        assert log.checkpoint() == local.checkpoint() == back.checkpoint()
        assert answers(intact(back)) == answers(intact(log))
        with pytest.raises(ConflictError):
            back.write(lambda tx: answer(tx, "q3", "c"))


def test_a_stranger_s_clone_is_a_fork(log, new_location):
    log.write(lambda tx: tx.append(Item("q")))
    with clone(intact(log).relations, new_location(), Signer()) as fork:
        parent = intact(fork).entries[-1].data.parent
        assert fork.origin != parent.origin == log.origin
        assert parent.root == log.checkpoint().root.hex()


def test_sqlite_keeps_no_copy_of_an_erased_batch():
    with Log.create() as log:
        entry = log.write(lambda tx: answer(tx, "q", "a secret"))
        body = log.store.batch_at(1).fetch()

        def on_disk():
            return any(body in path.read_bytes() for path in Path(".ledger").iterdir())

        assert on_disk()
        retract(log, entry, erase=True)
        assert not on_disk()


def test_the_script_that_creates_sqlite_tables_is_that_of_the_models():
    from ledger.log.store import models, sqlite

    assert sqlite.TABLES.read_text() == models.sqlite_script(), "run scripts/write_references.py"

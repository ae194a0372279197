"""A large log is read by a pool of workers, to the same effect as by one process."""

import os
import select
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rfc8785
import zstandard

from ledger.errors import StoreError
from ledger.log.relations import reading, workers
from tests.conftest import said, write_jsonl
from tests.forgery import Forgery
from tests.verifiers.people import answers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


@pytest.fixture
def forgery(cli, pooled):
    cli("init")
    cli("record", write_jsonl("a.jsonl", answers(9)), "--run", "model")
    cli("grade", "model", "--rule", "choice")
    cli("release", "v1")
    return Forgery(Path("dist/v1").absolute())


def write_apart(forgery, lines):
    """A segment for each event."""
    for at, line in enumerate(lines):
        path = forgery.segment.with_name(f"{at:012d}.jsonl.zst")
        path.write_bytes(zstandard.compress(line + b"\n"))
    forgery.sign()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"attempt":0', b'"attempt": 0', "not canonical"), (b"answer is", b"answer be", "earlier")],
)
def test_a_fault_is_named_in_any_segment(cli, forgery, old, new, message):
    lines = list(map(rfc8785.dumps, forgery.events))
    for index in [at for at, line in enumerate(lines) if old in line][::2]:
        write_apart(forgery, [*lines[:index], lines[index].replace(old, new), *lines[index + 1 :]])
        assert message in cli("verify", "dist/v1", code=1).stderr


def test_one_process_gives_the_same(cli, forgery, monkeypatch):
    write_apart(forgery, list(map(rfc8785.dumps, forgery.events)))
    together = cli("verify", "--json").stdout, cli("verify", "dist/v1", "--json").stdout
    monkeypatch.setattr(reading, "LARGE_BYTES", 2**40)
    assert (cli("verify", "--json").stdout, cli("verify", "dist/v1", "--json").stdout) == together


def test_workers_import_nothing_from_the_working_folder(cli, forgery):
    write_apart(forgery, list(map(rfc8785.dumps, forgery.events)))
    Path("msgspec.py").write_text("open('imported', 'w')")
    cli("verify", "dist/v1")
    assert not Path("imported").exists()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_work_is_done_elsewhere_and_a_killed_worker_is_reported(pooled):
    pool = workers.Workers.start()
    assert os.getpid() not in set(pool.map(os.getpid, [()] * 9))
    with pytest.raises(StoreError, match="killed"):
        list(pool.map(die, [()]))


def test_a_pipe_that_the_caller_closes_is_not_held_open(pooled):
    reading_end, writing_end = os.pipe()
    pool = workers.Workers.start()
    assert os.getpid() not in set(pool.map(os.getpid, [()] * 9))
    os.close(writing_end)
    with open(reading_end, "rb") as pipe:
        assert select.select([pipe], [], [], 60)[0] and pipe.read() == b""


def test_workers_write_the_same_tables_and_find_the_same_differences(cli, forgery, monkeypatch):
    cli("record", write_jsonl("b.jsonl", answers(12)), "--run", "model")
    cli("grade", "model", "--rule", "choice")
    cli("release", "v2")

    def seen():
        return cli("diff", "dist/v1", "dist/v2", "--json", code=None).json

    by_workers = seen()
    monkeypatch.setattr(reading, "LARGE_BYTES", 2**40)
    assert seen() == by_workers  # which verifies both, cell by cell
    assert by_workers["figures"]


@pytest.mark.parametrize("damaged", ["v1", "v2"])
def test_a_diff_names_the_release_whose_cell_was_edited(cli, forgery, damaged):
    cli("record", write_jsonl("b.jsonl", answers(3)), "--run", "other")
    cli("release", "v2")
    path = Path("dist", damaged, "data/generations/test-00000.parquet")
    table = pq.read_table(path)
    index = table.column_names.index("response_text")
    pq.write_table(table.set_column(index, "response_text", pa.array(["x"] * len(table))), path)
    Forgery(Path("dist", damaged)).sign()
    error = cli("diff", "dist/v1", "dist/v2", code=None).stderr
    assert damaged in error and "column response_text" in error


def test_a_damaged_decode_cache_is_decoded_again_and_goes_with_an_erasure(cli, forgery, tmp_path):
    before = said("explain", "--question", "7")
    (folder,) = tmp_path.rglob("scratch-decoded")
    kept = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert kept
    for damage in (lambda raw: raw[:-9], lambda raw: raw[:40] + b"\xff" * 8 + raw[48:]):
        for name, raw in kept.items():
            (folder / name).write_bytes(damage(raw))
        (folder / "of-another-log").touch()
        assert said("explain", "--question", "7") == before
        assert {path.name for path in folder.iterdir()} == set(kept)

    cli("retract", before["versions"][0]["event"]["id"], "--erase", "--reason", "private")
    assert not set(kept) & {path.name for path in folder.glob("*")}


def test_workers_read_a_relative_path_where_their_caller_does(tmp_path, monkeypatch):
    pools = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path("name").write_text(name)
        pools.append(workers.Workers.start())
        assert list(pools[-1].map(Path.read_text, [(Path("name"),)])) == [name]
    for pool in pools:
        pool.stop()

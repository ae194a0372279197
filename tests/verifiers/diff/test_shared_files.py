"""Large releases that begin with the same files are read once, and judged each on its own."""

import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import zstandard

from ledger.log import segments
from ledger.log.relations import reading, sharing, texts
from ledger.verifiers.diff import verifying
from tests.conftest import said, write_jsonl
from tests.forgery import Forgery, event_id
from tests.test_format_1 import FIXTURES, KEYS
from tests.verifiers.people import answers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


@pytest.fixture(params=["together", "in turn"])
def lent(request, pooled, monkeypatch):
    """How many events each later log took from the first."""
    if request.param == "in turn":
        monkeypatch.setattr(verifying, "_TOGETHER_BYTES", 0)
        monkeypatch.setattr(texts, "MANY_EVENTS", 1)
    sizes, lend = [], sharing.Shared.lend

    def noted(self, log, size):
        sizes.append(size)
        lend(self, log, size)

    monkeypatch.setattr(sharing.Shared, "lend", noted)
    return sizes


@pytest.fixture
def released(cli, monkeypatch):
    monkeypatch.setattr(segments, "is_large", lambda segment: True)
    cli("init")
    cli("record", write_jsonl("a.jsonl", answers(9)), "--run", "model")
    cli("grade", "model", "--rule", "choice")
    cli("release", "v1")
    cli("record", write_jsonl("b.jsonl", answers(12)), "--run", "model")
    cli("grade", "model", "--rule", "choice")


def apart(monkeypatch, *arguments):
    with monkeypatch.context() as patched:
        patched.setattr(reading, "LARGE_BYTES", 2**40)
        return said("diff", *arguments)


@pytest.mark.parametrize("erase", [[], ["--erase"]])
def test_the_diff_is_that_of_logs_that_are_read_apart(cli, released, lent, monkeypatch, erase):
    vote = Forgery("dist/v1").first("verdict", verdict="match")
    cli("retract", event_id(vote), "--reason", "misjudged", *erase)
    cli("release", "v2")
    for pair in (("dist/v1", "dist/v2"), ("dist/v2", "dist/v1"), ("dist/v2", "dist/v2")):
        assert said("diff", *pair) == apart(monkeypatch, *pair)
    assert len(lent) == 3 and min(lent) > 1


def test_so_is_that_of_format_1(lent, monkeypatch):
    shutil.copytree(FIXTURES / "releases", "dist")
    for pair in (("dist/v1", "dist/v2"), ("dist/v2", "dist/v2")):
        assert said("diff", *pair, *KEYS) == apart(monkeypatch, *pair, *KEYS)
    assert lent


@pytest.mark.parametrize("damaged", ["v1", "v2"])
def test_an_edited_event_is_not_covered_by_the_other_release(cli, released, lent, damaged):
    cli("release", "v2")
    path, lines = next(
        (path, lines)
        for path in sorted(Path("dist", damaged, "provenance/events").iterdir())
        if b'"verdict":"match"' in (lines := zstandard.decompress(path.read_bytes()))
    )
    path.write_bytes(zstandard.compress(lines.replace(b'"verdict":"match"', b'"verdict": "match"')))
    Forgery(Path("dist", damaged)).sign()
    error = cli("diff", "dist/v1", "dist/v2", code=None).stderr
    assert f"dist/{damaged}: " in error and "not canonical" in error


def with_wrong_cell(release):
    (path,) = Path("dist", release, "data/generations").iterdir()
    rows = pq.read_table(path)
    at = rows.column_names.index("response_text")
    pq.write_table(rows.set_column(at, rows.field(at), [["forged"] * len(rows)]), path)
    Forgery(Path("dist", release)).sign()


@pytest.mark.parametrize("damaged", [["v1"], ["v2"], ["v1", "v2"]])
def test_a_wrong_cell_is_told_before_anything_that_was_compared_meanwhile(
    cli, released, lent, damaged
):
    cli("release", "v2")
    for release in damaged:
        with_wrong_cell(release)
    for options in ([], ["--pair", "no-such-run", "model"]):
        result = cli("diff", "dist/v1", "dist/v2", *options, code=1)
        assert f"dist/{damaged[0]}: " in result.stderr and "'forged'" in result.stderr
        assert not result.stdout


def test_and_before_a_signer_that_is_not_trusted(cli, released, lent, monkeypatch, tmp_path):
    cli("release", "v2")
    shutil.copytree("dist/v2", "intact")
    with_wrong_cell("v2")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "stranger"))
    cli("diff", "dist/v1", "intact", code=3)
    assert "'forged'" in cli("diff", "dist/v1", "dist/v2", code=1).stderr

from hashlib import sha256

import pytest

from ledger.releases.metrics.reducers.reads import Events, digests
from tests.small_study import add_items, item
from tests.snapshots import snapshot


@pytest.mark.parametrize("times", [1, 2, 20_000])
def test_an_event_that_is_read_many_times_is_hashed_once(log, times):
    add_items(log, [item(number) for number in range(3)])
    ids = [bytes.fromhex(entry.id) for entry in snapshot(log).entries]
    every = Events(f"SELECT 0 AS owner, position FROM events, range({times})", 0)
    found = digests(log.relations(), [[every, 1], [2, 1]])
    assert [each.sha256 for each in found] == [
        sha256(b"".join(wanted)).hexdigest() for wanted in (ids, ids[1:3])
    ]

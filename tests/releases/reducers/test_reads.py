"""The digest of what a reducer read, against a plain reading of its definition."""

import random
from hashlib import sha256

import pytest

from ledger.releases.metrics.reducers import reads
from tests.small_study import add_answers, add_items, item


@pytest.mark.parametrize("at_once", [7, 1000])
def test_a_digest_is_of_the_live_ids_in_log_order_each_once(log, cli, monkeypatch, at_once):
    monkeypatch.setattr(reads, "_EVENTS_AT_ONCE", at_once)
    add_items(log, [item(n) for n in range(4)])
    for name in ("one", "two", "three"):
        add_answers(log, name, dict.fromkeys(range(4), "AB"))
    reader = log.reader()
    cli("retract", reader.slot(reader.run("two"), "generation", "1:0").id, "--reason", "wrong")
    relations = log.relations()
    events = list(relations.entries("SELECT position FROM events"))
    runs = [relations.run(name) for name in ("one", "two", "three")]
    draw = random.Random(16)
    chosen = [
        (draw.sample(runs, draw.randrange(3)), draw.sample(events, draw.randrange(4)))
        for _ in range(40)
    ]
    asked = [[*(reads.slots_of(r, "generation") for r in own), *some, None] for own, some in chosen]

    for (own, some), digest in zip(chosen, reads.digests(relations, asked), strict=True):
        read = [
            each
            for each in events
            if each.live and (each in some or (each.kind == "generation" and each.run in own))
        ]
        assert digest.sha256 == sha256(bytes.fromhex("".join(e.id for e in read))).hexdigest()
        assert digest.runs == {each.run.position for each in read if each.run}

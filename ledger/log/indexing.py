"""Checking a store's log, and building or checking its index."""

from collections.abc import Iterator
from itertools import islice

from ledger.errors import VerificationError
from ledger.log.entry import NAMED, Entry
from ledger.log.note import Checkpoint, Note
from ledger.log.relations import Relations, among, read_checked
from ledger.log.relations.relations import ENTRY, entry_columns
from ledger.log.segments import Segment
from ledger.log.store.checked_table import WrongIndexError
from ledger.log.store.database import with_remedy
from ledger.log.store.index import EVENTS_HELD, NO_RUN, Additions
from ledger.log.store.queries import Store


def checked_log(store: Store) -> Relations:
    """A store's log, with every id, rule, key change and the newest checkpoint checked."""
    head = store.head()
    claimed = Checkpoint.parse(Note.parse(head.note).text)
    store.check_end()
    try:
        log = read_checked(store.batches(0, head.size, use_index=False), claimed.size, claimed.root)
        writers = log.writers(check=True, working=True)
    except VerificationError as error:
        raise with_remedy(error) from None
    try:
        writers.check(head.note, log.size, claimed.root)
    except VerificationError as error:
        raise with_remedy(VerificationError(f"the ledger's checkpoint: {error}")) from None
    return log


def reindex(store: Store) -> int:
    """Rebuild the index from the batches, and return the number of events. Needs no key."""
    store.begin()
    try:
        size = rebuild_index(store, drop=True)
        store.commit(size)
    finally:
        store.rollback()
    return size


def rebuild_index(store: Store, *, drop: bool) -> int:
    """Inside a transaction. A store of schema 1 gets this before its first write."""
    log = checked_log(store)
    store.start_index(drop=drop)
    return sum(len(segment.ids or b"") for segment in indexed(store, log)) // 32


def indexed(store: Store, log: Relations) -> Iterator[Segment]:
    """The segments of a log, each filed in a store's index as it passes."""
    log.spare_workers()
    rows = log.rows_in_order(
        f"""
        SELECT {entry_columns("e")}, e.slot, e.replaces, r.id AS its_id, r.kind AS its_kind
        FROM events e LEFT JOIN (FROM events WHERE NOT is_last) r ON r.position = e.replaces
        """,
        "position",
    )
    additions, filed = Additions(), 0
    for segment in log.with_ids():
        ids = segment.ids or b""
        for row in islice(rows, len(ids) // 32):
            entry, (slot, position, raw_id, kind) = log.entry_of(row), row[len(ENTRY) :]
            additions.add(entry, slot, position and Entry(position, raw_id.hex(), kind, entry.key))
            for draft in log.inputs(entry.position) if entry.kind == "discard" else ():
                additions.free(draft)
        additions.end_batch(segment.first, ids)
        if segment.first - filed >= EVENTS_HELD:
            store.index(additions)
            additions, filed = Additions(), segment.first
        yield segment
    store.index(additions)


def check_index(store: Store, log: Relations) -> None:
    """That the index says what the events say. Others may go on appending meanwhile."""
    columns = "run BIGINT, slot kind, name VARCHAR, position BIGINT, failed BOOLEAN"
    log.load("indexed", columns, store.every_slot())
    wrong = log.value(
        f"""
        WITH expected AS (
            SELECT coalesce(run, {NO_RUN}) AS run, slot, position, kind = 'failure' AS failed,
                   CASE WHEN run IS NOT NULL OR kind IN {among(NAMED)} THEN key
                        ELSE lower(hex(id)) END AS name
            FROM events WHERE is_last AND position NOT IN ({log.listed(log.discarded)})
        )
        SELECT min(coalesce(i.position, e.position))
        FROM indexed i FULL JOIN expected e USING (run, slot, name)
        WHERE (i.position IS DISTINCT FROM e.position OR i.failed != e.failed)
          AND NOT coalesce(i.position BETWEEN ? AND ?, false)
        """,
        *(log.size, store.head().size - 1),
    )
    log.execute("DROP TABLE indexed")
    if wrong is not None:
        raise WrongIndexError(store.database.name, f"event {wrong}")
    if sum(tally.events for start, tally in store.spans() if start < log.size) != log.size:
        raise WrongIndexError(store.database.name, "the number of events")

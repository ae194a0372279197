"""A ledger's tables, through statements that are the same for each database.

The hot paths bypass the ORM: `models.py` defines the tables, and rows travel as plain values.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import NamedTuple, TypeVar

from ledger.errors import NewerFormatError, StoreError, VerificationError
from ledger.log.merkle import Frontier
from ledger.log.note import Checkpoint, Note
from ledger.log.segments import Segment
from ledger.log.store.checked_table import WrongIndexError, put_meta
from ledger.log.store.database import RECOVER, DamagedError, Database, Row
from ledger.log.store.index import NO_RUN as NO_RUN
from ledger.log.store.index import TABLES_OF_SCHEMA_1, Additions, Index
from ledger.log.store.index import Tally as Tally
from ledger.log.store.index import slot_name as slot_name

T = TypeVar("T")

# Version 1 has no checksums, and the program that wrote it would release the whole working log.
SCHEMA_VERSION = 2

_BATCHES_AT_ONCE = 64
_IDS_AT_ONCE = 16_000  # more would be memory to fault in anew for each query
_SIZE = "SELECT max(size) FROM head"
_META = "SELECT value FROM meta WHERE name = "


class Head(NamedTuple):
    """A log's size, signed checkpoint, and packed Merkle frontier."""

    size: int
    note: bytes
    frontier: bytes


class Store:
    """Whatever it reads from the index is checked, so a writer never acts on a damaged row."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._query = database.execute
        self._index: Index | None = None
        self._writing = False
        self._turn = threading.RLock()  # another thread must not see half of an index's change

    def begin(self) -> None:
        """Become the only writer."""
        self.database.begin()
        with self._turn:
            self._index, self._writing = None, True

    def commit(self, size: int) -> None:
        """Commit a log of this size, with the checksums of its index."""
        with self._turn:
            put_meta(self.database, "schema", str(SCHEMA_VERSION))
            put_meta(self.database, "index", self._current().pack(size))
            self.database.commit()

    def rollback(self) -> None:
        with self._turn:
            self.database.rollback()
            self._index, self._writing = None, False

    def check_version(self) -> None:
        for (version,) in self._query(f"{_META}'schema'"):
            self._refuse_newer(version)

    def _refuse_newer(self, version: object) -> None:
        if isinstance(version, str) and version.isdecimal() and int(version) > SCHEMA_VERSION:
            raise NewerFormatError(
                f"{self.database.name} has schema {version}; this evalledger reads up to schema "
                f"{SCHEMA_VERSION}. Upgrade evalledger."
            )

    def head(self) -> Head:
        """A damaged frontier would spoil every later checkpoint, so it is held to its note."""
        rows = self._query("SELECT size, note, frontier FROM head ORDER BY size DESC LIMIT 1")
        if not rows:
            if self.has_batch_from(0) and not self._size():
                raise self._damaged("its checkpoints are missing")
            return Head(0, b"", b"")
        head = Head(*rows[0])
        try:
            if not (isinstance(head.note, bytes) and isinstance(head.frontier, bytes)):
                raise VerificationError("it is not stored as bytes")
            signed = Checkpoint.parse(Note.parse(head.note).text)
            if signed.size != head.size or signed.root != Frontier(head.size, head.frontier).root():
                raise VerificationError("its tree does not have the root that was signed")
        except VerificationError as error:
            raise self._damaged(
                f"the checkpoint of {head.size:,} events is damaged: {error}"
            ) from None
        return head

    def check_end(self) -> None:
        """That no batch is left over, as one is when the newest checkpoint was lost."""
        for (start,) in self._query(f"SELECT start FROM batch WHERE start >= ({_SIZE}) LIMIT 1"):
            raise self._damaged(f"the events from {start} on have no checkpoint")

    def has_batch_from(self, position: int) -> bool:
        return bool(self._query("SELECT 1 FROM batch WHERE start >= ? LIMIT 1", (position,)))

    def note_at(self, size: int) -> bytes | None:
        rows = self._query("SELECT note FROM head WHERE size = ?", (size,))
        return rows[0][0] if rows else None

    def add_head(self, head: Head) -> None:
        self.database.insert("head", Head._fields, head)

    def batch_at(self, position: int) -> Segment:
        """The batch that holds an event."""
        rows = self._query(
            "SELECT start, ids FROM batch WHERE start <= ? ORDER BY start DESC LIMIT 1", (position,)
        )
        self._check_ids(rows)
        batch = self._segment(*rows[0]) if rows else None
        if batch is None or not 0 <= position - batch.first < len(batch.ids or b"") // 32:
            raise self._damaged(f"it has no event {position}")
        return batch

    def batches(self, start: int, stop: int, *, use_index: bool = True) -> Iterator[Segment]:
        """Without `use_index`, it is for the caller to check their ids."""
        most = _BATCHES_AT_ONCE
        while start < stop:
            rows = self._query(
                "SELECT start, ids FROM batch WHERE start >= ? AND start < ? "
                "ORDER BY start LIMIT ?",
                (start, stop, most),
            )
            if not rows or rows[-1][0] < start:
                raise self._damaged(f"it has no event {start}")
            if use_index:
                self._check_ids(rows)
            yield from (self._segment(*row) for row in rows)
            start = rows[-1][0] + (size := max(len(rows[-1][1]) // 32, 1))
            most = min(_BATCHES_AT_ONCE, 1 + _IDS_AT_ONCE // size)

    def _check_ids(self, rows: Sequence[Row]) -> None:
        """An event that named a damaged id would stand on nothing, for good."""
        batches = [self._segment(*row) for row in rows]
        wrong = self._read(lambda i: [b for b in batches if not i.ids_hold(b.first, b.ids or b"")])
        for batch in wrong:
            raise self._damaged(f"the ids of {batch.name} are damaged")

    def _segment(self, start: int, ids: object) -> Segment:
        if not isinstance(ids, bytes) or start < 0:
            raise self._damaged(f"the batch at event {start} is damaged")
        return self.batch(start, start + len(ids) // 32, ids)

    def batch(self, start: int, stop: int, ids: bytes | None = None) -> Segment:
        """One whose extent is known. Nothing is read."""
        name = f"the batch of events {start} to {stop - 1}"
        return Segment(start, name, partial(self.body, start, name), ids)

    def body(self, start: int, name: str) -> bytes:
        try:
            rows = self._query("SELECT body FROM batch WHERE start = ?", (start,))
        except StoreError as error:
            raise type(error)(f"cannot read {name}: {error}") from error
        if not rows or not isinstance(body := rows[0][0], bytes):
            raise self._damaged(f"{name} is damaged")
        return body

    def salvage_body(self, start: int) -> bytes | None:
        """A damaged page can hide a row from a look-up, or from a scan, which `+` forces."""
        for column in ("start", "+start"):
            with suppress(DamagedError):
                sql = f"SELECT body FROM batch WHERE {column} = ? LIMIT 1"
                for (body,) in self._query(sql, (start,)):
                    return body if isinstance(body, bytes) else None
        return None

    def add_batch(self, start: int, ids: bytes, body: bytes) -> None:
        columns = ("start", "length", "ids", "body")
        self.database.insert("batch", columns, (start, len(ids) // 32, ids, body))

    def replace_body(self, start: int, body: bytes) -> None:
        self._query("UPDATE batch SET body = ? WHERE start = ?", (body, start))

    def _damaged(self, what: str) -> VerificationError:
        return VerificationError(f"{self.database.name}: {what}. {RECOVER}")

    def slot(self, run: int, kind: str, name: str) -> tuple[int, int] | None:
        """The position of a slot's last event, and whether that is a failure."""
        return self._read(lambda index: index.slot(run, kind, name))

    def slots(self, run: int, kind: str) -> list[tuple[str, int, int]]:
        """Name, position and failure mark of every slot, in log order."""
        return self._read(lambda index: index.slots(run, kind))

    def failed_slots(self, run: int) -> int:
        kinds = ("conversion", "generation", "verdict")
        return self._read(lambda i: sum(row[2] for k in kinds for row in i.slots_by_name(run, k)))

    def superseded(self, event_id: str) -> int | None:
        return self._read(lambda index: index.superseded(event_id))

    def candidates(self, prefix: str) -> Iterator[int]:
        """The positions of events whose id may begin with these hex digits. It reads all ids."""
        wanted = bytes.fromhex(prefix[: len(prefix) // 2 * 2])
        end = self._query("SELECT max(start) FROM batch")[0][0] or 0
        for batch in self.batches(0, end + 1, use_index=False):
            ids, at = batch.ids or b"", -1
            first_bytes = ids[::32]
            while (at := first_bytes.find(wanted[:1], at + 1)) >= 0:
                if ids.startswith(wanted, 32 * at):
                    yield batch.first + at

    def spans(self, run: int | None = None) -> list[tuple[int, Tally]]:
        """Each batch's start, with what it holds of one run and kind."""
        return self._read(lambda index: index.spans(run))

    def tallies(self) -> list[Tally]:
        events: Counter[tuple[int, str]] = Counter()
        corrections: Counter[tuple[int, str]] = Counter()
        for _, tally in self.spans():
            events[tally.run, tally.kind] += tally.events
            corrections[tally.run, tally.kind] += tally.corrections
        return [Tally(*key, count, corrections[key]) for key, count in events.items()]

    def batch_starts(self, run: int | None, kinds: Sequence[str]) -> list[int]:
        """The batches that hold events of one of `kinds`, in a run or anywhere."""
        return sorted({at for at, tally in self.spans(run) if tally.kind in kinds})

    def index(self, additions: Additions) -> None:
        with self._turn:
            self._current().add(additions)

    def has_checksums(self) -> bool:
        return self._read(lambda index: index.checked)

    def every_slot(self) -> Iterator[tuple[int, str, str, int, bool]]:
        """As `Index.slots_from` gives them, read from the database and not from memory.

        It goes a page at a time, so that a commit by somebody else sets it back only that far.
        """
        with self._turn:
            self._index = self._index if self._writing else None
        key: Row | None = ()
        while key is not None:
            rows, key = self._read(methodcaller("slots_from", key))
            yield from rows

    def start_index(self, *, drop: bool) -> None:
        """Inside a transaction: begin with an empty index. To `drop` the old one takes an owner."""
        with self._turn:
            if drop:
                self.database.empty(["meta", *TABLES_OF_SCHEMA_1])
            self._index = Index.empty(self.database)

    def _read(self, ask: Callable[[Index], T]) -> T:
        """Outside a transaction, rows differ from older checksums if somebody has committed."""
        with self._turn:
            while True:
                index = self._current()
                try:
                    return ask(index)
                except WrongIndexError:
                    if self._writing or self._size() == index.size:
                        raise

    def _current(self) -> Index:
        index = self._index
        if index is None or not (self._writing or self._size() == index.size):
            index = self._index = self._load()
        return index

    def _size(self) -> int:
        return self._query(_SIZE)[0][0] or 0

    def _load(self) -> Index:
        # One statement sees one state of the database.
        ((size, version, packed),) = self._query(
            f"SELECT ({_SIZE}), ({_META}'schema'), ({_META}'index')"
        )
        self._refuse_newer(version)
        if size is None:
            return Index.empty(self.database)
        if version == "1":
            return Index(self.database, size, None)
        index = Index.unpack(self.database, packed)
        if version != str(SCHEMA_VERSION) or index.size != size:
            raise WrongIndexError(self.database.name, "its version or the number of events")
        return index

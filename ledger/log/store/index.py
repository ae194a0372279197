"""The index as of one checkpoint: the rows that events give it, and how they are looked up."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple, Self
from zlib import crc32

from msgspec import DecodeError, msgpack

from ledger.errors import NewerFormatError
from ledger.log.entry import NAMED, Entry
from ledger.log.store.checked_table import CheckedTable, Layout, Page, PlainTable, WrongIndexError
from ledger.log.store.database import Database, Row
from ledger.schemas.events import KINDS

NO_RUN = -1
EVENTS_HELD = 130_000  # by a writer, before it files them and lets them go

LAYOUTS = (
    Layout("slot", ("run", "kind", "name"), ("place", "failed")),
    Layout("span", ("run", "kind", "start"), ("events", "corrections")),
)
TABLES_OF_SCHEMA_1 = ("slot", "span", "locator")

_KIND_NAMES = list(KINDS)
_KIND_CODES = {kind: code for code, kind in enumerate(_KIND_NAMES)}
# Under these two kinds, `slot` holds the checksum of each batch's ids, and where to find the
# events that were superseded.
_BATCH_IDS, _SUPERSEDED = -1, -2
_FREED = -1  # the place of a discarded draft's name
_LARGEST = 2**63 - 1


class Tally(NamedTuple):
    """`run` is the position of the run's event, or NO_RUN."""

    run: int
    kind: str
    events: int
    corrections: int

    @property
    def unsettles(self) -> bool:
        """Whether its corrections can make other events stale. None stands on these two kinds."""
        return bool(self.corrections) and self.kind not in ("verdict", "usage")


def slot_name(kind: str, key: str, event_id: str, in_run: bool) -> str:
    """What an event is filed under: outside runs, its name if that is unique, or else its id."""
    return key if in_run or kind in NAMED else event_id


class Additions:
    """The rows that some batches add to the index, or replace in it."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, str], dict[str, int]] = {}
        self._failures: set[int] = set()
        self._others: list[Row] = []
        self._corrections: Counter[tuple[int, str]] = Counter()
        self._events: Counter[tuple[int, str]] = Counter()
        self.spans: list[Row] = []

    def add(self, entry: Entry, slot: str, replaces: Entry | None = None) -> None:
        """File an event of the batch in the making. `slot` is the kind of its slot."""
        run, kind = entry.run, entry.kind
        group = NO_RUN if run is None else run.position, slot
        if group not in self._slots:
            self._slots[group] = {}
        name = entry.key if run is not None or kind in NAMED else entry.id
        self._slots[group][name] = entry.position
        if kind != slot:
            self._failures.add(entry.position)
            group = group[0], kind
        self._events[group] += 1
        if replaces is not None:
            raw_id = bytes.fromhex(replaces.id)
            self._others.append((NO_RUN, _SUPERSEDED, raw_id, replaces.position, 0))
        if kind == "retraction" or (replaces is not None and replaces.kind != "failure"):
            self._corrections[group] += 1

    def add_new(self, run: Entry, kind: str, keys: list[str], first: int) -> None:
        """As `add`, for events from the position `first` on that replace none."""
        group = run.position, kind
        self._slots.setdefault(group, {}).update(zip(keys, count(first), strict=False))
        self._events[group] += len(keys)

    def free(self, draft: Entry) -> None:
        self._slots.setdefault((NO_RUN, draft.kind), {})[draft.key] = _FREED

    def end_batch(self, start: int, ids: bytes) -> None:
        self._others.append((NO_RUN, _BATCH_IDS, start.to_bytes(8), crc32(ids), 0))
        self.spans += [
            (run, _KIND_CODES[kind], start, events, self._corrections[run, kind])
            for (run, kind), events in self._events.items()
        ]
        self._events.clear()
        self._corrections.clear()

    def slots(self) -> list[Row]:
        rows, failures = list(self._others), self._failures
        for (run, kind), places in self._slots.items():
            code = _KIND_CODES[kind]
            rows += [(run, code, k.encode(), at, at in failures) for k, at in places.items()]
        return rows


class Index:
    """The two tables for a log of `size` events. Without `pages`, the store is of schema 1."""

    def __init__(self, database: Database, size: int, pages: Sequence[list[Page]] | None) -> None:
        self.size, self._name = size, database.name
        self.tables = [
            CheckedTable(database, layout, own)
            for layout, own in zip(LAYOUTS, pages or (), strict=False)
        ]
        plain = [PlainTable(database, layout) for layout in LAYOUTS]
        self._slots: CheckedTable | PlainTable
        self._spans: CheckedTable | PlainTable
        self._slots, self._spans = self.tables or plain

    @property
    def checked(self) -> bool:
        return bool(self.tables)

    @classmethod
    def empty(cls, database: Database) -> Self:
        return cls(database, 0, [[] for _ in LAYOUTS])

    @classmethod
    def unpack(cls, database: Database, text: str) -> Self:
        try:
            packed = b64decode(text, validate=True)
            if crc32(packed[4:]) == int.from_bytes(packed[:4]):
                return cls(database, *msgpack.decode(packed[4:], type=tuple[int, list[list[Page]]]))
        except (TypeError, ValueError, DecodeError):
            pass
        raise WrongIndexError(database.name, "its own checksums")

    def pack(self, size: int) -> str:
        """The checksums, as text, once `size` events have been added."""
        packed = msgpack.encode((size, [table.pages for table in self.tables]))
        return b64encode(crc32(packed).to_bytes(4) + packed).decode()

    def add(self, additions: Additions) -> None:
        for table, rows in zip(self.tables, (additions.slots(), additions.spans), strict=True):
            table.put(sorted(rows))

    def slot(self, run: int, kind: str, name: str) -> tuple[int, int] | None:
        row = self._slots.get((run, _KIND_CODES[kind], name.encode()))
        return (row[3], row[4]) if row and row[3] != _FREED else None

    def slots(self, run: int, kind: str) -> list[tuple[str, int, int]]:
        return sorted(self.slots_by_name(run, kind), key=lambda row: row[1])

    def slots_by_name(self, run: int, kind: str) -> Iterator[tuple[str, int, int]]:
        code = _KIND_CODES[kind]
        rows = self._slots.between((run, code, b""), (run, code + 1, b""))
        return ((row[2].decode(), row[3], row[4]) for row in rows if row[3] != _FREED)

    def slots_from(self, key: Row) -> tuple[list[tuple[int, str, str, int, bool]], Row | None]:
        """Some slots from a key on, as run, kind, name, position and failure; and the next key."""
        rows, following = self._slots.page_from(key)
        try:
            return [
                (run, _KIND_NAMES[code], name.decode(), position, bool(failed))
                for run, code, name, position, failed in rows
                if code >= 0 and position != _FREED
            ], following
        except (AttributeError, LookupError, TypeError, ValueError):  # schema 1 has no checksums
            raise WrongIndexError(self._name, "a slot") from None

    def superseded(self, event_id: str) -> int | None:
        """The position of an event, if it is known to have been superseded."""
        row = self._slots.get((NO_RUN, _SUPERSEDED, bytes.fromhex(event_id)))
        return row[3] if row else None

    def ids_hold(self, start: int, ids: bytes) -> bool:
        """Whether a batch still has the ids that it was stored with."""
        if not self.checked or start >= self.size:  # the latter were written just now
            return True
        row = self._slots.get((NO_RUN, _BATCH_IDS, start.to_bytes(8)))
        return row is not None and row[3] == crc32(ids)

    def spans(self, run: int | None = None) -> list[tuple[int, Tally]]:
        """Each batch's start, with what it holds of one run and kind."""
        low, high = (NO_RUN, _LARGEST) if run is None else (run, run + 1)
        rows = list(self._spans.between((low, 0, 0), (high, 0, 0)))
        if any(row[1] >= len(_KIND_NAMES) for row in rows):
            raise NewerFormatError("the ledger holds a kind of event that needs a newer evalledger")
        return [(at, Tally(run, _KIND_NAMES[code], n, fixed)) for run, code, at, n, fixed in rows]

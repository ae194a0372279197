"""Single events and slots of a stored log, found through its index without reading the rest."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any

from msgspec import Struct

from ledger.errors import InputError, VerificationError
from ledger.log import codec, segments, writers
from ledger.log.batch_lines import BatchLines
from ledger.log.entry import (
    NAMED,
    PERMANENT,
    Entry,
    Event,
    RunEvent,
    Status,
    hex_ids,
    no_such_run,
    slot_kind,
)
from ledger.log.segments import Segment
from ledger.log.store.queries import NO_RUN, Store
from ledger.schemas.events import KINDS, Envelope

_LEAST_PREFIX = 4
_MANY_SLOTS = 1000
_NAMED_BY_ID = ("instrument", "source", "item")
_EARLY = 16  # runs and keys stand so near the start of their batch, whose rest can stay compressed


class Stored(Struct):
    """An event as it is stored. `data` is None if it was erased."""

    position: int
    id: str
    envelope: Envelope
    data: Any


class Reader:
    """A short-lived view of a store.

    The status of its entries tells retracted and erased, and no more: see `status`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._batches: deque[tuple[range, Segment]] = deque(maxlen=8)
        self.lines = BatchLines()
        self._opening = lru_cache(maxsize=16)(lambda batch: segments.opening(batch.fetch()))

    def _sync(self) -> None:
        """Called before the store is asked for something that a transaction may still hold."""

    @cached_property
    def runs(self) -> dict[str, RunEvent]:
        """Every run by name, in log order, but for discarded drafts."""
        found = {}
        for name, position, _ in self.store.slots(NO_RUN, "run"):
            run = self.event_at(position)
            status, plan = self._withdrawn.get(run.id, "live"), run.data.as_planned()
            found[name] = Event(position, run.id, "run", name, None, status, data=plan)
        return found

    @cached_property
    def discarded(self) -> set[str]:
        """The ids of the draft runs and gates whose names were freed."""
        rows = self.store.slots(NO_RUN, "discard")
        return {draft for row in rows for draft in self.event_at(row[1]).envelope.inputs}

    def every_run_name(self) -> set[str]:
        """Those of discarded drafts too."""
        drafts = map(self.find, self.discarded)
        return {*self.runs, *(draft.key for draft in drafts if draft.kind == "run")}

    def run(self, name: str) -> RunEvent:
        """The run that a user named."""
        if name not in self.runs:
            raise no_such_run(name, list(self.runs))
        return self.runs[name]

    def slot(self, run: RunEvent | None, kind: str, key: str) -> Entry | None:
        """A slot's last event. Outside runs, `key` is the name of a gate or release, or an id."""
        found = self.store.slot(run.position if run else NO_RUN, kind, key)
        return found and self._light(run, kind, key, *found)

    def slots(self, run: RunEvent | None, kind: str) -> dict[str, Entry]:
        """The last events of all slots of a kind, by what `slot` takes as their key."""
        return self._load_slots(run, kind)

    def _load_slots(self, run: RunEvent | None, kind: str) -> dict[str, Entry]:
        rows = self.store.slots(run.position if run else NO_RUN, kind)
        if len(rows) < _MANY_SLOTS or (run is None and kind not in NAMED):
            return {row[0]: self._light(run, kind, *row) for row in rows}
        ids, status = self._ids_at(row[1] for row in rows), self._withdrawn.get
        return {
            key: Entry(at, own, "failure" if failed else kind, key, run, status(own, "live"))
            for (key, at, failed), own in zip(rows, ids, strict=True)
        }

    def _ids_at(self, positions: Iterable[int]) -> Iterator[str]:
        """In log order."""
        first, ids = 0, list[str]()
        for position in positions:
            if position - first >= len(ids):
                batch = self.batch_at(position)
                first, ids = batch.first, hex_ids(batch.ids or b"")
            yield ids[position - first]

    def item(self, item_id: str, near: int) -> Entry | None:
        """As `slot`. An item often stands at a position that the caller knows."""
        if self.id_at(near) == item_id:
            return self._light(None, "item", item_id, near, False)
        return self.slot(None, "item", item_id)

    def _light(
        self, run: RunEvent | None, kind: str, name: str, position: int, failed: int
    ) -> Entry:
        event_id = self.id_at(position)
        status = self._withdrawn.get(event_id, "live")
        key = name if run is not None or kind in NAMED else ""
        return Entry(position, event_id, "failure" if failed else kind, key, run, status=status)

    @cached_property
    def _withdrawn(self) -> dict[str, Status]:
        found: dict[str, Status] = {}
        for _, position, _ in self.store.slots(NO_RUN, "retraction"):
            event = self.event_at(position)
            mark_withdrawn(found, event.envelope.inputs, event.data.erase)
        return found

    def writers(self) -> writers.Writers:
        self._sync()
        rows = [row for kind in writers.KINDS for row in self.store.slots(NO_RUN, kind)]
        result = writers.Writers(working=True)
        for position in sorted(row[1] for row in rows):
            result.apply(self.event_at(position).data, position, None)
        return result

    def find(self, prefix: str) -> Event[Any]:
        """The event whose id begins with `prefix`, with its whole data."""
        self._sync()
        prefix = checked_prefix(prefix)
        known = self._filed(prefix) if len(prefix) == 64 else None
        candidates = self.store.candidates(prefix) if known is None else [known]
        found = [position for position in candidates if self.id_at(position).startswith(prefix)]
        position = only_match(prefix, {self.id_at(p): p for p in found})
        event = self.event_at(position)
        envelope = event.envelope
        run = next((run for run in self.runs.values() if run.id == envelope.run), None)
        if run is None and envelope.run is not None:
            run = self.find(envelope.run)
        status = self._withdrawn.get(event.id, "live")
        return Event(position, event.id, envelope.kind, envelope.key, run, status, data=event.data)

    def _filed(self, event_id: str) -> int | None:
        """The position of an event that the index knows by its id."""
        for kind in _NAMED_BY_ID:
            if found := self.store.slot(NO_RUN, kind, event_id):
                return found[0]
        runs = (run.position for run in self.runs.values() if run.id == event_id)
        return next(runs, None) or self.store.superseded(event_id)

    def status(self, entry: Event[Any]) -> Status:
        """What the relations would say of an event that `find` gave, from its ancestors alone."""
        if not entry.live or entry.kind in PERMANENT:
            return entry.status
        if entry.run is not None:
            last = self.slot(entry.run, slot_kind(entry.kind, entry.data), entry.key)
            if last is not None and last.id != entry.id:
                return "superseded"
        if not any(tally.unsettles for tally in self.store.tallies()):
            return "live"
        envelope = self.read(entry).envelope
        behind = [*envelope.inputs, *filter(None, [envelope.run])]
        return "live" if all(self._stands(self.find(each)) for each in behind) else "stale"

    def _stands(self, entry: Event[Any]) -> bool:
        """Whether an event is live, or only amended since."""
        status = self.status(entry)
        last = self.slot(entry.run, entry.kind, entry.key) if status == "superseded" else None
        if last is None:
            return status == "live"
        later = newest = self.find(last.id)
        while later.id != entry.id:
            if not later.live or not getattr(later.data, "amends", False):
                return False
            later = self.find(self.read(later).envelope.supersedes or "")
        return self.status(newest) == "live"

    def read(self, entry: Entry) -> Stored:
        """The whole of an event. Reading in log order costs one decompression for each batch."""
        return self.event_at(entry.position)

    def event_at(self, position: int) -> Stored:
        batch, event_id = self.batch_at(position), self.id_at(position)
        index = position - batch.first
        early = self._opening(batch)[index : index + 1] if index < _EARLY else None
        envelope = _with_id(early[0], event_id) if early else None
        envelope = envelope or _with_id(self.lines.line(batch, index), event_id)
        if envelope is None:
            raise VerificationError(f"event {position} is damaged: it does not hash to its id")
        return Stored(position, event_id, envelope, codec.decode_data([envelope])[0])

    def events(
        self, run: RunEvent | None, kinds: Sequence[str], *, newest: bool
    ) -> Iterator[Stored]:
        """The events of a run, or of all, that are of one of `kinds`, or of any."""
        self._sync()
        starts = self.store.batch_starts(run.position if run else None, kinds or list(KINDS))
        for start in reversed(starts) if newest else starts:
            batch = self.batch_at(start)
            envelopes = codec.decode_envelopes(segments.decompress(batch.fetch(), batch.name))
            rows = list(enumerate(zip(hex_ids(batch.ids or b""), envelopes, strict=True), start))
            for position, (event_id, envelope) in reversed(rows) if newest else rows:
                if (not run or envelope.run == run.id) and (not kinds or envelope.kind in kinds):
                    yield Stored(position, event_id, envelope, codec.decode_data([envelope])[0])

    def id_at(self, position: int) -> str:
        batch = self.batch_at(position)
        offset = (position - batch.first) * 32
        return (batch.ids or b"")[offset : offset + 32].hex()

    def batch_at(self, position: int) -> Segment:
        for positions, batch in self._batches:
            if position in positions:
                return batch
        self._sync_up_to(position)
        batch = self.store.batch_at(position)
        positions = range(batch.first, batch.first + len(batch.ids or b"") // 32)
        self._batches.appendleft((positions, batch))
        return batch

    def _sync_up_to(self, position: int) -> None:
        """As `_sync`, where only one event is wanted."""


def _with_id(line: bytes, event_id: str) -> Envelope | None:
    """The event on a line, if it hashes to this id."""
    try:
        (envelope,) = codec.decode_envelopes(line)
    except ValueError:
        return None
    return envelope if sha256(codec.header_of(envelope)).hexdigest() == event_id else None


def mark_withdrawn(marks: dict[str, Status], ids: Sequence[str], erase: bool) -> None:
    for event_id in ids:
        marks[event_id] = "erased" if erase else marks.get(event_id, "retracted")


def checked_prefix(prefix: str) -> str:
    prefix = prefix.strip().lower()
    if not _LEAST_PREFIX <= len(prefix) <= 64 or prefix.strip("0123456789abcdef"):
        raise InputError(
            f"{prefix!r} is not an event id: give at least its first {_LEAST_PREFIX} hex digits, "
            "as `ledger log` shows them"
        )
    return prefix


def only_match(prefix: str, matches: dict[str, int]) -> int:
    """The position of the one event that a prefix names."""
    if not matches:
        raise InputError(f"no event has an id that begins with {prefix}")
    if len(matches) > 1:
        shown = ", ".join(event_id[: len(prefix) + 6] for event_id in list(matches)[:5])
        raise InputError(f"several events begin with {prefix} ({shown}). Give more digits.")
    return next(iter(matches.values()))

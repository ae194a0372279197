"""Appending to a log under the slot rules. Nothing is visible to others before the commit."""

import logging
from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import count, repeat
from typing import TYPE_CHECKING, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from ledger.errors import ConflictError, InputError, VerificationError
from ledger.log import batches, codec
from ledger.log.entry import NAMED, Entry, Event, RunEvent, slot_kind
from ledger.log.home import retired_signers
from ledger.log.keys import PublicKey, Signer
from ledger.log.known_slots import KnownSlots
from ledger.log.note import Checkpoint, Note
from ledger.log.publication import Published
from ledger.log.reader import Reader, mark_withdrawn
from ledger.log.run_names import without_run_names
from ledger.log.store.index import EVENTS_HELD
from ledger.log.store.queries import NO_RUN, Head, Store, slot_name
from ledger.log.well_formed import are_sound, broken
from ledger.log.writers import KINDS as CUSTODY
from ledger.log.writers import WORKING, key_change
from ledger.schemas.base import Data, escape
from ledger.schemas.calibration import Gate
from ledger.schemas.custody import KeyAdded, KeyChange, KeyRevoked, LedgerCreated
from ledger.schemas.events import Envelope
from ledger.schemas.evidence import Failure, Retraction, Verdict
from ledger.schemas.publication import Discard
from ledger.schemas.runs import Run, RunFinished

if TYPE_CHECKING:
    from ledger.log.secret_filter import SecretFilter

D = TypeVar("D", bound=Data)

_log = logging.getLogger(__name__)

# Past this many single look-ups in one run and kind, loading all of its slots is cheaper.
_SINGLE_LOOKUPS = 512
_KNOWN_INPUTS = 10_000
_NUMBERED = ("run.started", "run.finished")
_IN_BULK = ("conversion", "generation", "verdict")
_SPECIAL = frozenset({"run", "retraction", "discard", *CUSTODY})


class Transaction(Reader):
    """One commit in the making. Its reads see its own events.

    `added` counts new events. `withheld` lists those that were given again after they had been
    superseded, retracted or erased, and were not revived. `secrets` filters every event, and knows
    what it removed.
    """

    def __init__(self, store: Store, signer: Signer, secrets: "SecretFilter") -> None:
        super().__init__(store)
        self.secrets = secrets
        self.secrets.removed()  # by a transaction that was not committed
        self._voters: dict[str, set[str]] = {}
        self.signer = signer  # of the checkpoint; set it to the new key when rotating
        self.withheld: list[Entry] = []
        self.erased: list[Entry] = []
        head = store.head()
        self._start = head.size
        self.batches = batches.BatchWriter(store, head)
        self._in_log: set[Entry] = set()
        self._before_first: dict[str, Callable[[], object]] = {}
        self.reload()

    def reload(self) -> None:
        """Forget what is known of slots and writers, after batches were added as they are."""
        self._writers = self.writers()
        self._slots: dict[tuple[int, str], KnownSlots] = {}
        self._loaded = self.size
        for cached in ("runs", "discarded", "_withdrawn"):
            vars(self).pop(cached, None)

    @property
    def size(self) -> int:
        return self.batches.size

    @property
    def added(self) -> int:
        return self.batches.size - self._start

    def append(
        self,
        data: Data,
        *,
        run: RunEvent | None = None,
        inputs: tuple[Entry, ...] = (),
        key: str | None = None,
        supersede: bool = False,
        replaces: Entry | None = None,
    ) -> Entry:
        """Add an event without its secrets, unless the log has it, and return it.

        `key` is needed only where it does not follow from data and first input: for selections,
        annotations and citations. A failure in the slot is superseded. Other content is a
        ConflictError unless `supersede` is set, or `replaces` is still the slot's last event;
        only the latter can fill a slot again with content that it has held before.
        """
        kind = data.kind
        if isinstance(data, RunFinished) and data.notes:
            data = without_run_names(data, self.every_run_name())
        if (clean := self.secrets(data)) is not data:
            data = self._with_judge_of(data, clean, run)
            key = None if isinstance(data, (Verdict, Failure)) else key
            if isinstance(data, Run) and data.instruments:
                inputs = tuple(map(self.find, data.input_ids()))
        if key is None:
            key = data.slot_key(inputs[0].key if inputs else "")
            if key is None:
                key = str(len(self.slots(run, kind)) + 1) if kind in _NUMBERED else ""
        if not key.isascii():
            key = _storable(key)
        slot = slot_kind(kind, data) if kind == "failure" else kind
        if reason := broken(data, slot, key, run, inputs):
            raise InputError(f"this {kind} ({key[:80]!r}) cannot be recorded: {reason}")
        raw = codec.encode_data(data)
        ids = (inputs[0].id,) if len(inputs) == 1 else tuple([entry.id for entry in inputs])
        run_id = None if run is None else run.id
        event_id, line = codec.seal(raw, ids, key, kind, run_id)

        name = key if run is not None else slot_name(kind, key, event_id, False)
        slots = self._slots_of(run, slot)
        last = slots.last.get(name) if slots.complete else self._look_up(slots, run, slot, name)
        if run is None and isinstance(data, (Run, Gate)):
            if last is None:
                _check_name(kind, key)
            take = self.read(last).data.take if last else data.take
            take = (take or 1) + 1 if last is None and event_id in self.discarded else take
            if take != data.take:
                return self.append(replace(data, take=take), inputs=inputs)
        if last is not None:
            if replaces is None or replaces.id != last.id:
                if known := self._held_before(last, event_id, raw, ids, kind):
                    return known
                if run is None or not (supersede or last.kind == "failure"):
                    raise ConflictError(_taken(kind, key, run, last))
            event_id, line = codec.seal(raw, ids, key, kind, run_id, last.id)

        for named in (run, *inputs):
            if named not in self._in_log and named is not None:
                self._admit(named)
        if self._before_first and run_id in self._before_first:
            self._before_first.pop(run_id)()
        entry = Entry(self.batches.size, event_id, kind, key, run, "live", last)
        if kind in _SPECIAL:
            entry = self._take_note(entry, data, inputs)
        slots.last[name] = entry
        self._in_log.add(entry)
        self.batches.add(entry, slot, line)
        self._bound(slots)
        return entry

    def append_new(self, data: Sequence[Data], run: RunEvent, subjects: Sequence[Entry]) -> bool:
        """As `append` of each on its subject, in half the time. They are of one kind.

        It adds all, or else none: unless each is the first in its slot and is stored as it is.
        """
        kind, size = data[0].kind, self.size
        if run.id in self._before_first or kind not in _IN_BULK:
            return False
        keys = [
            each.slot_key(subject.key) or "" for each, subject in zip(data, subjects, strict=True)
        ]
        slots = self._slots_of(run, kind)
        raws = (
            len(set(keys)) == len(keys)
            and slots.last.keys().isdisjoint(keys)
            and (slots.complete or not any(self._look_up(slots, run, kind, key) for key in keys))
            and are_sound(data, keys, run, subjects)
            and self.secrets.passes(data)
            and codec.encode_small(data)
        )
        if not raws:
            return False
        for named in {run, *subjects} - self._in_log:
            self._admit(named)
        ids, lines = codec.seal_all(raws, [subject.id for subject in subjects], keys, kind, run.id)
        entries = map(Entry, count(size), ids, repeat(kind), keys, repeat(run))
        slots.last.update(zip(keys, entries, strict=True))
        self.batches.add_new(run, kind, keys, ids, lines)
        self._bound(slots)
        return True

    def filtered(self, data: D, run: RunEvent | None = None) -> D:
        """`data` as `append` would store it."""
        return self._with_judge_of(data, self.secrets(data), run)

    def _with_judge_of(self, given: D, clean: D, run: RunEvent | None) -> D:
        """A judge keeps the name that it has voted under in this run, or it would count twice."""
        field = "judge" if isinstance(given, Verdict) else "part"
        name = getattr(given, field, None)
        if run is None or name is None or name == getattr(clean, field):
            return clean
        if run.id not in self._voters:
            self._voters[run.id] = {key.rpartition(":")[2] for key in self.slots(run, "verdict")}
        return replace(clean, **{field: name}) if escape(name) in self._voters[run.id] else clean

    def append_header(
        self,
        like: Envelope,
        run: RunEvent | None,
        inputs: tuple[Entry, ...],
        replaces: Entry | None,
    ) -> Entry:
        """Copy an erased event into a new run. A retraction that erases the copy must follow."""
        header = codec.header_of(
            replace(
                like,
                run=run and run.id,
                inputs=tuple(entry.id for entry in inputs),
                supersedes=replaces.id if replaces else UNSET,
            )
        )
        event_id = sha256(header).hexdigest()
        entry = Entry(self.size, event_id, like.kind, like.key, run, replaces=replaces)
        self._slots_of(run, like.kind).last[like.key] = entry
        self._in_log.add(entry)
        self.batches.add(entry, like.kind, header + b"\n")
        return entry

    def open_run(self, plan: Run) -> RunEvent:
        """Append a run, or return the one of that name if its plan is the same."""
        return self.runs[self.append(plan, inputs=tuple(map(self.find, plan.input_ids()))).key]

    def before_first_event(self, run: Entry, action: Callable[[], object]) -> None:
        """Call `action` just before the run's next new event; not at all if none comes."""
        self._before_first[run.id] = action

    def admit_key(self, key: PublicKey) -> Entry:
        return self._change_writers(KeyAdded, key)

    def revoke_key(self, key: PublicKey) -> Entry:
        return self._change_writers(KeyRevoked, key)

    def _change_writers(self, kind: type[KeyChange], key: PublicKey) -> Entry:
        published = Published.read(self)
        entry = self.append(key_change(kind, key, self.checkpoint(), self.signer))
        published.follow_writers(self.signer, retired_signers(published.writers().admitted))
        self.publish(published)
        return entry

    def publish(self, published: Published) -> None:
        """Record what the published log has grown by."""
        if published.has_grown:
            self.append(published.growth())

    def checkpoint(self) -> Checkpoint:
        """The head of the working log as it stands, this transaction's events included."""
        return Checkpoint(self._writers.origin + WORKING, self.size, self.batches.flush().root())

    def slot(self, run: RunEvent | None, kind: str, key: str) -> Entry | None:
        slots = self._slots_of(run, kind)
        return slots.last.get(key) if slots.complete else self._look_up(slots, run, kind, key)

    def slots(self, run: RunEvent | None, kind: str) -> dict[str, Entry]:
        """As in a reader, but kept current by later appends. Do not change it."""
        slots = self._slots_of(run, kind)
        slots.lent = True
        if not slots.complete:
            self._complete(slots, run, kind)
        return slots.last

    def check_signer(self) -> None:
        key = self.signer.public
        if self._writers.origins and key not in self._writers.admitted:
            why = "was revoked in" if key in self._writers.revoked else "is not a writer of"
            raise InputError(
                f"your key {why} this ledger. Use a writer's key (LEDGER_KEY), ask a writer to "
                f"run `ledger key add {key.vkey}`, or continue on your own with `ledger clone`."
            )

    def seal(self) -> Head:
        """Write what is still held, and the signed checkpoint."""
        self.check_signer()
        tree = self.batches.flush()
        batches.erase(self.store, self.erased)
        note = Note.sign(self.checkpoint().text(), self.signer)
        head = Head(tree.size, note.encode(), tree.pack())
        self.store.add_head(head)
        for warning in self.secrets.warnings():
            _log.warning("%s", warning)
        return head

    def id_at(self, position: int) -> str:
        return self.batches.unwritten_id(position) or super().id_at(position)

    def _sync(self) -> None:
        self.batches.flush()

    def _sync_up_to(self, position: int) -> None:
        if position >= self.batches.stored:
            self._sync()

    def _slots_of(self, run: RunEvent | None, kind: str) -> KnownSlots:
        position = NO_RUN if run is None else run.position
        slots = self._slots.get((position, kind))
        if slots is None:
            slots = self._slots[position, kind] = KnownSlots(complete=position >= self._loaded)
            if run is None and kind == "run":
                slots.last, slots.complete, slots.lent = dict(self.runs), True, True
        return slots

    def _look_up(
        self, slots: KnownSlots, run: RunEvent | None, kind: str, name: str
    ) -> Entry | None:
        if name not in slots.last and slots.may_be_filed(name):
            slots.lookups += 1
            if slots.lookups == _SINGLE_LOOKUPS and self._filed_in(run, kind) <= EVENTS_HELD:
                self._complete(slots, run, kind)
            elif found := super().slot(run, kind, name):
                self._bound(slots)
                slots.last[name] = found
                self._in_log.add(found)
        return slots.last.get(name)

    def _filed_in(self, run: RunEvent | None, kind: str) -> int:
        spans = self.store.spans(NO_RUN if run is None else run.position)
        return sum(tally.events for _, tally in spans if tally.kind == kind)

    def _complete(self, slots: KnownSlots, run: RunEvent | None, kind: str) -> None:
        slots.last = self._load_slots(run, kind) | slots.last
        slots.complete = True

    def _bound(self, slots: KnownSlots) -> None:
        """Let go of what can be looked up again."""
        if len(self._in_log) > _KNOWN_INPUTS:
            self._in_log.clear()
        if len(slots.last) > EVENTS_HELD and not slots.lent:
            self._sync()
            slots.let_go()

    def _held_before(
        self, last: Entry, event_id: str, raw: bytes, inputs: tuple[str, ...], kind: str
    ) -> Entry | None:
        """The slot's event with this content, now or earlier. `event_id` is its id as a first."""
        entry = last
        while entry.id != event_id:
            event = self.read(entry)
            held = event.envelope
            digest = held.data_sha256 or sha256(held.data).hexdigest()
            if (held.kind, held.inputs, digest) == (kind, inputs, sha256(raw).hexdigest()):
                break
            # An earlier version may have stored it with its secrets.
            if event.data and (held.kind, held.inputs) == (kind, inputs):
                clean = self._with_judge_of(event.data, self.secrets.quietly(event.data), entry.run)
                if clean is not event.data and codec.encode_data(clean) == raw:
                    break
            if held.supersedes is UNSET:
                return None
            entry = self.find(held.supersedes)
            entry.status = "superseded" if entry.live else entry.status
        if not entry.live:
            self.withheld.append(entry)
        return entry

    def _admit(self, entry: Entry) -> None:
        slots = self._slots.get((entry.run.position, entry.kind)) if entry.run else None
        is_known = slots is not None and slots.last.get(entry.key) is entry
        if not is_known and (entry.position >= self.size or self.id_at(entry.position) != entry.id):
            raise InputError(f"{entry.kind} {entry.id[:12]} is not an event of this ledger")
        self._in_log.add(entry)

    def _take_note(self, entry: Entry, data: Data, inputs: tuple[Entry, ...]) -> Entry:
        """Keep the transaction's own view current for kinds that change more than a slot."""
        if isinstance(data, Run):
            run = Event(entry.position, entry.id, entry.kind, entry.key, data=data.as_planned())
            self.runs[data.name] = entry = run
        elif isinstance(data, Discard):
            for draft in inputs:
                self.discarded.add(draft.id)
                self.batches.unindexed.free(draft)
                self.slots(None, draft.kind).pop(draft.key)
                if draft.kind == "run":
                    del self.runs[draft.key]
        elif isinstance(data, Retraction):
            mark_withdrawn(self._withdrawn, [target.id for target in inputs], data.erase)
            self._slots_of(None, "run")
            for slots in self._slots.values():
                for known in slots.last.values():
                    known.status = self._withdrawn.get(known.id, known.status)
            if data.erase:
                self.erased += inputs
        elif isinstance(data, (LedgerCreated, KeyChange)):
            try:
                self._writers.apply(data, entry.position, self.batches.flush().root())
            except VerificationError as error:
                raise InputError(f"cannot record {error}") from None
        return entry


def _storable(key: str) -> str:
    try:
        key.encode()
    except UnicodeEncodeError:
        raise InputError(f"the name or id {key[:80]!r} is not valid Unicode") from None
    return key


def _check_name(kind: str, name: str) -> None:
    """Users go by a name, so it is refused rather than changed."""
    from ledger.log.secret_filter import public_name

    if (shown := public_name(name)) != name:
        raise InputError(
            f"the name of the {kind} {shown!r} holds a credential or a home path, and names are "
            "published. Choose another."
        )


def _taken(kind: str, key: str, run: RunEvent | None, last: Entry) -> str:
    if run is None and kind in NAMED:
        return f"a different {kind} named {key!r} exists already. Choose another name."
    where = f" of run {run.key!r}" if run else ""
    return f"{kind} {key!r}{where} is already recorded with other content (event {last.id[:12]})"

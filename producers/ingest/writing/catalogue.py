"""The questions of a run, read from the store only as far as an import asks for them."""

from collections.abc import Iterator

from ledger.log.entry import Entry, RunEvent
from ledger.log.transaction import Transaction
from ledger.producers.ingest.held import Held
from ledger.schemas.evidence import Selection

QUESTIONS_HELD = 20_000


class Catalogue:
    def __init__(self, tx: Transaction, run: RunEvent) -> None:
        self._tx, self.run = tx, run
        self.kind = "conversion" if run.data.type == "conversion" else "selection"
        self._source = tx.find(run.data.on) if self.kind == "conversion" and run.data.on else run
        self._held: dict[str, Held] = {}

    def get(self, key: str) -> Held | None:
        """The last event in a question's slot, live or not."""
        entry = self._tx.slot(self.run, self.kind, key)
        if entry is None or entry.kind == "failure":
            return None
        held = self._held.get(key)
        if held is None or held.entry.id != entry.id:
            if len(self._held) >= QUESTIONS_HELD:
                self._held.clear()
            held = self._held[key] = self._load(entry)
        return held

    def __iter__(self) -> Iterator[Held]:
        """Every live question, in log order."""
        slots = self._tx.slots(self.run, self.kind)
        for key in sorted(slots, key=lambda key: slots[key].position):
            if ":" not in key and slots[key].live and (held := self.get(key)):
                yield held

    def _load(self, entry: Entry) -> Held:
        event, conversion = self._tx.read(entry), None
        if self.kind == "conversion":
            selection = self._tx.slot(self._source, "selection", entry.key)
            assert selection is not None
            event, conversion = self._tx.read(selection), event.data
        item_entry = self._tx.item(event.envelope.inputs[0], near=event.position - 1)
        assert item_entry is not None
        item = self._tx.read(item_entry)
        item_entry.key = item.envelope.key
        given = event.data or Selection()
        extra = given.extra or {}
        return Held(entry, item_entry, item.data, extra, conversion, given.cluster, given.amends)

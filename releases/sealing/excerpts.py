"""The events behind some commitments, taken out of a log."""

from collections.abc import Iterator, Sequence
from typing import Any

from ledger.log.relations import Relations
from ledger.log.relations.derivation import named_by
from ledger.schemas.sealing import OpenedQuestion


def committed(log: Relations, questions: Sequence[OpenedQuestion]) -> str:
    """A query for the positions of those of their events that the log has."""
    ids = {event for question in questions for slot in question.slots for event in slot.events}
    log.load(name := log.new_name(), "id BLOB", ((bytes.fromhex(each),) for each in ids))
    return f"SELECT position FROM events SEMI JOIN {name} USING (id)"


def lines_behind(log: Relations, questions: Sequence[OpenedQuestion]) -> Iterator[bytes]:
    """In log order, the committed events and all that those name."""
    log.create(name := log.new_name(), committed(log, questions))
    named = named_by(f"position IN (FROM {name})")
    more = f"SELECT DISTINCT position FROM ({named}) ANTI JOIN {name} USING (position)"
    while log.value(f"INSERT INTO {name} {more} WHERE position IS NOT NULL"):
        pass
    return log.map_lines(_lines, f"FROM {name}")


def _lines(_: Any, lines: bytes) -> bytes:
    return lines

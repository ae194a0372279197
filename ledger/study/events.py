"""Single events, as `log` and `show` give them."""

from collections.abc import Iterator, Sequence
from heapq import merge
from typing import Any

import msgspec

from ledger.log import codec
from ledger.log.reader import Reader, Stored
from ledger.schemas.base import Data
from ledger.schemas.sealing import Sealing

_GIST_FIELDS = (
    *("verdict", "response_text", "question", "open_question", "error_type", "error", "reason"),
    *("reducer", "origin", "type", "metric", "time", "name"),
)
_GIST_LENGTH = 60


def of_run(
    reader: Reader, name: str | None, kinds: Sequence[str], *, newest: bool
) -> Iterator[Stored]:
    """The events of the log, or of a run and the questions that it brought."""
    run = reader.run(name) if name else None
    brought = run.data.on if run and run.data.own_questions else None
    runs = [run, reader.find(brought)] if brought else [run]
    streams = [reader.events(each, kinds, newest=newest) for each in runs]
    return merge(*streams, key=lambda event: event.position, reverse=newest)


def described(event: Stored) -> dict[str, Any]:
    """The event's own JSON, after its id and position. A ledger's secret shows as its header."""
    envelope = event.envelope
    if envelope.kind == Sealing.kind:
        envelope = codec.decode_envelopes(codec.header_of(envelope))[0]
    return {
        "id": event.id,
        "position": event.position,
        **msgspec.json.decode(msgspec.json.encode(envelope)),
    }


def show(reader: Reader, prefix: str) -> dict[str, Any]:
    """One event, and whether it is live."""
    entry = reader.find(prefix)
    return described(reader.read(entry)) | {"status": reader.status(entry)}


def gist(data: Data | None) -> str:
    """A few words of an event's data."""
    if data is None:
        return "(erased)"
    text = next((value for name in _GIST_FIELDS if (value := getattr(data, name, None))), "")
    words = " ".join(text[: 4 * _GIST_LENGTH].split())
    return words if len(words) <= _GIST_LENGTH else words[: _GIST_LENGTH - 1] + "…"

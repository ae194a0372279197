"""Events as lines of canonical JSON, and their ids.

An id is the SHA-256 of the header: the event with `data` replaced by `data_sha256`. An erased
event's line is that header.
"""

from binascii import hexlify
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import takewhile
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from ledger.errors import InputError, NewerFormatError, VerificationError
from ledger.log import canonical
from ledger.schemas.base import Data
from ledger.schemas.events import EVENT_VERSION, KINDS, NO_DATA, Envelope

MAX_EVENT_BYTES = 64 * 2**20
_SMALL_BYTES = 2**16
_HEADER = b'{"data_sha256":"%b"%b'  # of the data's digest, and the rest of its line

_plain = msgspec.json.Encoder()
_encode = _plain.encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode_lines
_data_of = attrgetter("data")
_version_and_digest = attrgetter("v", "data_sha256")
_envelopes = msgspec.json.Decoder(Envelope)
_UNREADABLE = (msgspec.DecodeError, ValueError, OverflowError, RecursionError)

Decode = Callable[[Any], Any]


class _Kinds(dict[str, tuple[Decode, Callable[[Data], bool]]]):
    """For each kind, its decoder, and the test of whether msgspec's own output is canonical."""

    def __missing__(self, kind: str) -> tuple[Decode, Callable[[Data], bool]]:
        if kind not in KINDS:
            raise NewerFormatError(f"it is of the unknown kind {kind!r}")
        loose = KINDS[kind].loose
        # attrgetter gives a tuple only for two names or more.
        fields = attrgetter("kind", "kind", *loose or ())
        unset = None if loose is None else (kind, kind, *[None] * len(loose))

        def is_plain(data: Data) -> bool:
            values = fields(data)
            return values == unset or (unset is not None and canonical.are_plain(values))

        self[kind] = msgspec.json.Decoder(KINDS[kind]).decode, is_plain
        return self[kind]


_kinds = _Kinds()


def encode_data(data: Data) -> bytes:
    """The canonical bytes of an event's data. What could not be read back is refused."""
    decode, is_plain = _kinds[data.kind]
    raw = None
    if is_plain(data):
        try:
            raw = canonical.encode_plain(data)
            decode(raw)
        except (*_UNREADABLE, TypeError):
            raw = None
    if raw is None:
        try:
            raw = canonical.encode(canonical.normalise(msgspec.to_builtins(data, str_keys=True)))
            decode(raw)
        except (*_UNREADABLE, TypeError) as error:
            raise InputError(f"this {data.kind} cannot be stored: {error}") from None
    if len(raw) > MAX_EVENT_BYTES:
        raise InputError(
            f"this {data.kind} takes {len(raw):,} bytes; an event holds {MAX_EVENT_BYTES:,} at most"
        )
    return raw


def encode_small(data: Sequence[Data]) -> list[bytes] | None:
    """As `encode_data` of each, if all are of one kind, small, and need no care."""
    if not _are_plain(data):
        return None
    try:
        msgspec.convert(data, _flat(data[0].kind), from_attributes=True)
        raws = list(takewhile(_is_small, map(canonical.encode_plain, data)))
    except (*_UNREADABLE, TypeError):
        return None
    return raws if len(raws) == len(data) else None


@cache
def _flat(kind: str) -> Any:
    """A conversion to this checks each field of a kind, and copies no text. It has no messages."""
    nested: list[Any] = [("messages", None, None)] * ("messages" in KINDS[kind].__struct_fields__)
    return list[msgspec.defstruct("Flat", nested, bases=(KINDS[kind],))]  # type: ignore[misc]


def _is_small(raw: bytes) -> bool:
    return len(raw) <= _SMALL_BYTES


def seal(
    raw: bytes,
    inputs: tuple[str, ...],
    key: str,
    kind: str,
    run: str | None,
    supersedes: str | None = None,
) -> tuple[str, bytes]:
    """An event's id and its line, newline included."""
    header = _encode(
        Envelope(
            data_sha256=sha256(raw).hexdigest(),
            inputs=inputs,
            key=key,
            kind=kind,
            run=run,
            supersedes=supersedes or UNSET,
            v=EVENT_VERSION,
        )
    )
    # The header opens with {"data_sha256":"<64 digits>", which is 81 bytes.
    return sha256(header).hexdigest(), b'{"data":%b%b\n' % (raw, header[81:])


def seal_all(
    raws: Sequence[bytes], subjects: Iterable[str], keys: Iterable[str], kind: str, run: str
) -> tuple[list[str], list[bytes]]:
    """As `seal` of each, for the first events of their slots, each on one input."""
    rest = _encode(Envelope(inputs=("%b",), key="%b", kind=kind, run=run, v=EVENT_VERSION))
    pairs = zip(map(str.encode, subjects), map(_encode, keys), strict=True)
    ends = list(map((b"," + rest[1:].replace(b'"key":"%b"', b'"key":%b')).__mod__, pairs))
    both = list(zip(raws, ends, strict=True))
    return (
        [sha256(_HEADER % (hexlify(sha256(raw).digest()), end)).hexdigest() for raw, end in both],
        list(map(b'{"data":%b%b\n'.__mod__, both)),
    )


def header_of(envelope: Envelope) -> bytes:
    """The header of an event: what its id is the digest of, and all that erasure leaves."""
    if envelope.data is NO_DATA:
        return _encode(envelope)
    digest = sha256(envelope.data).hexdigest()
    return _encode(msgspec.structs.replace(envelope, data=NO_DATA, data_sha256=digest))


def decode_envelopes(lines: bytes) -> list[Envelope]:
    """The envelopes of lines that were checked when they were stored."""
    try:
        return _envelopes.decode_lines(lines)
    except msgspec.ValidationError as error:
        raise NewerFormatError(f"an event needs a newer evalledger: {error}") from None


def decode_data(envelopes: Sequence[Envelope]) -> list[Any]:
    """The data of events that were checked when they were stored; None for erased ones."""
    try:
        return [
            None if event.data is NO_DATA else _kinds[event.kind][0](event.data)
            for event in envelopes
        ]
    except (msgspec.ValidationError, NewerFormatError) as error:
        raise NewerFormatError(f"an event needs a newer evalledger: {error}") from None


def decode_events(lines: bytes) -> tuple[list[Envelope], list[Any]]:
    """Both of the above. Lines that are all of one kind, as in most batches, take one pass."""
    if events := _of_one_kind(lines):
        return events, list(map(_data_of, events))
    envelopes = decode_envelopes(lines)
    return envelopes, decode_data(envelopes)


def _of_one_kind(lines: bytes) -> list[Any]:
    """The events with their data decoded; none, unless they are all of one kind."""
    ends = lines[: lines.find(b"\n") + 1] + lines[lines.rfind(b"\n", 0, -1) + 1 :]
    kind, *others = {event.kind for event in decode_envelopes(ends)} or [None]
    with suppress(msgspec.ValidationError):
        return list(_events_of(kind)(lines)) if kind in KINDS and not others else []
    return []


@cache
def _events_of(kind: str) -> Decode:
    fields: list[Any] = [("data", KINDS[kind] | None, None), ("kind", Literal[kind])]
    typed = msgspec.defstruct("Event", fields, bases=(Envelope,), kw_only=True)
    return msgspec.json.Decoder(typed).decode_lines


class Checked(msgspec.Struct):
    """Lines that hold canonical events.

    `newer` says why one of them is beyond this version; `envelopes` and `data` stop before it.
    """

    raw_ids: list[bytes]
    envelopes: list[Envelope]
    data: list[Any]
    newer: str | None = None

    @property
    def ids(self) -> list[str]:
        return [raw.hex() for raw in self.raw_ids]


def check_lines(lines: bytes, first: int) -> Checked:
    """Read lines that nobody vouches for. `first` is the position of the first, for messages."""
    with suppress(*_UNREADABLE, NewerFormatError):
        events = _of_one_kind(lines)
        data = list(map(_data_of, events))
        whole = _have_data(events) and all(data)
        if whole and _are_plain(data) and _encode_sorted(events) == lines:
            return Checked(_ids_of(lines), events, data)
    with suppress(*_UNREADABLE, NewerFormatError):
        envelopes = _envelopes.decode_lines(lines)
        if _plain.encode_lines(envelopes) == lines:
            if _have_data(envelopes):
                return Checked(_ids_of(lines), envelopes, _checked_by_kind(envelopes))
            ids = [sha256(header_of(envelope)).digest() for envelope in envelopes]
            return Checked(ids, envelopes, list(map(_checked_data, envelopes)))
    return _check_one_by_one(lines, first)


def _have_data(envelopes: Sequence[Envelope]) -> bool:
    """Whether there are events, all of this version, and none says that it was erased."""
    return set(map(_version_and_digest, envelopes)) == {(EVENT_VERSION, UNSET)}


def _are_plain(data: Sequence[Data]) -> bool:
    """Whether msgspec would write all of these, which are of one kind, as RFC 8785 does."""
    return all(map(_kinds[data[0].kind][1], data))


def _checked_by_kind(envelopes: Sequence[Envelope]) -> list[Any]:
    """As `_checked_data` of each, with one encoding for all that are of a kind."""
    by_kind = defaultdict(list)
    for envelope in envelopes:
        by_kind[envelope.kind].append(envelope)
    checked = {}
    for kind, own in by_kind.items():
        raws = list(map(_data_of, own))
        data = list(map(_kinds[kind][0], raws))
        same = _are_plain(data) and canonical.encode_plain(data) == _encode(raws)
        checked[kind] = iter(data if same else map(_checked_data, own))
    return [next(checked[envelope.kind]) for envelope in envelopes]


def _ids_of(lines: bytes) -> list[bytes]:
    """Of canonical lines that have their data. The last bare `"inputs"` is the envelope's."""
    return [
        sha256(_HEADER % (hexlify(sha256(line[8:end]).digest()), line[end:-1])).digest()
        for line in BytesIO(lines)
        for end in [line.rfind(b',"inputs":[')]
    ]


def _checked_data(envelope: Envelope) -> Any:
    if envelope.v != EVENT_VERSION:
        raise NewerFormatError(f"it has version {envelope.v}")
    decode, is_plain = _kinds[envelope.kind]
    raw, digest = envelope.data, envelope.data_sha256
    if raw is NO_DATA:
        if digest is UNSET or len(digest) != 64 or digest.strip("0123456789abcdef"):
            raise ValueError("it has neither data nor the digest of erased data")
        return None
    if digest is not UNSET:
        raise ValueError("it has both data and data_sha256")
    data, stored = decode(raw), bytes(raw)
    if not (is_plain(data) and canonical.encode_plain(data) == stored) and not _is_canonical(
        stored
    ):
        raise ValueError("it is not canonical JSON")
    return data


def _is_canonical(raw: bytes) -> bool:
    return canonical.encode(canonical.normalise(msgspec.json.decode(raw))) == raw


def _check_one_by_one(lines: bytes, first: int) -> Checked:
    """The slow way, which can say where and why."""
    result = Checked([], [], [])
    *whole, rest = lines.split(b"\n")
    if rest:
        raise VerificationError(f"event {first + len(whole)} is cut off: it has no newline")
    for position, line in enumerate(whole, first):
        try:
            result.raw_ids.append(_id_of_any_version(line))
            envelope = _envelopes.decode(line)
            data = _checked_data(envelope)
        except (*_UNREADABLE, NewerFormatError) as error:
            if not isinstance(error, NewerFormatError) and "unknown field" not in str(error):
                raise VerificationError(f"event {position} is malformed: {error}") from None
            result.newer = result.newer or f"event {position}: {error}"
        if result.newer is None:
            result.envelopes.append(envelope)
            result.data.append(data)
    return result


def _id_of_any_version(line: bytes) -> bytes:
    if not _is_canonical(line):
        raise ValueError("it is not canonical JSON")
    event = msgspec.json.decode(line)
    if not isinstance(event, dict):
        raise ValueError("it is not a JSON object")
    if "data" in event:
        event["data_sha256"] = sha256(canonical.encode(event.pop("data"))).hexdigest()
    if isinstance(version := event.get("v"), int) and version < EVENT_VERSION:
        raise ValueError(f"there is no version {version}")
    return sha256(canonical.encode(event)).digest()

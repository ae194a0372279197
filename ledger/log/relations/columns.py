"""The streaming pass: segments in, checked and hashed events out, as typed Arrow tables.

The texts of generations and verdicts are most of a log, and are left out. `Relations.scan` reads
them from the segments when they are wanted.
"""

import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from itertools import accumulate, compress, count
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec import UNSET

from ledger.errors import VerificationError
from ledger.log import canonical, codec, merkle, segments
from ledger.log.entry import slot_kind
from ledger.log.well_formed import SUBJECTS, KeyParts, broken_fields, split_key
from ledger.schemas.events import Envelope
from ledger.schemas.evidence import Generation, Item, Selection, Verdict
from ledger.schemas.messages import Message
from ledger.schemas.wording import digests_of

_TEXT, _COUNT, _FLAG, _REAL = pa.string(), pa.int64(), pa.bool_(), pa.float64()
_TEXTS = pa.list_(_TEXT)
DIGESTS = pa.struct({"wording": _COUNT, "stem": _COUNT})  # see `digests_of`


class Column(NamedTuple):
    """`read` takes an event's data. Without it, the column is the field of the same name."""

    type: Any
    read: Callable[[Any], object] | None = None


def _all(type: Any, *names: str) -> dict[str, Column]:
    return dict.fromkeys(names, Column(type))


def _number(item: Item) -> int | None:
    return item.question_id if isinstance(item.question_id, int) else None


def _extra(selection: Selection) -> bytes | None:
    return canonical.encode(selection.extra) if selection.extra else None


def _has_extra(data: Generation | Verdict) -> bool:
    return bool(data.extra)


def _seed(generation: Generation) -> str | None:
    return None if generation.seed is None else str(generation.seed)


def _turns(messages: list[Message]) -> int:
    return sum(message.role == "assistant" for message in messages)


def _tool_calls(messages: list[Message]) -> int:
    return sum(len(message.tool_calls or ()) for message in messages)


_CALLS = _all(_COUNT, "tokens_in", "tokens_out", "failed_tokens_in", "failed_tokens_out")
_TOKENS = _all(_COUNT, "prompt_tokens", "output_tokens", "reasoning_tokens")

# The kinds of which a log has millions. Each has a table, named in the plural, with `position`
# and these columns. An erased event has no row there. The data of other kinds is in `facts`.
# `generations` also has `segment`, the position at which an event's segment starts.
COLUMNS: dict[str, dict[str, Column]] = {
    "item": {
        "question_id": Column(_TEXT, lambda item: str(item.question_id)),
        "question_number": Column(_COUNT, _number),
        **_all(_TEXT, "question", "answer", "reference_answer", "category", "task", "language"),
        **_all(_TEXTS, "options", "accepted_answers"),
        "answer_text": Column(_TEXT, lambda item: item.option(item.answer)),
        "digests": Column(DIGESTS, lambda item: digests_of(item.question)),
    },
    "selection": {
        "extra": Column(_TEXT, _extra),
        "cluster": Column(_TEXT, Selection.cluster_label),
        "amends": Column(_FLAG),
    },
    "conversion": {
        **_all(_FLAG, "convertible", "amends"),
        **_all(_TEXT, "open_question", "reference_answer"),
        "digests": Column(DIGESTS, lambda conversion: digests_of(conversion.open_question)),
        **_CALLS,
    },
    "generation": {
        **_all(_TEXT, "finish_reason"),
        **_TOKENS,
        "seed": Column(_TEXT, _seed),
        "seed_is_text": Column(_FLAG, lambda generation: isinstance(generation.seed, str)),
        "has_extra": Column(_FLAG, _has_extra),
        "empty": Column(_FLAG, Generation.is_empty),
        "messages": Column(_COUNT, lambda g: len(g.messages) if g.messages else None),
        "turns": Column(_COUNT, lambda g: _turns(g.messages) if g.messages else None),
        "tool_calls": Column(_COUNT, lambda g: _tool_calls(g.messages) if g.messages else None),
        **_all(_REAL, "seconds", "cost"),
    },
    "verdict": {
        **_all(_TEXT, "verdict", "extracted", "rule", "reader"),
        "score": Column(_REAL),
        "has_extra": Column(_FLAG, _has_extra),
        "replied": Column(_FLAG, lambda verdict: verdict.reply is not None),
        **_CALLS,
    },
    "failure": {**_all(_TEXT, "error"), **_all(_COUNT, "calls", "tokens_in", "tokens_out")},
    "usage": {
        **_all(_TEXT, "finish_reason", "provider", "match_method", "reasoning_tokens_source"),
        **_TOKENS,
    },
    "annotation": {
        **_all(_TEXT, "error_type", "correct_answer", "annotator"),
        "adjudicates": Column(_FLAG),
    },
}


class Stored(NamedTuple):
    """A segment as a worker gets it. Only a store knows the `ids`.

    The lines that match a `cue`, in RE2's syntax, are listed in `cued`.
    """

    first: int
    name: str
    body: bytes
    ids: bytes | None
    cue: str | None = None


@dataclass
class Decoded:
    """Some segments in a row. `tables` has `unlinked`, `named`, `facts`, `cued` and each kind's.

    They stop before an event that is `broken`, or needs a `newer` evalledger; `subtrees` do not.
    """

    tables: dict[str, Any] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)
    subtrees: list[tuple[int, bytes]] = field(default_factory=list)
    runs: dict[str, int] = field(default_factory=dict)  # the positions of new runs, by id
    kinds: set[str] = field(default_factory=set)
    corrected: bool = False
    largest: int = 0
    newer: str | None = None
    broken: str | None = None


def decode(stored: Sequence[Stored], check: bool) -> Decoded:
    """With `check`, the events are a stranger's: they are hashed, and held to the rules."""
    result, ids = Decoded(), bytearray()
    envelopes: list[Envelope] = []
    datas: list[Any] = []
    leaves: list[bytes] = []
    cued: list[int] = []
    for segment in stored:
        lines = segments.decompress(segment.body, segment.name)
        read, raw_ids = _read(segment, lines, check)
        if segment.cue:
            cued += (segment.first + index for index in _matching(lines, segment.cue))
        result.counts.append(len(raw_ids) // 32)
        result.checksums.append(zlib.crc32(segment.body))
        leaves += merkle.leaves_of_raw(raw_ids if check else b"")
        if result.newer is None:
            result.newer = read.newer
            ids += raw_ids[: 32 * len(read.envelopes)]
            envelopes += read.envelopes
            datas += read.data
    first = stored[0].first
    result.subtrees = merkle.subtrees(first, leaves)
    heads = _heads(envelopes, datas)
    result.broken = _broken(stored, heads, datas) if check else None
    if result.broken is not None:
        result.newer = None
    elif envelopes:
        result.tables = _envelope_tables(first, bytes(ids), heads, datas)
        result.tables |= _data_tables(first, heads.kinds, datas)
        if (rows := result.tables.get("generations")) is not None:
            result.tables["generations"] = rows.append_column("segment", [_segments(stored, rows)])
        if cued:
            result.tables["cued"] = pa.table({"position": pa.array(cued, _COUNT)})
        for index, kind in enumerate(heads.kinds if "run" in heads.kinds else ()):
            if kind == "run":
                result.runs.setdefault(ids[32 * index : 32 * index + 32].hex(), first + index)
        unlinked = result.tables["unlinked"]
        for name in ("kind", "slot"):
            result.kinds.update(unlinked[name].chunk(0).dictionary.to_pylist())
        supersede = unlinked["supersedes"].null_count < len(envelopes)
        result.corrected = supersede or "retraction" in result.kinds or not all(datas)
        result.largest = max(map(_longest, result.tables.values()))
    return result


def _matching(lines: bytes, pattern: str) -> list[int]:
    import pyarrow.compute as pc

    ends = array("i", accumulate(map(len, BytesIO(lines)), initial=0))
    each = pa.Array.from_buffers(
        pa.binary(), len(ends) - 1, [None, *map(pa.py_buffer, (ends, lines))]
    )
    return list(pc.indices_nonzero(pc.match_substring_regex(each, pattern)).to_pylist())


def _read(segment: Stored, lines: bytes, check: bool) -> tuple[codec.Checked, bytes]:
    if not check:
        envelopes, datas = codec.decode_events(lines)
        if 32 * len(envelopes) != len(segment.ids or b""):
            raise VerificationError(f"{segment.name} does not hold the events it should")
        return codec.Checked([], envelopes, datas), segment.ids or b""
    try:
        read = codec.check_lines(lines, segment.first)
    except VerificationError as error:
        raise VerificationError(f"{segment.name}: {error}") from None
    ids = b"".join(read.raw_ids)
    if segment.ids not in (None, ids):
        raise VerificationError(f"{segment.name} holds other events than its ids say")
    return read, ids


class _Heads(NamedTuple):
    """What some envelopes say, column by column."""

    kinds: list[str]
    slots: list[str]
    keys: list[str]
    parts: list[KeyParts]
    runs: list[str | None]
    inputs: list[tuple[str, ...]]
    supersedes: list[str | None]


def _heads(envelopes: Sequence[Envelope], datas: Sequence[Any]) -> _Heads:
    slots = kinds = [event.kind for event in envelopes]
    if "failure" in kinds:
        slots = list(map(slot_kind, kinds, datas))
    keys = [event.key for event in envelopes]
    return _Heads(
        kinds,
        slots,
        keys,
        list(map(split_key, slots, keys)),
        [event.run for event in envelopes],
        [event.inputs for event in envelopes],
        [None if event.supersedes is UNSET else event.supersedes for event in envelopes],
    )


def _broken(stored: Sequence[Stored], heads: _Heads, datas: Sequence[Any]) -> str | None:
    kinds, slots, keys, parts, runs, inputs, _ = heads
    in_run = [run is not None for run in runs]
    reasons = list(map(broken_fields, kinds, slots, keys, parts, in_run, inputs, datas))
    for reason in filter(None, reasons):
        position = stored[0].first + (at := reasons.index(reason))
        segment = [each for each in stored if each.first <= position][-1]
        return breaks_rule(segment.name, position, kinds[at], keys[at], reason)
    return None


def breaks_rule(segment: str, position: int, kind: str, key: str, reason: str) -> str:
    return f"{segment}: event {position} ({kind} {key[:80]!r}) breaks a rule: {reason}"


def _envelope_tables(first: int, ids: bytes, heads: _Heads, datas: Sequence[Any]) -> dict[str, Any]:
    kinds, slots, keys, parts, runs, inputs, supersedes = heads
    size = len(kinds)
    subjects = [
        own[0] if slot in SUBJECTS else None for own, slot in zip(inputs, slots, strict=True)
    ]
    named = []
    if sum(map(len, inputs)) > size - subjects.count(None):
        named = [
            (position, place, input_id)
            for position, (own, subject) in enumerate(zip(inputs, subjects, strict=True), first)
            for place, input_id in enumerate(own)
            if place or subject is None
        ]
    coded = _repeating(kinds)
    unlinked = {
        "position": pa.array(range(first, first + size), _COUNT),
        "id": _fixed(ids),
        "kind": coded,
        "slot": coded if slots is kinds else _repeating(slots),
        "key": _texts(keys),
        "subject_key": _texts([subject for subject, _ in parts]),
        "part": _repeating([part for _, part in parts]),
        "run": _repeating(runs),
        "subject": _raw_ids(subjects),
        "supersedes": _raw_ids(supersedes),
        "has_data": pa.array([data is not None for data in datas], _FLAG),
    }
    tables = {"unlinked": pa.table(unlinked)}
    if named:
        events, places, others = zip(*named, strict=True)
        tables["named"] = pa.table({"event": events, "place": places, "id": _raw_ids(others)})
    return tables


def _data_tables(first: int, kinds: Sequence[str], datas: Sequence[Any]) -> dict[str, Any]:
    tables, have_data = {}, [data is not None for data in datas]
    table_of = {
        kind: kind if kind in COLUMNS else "fact" for kind in set(compress(kinds, have_data))
    }
    for kind in dict.fromkeys(table_of.values()):
        wanted = have_data
        if len(table_of) > 1:
            wanted = [has and table_of[k] == kind for has, k in zip(have_data, kinds, strict=True)]
        own = list(compress(datas, wanted))
        arrays = {"position": pa.array(list(compress(count(first), wanted)), _COUNT)}
        if kind == "fact":
            arrays["data"] = pa.array(list(map(msgspec.json.encode, own)), pa.binary())
        for name, column in COLUMNS.get(kind, {}).items():
            arrays[name] = _array(list(map(column.read or attrgetter(name), own)), column.type)
        tables[f"{kind}s"] = pa.table(arrays)
    return tables


def _segments(stored: Sequence[Stored], rows: Any) -> Any:
    if len(firsts := [segment.first for segment in stored]) == 1:
        return pa.repeat(firsts[0], len(rows))
    return pa.array([firsts[bisect_right(firsts, at) - 1] for at in rows["position"].to_pylist()])


def _array(values: Sequence[object], type: Any) -> Any:
    unused = values[0] is None and values.count(None) == len(values)
    return pa.nulls(len(values), type) if unused else pa.array(values, type)


def _texts(values: Sequence[str | None]) -> Any:
    return _array(values, _TEXT)


def _repeating(values: Sequence[str | None]) -> Any:
    """As a dictionary array. In most segments the kind and the run do not vary."""
    if values[0] and values[0] == values[-1] and values.count(values[0]) == len(values):
        zeros = pa.repeat(pa.scalar(0, pa.int32()), len(values))
        return pa.DictionaryArray.from_arrays(zeros, _texts(values[:1]))
    return _texts(values).dictionary_encode()


def _raw_ids(ids: Sequence[str | None]) -> Any:
    """What is not an id in lower-case hex becomes bytes that no id equals."""
    if ids[0] is None and ids.count(None) == len(ids):
        return pa.nulls(len(ids), pa.binary())
    if None not in ids and set(map(len, filter(None, ids))) == {64}:
        raws = _raw_id("".join(filter(None, ids)))
        if len(raws) == 32 * len(ids):
            return _fixed(raws).cast(pa.binary())
    raw = {each: each if each is None else _raw_id(each) for each in dict.fromkeys(ids)}
    return _array(list(map(raw.__getitem__, ids)), pa.binary())


def _fixed(ids: bytes) -> Any:
    return pa.Array.from_buffers(pa.binary(32), len(ids) // 32, [None, pa.py_buffer(ids)])


def _raw_id(name: str) -> bytes:
    try:
        raw = bytes.fromhex(name)
    except ValueError:
        return b""
    return raw if raw.hex() == name else b""


def _longest(table: Any) -> int:
    """No value is longer than its column, and only a segment of huge events has long columns."""
    longest: int = max(column.nbytes for column in table.columns)
    return longest if longest > 2 * segments.TARGET_BYTES else 0

"""What a worker gets: some rows of a query, and the segment that their events are in."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from ledger.log import codec, segments
from ledger.log.segments import Segment


class _Extra(msgspec.Struct, gc=False):
    extra: msgspec.Raw = msgspec.Raw(b"null")


class _WithExtra(msgspec.Struct, gc=False):
    data: _Extra


_decode_extras = msgspec.json.Decoder(_WithExtra).decode_lines


class Task(NamedTuple):
    """`rows` is an Arrow record batch. Without a `segment`, it is all that the work needs.

    `whole` says that the rows are those of all the segment's events.
    """

    rows: Any
    segment: Segment | None = None
    whole: bool = False

    def lines(self) -> bytes:
        """For each row, the line of the event at its `position`."""
        assert self.segment is not None
        lines = segments.decompress(self.segment.fetch(), self.segment.name)
        if self.whole:
            return lines
        wanted, first = self.rows["position"].to_pylist(), self.segment.first
        each = BytesIO(lines).readlines()  # several times as fast as `split`
        return b"".join([each[position - first] for position in wanted])

    def of_leaders(self, name: str) -> Any:
        """A long text that only one of several rows carries: that at the position `leader`."""
        import pyarrow.compute as pc

        return self.rows[name].take(pc.index_in(self.rows["leader"], self.rows["position"]))

    def data(self) -> list[Any]:
        """For each row, the whole data of its event."""
        return codec.decode_events(self.lines())[1]

    def fields(self, types: Mapping[str, Any]) -> dict[str, Any]:
        """Some fields of that data as Arrow arrays, without a Python object for each value.

        `extra` comes too, as its canonical JSON, for the rows whose `has_extra` is true.
        """
        from pyarrow import json

        lines, schema = self.lines(), pa.schema({"data": pa.struct(types)})
        read = json.read_json(
            pa.BufferReader(lines),
            json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        found = dict(zip(types, read["data"].chunk(0).flatten(), strict=True))
        if not self.rows["has_extra"].true_count:
            return found | {"extra": pa.nulls(len(read), pa.string())}
        extras = (bytes(event.data.extra) for event in _decode_extras(lines))
        texts = [None if extra in (b"null", b"{}") else extra for extra in extras]
        return found | {"extra": pa.array(texts, pa.string())}

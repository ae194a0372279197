"""Runs of event lines compressed with zstd: a store's batches, and a release's segment files."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from tempfile import SpooledTemporaryFile

import zstandard

from ledger.errors import VerificationError

TARGET_BYTES = 4 * 2**20
MAX_BYTES = 128 * 2**20

# A zstd block of 128 KiB can take as little as four bytes, so this much input gives 16 MiB at most.
_STEP = 512


@dataclass(frozen=True)
class Segment:
    """`fetch` gives the compressed lines. Only a store also knows their raw `ids`.

    A release's file has a `sha256`, which `fetch` checks, in this process or any other.
    """

    first: int
    name: str
    fetch: Callable[[], bytes] = field(compare=False)
    ids: bytes | None = field(default=None, compare=False)
    sha256: str | None = field(default=None, compare=False)


def compress(lines: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=3, write_checksum=True).compress(lines)


def is_large(segment: Segment) -> bool:
    """Whether it is worth a file of its own. A live run commits many small ones."""
    return zstandard.frame_content_size(segment.fetch()) >= TARGET_BYTES // 4


def decompress(body: bytes, name: str) -> bytes:
    """The lines of a segment, unless it is damaged, cut short, or larger than any should be."""
    try:
        if 0 < zstandard.frame_content_size(body) <= MAX_BYTES:
            try:
                return zstandard.ZstdDecompressor().decompress(body, allow_extra_data=False)
            except zstandard.ZstdError:
                pass  # several frames, or damage that the slow way can name
        return _decompress_in_steps(body, name)
    except zstandard.ZstdError as error:
        raise VerificationError(f"{name} is damaged: {error}") from None


def opening(body: bytes) -> list[bytes]:
    """The whole lines in a segment's first block. The checksum is not reached, so check them."""
    try:
        with zstandard.ZstdDecompressor().stream_reader(body) as stream:
            return stream.read(zstandard.BLOCKSIZE_MAX).split(b"\n")[:-1]
    except zstandard.ZstdError:
        return []


def _decompress_in_steps(body: bytes, name: str) -> bytes:
    """zstandard's own limit is ignored where a frame declares its size, so count the output."""
    lines, offset = bytearray(), 0
    while offset < len(body):
        frame = zstandard.ZstdDecompressor().decompressobj()
        while not frame.eof:
            if offset >= len(body):
                raise VerificationError(f"{name} is cut short: its zstd stream does not end")
            step = body[offset : offset + _STEP]
            lines += frame.decompress(step)
            offset += len(step)
            if len(lines) > MAX_BYTES:
                raise VerificationError(
                    f"{name} expands beyond {MAX_BYTES // 2**20} MiB, the most for one segment"
                )
        offset -= len(frame.unused_data)
    return bytes(lines)


def expanded(segments: Iterable[Segment]) -> Iterator[tuple[Segment, bytes]]:
    """Each segment with its lines."""
    return ((segment, decompress(segment.fetch(), segment.name)) for segment in segments)


class Spool:
    """Holds segments that no store has, in a file without a name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(TARGET_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, first: int, lines: bytes, ids: bytes) -> Segment:
        body, offset = compress(lines), self._file.seek(0, os.SEEK_END)
        self._file.write(body)
        fetch = partial(self._read, offset, len(body))
        return Segment(first, f"the events from {first} on", fetch, ids)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def packed(events: Iterable[tuple[str, bytes]], first: int = 0) -> Iterator[Segment]:
    """Segments from position `first` on, of events that are given as id and line."""
    spool, lines, ids = Spool(), bytearray(), bytearray()
    for event_id, line in events:
        if len(lines) + len(line) > TARGET_BYTES and ids:
            yield spool.keep(first, bytes(lines), bytes(ids))
            first, lines, ids = first + len(ids) // 32, bytearray(), bytearray()
        lines += line
        ids += bytes.fromhex(event_id)
    if ids:
        yield spool.keep(first, bytes(lines), bytes(ids))

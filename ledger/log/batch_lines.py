"""Single lines of a store's batches, in any order, in memory that has a bound."""

import os
import weakref
from array import array
from functools import cached_property
from io import BytesIO
from itertools import accumulate
from tempfile import TemporaryFile
from typing import IO

from ledger.errors import StoreError
from ledger.log import segments
from ledger.log.segments import Segment

BATCHES_HELD = 8


class BatchLines:
    """A batch that is wanted again after it was let go is kept in a file without a name."""

    def __init__(self) -> None:
        self._held: dict[int, list[bytes]] = {}
        self._let_go: set[int] = set()
        self._offsets: dict[int, array[int]] = {}

    def line(self, batch: Segment, index: int) -> bytes:
        """Empty if the batch has no such line."""
        if offsets := self._offsets.get(batch.first):
            if index + 1 >= len(offsets):
                return b""
            self._file.seek(offsets[index])
            return self._file.read(offsets[index + 1] - offsets[index])
        lines = self.of(batch)
        if batch.first in self._let_go:
            self._keep(batch, self._held.pop(batch.first))
        return lines[index] if index < len(lines) else b""

    def of(self, batch: Segment) -> list[bytes]:
        """All of its lines, with their newlines."""
        lines = self._held.pop(batch.first, None)
        if lines is None:
            lines = BytesIO(segments.decompress(batch.fetch(), batch.name)).readlines()
        if len(self._held) >= BATCHES_HELD:
            self._let_go.add(oldest := next(iter(self._held)))
            del self._held[oldest]
        self._held[batch.first] = lines
        return lines

    def _keep(self, batch: Segment, lines: list[bytes]) -> None:
        try:
            start = self._file.seek(0, os.SEEK_END)
            self._file.writelines(lines)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"cannot write a temporary file: {error.strerror}. Free some space, or set TMPDIR."
            ) from error
        self._offsets[batch.first] = array("q", accumulate(map(len, lines), initial=start))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

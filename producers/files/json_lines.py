"""JSON Lines. Clean lines go through msgspec alone; any doubt sends a line the careful way."""

import io
import re
from collections.abc import Iterator
from itertools import compress, count, islice
from operator import ne

import msgspec

from ledger.errors import InputError
from ledger.producers.files import limits
from ledger.producers.files.encodings import to_utf8
from ledger.producers.files.json_values import decode_json
from ledger.producers.files.table import BLOCK_ROWS, Block, Row, Table, in_blocks

_decode = msgspec.json.Decoder(dict[str, bool | int | float | str | list[str] | None]).decode
# msgspec keeps the last of two equal keys in silence. Every key ends like this, so a line with no
# more such ends than its row has keys lost none. After a lone backslash, a quote is part of a text.
_KEY_END = re.compile(rb'"(?<![^\\]\\")[ \t\r]*:')
# Found faster, and also at some colons in a text. It spares most lines the above.
_MAYBE_KEY_END = re.compile(rb':(?<=[" \t\r]:)(?<![^\\]\\":)')
_FENCE = b"```"


class JsonLines(Table):
    def rows(self, *, quiet: bool = False) -> Iterator[tuple[int, Row]]:
        for numbers, lines, rows in self._flat_blocks():
            yield from self._completed(numbers, lines, rows, quiet)

    def blocks(self, *, quiet: bool = False) -> Iterator[Block]:
        for numbers, lines, rows in self._flat_blocks():
            if all(rows):
                yield numbers, rows
            else:
                yield from in_blocks(self._completed(numbers, lines, rows, quiet))

    def _flat_blocks(self) -> Iterator[tuple[range, list[bytes], list[Row]]]:
        """Lines with their numbers and rows. The row of a line that is in any doubt is empty."""
        done = 0
        for text in self._whole_lines():
            if text.isspace():
                done += text.count(b"\n")
                continue
            stream = io.BytesIO(text)
            while lines := list(islice(stream, BLOCK_ROWS)):
                rows = _flat_rows(lines) or list(map(_flat_row, lines))
                ends = map(len, map(_MAYBE_KEY_END.findall, lines))
                for at in list(compress(count(), map(ne, ends, map(len, rows)))):
                    if rows[at] and len(_KEY_END.findall(lines[at])) != len(rows[at]):
                        rows[at] = {}
                yield range(done + 1, (done := done + len(lines)) + 1), lines, rows

    def _completed(
        self, numbers: range, lines: list[bytes], rows: list[Row], quiet: bool
    ) -> Iterator[tuple[int, Row]]:
        for number, line, row in zip(numbers, lines, rows, strict=True):
            if row or (line.strip() and not line.startswith(_FENCE)):
                yield number, row or self._careful_row(line, number, quiet)

    def _chunks(self) -> Iterator[bytes]:
        """UTF-8 is checked as each line is parsed, which saves decoding it twice."""
        return self.file.chunks() if self.file.encoding() == "utf-8" else self.file.utf8_chunks()

    def _whole_lines(self) -> Iterator[bytes]:
        rest: list[bytes | memoryview] = []
        held = 0
        for chunk in self._chunks():
            if end := chunk.rfind(b"\n") + 1:
                yield b"".join([*rest, memoryview(chunk)[:end]])
                rest, held = [], 0
            rest.append(chunk[end:])
            held += len(chunk) - end
            if held > limits.ROW_BYTES:
                raise limits.row_too_long(self.place(self._line_of_overflow()))
        if held:
            yield b"".join(rest)

    def _line_of_overflow(self) -> int:
        line, held = 1, 0
        for chunk in self._chunks():
            line += chunk.count(b"\n")
            held = len(chunk) - chunk.rfind(b"\n") - 1 + (0 if b"\n" in chunk else held)
            if held > limits.ROW_BYTES:
                break
        return line

    def _careful_row(self, line: bytes, number: int, quiet: bool) -> Row:
        line = b"".join(to_utf8(iter([line.strip()]), "utf-8", self.file.name, number))
        row = decode_json(line, self.file.muted() if quiet else self.file, self.place(number))
        if not isinstance(row, dict):
            raise InputError(
                f"{self.place(number)}: the line holds {line[:30].decode(errors='ignore')!r}, not "
                'an object. Write each row as {"column": value, ...}.'
            )
        return row


def _flat_rows(lines: list[bytes]) -> list[Row]:
    """Every line as a row without nesting, NaN or broken characters; or else nothing."""
    try:
        return list(map(_decode, lines))
    except (msgspec.MsgspecError, UnicodeError):
        return []


def _flat_row(line: bytes) -> Row:
    """Empty if it takes care."""
    return next(iter(_flat_rows([line])), {})

"""Bytes to text. chardet names the encoding, unless the user does."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError

_SAMPLE_BYTES = 1 << 16
# A multiple of four, so that leaving pieces out keeps UTF-16 and UTF-32 aligned.
_PIECE_BYTES = 64
# These spell other scripts in ASCII, so a response that quotes them would be rewritten.
_SEVEN_BIT = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr", "hz", "utf-7")
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")


def detect(chunks: Iterator[bytes]) -> str:
    """A file's encoding. One that fits no other is held to UTF-8, and refused where it breaks."""
    sample = _sample(chunks)
    if _is_partly_utf8(sample) and 0 not in sample:  # UTF-16 and UTF-32 have zeros
        return "utf-8"
    import chardet

    found = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        # With the Mac, DOS and mainframe code pages in play, short Windows files are misread.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_SEVEN_BIT,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    return "utf-8" if found in (None, "ascii", "utf-8-sig") else str(found)


def _sample(chunks: Iterator[bytes]) -> bytes:
    """A file without its stretches of ASCII. chardet reads only a start, and accents come late."""
    kept = bytearray()
    with suppress(InputError):  # a damaged file is refused when it is read
        for chunk in chunks:
            if kept and kept[-1:].isascii() and chunk.isascii():
                continue
            for at in range(0, len(chunk), _PIECE_BYTES):
                piece = chunk[at : at + _PIECE_BYTES]
                # In Shift JIS a character may end in an ASCII byte.
                if not kept or not (kept[-1:] + piece).isascii():
                    kept += piece
                if len(kept) > _SAMPLE_BYTES:
                    return bytes(kept)
    return bytes(kept)


def _is_partly_utf8(sample: bytes) -> bool:
    """Also where two encodings were joined: chardet names one, which would garble the other."""
    runs = _NOT_ASCII.findall(sample)
    valid = sum(run.decode(errors="ignore").encode() == run for run in runs)
    return 4 * valid >= len(runs) or sample.startswith(codecs.BOM_UTF8)


def to_utf8(chunks: Iterator[bytes], encoding: str, name: str, line: int = 1) -> Iterator[bytes]:
    """The text as valid UTF-8, without a byte-order mark."""
    decoder = codecs.getincrementaldecoder(encoding)()
    first = True
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            if first and text:
                text, first = text.removeprefix("\ufeff"), False
            line += text.count("\n")
            yield text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            f"{name}, line {line}: this line is not {usual_name(encoding)}. Repair it, "
            "save the whole file as UTF-8, or name its encoding with --encoding."
        ) from error


def usual_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.upper().replace("CP125", "Windows-125")


def check_encoding_name(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {encoding}: no such text encoding. Use a name such as cp1252 or shift_jis."
        ) from error


def read_text(path: Path) -> str:
    """A whole small file, with its line ends as \\n."""
    raw = path.read_bytes()
    text = b"".join(to_utf8(iter([raw]), detect(iter([raw])), str(path))).decode()
    return text.replace("\r\n", "\n")

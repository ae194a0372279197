"""When two texts say the same."""

import unicodedata
import zlib
from hashlib import sha256


def tidy(text: str | None) -> str:
    """Spacing aside."""
    if text and text.isprintable() and "  " not in text:  # a space is the one printable blank
        return text.strip()
    return " ".join((text or "").split())


def stem_of(text: str) -> str:
    """Spacing and case aside."""
    return _folded(tidy(text))


def digests_of(text: str | None) -> tuple[int, int] | None:
    """Of `tidy`, in 64 bits, and of `stem_of`, in so few that they only find candidates."""
    if not (tidied := tidy(text)):
        return None
    wording = int.from_bytes(sha256(tidied.encode()).digest()[:8], signed=True)
    return wording, zlib.crc32(_folded(tidied).encode())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()

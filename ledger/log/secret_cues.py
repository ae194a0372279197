"""A fast search for the few lines of a log that may hold a secret."""

import re

from ledger.log.key_shapes import KEY_CUE
from ledger.log.secret_filter import LABELS
from ledger.log.secret_values import cues
from ledger.schemas.evidence import Generation, Verdict


def pattern() -> str:
    """In RE2's syntax, for lines that have a key's shape or that the filter would change."""
    labels = "|".join(sorted({*LABELS[Generation], *LABELS[Verdict]}))
    label, column = ("|".join(map(_literal, sorted(cues(mode)))) for mode in ("setting", "column"))
    # Names such as prompt_tokens and tokens_in, and the envelope's "key", are in most lines.
    column = column.replace("token", r'token(?:[^s_]|s[^"_]|s":[^0-9n]|_[^i])')
    column = column.replace("key", r'(?:[^"]key|key[^"])')
    return rf'{KEY_CUE}|"(?:{labels})":"(?:[^"\\]|\\.)*(?i:{label})|"extra":.*(?i:{column})'


def _literal(text: str) -> str:
    """RE2 reads bytes as Latin-1 here, so a letter outside ASCII stands for any bytes."""
    return "".join(re.escape(c) if c.isascii() else ".{2,4}" for c in text)

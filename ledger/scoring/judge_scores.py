"""Readers of a judge's rating, its preference, or its vote on a transcript. Pure and versioned.

A kept reply is read again without what the judge was shown.
"""

import re
from collections.abc import Callable

import msgspec

from ledger.schemas.evidence import Order, Verdict
from ledger.schemas.runs import Scale
from ledger.scoring.judge_replies import LABELS, is_bare_object, own_words, read_field, read_vote
from ledger.scoring.reasoning import is_complete

RATING, PREFERENCE, TRANSCRIPT = "rating@1", "preference@1", "transcript@1"
WINNERS = {"A": 1.0, "B": 0.0, "tie": 0.5}  # as a win of the response that was shown first
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")


class Scored(msgspec.Struct, frozen=True):
    """What one of these readers found in a reply."""

    reader: str
    value: object
    reason: str | None
    shown: Order | None = None


def _number(value: object) -> float | None:
    return float(text) if _NUMBER.fullmatch(text := str(value).strip()) else None


def read_winner(value: object) -> float | None:
    said = str(value).strip().lower().removeprefix("response ")
    return next((win for name, win in WINNERS.items() if name.lower() == said), None)


def _label(value: object) -> str | None:
    return said if (said := re.sub("[ -]", "_", str(value).strip().lower())) in LABELS else None


# For each reader, the field that it seeks in a reply, and what reads that field's value.
REPLY_FIELDS: dict[str, tuple[str, Callable[[object], object]]] = {
    RATING: ("score", _number),
    PREFERENCE: ("winner", read_winner),
    TRANSCRIPT: ("verdict", _label),
}


def _read(reader: str, words: str, shown: Order | None) -> Scored | None:
    value, reason = read_field(words, *REPLY_FIELDS[reader])
    if isinstance(value, float) and shown == "second":
        value = 1 - value
    return None if value is None else Scored(reader, value, reason, shown)


def read_new(
    words: str, *, reader: str, seen: str, scale: Scale | None, shown: Order | None
) -> Scored | None:
    """A reply to `seen`. Where that proposes a value of its own, the judge may be quoting it."""
    found = _read(reader, words, shown)
    if found is None or (scale and not scale.holds(float(str(found.value)))):
        return None
    if reader == TRANSCRIPT:
        return found if (vote := read_vote(words, seen)) and vote.verdict == found.value else None
    proposed = re.search(rf"""(?i)["']{REPLY_FIELDS[reader][0]}\\?["']\s*:""", seen)
    copied = proposed and (not is_bare_object(words) or (found.reason or "") in seen)
    return None if copied else found


def read_kept(vote: Verdict) -> object:
    """The label or score in a verdict's reply; None if there is none."""
    words = own_words(vote.reply or "", vote.starts_in_reasoning)
    found = _read(vote.reader or "", words, vote.shown)
    return found.value if found and is_complete(vote.judge_finish_reason) else None

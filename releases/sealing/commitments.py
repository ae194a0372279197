"""Salts, handles and commitments: HMAC-SHA-256 and SHA-256, each use under a label of its own."""

import hmac
from collections.abc import Sequence
from hashlib import sha256

from ledger.log import canonical
from ledger.schemas.sealing import OpenedSlot
from ledger.schemas.wording import tidy
from ledger.scoring.relations.questions import Question


def keyed(secret: str, label: str, *parts: str | int) -> str:
    return hmac.new(bytes.fromhex(secret), canonical.encode([label, *parts]), sha256).hexdigest()


def content_of(question: Question) -> str:
    """Equal for the same question under any id. Without a text, its item is all that is known."""
    item = question.item
    if not item.question:
        return question.item_id.hex()
    texts = [tidy(item.question), list(map(tidy, item.options or ()))]
    return sha256(canonical.encode([*texts, item.answer, item.reference_answer])).hexdigest()


def handle_of(salt: str, content: str, repeat: int) -> str:
    return _salted(salt, [bytes.fromhex(content), repeat.to_bytes(8)])


def commitment_of(slot: OpenedSlot) -> str:
    marked = (bytes.fromhex(each) + bytes([each in slot.withdrawn]) for each in slot.events)
    return _salted(slot.salt, list(marked))


def _salted(salt: str, parts: Sequence[bytes]) -> str:
    return sha256(bytes.fromhex(salt) + b"".join(parts)).hexdigest()

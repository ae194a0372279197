"""What an event may be and what it may name. Writers and verifiers hold it to the same rules.

Each function gives the reason why no log may hold the event, or None.
"""

import re
from collections.abc import Sequence
from itertools import count, repeat
from operator import attrgetter
from typing import NamedTuple

from ledger.log.entry import ERASABLE, IN_RUN, MAX_KEY_LENGTH, PERMANENT, Entry, Event
from ledger.schemas.base import Data, escape, unescape
from ledger.schemas.evidence import SOURCE_GRADER
from ledger.schemas.runs import Run

# An event's subject is its first input. These are the kinds that it may have.
SUBJECTS = {
    "selection": ("item",),
    "conversion": ("selection",),
    "generation": ("selection", "conversion"),
    "verdict": ("generation", "conversion"),
    "usage": ("generation",),
    "annotation": ("item", "conversion"),
    "deviation": ("gate",),
    "excerpt": ("run",),
    "unsealed": ("sealed",),
}
_EXTENDING = frozenset({"conversion", "generation", "verdict", "usage"})
_ATTEMPT = re.compile("0|[1-9][0-9]{0,15}")


KeyParts = tuple[str | None, str | None]


class Subject(NamedTuple):
    """All that the rules ask of a subject, its key aside. `run` is an id."""

    kind: str
    run: str | None
    is_stage: bool


def split_key(slot: str, key: str) -> KeyParts:
    """The subject's key, in a key that extends it; and the attempt, judge or stage after it."""
    if slot not in _EXTENDING:
        return None, None
    subject, colon, part = key.rpartition(":")
    return (subject, part) if colon and slot != "usage" else (key, None)


def broken_fields(
    kind: str,
    slot: str,
    key: str,
    parts: KeyParts,
    in_run: bool,
    inputs: Sequence[object],
    data: Data | None,
) -> str | None:
    """The rules that need no other event. `data` is None where it was erased."""
    if len(key) > MAX_KEY_LENGTH:
        return f"its key is longer than {MAX_KEY_LENGTH} characters"
    if in_run != (kind in IN_RUN):
        return "its kind belongs to no run" if in_run else "it belongs to no run"
    if data is None and kind not in ERASABLE:
        return f"it is erased, and a {kind} cannot be"
    if not inputs and slot in SUBJECTS:
        return _wrong_subject(slot)
    subject, part = parts
    if data is not None and (expected := data.slot_key(subject or "")) not in (None, key):
        return f"its key should be {expected!r}"
    if slot == "verdict":
        return "its key names no judge" if part is None else None
    if slot == "generation":
        return None if _ATTEMPT.fullmatch(part or "") else "its key names no attempt"
    if kind == "item" and inputs:
        return "an item has no inputs"
    if kind == "selection" and escape(unescape(key)) != key:
        return "its key is not one escaped part"
    if kind == "retraction" and not inputs:
        return "it retracts nothing"
    if isinstance(data, Run):
        if not data.name or data.name == SOURCE_GRADER:
            return f"a run cannot be named {data.name!r}"
        if list(inputs) != data.input_ids():
            return "its inputs are not the run and instruments that it names"
    return None


def broken_subject(slot: str, run: Event[Run] | None, subject: Subject) -> str | None:
    """A vote that is filed under another run would count where it does not belong."""
    if subject.kind not in SUBJECTS[slot]:
        return _wrong_subject(slot)
    if run is None:
        return None
    if slot == "selection" and run.data.on is not None:
        return f"{run.key!r} takes its questions from the run that it reads"
    if slot in _EXTENDING:
        may_be_own = slot in ("verdict", "usage")
        if subject.run != (run.data.on or run.id) and not (may_be_own and subject.run == run.id):
            return f"its {subject.kind} is not in the run that {run.key!r} reads"
        if subject.is_stage:
            return "its first input is only a stage of a conversion"
    return None


def misfiled(slot: str, subject_key: str) -> str:
    """The reason for an event whose key, by `split_key`, is not under that of its subject."""
    return f"its key does not extend {subject_key!r} as that of a {slot} does"


def broken_input(data: Data, input_kind: str, input_id: str) -> str | None:
    """The rules on what a run, a retraction or a discard names."""
    if isinstance(data, Run):
        if input_kind != ("run" if input_id in (data.on, data.against) else "instrument"):
            return "it names an event of the wrong kind as the run it reads, or as an instrument"
    elif data.kind == "discard":
        if input_kind not in ("run", "gate"):
            return "only runs and gates have names to free"
    elif data.kind == "retraction":
        if input_kind in PERMANENT:
            return f"a {input_kind} event cannot be retracted ({input_id[:12]})"
        if getattr(data, "erase", False) and input_kind not in ERASABLE:
            return f"a {input_kind} event cannot be erased ({input_id[:12]})"
    return None


def _wrong_subject(slot: str) -> str:
    return f"its first input is not a {' or a '.join(SUBJECTS[slot])}"


def broken(
    data: Data, slot: str, key: str, run: Event[Run] | None, inputs: Sequence[Entry]
) -> str | None:
    """All of the rules above, for an event that is about to be appended."""
    if run is not None and run.kind != "run":
        return "its `run` is not a run"
    parts, ids = split_key(slot, key), [entry.id for entry in inputs]
    if reason := broken_fields(data.kind, slot, key, parts, run is not None, ids, data):
        return reason
    if slot not in SUBJECTS:
        return next(filter(None, (broken_input(data, e.kind, e.id) for e in inputs)), None)
    first = inputs[0]
    is_stage = first.kind == "conversion" and ":" in first.key
    subject = Subject(first.kind, first.run.id if first.run else None, is_stage)
    if reason := broken_subject(slot, run, subject):
        return reason
    return None if parts[0] in (None, first.key) else misfiled(slot, first.key)


def are_sound(
    data: Sequence[Data], keys: Sequence[str], run: Event[Run], subjects: Sequence[Entry]
) -> bool:
    """Whether none is `broken`, of events of one kind that each extend the key of one input.

    Those that add the same to the keys of like subjects stand or fall together, but for length.
    """
    added = map(str.removeprefix, keys, map(attrgetter("key"), subjects))
    depths, sorts = map(str.count, keys, repeat(":")), map(attrgetter("kind", "run"), subjects)
    one_of_each = dict(zip(zip(added, depths, sorts, strict=True), count(), strict=False))
    longest = keys.index(max(keys, key=len))
    return not any(
        broken(data[at], data[at].kind, keys[at], run, [subjects[at]])
        for at in (longest, *one_of_each.values())
    )

"""The last look for secrets in what a release makes public for the first time.

The log never alters a question or a response, and an older ledger was not filtered at all.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from shlex import quote
from typing import NamedTuple

import msgspec

from ledger.errors import InputError
from ledger.log import codec
from ledger.log.entry import ERASABLE, Entry, RunEvent
from ledger.log.key_shapes import find_keys, kind_of_key
from ledger.log.reader import Reader
from ledger.log.relations import Relations
from ledger.log.relations.jobs import meanwhile
from ledger.log.relations.task import Task
from ledger.log.run_names import known_as, named_after, without_run_names
from ledger.log.secret_filter import SecretFilter, public_name
from ledger.schemas.base import unescape
from ledger.schemas.calibration import Gate
from ledger.schemas.runs import Run, RunFinished
from ledger.scoring.question_sets import bringers, question_set

_LISTED = 20
_NAMED_AFTER = "the name of a private run in its own"
# Of the first two kinds, only lines with a cue are filtered. The filter has no say in the third.
_NEW = """
SELECT position, position IN (FROM cued) AS cued FROM events
WHERE position >= ? AND has_data AND (cued OR kind NOT IN ('generation', 'verdict', 'item'))
"""


class _Finding(NamedTuple):
    """`in_text` says that the secret is where the filter leaves it."""

    entry: Entry
    what: str
    in_text: bool


@contextmanager
def refusing_secrets(
    working: Reader, public: Relations, start: int, allowed: Sequence[str]
) -> Iterator[None]:
    """The workers search until the end of the block.

    `public` is new, and was read with its cues, from `start` on. `allowed` has names of runs
    and starts of event ids.
    """
    runs = [public.runs[name] for name in allowed if name in public.runs]
    events = {_event(working, name) for name in allowed if name not in working.runs}
    private = working.every_run_name().difference(public.runs)

    def finish() -> None:
        found = _findings(public, start, private, chain(*jobs.results()))
        _refuse(public, start, [each for each in found if each.entry.id not in events], runs)

    with public.jobs() as jobs:
        public.begin(jobs, _in_lines, _NEW, start)
        with meanwhile(finish):
            yield


def _refuse(public: Relations, start: int, found: list[_Finding], runs: list[RunEvent]) -> None:
    """In `runs`, questions and responses may hold anything."""
    homes = _homes(public, [each.entry for each in found])
    free = {*runs, *(question_set(public, run) for run in runs)}
    found = [f for f in found if not (f.in_text and free.intersection(homes[f.entry.position]))]
    if found:
        lines = [
            _described(public, start, each, homes[each.entry.position]) for each in found[:_LISTED]
        ]
        lines += [f"  and {len(found) - _LISTED:,} more events"] * (len(found) > _LISTED)
        raise InputError(
            "\n".join(["this release would publish what seems to be secret:", *lines])
            + "\nWhere it is no secret, pass --allow-secret EVENT; or --allow-secret RUN, for all "
            "of a run's questions and responses. No release was made."
        )


def _event(working: Reader, name: str) -> str:
    try:
        return working.find(name).id
    except InputError as error:
        raise InputError(f"--allow-secret takes an event or a run: {error}") from None


def _findings(
    public: Relations, start: int, private_runs: set[str], in_lines: Iterable[tuple[int, str, bool]]
) -> list[_Finding]:
    found = {at: (what, in_text) for at, what, in_text in in_lines}
    names = (*private_runs, *public.runs)
    for run in (run for run in public.every(Run) if run.position >= start):
        if public_name(run.key) != run.key:
            found[run.position] = ("a credential or a home path in its name", False)
        if run.data.type == "annotation" and named_after(run.key, names) in private_runs:
            found[run.position] = (_NAMED_AFTER, False)
    for end in (end for end in public.every(RunFinished) if end.position >= start):
        if without_run_names(end.data, private_runs) is not end.data:
            found[end.position] = ("the name of a private run in its notes", False)
    entries = public.entries(public.listed(found)) if found else ()
    return [_Finding(entry, *found[entry.position]) for entry in entries]


def _in_lines(task: Task) -> list[tuple[int, str, bool]]:
    positions, cued = (task.rows[name].to_pylist() for name in ("position", "cued"))
    secrets, found = SecretFilter(), []
    for at, has_cue, event, data in zip(
        positions, cued, *codec.decode_events(task.lines()), strict=True
    ):
        if secrets(data) is not data:
            found.append((at, " and ".join(secrets.removed()), False))
        elif has_cue and (what := _key_in({"id": event.key, **msgspec.to_builtins(data)})):
            found.append((at, what, True))
    return found


def _key_in(fields: dict[str, object]) -> str | None:
    for name, value in fields.items():
        pending = [value]
        while pending:
            member = pending.pop()
            if isinstance(member, dict):
                pending += [*member, *member.values()]
            elif isinstance(member, (list, tuple)):
                pending += member
            elif isinstance(member, str) and (key := next(find_keys(member), None)):
                return f"the shape of {kind_of_key(key[0])} in {name}"
    return None


def _homes(public: Relations, entries: list[Entry]) -> dict[int, list[RunEvent]]:
    """By position, the runs that each event belongs to, or that bring it or are its subject."""
    homes = {entry.position: _run_of(public, entry) for entry in entries}
    shared = [entry.position for entry in entries if entry.kind in ("item", "instrument")]
    for fact, runs in bringers(public, public.listed(shared)).items() if shared else ():
        homes[fact] += runs
    return homes


def _run_of(public: Relations, entry: Entry) -> list[RunEvent]:
    if entry.kind == "gate":
        return [run for run in [public.runs.get(public.by_id(Gate)[entry.id].data.run)] if run]
    if entry.kind in ("retraction", "deviation"):
        return _run_of(public, public.inputs(entry.position)[0])
    return (
        [public.run_at(entry.position)] if entry.kind == "run" else [entry.run] if entry.run else []
    )


def _described(public: Relations, start: int, finding: _Finding, homes: list[RunEvent]) -> str:
    entry, run = finding.entry, homes[0] if homes else None
    name = known_as(public.runs, run) if run else None
    place = [f"run {name!r}"] if name else []
    if entry.kind in (*ERASABLE, "failure", "usage") and entry.key:
        place.append(f"question {unescape(entry.key.partition(':')[0])}")
    place.append(f"{entry.kind} {entry.id[:12]}")
    remedy = _remedy(finding, name, is_draft=run is not None and run.position >= start)
    return "  " + ", ".join(map(public_name, place)) + f": {finding.what}.\n    {remedy}"


def _remedy(finding: _Finding, run: str | None, *, is_draft: bool) -> str:
    entry = finding.entry
    if is_draft and run and not finding.in_text:
        if public_name(run) != run or finding.what == _NAMED_AFTER:
            return "Give the run another name: ledger rename OLD NEW"
        return f"Copy the run without it: ledger rename {quote(run)} {quote(run)}"
    if entry.kind in ERASABLE:
        return f"Erase it: ledger retract {entry.id[:12]} --erase --reason WHY"
    if entry.kind == "source":
        return f"Leave it out: ledger retract {entry.id[:12]} --reason WHY"
    if is_draft and run:
        return f"Record a corrected input, after: ledger retract {quote(run)} --reason WHY"
    return (
        "It cannot be erased. Revoke the secret and allow the event; or `ledger clone` the last "
        "release in another folder, and record there what came since."
    )

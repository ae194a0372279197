"""Checks 3 and 4: the log is whole, and the releases that it names are part of it."""

from pathlib import Path

from ledger.errors import VerificationError
from ledger.log.entry import WORKING_ONLY
from ledger.log.note import Checkpoint, Note
from ledger.log.relations import Relations, read_checked
from ledger.log.relations.sharing import Shared
from ledger.log.writers import Writers
from ledger.releases.metrics import inventory
from ledger.schemas.custody import Released
from ledger.schemas.events import KINDS
from ledger.schemas.release import CHECKPOINT, Manifest
from ledger.verifiers.verify.files import event_segments, read_listed
from ledger.verifiers.verify.signature import Outline, Signed


def check_log(
    folder: Path, outline: Outline, shared: Shared | None = None
) -> tuple[Relations, Writers, bytes]:
    """The log, its writers, and its signed checkpoint."""
    note = read_listed(folder, outline.files, CHECKPOINT)
    try:
        head = Checkpoint.parse(Note.parse(note).text)
    except VerificationError as error:
        raise VerificationError(f"{CHECKPOINT}: {error}") from None
    listed = outline.origin, outline.checkpoint.size, outline.checkpoint.root
    if (head.origin, head.size, head.root.hex()) != listed:
        raise VerificationError(f"{CHECKPOINT} and release.json differ in origin, size or root")
    log = read_checked(event_segments(folder, outline.files), head.size, head.root, shared)
    _check_published(log, outline.format)
    writers = log.writers(check=True)
    try:
        writers.check(note, head.size, head.root)
    except VerificationError as error:
        raise VerificationError(f"{CHECKPOINT}: {error}") from None
    return log, writers, note


def _check_published(log: Relations, format: int) -> None:
    """A discard could hide a run, so only a working log may hold one."""
    for kind in sorted(WORKING_ONLY):
        for entry in log.every(KINDS[kind]):
            raise VerificationError(f"event {entry.position}: this release cannot hold a {kind}")
    for run in (run for run in log.runs.values() if run.data.sealed):
        raise VerificationError(f"event {run.position}: no log holds the stand-in of a sealed run")
    if format == 1:
        from ledger.verifiers.verify.format_1.log import check_log as check_format_1

        check_format_1(log)


def _check_release_events(log: Relations) -> None:
    events, least = log.facts(Released), 1
    roots = log.roots(min(event.data.size, log.size) for event in events)
    for event in events:
        size = event.data.size
        if not least <= size <= event.position or roots[size].hex() != event.data.root:
            raise VerificationError(
                f"event {event.position}: release {event.key!r} was made from another log "
                f"than this one's first {size:,} events"
            )
        least = event.position + 1


def check_chain(log: Relations, manifest: Manifest) -> None:
    _check_release_events(log)
    if any(event.key == manifest.name for event in log.facts(Released)):
        raise VerificationError(f"an earlier release in this log is named {manifest.name!r} too")
    last = inventory.previous(log)
    if manifest.previous != last:
        named = f"{last.name!r} ({last.sha256[:12]})" if last else "none"
        raise VerificationError(f"release.json's `previous` is not the log's last release, {named}")


def check_follows(log: Relations, writers: Writers, digest: str, earlier: Signed) -> None:
    """That this log extends the one that an earlier release's own signed release.json names."""
    name, head = earlier.outline.name, earlier.outline.checkpoint
    if earlier.outline.origin not in writers.origins:
        raise VerificationError(f"release {name!r} is of another ledger, {earlier.outline.origin}")
    if not set(earlier.signers) & set(writers.ever):
        raise VerificationError(f"release {name!r} is signed by no writer of this log")
    if head.size > log.size:
        raise VerificationError(
            f"the log was rolled back: release {name!r} has {head.size:,} events, "
            f"and this one only {log.size:,}"
        )
    if log.roots([head.size])[head.size].hex() != head.root:
        raise VerificationError(
            f"the log was forked: its first {head.size:,} events are not those of release {name!r}"
        )
    if earlier.sha256 not in (digest, *(event.data.sha256 for event in log.facts(Released))):
        raise VerificationError(
            f"the log was rolled back or forked: it does not record release {name!r}"
        )

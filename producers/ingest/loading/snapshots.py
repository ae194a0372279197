"""Snapshots of leaderboards as runs of citations. A newer one replaces an older."""

from ledger.errors import ConflictError
from ledger.producers.ingest.batches import Snapshot, Snapshots
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.schemas.base import escape
from ledger.schemas.evidence import Retraction
from ledger.schemas.runs import Run


def load_snapshots(job: Job, batch: Snapshots) -> None:
    for snapshot in batch.snapshots:
        name = job.run_name(snapshot.benchmark, several=len(batch.snapshots) > 1)
        plan = Run(name, "citation", settings={"benchmark": snapshot.benchmark})
        _record(job, job.open_run(plan, [snapshot.file]), snapshot)


def _record(job: Job, writer: RunWriter, snapshot: Snapshot) -> None:
    tx, file, dated = job.tx, snapshot.file, snapshot.date
    held = dict(tx.slots(writer.run, "citation"))
    latest = max((tx.read(entry).data.date or "" for entry in held.values()), default="")
    if dated < latest:
        if job.options.supersede:
            raise ConflictError(
                f"{file.name}: it is older than the snapshot of {latest}, and cannot supersede it. "
                "Record it as another run with --run."
            )
        file.warn(f"not recorded: the ledger has a newer snapshot, of {latest}")
        return
    replacing = dated > latest or job.options.supersede
    for number, cited in enumerate(snapshot.citations, 1):
        key, place = escape(cited.subject or ""), f"{file.name}, entry {number}"
        writer.add(cited, (), place, key, extends=replacing)
        held.pop(key, None)
        job.tell(f"Cited: {cited.subject} {cited.value} {cited.unit} on {snapshot.benchmark}")
    dropped = tuple(entry for entry in held.values() if entry.live)
    if dropped and replacing:
        job.fact(Retraction(f"not in the snapshot of {dated or 'a later date'}"), dropped)

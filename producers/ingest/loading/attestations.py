"""Attestations of this ledger's releases."""

from ledger.errors import InputError
from ledger.producers.ingest.batches import Attestations
from ledger.producers.ingest.writing.job import Job


def load_attestations(job: Job, batch: Attestations) -> None:
    releases = {event.data.sha256 for event in job.tx.events(None, ["release"], newest=False)}
    for each in batch.files:
        if each.release_sha256 not in releases:
            raise InputError(
                f"{each.file.name}: it attests {each.release}, which is no release of this "
                "ledger. Record it in the ledger that made that release."
            )
        size = job.tx.size
        job.fact(each.event)
        job.tell(f"{'Recorded' if job.tx.size > size else 'Already recorded'}: {each.summary}")

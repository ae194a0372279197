"""A new ledger from a log that has been checked."""

from pathlib import Path

from ledger.log.indexing import indexed
from ledger.log.keys import Signer
from ledger.log.log import Log, new_origin
from ledger.log.relations import Relations
from ledger.log.transaction import Transaction
from ledger.schemas.custody import LedgerCreated, Parent, Released


def clone(
    log: Relations,
    location: str | Path | None,
    signer: Signer,
    release: Released | None = None,
    origin: str | None = None,
) -> Log:
    """A new ledger that continues a log, after the event of the release that it came from.

    If the log does not admit `signer`, the clone forks: it takes a new origin and names its parent.
    """

    def fill(tx: Transaction) -> None:
        tx.store.database.expect_no_readers()
        for segment in indexed(tx.store, log):
            tx.batches.add_batch(segment.ids or b"", segment.fetch())
        tx.reload()
        if release is not None:
            tx.append(release)
        if origin is not None or signer.public not in tx.writers().admitted:
            head = tx.checkpoint()
            parent = Parent(tx.writers().origin, head.size, head.root.hex())
            tx.append(LedgerCreated(new_origin(origin), signer.public.vkey, parent))

    return Log.create_with(location, signer, fill)

"""What a log of format 1 may hold."""

from ledger.errors import VerificationError
from ledger.log.relations import Relations
from ledger.log.relations.liveness import lacks_data
from ledger.schemas.events import KINDS


def check_log(log: Relations) -> None:
    """It published the whole working log, so nothing in it stands in for what was kept back."""
    for kind in ("document", "excerpt", "sealed"):
        for entry in log.every(KINDS[kind]):
            raise VerificationError(f"event {entry.position}: this release cannot hold a {kind}")
    if log.corrected and (first := log.value("SELECT min(position) FROM withheld")):
        raise lacks_data(log, first)

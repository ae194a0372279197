"""What every writer of one `record` shares: the ledger as it stands, options and notices."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from ledger.log.entry import RunEvent
from ledger.log.log import Log
from ledger.log.publication import Published
from ledger.log.run_names import known_as
from ledger.log.transaction import Transaction
from ledger.producers.files.notices import Notices
from ledger.producers.ingest.writing.catalogue import Catalogue
from ledger.producers.ingest.writing.report import RecordOptions
from ledger.schemas.base import Json
from ledger.schemas.evidence import Selection

if TYPE_CHECKING:
    from ledger.producers.ingest.writing.earlier import Earlier


class Context:
    def __init__(self, log: Log, tx: Transaction, options: RecordOptions, notices: Notices) -> None:
        self.log, self.tx, self.options, self.notices = log, tx, options, notices
        self.start = tx.size
        self._findings: list[str] = []
        self._catalogues: dict[str, Catalogue] = {}
        self.waiting: Callable[[], None] | None = None

    def catch_up(self) -> None:
        """Write what `RunWriter.add_soon` still holds. Any other event must wait for that."""
        if write := self.waiting:
            self.waiting = None
            write()

    def warn(self, message: str, place: str | None = None) -> None:
        self.notices.add(message, place)

    def tell(self, message: str) -> None:
        """A finding about the results, as opposed to a fault in the input."""
        self._findings.append(message)

    @cached_property
    def earlier(self) -> "Earlier":
        """The whole log as it was before this command. It costs a reading of all of it."""
        from ledger.producers.ingest.writing.earlier import Earlier

        return Earlier(self.log.relations(), self._published)

    @cached_property
    def has_annotations(self) -> bool:
        """Whether the log had any before this command."""
        return any(t.kind == "annotation" and at < self.start for at, t in self.log.store.spans())

    @cached_property
    def _published(self) -> Published:
        return Published.read(self.tx)

    def holder(self, run: RunEvent) -> RunEvent:
        """The run that holds the selections which `run` brings: its implicit set, or itself."""
        if not run.data.own_questions:
            return run
        return next(other for other in self.tx.runs.values() if other.id == run.data.on)

    def known_as(self, run: RunEvent) -> str:
        """The name to give a run in a message. Users do not know an implicit set by its own."""
        return known_as(self.tx.runs, run)

    def catalogue(self, run: RunEvent) -> Catalogue:
        """The questions of a run that holds some, those of this command included."""
        run = self.holder(run)
        if run.id not in self._catalogues:
            self._catalogues[run.id] = Catalogue(self.tx, run)
        return self._catalogues[run.id]

    def public_columns(self, columns: Json) -> Json:
        """A question's extra columns without their secrets, to compare with recorded ones."""
        return self.tx.secrets.quietly(Selection(columns)).extra or {}

"""A ledger's log in its store: opening it, reading it whole, and committing to it."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from ledger.errors import ConflictError, InputError, NoLedgerError, StoreError, VerificationError
from ledger.log import erasures, scratch
from ledger.log.home import load_signer
from ledger.log.keys import Signer, is_key_name
from ledger.log.merkle import Frontier
from ledger.log.note import Checkpoint, Note
from ledger.log.reader import Reader
from ledger.log.store.database import (
    ConnectionLostError,
    DamagedError,
    Database,
    with_remedy,
)
from ledger.log.store.locations import connect
from ledger.log.store.queries import NO_RUN, Head, Store
from ledger.log.transaction import Transaction
from ledger.log.writers import WORKING
from ledger.schemas.custody import LedgerCreated

if TYPE_CHECKING:
    from ledger.log.relations import Relations
    from ledger.log.secret_filter import SecretFilter

T = TypeVar("T")

_log = logging.getLogger(__name__)
_TRIES = 8


class Log:
    """An open ledger. A location is a study folder or a URL; None finds it as the CLI does."""

    def __init__(self, database: Database, signer: Signer | None = None) -> None:
        self.store = Store(database)
        self._signer = signer
        self._writing = threading.Lock()

    @cached_property
    def _secrets(self) -> "SecretFilter":
        """One for all commits, so that a long run says once what it removed."""
        from ledger.log.secret_filter import SecretFilter  # a reader need not compile its patterns

        return SecretFilter()

    @classmethod
    def open(
        cls,
        location: str | Path | None = None,
        signer: Signer | None = None,
        *,
        damaged: bool = False,
    ) -> Self:
        """With `damaged`, the table that holds the version need not be readable."""
        log = cls(connect(location), signer)
        with log._closed_on_error():
            if log.store.database.has_schema():
                with suppress(*[DamagedError] * damaged):
                    log.store.check_version()
                if log.store.head().size:
                    return log
            raise NoLedgerError(f"there is no ledger at {log.name}. Start one with `ledger init`.")

    @classmethod
    def create(
        cls,
        location: str | Path | None = None,
        signer: Signer | None = None,
        origin: str | None = None,
    ) -> Self:
        """Start a ledger, and the user's key if there is none yet."""
        origin = new_origin(origin)
        signer = signer or load_signer(create=True)
        created = LedgerCreated(origin, signer.public.vkey)
        return cls.create_with(location, signer, lambda tx: tx.append(created))

    @classmethod
    def open_or_create(cls) -> Self:
        """The ledger here, which is started if there is none."""
        with suppress(NoLedgerError):
            return cls.open()
        with suppress(ConflictError):  # another process was faster
            log = cls.create()
            logging.getLogger(__name__).warning(
                "there was no ledger, so one was started at %s", log.name
            )
            return log
        return cls.open()

    @classmethod
    def create_with(
        cls, location: str | Path | None, signer: Signer, fill: Callable[[Transaction], object]
    ) -> Self:
        """Start a ledger whose first commit is what `fill` appends."""
        log = cls(connect(location, create=True), signer)

        def first(tx: Transaction) -> None:
            if tx.size:
                raise ConflictError(f"there is a ledger at {log.name} already; it was not changed")
            fill(tx)

        with log._closed_on_error():
            if not log.store.database.has_schema():
                log.store.database.create_schema()
            log._write(first, dry_run=False, check_signer=False)
        return log

    @property
    def name(self) -> str:
        return self.store.database.name

    @property
    def signer(self) -> Signer:
        self._signer = self._signer or load_signer()
        return self._signer

    @property
    def origin(self) -> str:
        """The name under which it releases."""
        return self.reader().writers().origin

    def checkpoint(self) -> Checkpoint:
        """The head of the working log."""
        return Checkpoint.parse(Note.parse(self.store.head().note).text)

    def reader(self) -> Reader:
        """For a few look-ups, at a cost that does not grow with the log."""
        return Reader(self.store)

    def relations(
        self, earlier: "Relations | None" = None, *, cues_from: int | None = None
    ) -> "Relations":
        """The whole log: `earlier`, if nothing was appended since that was read.

        Inside `write`, it is the log as it was before the transaction. `cues_from` is as in
        `read_trusted`, and does not go with `earlier`.
        """
        from ledger.log.relations import read_trusted

        while True:
            head = self.store.head()
            if earlier is not None and earlier.size == head.size:
                return earlier
            try:
                with self._decode_cache() as cache:
                    spill = scratch.new_path(self.store.database)
                    batches = self.store.batches(0, head.size)
                    relations = read_trusted(
                        batches, size=head.size, scratch=spill, cache=cache, cues_from=cues_from
                    )
            except VerificationError as error:
                # An erasure rewrites batches, perhaps between two of them.
                if self.store.head().size == head.size:
                    raise with_remedy(error) from None
            else:
                relations.know_tree(Frontier(head.size, head.frontier))
                return relations

    @contextmanager
    def _decode_cache(self) -> Iterator[Path | None]:
        """An erasure clears it, but one that comes during a reading may do that too soon."""

        def retractions() -> int:
            return len(self.store.slots(NO_RUN, "retraction"))

        folder, before = scratch.decoded_path(self.store.database), retractions()
        try:
            yield folder
        finally:
            if folder and folder.exists() and retractions() != before:
                shutil.rmtree(folder, ignore_errors=True)

    def write(self, work: Callable[[Transaction], T], *, dry_run: bool = False) -> T:
        """Run `work` as the only writer, and commit all that it appends or nothing.

        If the connection drops, `work` is called again, so it must keep no entry from an
        earlier call and must be able to read its input twice.
        """
        return self._write(work, dry_run=dry_run, check_signer=True)

    def _write(self, work: Callable[[Transaction], T], *, dry_run: bool, check_signer: bool) -> T:
        database, signer = self.store.database, self.signer
        with self._writing:
            for _ in range(_TRIES):
                tx = head = None
                try:
                    self.store.begin()
                    if not self.store.has_checksums():
                        from ledger.log.indexing import rebuild_index  # loads DuckDB

                        rebuild_index(self.store, drop=False)
                    tx = Transaction(self.store, signer, self._secrets)
                    if check_signer:
                        tx.check_signer()
                    result = work(tx)
                    if dry_run or not tx.added:
                        return result
                    head = tx.seal()
                    self.store.commit(head.size)
                except ConnectionLostError as error:
                    _log.warning("%s; trying again", error)
                    if head is None:
                        database.reconnect()
                    if head is None or not self._committed(head):
                        continue
                finally:
                    if tx is not None:
                        tx.batches.close()
                    self.store.rollback()
                assert tx is not None
                self._signer = tx.signer
                if tx.erased:
                    erasures.remember(tx.writers().origin, tx.erased)
                    self.scrub()
                return result
        raise StoreError(f"the connection to {self.name} dropped {_TRIES} times in a row")

    def _committed(self, head: Head) -> bool:
        """Whether a commit got through. Taking the lock first waits for its old connection."""
        database = self.store.database
        for _ in range(_TRIES):
            try:
                database.reconnect()
                database.begin()
                committed = self.store.note_at(head.size) == head.note
                database.has_committed |= committed
                return committed
            except StoreError as error:
                cause = error
                if not isinstance(error, ConnectionLostError):
                    break
            finally:
                database.rollback()
        raise StoreError(
            f"cannot tell whether {self.name} took the last commit. Running the command again "
            f"doubles nothing. The cause: {cause}"
        )

    def scrub(self) -> None:
        """Remove erased text from the database's own files, or say why it is still there.

        A write that erases calls this. Call it again to finish where that failed.
        """
        scratch.clear(self.store.database)
        self.store.database.scrub()

    def close(self) -> None:
        self.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise


def new_origin(chosen: str | None = None) -> str:
    """The name of a new log. The default says nothing about its author or machine."""
    if chosen is not None and not is_key_name(chosen):
        raise InputError(
            f"{chosen!r} cannot be an origin: use a name without spaces or plus signs, "
            "such as example.org/my-study"
        )
    if chosen is not None and chosen.endswith(WORKING):
        raise InputError(f"an origin cannot end in {WORKING}, which marks a working log")
    return chosen or f"evalledger/{os.urandom(12).hex()}"

"""What the store needs from a database."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ledger.errors import StoreError, VerificationError

FOLDER = ".ledger"
FILE = "ledger.db"

NEVER_CHANGE = "ids and checkpoints never change"
RECOVER = (
    "`ledger recover` goes back to the last good checkpoint, and says what that loses; "
    "`ledger clone RELEASE` restores the ledger as of a release."
)
RESTORE = f"If only the index is, `ledger reindex` rebuilds it. Otherwise {RECOVER}"

Row = tuple[Any, ...]

_log = logging.getLogger(__name__)


class ConnectionLostError(StoreError):
    """The connection dropped. A commit that was under way may or may not have happened."""


class DamagedError(StoreError):
    """The database cannot read its own pages or tables."""

    exit_code = VerificationError.exit_code


class UnscrubbedError(StoreError):
    """An erasure is committed, but the database's files still hold the text."""

    def __init__(self, ledger: str, cause: str, remedy: str) -> None:
        super().__init__(
            f"the erasure is committed, and no later release will carry the text, but it is not "
            f"yet gone from {ledger}: {cause}. To finish, {remedy} run `ledger scrub`."
        )


def with_remedy(error: VerificationError) -> VerificationError:
    """For a stored log that does not check."""
    return error if RECOVER in str(error) else VerificationError(f"{error}. {RECOVER}")


class Database(ABC):
    """A connection in autocommit mode. SQL is portable, with `?` for parameters.

    Every failure is raised as a StoreError.
    """

    name: str  # for messages; never holds a password
    has_committed = False

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def insert(self, table: str, columns: Sequence[str], row: Sequence[Any]) -> None:
        marks = ",".join("?" * len(columns))
        self.execute(f"INSERT INTO {table} ({','.join(columns)}) VALUES ({marks})", row)

    def begin(self) -> None:
        """Start a transaction as the ledger's only writer, saying so if that means waiting."""
        if not self._try_begin():
            _log.warning("waiting for another writer of %s to finish", self.name)
            while not self._try_begin():
                pass

    @abstractmethod
    def _try_begin(self) -> bool:
        """Give up after a second, so that the wait can be told and interrupted."""

    @abstractmethod
    def commit(self) -> None:
        """Commit, and set `has_committed`."""

    def _what_stands(self) -> str:
        """For the message of a write that failed. One command can commit many times."""
        if self.has_committed:
            return "What was committed before this step is kept, and nothing of this step is."
        return "The ledger is as it was before this command."

    @abstractmethod
    def rollback(self) -> None:
        """Drop the open transaction, if there is one. Never raises."""

    @abstractmethod
    def has_schema(self) -> bool: ...

    @abstractmethod
    def create_schema(self) -> None:
        """Create whichever tables are missing, and the triggers that keep ids from changing."""

    @abstractmethod
    def empty(self, tables: Sequence[str]) -> None:
        """Inside a transaction: leave no row in these tables, even if they are damaged."""

    @abstractmethod
    def close(self) -> None: ...

    def expect_no_readers(self) -> None:  # noqa: B027
        """This transaction need not spend memory on letting others read meanwhile."""

    def reconnect(self) -> None:
        """After a ConnectionLostError: connect again, waiting a while for the server."""
        raise StoreError(f"lost the connection to {self.name}")

    @abstractmethod
    def scrub(self) -> None:
        """Remove what is left of overwritten rows, or raise UnscrubbedError."""

    def damage(self) -> list[str]:
        """What the database's own integrity check finds."""
        return []

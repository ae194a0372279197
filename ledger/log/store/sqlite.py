"""The default database: one SQLite file, with a rollback journal and a full sync at each commit.

A write-ahead log needs memory that its users share, so it does not work on a network file system
(https://sqlite.org/wal.html), and it keeps commits outside the file that people copy.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ledger.errors import InputError, StoreError
from ledger.log.store.database import (
    FOLDER,
    NEVER_CHANGE,
    RESTORE,
    DamagedError,
    Database,
    Row,
    UnscrubbedError,
)

_log = logging.getLogger(__name__)

OLDEST = (3, 26, 0)
TABLES = Path(__file__).with_name("sqlite_tables.sql")  # written from `models`, which loads slowly

_PATIENCE_MS = 60_000
_QUIET_WAIT_MS = 1_000
_CONVERSION_PATIENCE_S = 5
# A writer shuts readers out from the first page that it writes, so it holds up to 300 MB until it
# commits. EXTRA also syncs the removal of the journal, which is what makes a commit final.
_HOLD_PAGES = "cache_spill = -300000"
_SETTINGS = ("synchronous = EXTRA", "secure_delete = ON", "cache_size = -4096")

_REFUSALS = {
    "batch_update": "UPDATE OF start, length, ids ON batch",
    "batch_delete": "DELETE ON batch",
    # REPLACE deletes rows without firing delete triggers.
    "batch_replace": "INSERT ON batch WHEN EXISTS (SELECT 1 FROM batch WHERE start >= NEW.start)",
    "head_update": "UPDATE ON head",
    "head_delete": "DELETE ON head",
    "head_replace": "INSERT ON head WHEN EXISTS (SELECT 1 FROM head WHERE size >= NEW.size)",
}
# By SQLite's name for the error, or its first word. {stands} is what has been committed.
_NO_LOCKS = (
    "its file system refuses locks. {stands} Mount it with locking (on Lustre: flock), or keep "
    "the ledger on another disk or on PostgreSQL."
)
_CAUSES = {
    "FULL": "the disk is full. {stands} Free some space and run it again.",
    "READONLY": "it is read-only. {stands} Make its folder writable, or copy it.",
    "READONLY_ROLLBACK": "a commit was interrupted, and undoing it needs the right to write. "
    "Run any command as its owner, or copy its whole folder.",
    "READONLY_DBMOVED": "it was moved or recovered meanwhile. {stands} Run the command again.",
    "CANTOPEN": "it cannot be opened. Check that its folder exists and is writable.",
    "BUSY": "another program has kept it locked for a minute, or its file system has no locks. "
    "{stands} Close that program, and run the command again.",
    "IOERR": "the disk failed, or is full. {stands}",
    "IOERR_LOCK": _NO_LOCKS,
}
_AFTER_COMMIT = ("IOERR_DIR_FSYNC", "IOERR_UNLOCK", "IOERR_RDLOCK", "IOERR_DELETE")
# What SQLite says of our own statements when the stored schema or a value's type has gone bad.
_DAMAGE = ("no such", "has no column", "not decode", "file format", "ON CONFLICT", "syntax error")


class SQLite(Database):
    def __init__(self, path: Path, *, create: bool = False, damaged: bool = False) -> None:
        self.name, self.path = str(path), path.absolute()
        self._abandoned_pages = False
        self._settings = ("writable_schema = ON", *_SETTINGS) if damaged else _SETTINGS
        if sqlite3.sqlite_version_info < OLDEST:
            raise StoreError(
                f"this Python uses SQLite {sqlite3.sqlite_version}, and a ledger needs "
                f"{OLDEST[0]}.{OLDEST[1]} or later. Use a Python from conda-forge or uv, which "
                "bring their own, or keep the ledger on PostgreSQL."
            )
        if not create and not path.exists():
            raise InputError(f"there is no ledger at {path}. Start one with `ledger init`.")
        try:
            if create:
                path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot create {path}: {error.strerror}") from error
        self._hide_from_git()
        self._leave_wal()
        self._open()

    def _hide_from_git(self) -> None:
        """The working log holds what no release shows. A file elsewhere has no folder of ours."""
        ignore = self.path.with_name(".gitignore")
        if self.path.parent.name == FOLDER:
            with suppress(OSError):  # a reader may have no right to write
                if not ignore.exists() or not ignore.stat().st_size:
                    ignore.write_text("*\n", encoding="utf-8")

    def _leave_wal(self) -> bool:
        """Fold an older ledger's write-ahead log into its file, unless another has it open."""
        try:
            with closing(sqlite3.connect(self.path, timeout=0)) as exclusive:
                exclusive.execute("PRAGMA locking_mode = EXCLUSIVE")  # needs no shared memory
                exclusive.execute("PRAGMA journal_mode = DELETE")
        except (sqlite3.Error, UnicodeError) as error:
            _log.debug("%s keeps its journal mode for now: %s", self.name, error)
            return _code(error) != "BUSY"
        return True

    def _open(self, options: str = "", locking: str = "NORMAL") -> None:
        try:
            self._connection = sqlite3.connect(
                self.path.as_uri() + options,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
                timeout=_PATIENCE_MS / 1000,
            )
        except sqlite3.Error as error:
            raise StoreError(f"{self.name}: {_CAUSES['CANTOPEN']} ({error})") from error
        try:
            for setting in (f"locking_mode = {locking}", *self._settings):
                self._connection.execute(f"PRAGMA {setting}")
        except (sqlite3.Error, UnicodeError) as error:
            # Reading a ledger that could not leave WAL mode makes files, which may be impossible.
            code, plain = _code(error), (options, locking) == ("", "NORMAL")
            if plain and code.startswith("IOERR_SHM"):
                self._connection.close()
                self._open(locking="EXCLUSIVE")
            elif plain and code in ("CANTOPEN", "READONLY_DIRECTORY") and self._is_frozen():
                self._connection.close()
                self._open("?mode=ro&immutable=1")
            else:
                with closing(self._connection):
                    raise self._explained(error) from error

    def _is_frozen(self) -> bool:
        journals = (Path(f"{self.path}-{end}") for end in ("wal", "journal"))
        return not os.access(self.path.parent, os.W_OK) and not any(map(Path.exists, journals))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def begin(self) -> None:
        self._wait_to_leave_wal()
        super().begin()
        # SQLite believes the header, and would put new pages over those that it does not count.
        ((pages,),), ((size,),) = (self.execute(f"PRAGMA page_{n}") for n in ("count", "size"))
        with suppress(FileNotFoundError):
            if pages * size < self.path.stat().st_size:
                self.rollback()
                raise DamagedError(f"{self.name} is damaged (it miscounts its pages). {RESTORE}")

    def _has_wal(self) -> bool:
        return self.execute("PRAGMA journal_mode") == [("wal",)]

    def _wait_to_leave_wal(self) -> None:
        if not self._has_wal():
            return
        self._connection.close()
        deadline = time.monotonic() + _CONVERSION_PATIENCE_S
        while not (unshared := self._leave_wal()) and time.monotonic() < deadline:
            time.sleep(0.05)
        self._open()
        if self._has_wal():
            remedy = (
                "Check that its disk has room, and that it is writable."
                if unshared
                else "Another program has it open, such as an older `ledger view` or `ledger run`. "
                "Close that, and run the command again."
            )
            raise StoreError(
                f"{self.name} has a write-ahead log, which must be folded into it before it is "
                f"written to. {self._what_stands()} {remedy}"
            )

    def _try_begin(self) -> bool:
        self.execute(f"PRAGMA {_HOLD_PAGES}")
        self.execute(f"PRAGMA busy_timeout = {_QUIET_WAIT_MS}")
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if _code(error) == "BUSY":
                return False
            raise self._explained(error) from error
        finally:
            self.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
        return True

    def commit(self) -> None:
        self.execute("COMMIT")
        self.has_committed = True
        if self._abandoned_pages:
            self._abandoned_pages = False
            if cause := self._rewrite():
                raise StoreError(
                    f"the new index of {self.name} is committed, but the pages of the damaged one "
                    f"were not freed ({cause}), so `ledger verify` still reports them. Make room "
                    "for two more copies of the file, and run `ledger reindex` again."
                )

    def _rewrite(self) -> str | None:
        """Copy the live rows to fresh pages. Returns the cause if that failed."""
        self.expect_no_readers()
        try:
            self._connection.execute("VACUUM")
        except sqlite3.Error as error:
            return str(error)
        return None

    def expect_no_readers(self) -> None:
        self.execute("PRAGMA cache_spill = 1")

    def rollback(self) -> None:
        self._abandoned_pages = False
        try:
            self._connection.rollback()
        except sqlite3.Error as error:
            _log.debug("rollback failed, and closing will do it: %s", error)

    def has_schema(self) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name IN ('meta', 'batch')"))

    def create_schema(self) -> None:
        self.execute("PRAGMA page_size = 16384")
        self.begin()
        self._create_tables()
        for name, event in _REFUSALS.items():
            self.execute(
                f"CREATE TRIGGER IF NOT EXISTS {name} BEFORE {event} "
                f"BEGIN SELECT RAISE(ABORT, '{NEVER_CHANGE}'); END"
            )
        self.execute("COMMIT")

    def _create_tables(self) -> None:
        for statement in TABLES.read_text(encoding="utf-8").split(";")[:-1]:
            self.execute(statement)

    def empty(self, tables: Sequence[str]) -> None:
        if self.damage():
            self._forget(tables)
        else:
            for table in tables:
                self.execute(f"DROP TABLE IF EXISTS {table}")
        self._create_tables()

    def _forget(self, tables: Sequence[str]) -> None:
        """DROP stops at a damaged page, or follows a wrong pointer and frees a page of the log.

        See https://sqlite.org/lang_altertable.html#otheralter. VACUUM then frees their pages.
        """
        ((version,),) = self.execute("PRAGMA schema_version")
        self.execute("PRAGMA writable_schema = ON")
        for table in tables:
            self.execute("DELETE FROM sqlite_master WHERE tbl_name = ?", (table,))
        self.execute(f"PRAGMA schema_version = {version + 1}")
        self.execute("PRAGMA writable_schema = OFF")
        # Rolling back after a change of schema makes SQLite read it anew. 3.26 has no RESET.
        for step in ("SAVEPOINT", "ROLLBACK TO", "RELEASE"):
            self.execute(f"{step} forgotten")
        self._abandoned_pages = True

    def scrub(self) -> None:
        """secure_delete zeroes freed pages, but not the copy that a row leaves when it moves."""
        if cause := self._rewrite():
            raise UnscrubbedError(
                self.name,
                f"its file could not be rewritten ({cause})",
                "make room for a copy of it both beside it and in TMPDIR, and",
            )
        if copies := sorted(self.path.parent.glob(self.copy_path("*").name)):
            names = ", ".join(map(str, copies))
            raise UnscrubbedError(self.name, f"`ledger recover` kept {names}", "delete that, and")

    def copy_path(self, label: str) -> Path:
        """For the copies that a recovery makes."""
        return self.path.with_name(f"{self.path.name}.damaged-{label}")

    def hold(self) -> None:
        """Shut everybody else out until this connection closes."""
        self._wait_to_leave_wal()
        super().begin()
        self.execute("PRAGMA locking_mode = EXCLUSIVE")
        self.rollback()

    def replace_with(self, other: Path) -> Path:
        """Take another file's pages in one commit, and return the copy of those that were here.

        After a rename, a program that had the old file open would undo the new one's commits:
        https://sqlite.org/howtocorrupt.html#unlink.
        """
        kept = next(path for n in count(1) if not (path := self.copy_path(str(n))).exists())
        try:
            with closing(sqlite3.connect(kept)) as copy:
                kept.chmod(self.path.stat().st_mode)
                self._connection.backup(copy)
            with closing(sqlite3.connect(other)) as source:
                source.backup(self._connection)
        except sqlite3.Error as error:
            if _code(error) not in _AFTER_COMMIT:
                kept.unlink(missing_ok=True)
            raise self._explained(error) from error
        return kept

    def damage(self) -> list[str]:
        # Asked for more than one fault, the check reads on into the bad page and names none.
        try:
            ((found,),) = self._connection.execute("PRAGMA integrity_check(1)").fetchall()
            self._connection.execute("PRAGMA shrink_memory")
        except (sqlite3.Error, UnicodeError) as error:
            return [str(error)]
        return [] if found == "ok" else [found.rpartition("***\n")[2]]

    def close(self) -> None:
        self._connection.close()

    def _explained(self, error: Exception) -> StoreError:
        code, said = _code(error), str(error)
        family = code.partition("_")[0]
        if (
            family in ("CORRUPT", "NOTADB")
            or isinstance(error, UnicodeError)
            or any(words in said for words in _DAMAGE)
        ):
            # A value that could not be decoded is quoted, and may be anybody's text.
            (where,) = self.damage() or [said.partition(" with text")[0]]
            return DamagedError(f"{self.name} is damaged ({where}). {RESTORE}")
        if code in _AFTER_COMMIT:
            return StoreError(
                f"{self.name}: the disk failed at the end of a step, which may have been "
                f"committed. `ledger status` tells, and running it again doubles nothing. ({said})"
            )
        if cause := _CAUSES.get(code) or _CAUSES.get(family):
            return StoreError(f"{self.name}: {cause.format(stands=self._what_stands())} ({said})")
        return StoreError(f"{self.name}: {said}")


def _code(error: Exception) -> str:
    """SQLITE_IOERR_WRITE gives IOERR_WRITE."""
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")

"""A dictionary for what an import remembers of each question, of which there may be millions."""

import pickle
import sqlite3
import weakref
from functools import cached_property
from io import BytesIO
from typing import Any, Generic, TypeVar

from ledger.errors import StoreError
from ledger.log.entry import Event

K = TypeVar("K")
V = TypeVar("V")

ENTRIES_HELD = 100_000


class SpillingDict(Generic[K, V]):
    """Older entries move to a database without a name. Equal keys must have the same `repr`."""

    def __init__(self) -> None:
        self._held: dict[K, V] = {}
        self._spilled = False
        self._runs: dict[int, Event[Any]] = {}  # they compare by identity, so they stay here

    def get(self, key: K) -> V | None:
        found = self._held.get(key)
        if found is None and self._spilled:
            for (raw,) in self._database.execute("SELECT v FROM kept WHERE k = ?", (repr(key),)):
                reader = _Reader(BytesIO(raw))
                reader.runs = self._runs
                found = reader.load()
        return found

    def setdefault(self, key: K, value: V) -> V:
        if (found := self.get(key)) is None:
            found = self[key] = value
        return found

    def __setitem__(self, key: K, value: V) -> None:
        if len(self._held) >= ENTRIES_HELD:
            self._spill()
        self._held[key] = value

    def _spill(self) -> None:
        rows = sorted((repr(key), self._pickled(value)) for key, value in self._held.items())
        try:
            self._database.executemany("REPLACE INTO kept VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise StoreError(
                f"cannot write a temporary file: {error}. Free some space, or set TMPDIR."
            ) from error
        self._held, self._spilled = {}, True

    def _pickled(self, value: V) -> bytes:
        writer = _Writer(buffer := BytesIO())
        writer.runs = self._runs
        writer.dump(value)
        return buffer.getvalue()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.execute("CREATE TABLE kept (k TEXT PRIMARY KEY, v BLOB) WITHOUT ROWID")
        return database


class _Writer(pickle.Pickler):
    runs: dict[int, Event[Any]]

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, Event):
            return None
        self.runs[id(value)] = value
        return id(value)


class _Reader(pickle.Unpickler):
    runs: dict[int, Event[Any]]

    def persistent_load(self, number: int) -> Event[Any]:
        return self.runs[number]

"""Files beside a SQLite ledger that hold parts of its events: spills and caches.

All can be made again, and an erasure removes them.
"""

import os
import shutil
from pathlib import Path

from ledger.errors import StoreError
from ledger.log.store.database import FOLDER, Database

_PREFIX = "scratch-"


def folder(database: Database) -> Path | None:
    """None for a ledger that is kept elsewhere, or cannot be written to."""
    store = Path(database.name).parent
    return store.absolute() if store.name == FOLDER and os.access(store, os.W_OK) else None


def new_path(database: Database) -> Path | None:
    """A path that only this process uses."""
    store = folder(database)
    return store and store / f"{_PREFIX}{os.getpid()}-{os.urandom(4).hex()}"


def cache_path(database: Database) -> Path | None:
    store = folder(database)
    return store and store / f"{_PREFIX}cache"


def decoded_path(database: Database) -> Path | None:
    store = folder(database)
    return store and store / f"{_PREFIX}decoded"


def clear(database: Database) -> None:
    """What this process still uses goes when it is done with it."""
    store = folder(database)
    for path in store.glob(f"{_PREFIX}*") if store else ():
        if not path.name.startswith(f"{_PREFIX}{os.getpid()}-"):
            shutil.rmtree(path, ignore_errors=True)
            if path.exists():
                raise StoreError(
                    f"the text is erased from the ledger, but {path} may hold it and cannot be "
                    "removed. Delete that folder."
                )

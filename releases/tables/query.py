"""SQL over the tables, with a DuckDB that can reach no file, extension or network."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb

from ledger.errors import InputError
from ledger.releases.tables import arrow, parquet
from ledger.releases.tables.projection import Projection

_ROWS_AT_ONCE = 2048
_SETTINGS = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "allow_persistent_secrets": "false",
}
_LOCKS = (
    "SET enable_progress_bar = false; SET python_enable_replacements = false; "
    "SET enable_external_access = false; SET lock_configuration = true"
)


class Answer(NamedTuple):
    """`rows` can be read once, while the query is open."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def query(sql: str, source: Path | Projection) -> Iterator[Answer]:
    """Run one SELECT over the tables of a release's folder, or of a ledger's projection."""
    with (
        TemporaryDirectory(prefix="evalledger-") as scratch,
        duckdb.connect(config={**_SETTINGS, "temp_directory": scratch}) as connection,
        ThreadPoolExecutor(1) as worker,  # DuckDB would not notice Ctrl-C on the main thread
    ):
        tables: Mapping[str, Any] = {}
        try:
            connection.execute(_LOCKS)
            statements = connection.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise InputError(
                    "a query is one SELECT, DESCRIBE or SHOW; the tables are read-only"
                )
            if isinstance(source, Path):
                tables = arrow.stored_tables(source)
            else:
                tables = _spilled(source, sql, Path(scratch))
            for name, dataset in _with_baselines(tables).items():
                connection.register(name, dataset)
            result = worker.submit(connection.execute, statements[0]).result()
            yield Answer(
                _distinct([column[0] for column in result.description]), _rows(result, worker)
            )
        except duckdb.CatalogException as error:
            known = ", ".join(tables if isinstance(source, Path) else source.tables) or "none"
            raise InputError(f"{error}\nThe tables: {known}.") from None
        except duckdb.Error as error:
            raise InputError(str(error)) from None
        finally:
            connection.interrupt()  # closing would wait for the query to end


def _with_baselines(tables: Mapping[str, Any]) -> dict[str, Any]:
    """A release stores a baseline's rows apart. Here each view has every run."""
    views = dict(tables)
    for name, rows in tables.items():
        if (whole := name.removeprefix("baseline_")) != name:
            views[whole] = arrow.joined(tables[whole], rows) if whole in tables else rows
    return views


def _spilled(projection: Projection, sql: str, folder: Path) -> dict[str, Any]:
    """The tables that the query names, or all if it names none. On disk, as they can be large."""
    words = set(re.findall(r"\w+", sql.lower()))
    words |= {f"baseline_{word}" for word in words}
    with parquet.writing(projection, folder, [name for name in projection.names if name in words]):
        pass
    return arrow.stored_tables(folder)


def _rows(result: Any, worker: ThreadPoolExecutor) -> Iterator[tuple[Any, ...]]:
    while rows := worker.submit(result.fetchmany, _ROWS_AT_ONCE).result():
        yield from rows


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a JSON object would lose one of them."""
    taken: list[str] = []
    for name in names:
        options = (f"{name}_{number}" for number in range(1, len(names) + 1))
        free = (option for option in options if option not in taken and option not in names)
        taken.append(next(free) if name in taken else name)
    return taken

"""The tables of a release or of a ledger, read with Arrow. Each row has its `split`."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from ledger.errors import InputError
from ledger.releases.tables.projection import Projection, finished

_TABLE = re.compile("[a-z][a-z_]*")  # unlike the folders that a desktop leaves behind
_FILE = re.compile(r"(\w+)-[0-9]{5,}\.parquet")
_SPLIT = pa.field("split", pa.string())


def stored_tables(folder: Path) -> dict[str, Any]:
    """A pyarrow Dataset for each table under `folder`/data. No row is read yet."""
    tables = {}
    for place in sorted(folder.absolute().glob("data/*")):
        files = {
            str(path): name[1]
            for path in sorted(place.glob("*"))
            if (name := _FILE.fullmatch(path.name))
        }
        if files and _TABLE.fullmatch(place.name):
            tables[place.name] = _dataset(files)
    return tables


def _dataset(files: dict[str, str]) -> Any:
    schemas = []
    for path in files:
        try:
            schemas.append(ds.ParquetFileFormat().inspect(path, LocalFileSystem()))
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(path, error) from None
    schema, partitions = schemas[0], None
    if _SPLIT.name not in schema.names:
        schema = schema.append(_SPLIT)
        partitions = [ds.field(_SPLIT.name) == split for split in files.values()]
    return ds.FileSystemDataset.from_paths(
        list(files), schema, ds.ParquetFileFormat(), LocalFileSystem(), partitions
    )


def joined(first: Any, second: Any) -> Any:
    """Two stored tables as one. A column that is wider in either is so in both."""
    fields = [
        max(
            own,
            second.schema.field(own.name),
            key=lambda f: (f.type == pa.string(), f.type == pa.int64()),
        )
        for own in first.schema
    ]
    fragments = [*first.get_fragments(), *second.get_fragments()]
    return ds.FileSystemDataset(fragments, pa.schema(fields), first.format, first.filesystem)


def release_table(folder: Path, name: str, split: str | None = None) -> Any:
    """One table of a release as a pyarrow.Table, whole or one split of it."""
    tables = stored_tables(folder)
    _require(name, tables, "table")
    try:
        return _of_split(tables[name].to_table(), split)
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(str(folder / "data" / name), error) from None


def projected_table(projection: Projection, name: str, split: str | None = None) -> Any:
    """One table as a release of the ledger would hold it."""
    _require(name, projection.tables, "table")
    batches = finished(projection.layout(name), projection.pieces(name))
    parts = [
        rows
        if _SPLIT.name in rows.column_names
        else rows.append_column(_SPLIT, pa.repeat(stored, rows.num_rows))
        for stored, rows in sorted(batches, key=lambda each: each[0])
    ]
    return _of_split(pa.concat_tables(parts), split)


def _of_split(rows: Any, split: str | None) -> Any:
    if split is None:
        return rows
    _require(split, rows[_SPLIT.name].unique().to_pylist(), "split")
    return rows.filter(ds.field(_SPLIT.name) == split)


def _require(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        raise InputError(f"there is no {what} {name!r}. There are: {', '.join(known) or 'none'}.")


def _unreadable(path: str, error: Exception) -> InputError:
    return InputError(f"{path} is not readable as Parquet ({error}). Run `ledger verify` on it.")

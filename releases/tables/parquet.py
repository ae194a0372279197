"""Writes a projection as Parquet files, each table in a worker."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ledger.log.relations.task import Task
from ledger.releases.tables.projection import Layout, Projection, finished

_GROUP_BYTES = 12 * 2**20
_ROWS_IN_PAGE_AT_LEAST = 128  # long responses would make pages of many megabytes
_FILE_BYTES = 1024 * 2**20
_PROSE = {"prompt", "response_text", "reasoning_text", "reason", "key", "text", "reasoning"}


def file_name(table: str, split: str, number: int) -> str:
    return f"data/{table}/{split}-{number:05d}.parquet"


class _Files:
    """The files of one split of one table."""

    def __init__(self, folder: Path, table: str, split: str) -> None:
        self._folder, self._table, self._split = folder, table, split
        self._writer: Any = None
        self._file_bytes = self._number = 0

    def add(self, rows: Any) -> None:
        """As one row group."""
        if self._writer is None:
            path = self._folder / file_name(self._table, self._split, self._number)
            path.parent.mkdir(parents=True, exist_ok=True)
            short = [name for name in rows.column_names if name not in _PROSE]
            self._writer = pq.ParquetWriter(
                path,
                rows.schema,
                compression="zstd",
                use_dictionary=short,
                write_statistics=short,
                write_batch_size=_ROWS_IN_PAGE_AT_LEAST,
            )
            self._number += 1
        self._writer.write_table(rows)
        self._file_bytes += rows.nbytes
        if self._file_bytes >= _FILE_BYTES:
            self.close()

    def close(self) -> None:
        writer, self._writer, self._file_bytes = self._writer, None, 0
        if writer is not None:
            writer.close()


@contextmanager
def writing(
    projection: Projection, folder: Path, only: Sequence[str] = ()
) -> Iterator[Callable[[], object]]:
    """The tables, or `only` some, are written by the end of the block, which may add the figures.

    After the function that it gives, `projection.tables` takes no further query.
    """
    log, names = projection.log, only or projection.names
    first = sorted(names, key=lambda table: not table.endswith("generations"))  # the longest jobs

    def begin(tables: Iterable[str]) -> None:
        for table in tables:
            work = partial(_write, folder, table, projection.layout(table))
            jobs.begin(work, projection.pieces(table))

    with log.jobs() as jobs, log.in_background(partial(begin, first)) as begun:
        yield begun
        begun()
        begin(table for table in only or projection.names if table not in first)
        list(jobs.results())


def _write(folder: Path, table: str, layout: Layout, pieces: Iterable[Task]) -> None:
    """The splits share their buffers, so they end their row groups together.

    One group is compressed while the next is read, as the longest table ends a release alone.
    """
    files: dict[str, _Files] = {}
    group: defaultdict[_Files, list[Any]] = defaultdict(list)
    held = 0
    try:
        with ThreadPoolExecutor(1) as thread:
            written = thread.submit(_add, {})
            for split, rows in finished(layout, pieces):
                if held >= _GROUP_BYTES:
                    written.result()
                    written, group, held = thread.submit(_add, group), defaultdict(list), 0
                group[files.setdefault(split, _Files(folder, table, split))].append(rows)
                held += rows.nbytes
            written.result()
        _add(group)
    finally:
        for each in files.values():
            each.close()


def _add(group: Mapping[_Files, list[Any]]) -> None:
    for files, parts in group.items():
        files.add(pa.concat_tables(parts))

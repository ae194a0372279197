"""Some of a table's rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from ledger.log import canonical
from ledger.log.relations import Relations
from ledger.log.relations.task import Task

Columns = dict[str, Any]  # lists or Arrow arrays
# In `Columns`: for each row, the place of the event that it comes from, if an event gives several.
OF_EVENT = "event"


class Part(NamedTuple):
    """The rows of a query, in an `order`, with the columns in `names` added.

    With `own`, they are those of the events at its positions, which gives their further columns.
    The query gives `split` and `answered_by`, the run's position; or its `run`, if it is `named`.
    Where one of its rows gives several, the column `size` counts those.
    """

    sql: str
    order: str = ""
    names: Mapping[str, str] = {}
    own: Callable[[Task], Columns] | None = None
    size: str | None = None
    named: bool = False


def loaded(log: Relations, columns: str, rows: Iterable[Sequence[object]]) -> str:
    """The name of a new table of these rows."""
    log.load(name := log.new_name(), columns, rows)
    return name


def fields(datas: Sequence[Any], names: Sequence[str]) -> Columns:
    return {name: list(map(attrgetter(name), datas)) for name in names}


def as_json(values: Iterable[Any]) -> list[bytes | None]:
    """Null for what is empty."""
    return [canonical.encode(msgspec.to_builtins(value)) if value else None for value in values]

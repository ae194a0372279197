"""Sums of floats over many rows, in flat memory, that the order of the rows cannot move."""

import math
from itertools import groupby
from typing import Any

from ledger.log.relations import Relations


def sums(log: Relations, sql: str) -> dict[tuple[Any, ...], float]:
    """By group. The query gives the columns of a group, then a number. A null adds nothing.

    DuckDB's own sums follow the order of the rows, or with ORDER BY hold every row.
    """
    counted = log.rows(f"SELECT *, count(*) FROM ({sql}) GROUP BY ALL ORDER BY ALL")
    return {
        group: math.fsum((number or 0) * times for *_, number, times in rows)
        for group, rows in groupby(counted, lambda row: row[:-2])
    }

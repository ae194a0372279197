"""Questions by category, task, language and split, as counts that do not grow with the log."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

from ledger.log.relations import Relations

R = TypeVar("R", bound=Hashable)

FACETS = ("category", "task", "language", "split")
UNKNOWN = "unknown"  # other questions have a category, and this one has none

# The columns that place a question, as `planned` and `scores` have them.
FACET_COLUMNS = ", ".join(FACETS)
PLACE = f"cluster, {FACET_COLUMNS}"
# A name for a question's cluster, also where it stands alone.
CLUSTER = "coalesce(':' || cluster, key)"

Subgroup = tuple[tuple[str, str], ...]

_ALL = -1, ""


@dataclass
class Group(Generic[R]):
    """The rows of one `by`. `clusters` counts the clusters that have the same rows as often."""

    by: dict[str, str]
    clusters: Counter[frozenset[tuple[R, int]]] = field(default_factory=Counter)

    @cached_property
    def rows(self) -> Counter[R]:
        found: Counter[R] = Counter()
        for members, times in self.clusters.items():
            for row, count in members:
                found[row] += count * times
        return found

    @property
    def n(self) -> int:
        return self.rows.total()

    def count(self, of: Callable[[R], int]) -> int:
        return sum([of(row) * count for row, count in self.rows.items()])

    def mean(self, of: Callable[[R], float]) -> float:
        return math.fsum([of(row) * count for row, count in self.rows.items()]) / self.n

    def totals(self, of: Callable[[R], float | None]) -> Counter[tuple[float, float]]:
        """How many clusters have each (sum, number) of scores, as the statistics take them.

        A row whose score is None is left out.
        """
        found: Counter[tuple[float, float]] = Counter()
        for members, times in self.clusters.items():
            scores = [(score, count) for row, count in members if (score := of(row)) is not None]
            if scores:
                total = math.fsum([score * count for score, count in scores])
                found[total, sum([count for _, count in scores])] += times
        return found


def subgroups(
    log: Relations, sql: str, row: Callable[..., R], *parameters: object
) -> Mapping[Any, list[Group[R]]]:
    """By owner, the group of all its rows, then one for each category, task, language and split.

    The query gives an owner, such as a panel; then the columns of `PLACE`; then those of `row`.
    Equal rows are counted in SQL, so keep out of `row` whatever tells questions apart, and give
    null as `cluster` where no interval is wanted.
    """
    counted = log.rows(f"SELECT *, count(*) FROM ({sql}) GROUP BY ALL ORDER BY ALL", *parameters)
    found: defaultdict[Any, list[Group[R]]] = defaultdict(lambda: [Group({})])
    found.update((owner, _groups(rows, row)) for owner, rows in groupby(counted, itemgetter(0)))
    return found


def subgroup_of(by: Mapping[str, str]) -> Subgroup:
    """The parts of a figure's `by` that select questions by what they are."""
    return tuple((facet, by[facet]) for facet in FACETS if facet in by)


class Cells(Generic[R]):
    """Counts of rows by all four facets at once, for a subgroup that may name several."""

    def __init__(self) -> None:
        self._cells: defaultdict[tuple[str | None, ...], Counter[R]] = defaultdict(Counter)
        self._with: defaultdict[tuple[str, str], set[tuple[str | None, ...]]] = defaultdict(set)

    def add(self, facets: Sequence[str | None], row: R, count: int = 1) -> None:
        if (cell := tuple(facets)) not in self._cells:
            for facet, name in zip(FACETS, cell, strict=True):
                self._with[facet, UNKNOWN if name is None else name].add(cell)
        self._cells[cell][row] += count

    def of(self, subgroup: Subgroup) -> Counter[R]:
        parts = [self._with.get(part, set()) for part in subgroup]
        found: Counter[R] = Counter()
        for cell in set.intersection(*parts) if parts else self._cells:
            found.update(self._cells[cell])
        return found


def cells(log: Relations, sql: str, *parameters: object) -> Mapping[Any, Cells[tuple[Any, ...]]]:
    """By owner. The query gives an owner, then the `FACETS`, then the columns of a row."""
    found: defaultdict[Any, Cells[tuple[Any, ...]]] = defaultdict(Cells)
    width = len(FACETS)
    for owner, *rest, n in log.rows(f"SELECT *, count(*) FROM ({sql}) GROUP BY ALL", *parameters):
        found[owner].add(rest[:width], tuple(rest[width:]), n)
    return found


def is_in(subgroup: Subgroup) -> tuple[str, list[str]]:
    """A condition on the columns of `PLACE`, and its parameters: that a row is in it."""
    tests = [f"coalesce({facet}, '{UNKNOWN}') = ?" for facet, _ in subgroup]
    return " AND ".join(["true", *tests]), [name for _, name in subgroup]


def _groups(counted: Iterable[tuple[Any, ...]], make: Callable[..., R]) -> list[Group[R]]:
    clusters: defaultdict[tuple[int, str], Counter[Any]] = defaultdict(Counter)
    used = {_ALL[0]}
    alone = cache(lambda row: frozenset([(row, 1)]))  # one for all the groups that have the row
    for cluster, cells in groupby(counted, key=lambda each: each[1]):
        members: defaultdict[tuple[int, str], Counter[R]] = defaultdict(Counter)
        for cell in cells:
            names, row, count = (
                cell[2 : 2 + len(FACETS)],
                make(*cell[2 + len(FACETS) : -1]),
                cell[-1],
            )
            used.update(facet for facet, name in enumerate(names) if name is not None)
            for group in (_ALL, *enumerate(UNKNOWN if name is None else name for name in names)):
                members[group][row] += count
        for group, rows in members.items():
            if cluster is None:  # each question stands alone
                clusters[group].update({alone(row): n for row, n in rows.items()})
            else:
                clusters[group][frozenset(rows.items())] += 1
    return [
        Group({FACETS[facet]: name} if facet >= 0 else {}, clusters[facet, name])
        for facet, name in sorted(clusters)
        if facet in used
    ]

"""What a reducer read, and the digest of it that an aggregation holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import pyarrow as pa

from ledger.log.entry import Entry, Event
from ledger.log.relations import Relations
from ledger.log.relations.tree import raw_ids
from ledger.schemas.runs import Run
from ledger.scoring.relations.measures import Measure
from ledger.scoring.relations.panels import Panel, Voter
from ledger.scoring.relations.splits import split_of


class Events(NamedTuple):
    """Those of `owner` among the events of a query, which gives `owner` and `position`.

    The query runs once for all owners, so that a log of many runs costs no more for each.
    """

    sql: str
    owner: int


# An event, its position, or many events. None stands for nothing.
Read = Entry | int | Events | None

_EVENTS_AT_ONCE = 1_000_000

_OF_PANELS = """
SELECT panel AS owner, event AS position FROM scores JOIN questions ON position = question
UNION ALL SELECT panel, generation FROM outcomes
UNION ALL SELECT panel, position FROM panel_votes
"""
_RECOVERED = (
    "SELECT run AS owner, usage AS position FROM recovered JOIN events ON position = generation"
)
_OF_SLOTS = "SELECT run AS owner, position FROM events WHERE slot = '{}'"
_OF_SCORERS = """
SELECT judge AS owner, event AS position FROM numbers JOIN questions ON position = question
UNION ALL SELECT judge, unnest(votes) FROM numbers
"""


def behind(panel: Panel) -> list[Read]:
    """The events behind a panel's scores: its runs, questions, attempts and votes."""
    return [panel.run, panel.grader_run, Events(_OF_PANELS, panel.id)]


def slots_of(run: Event[Run], kind: str) -> Read:
    return Events(_OF_SLOTS.format(kind), run.position)


def usage_of(run: Event[Run]) -> Read:
    """The usage events that complete a run's generations."""
    return Events(_RECOVERED, run.position)


def behind_numbers(voter: Voter) -> Read:
    return Events(_OF_SCORERS, voter.first)


def behind_measure(measure: Measure) -> list[Read]:
    """The events behind a mean or a win rate."""
    return [measure.run, measure.grader_run, measure.against, *map(behind_numbers, measure.voters)]


def with_split(log: Relations, run: Event[Run], read: Iterable[Read]) -> list[Read]:
    return [*read, split_of(log, run)]


class Digest(NamedTuple):
    """The SHA-256 of some live events' raw ids in log order, and the positions of their runs."""

    sha256: str
    runs: set[int]


def digests(log: Relations, reads: Sequence[Iterable[Read]]) -> list[Digest]:
    """One for each of `reads`. Several reducers read the same events, which are hashed once."""
    numbers: dict[frozenset[int | Events], int] = {}
    order = [numbers.setdefault(_as_set(read), len(numbers)) for read in reads]
    queries: dict[str | None, int] = defaultdict(lambda: len(queries), {None: 0})
    log.load(
        "wanted",
        "digest INTEGER, query INTEGER, owner BIGINT",
        (
            (number, queries[part.sql], part.owner)
            if isinstance(part, Events)
            else (number, 0, part)
            for parts, number in numbers.items()
            for part in parts
        ),
    )
    read = " UNION ALL ".join(
        f"SELECT digest, position FROM ({sql}) JOIN wanted USING (owner) WHERE query = {query}"
        if sql
        else "SELECT digest, owner AS position FROM wanted WHERE query = 0"
        for sql, query in queries.items()
    )
    hashes = [sha256() for _ in numbers]
    runs: list[set[int]] = [set() for _ in numbers]
    last = [-1] * len(numbers)
    for batch in _live_in_order(log, log.staged(read)):
        start = 0
        for number, count in zip(*_counted(batch["digest"]), strict=True):
            own = batch[start : (start := start + count)]
            ids = own["id"].filter(_is_new(own["position"], last[number]))
            last[number] = own["position"][-1].as_py()
            hashes[number].update(raw_ids(ids))
            runs[number].update(own["run"].unique().drop_null().to_pylist())
    return [Digest(hashes[number].hexdigest(), runs[number]) for number in order]


def _live_in_order(log: Relations, read: str) -> Iterator[Any]:
    """A stretch of the log at a time, so that neither the join nor the sort grows with it."""
    for start in range(0, log.size, _EVENTS_AT_ONCE):
        yield from log.in_order(
            f"""
            SELECT digest, position, id, run FROM ({read}) JOIN events USING (position)
            WHERE status = 'live' AND position >= {start} AND position < {start + _EVENTS_AT_ONCE}
            """,
            "digest, position",
        )


def _as_set(read: Iterable[Read]) -> frozenset[int | Events]:
    return frozenset(r.position if isinstance(r, Entry) else r for r in read if r is not None)


def _is_new(positions: Any, last: int) -> Any:
    """Which of a sorted array differ from the one before. DISTINCT would need memory for all."""
    import pyarrow.compute as pc

    before = pa.concat_arrays([pa.array([last], positions.type), positions[:-1]])
    return pc.not_equal(positions, before)


def _counted(numbers: Any) -> list[list[int]]:
    """The distinct values of a sorted Arrow array, and how often each occurs."""
    return [column.to_pylist() for column in numbers.value_counts().flatten()]

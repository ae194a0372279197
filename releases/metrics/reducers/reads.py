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
_ALL = -1  # the digests of a stream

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
    """One for each of `reads`. Several reducers read the same events, which are hashed once.

    Those that differ only in single events, such as a split, take the rest from one stream.
    """
    numbers: dict[frozenset[int | Events], int] = {}
    order = [numbers.setdefault(_as_set(read), len(numbers)) for read in reads]
    streams = defaultdict(list)
    for parts, number in numbers.items():
        streams[frozenset(p for p in parts if isinstance(p, Events)) or parts].append(number)
    queries: dict[str | None, int] = defaultdict(lambda: len(queries), {None: 0})
    members, parts_of = list(streams.values()), list(numbers)

    def wanted() -> Iterator[tuple[int, int, int, int]]:
        for stream, (common, own) in enumerate(streams.items()):
            yield from (
                (stream, _ALL, queries[p.sql], p.owner) for p in common if isinstance(p, Events)
            )
            yield from ((stream, n, 0, p) for n in own for p in parts_of[n] if isinstance(p, int))

    log.load("wanted", "stream INTEGER, digest INTEGER, query INTEGER, owner BIGINT", wanted())
    read = " UNION ALL ".join(
        f"SELECT stream, digest, position FROM ({sql}) JOIN wanted USING (owner) "
        f"WHERE query = {query}"
        if sql
        else "SELECT stream, digest, owner AS position FROM wanted WHERE query = 0"
        for sql, query in queries.items()
    )
    hashing = [_Hashing(number) for number in range(len(numbers))]
    for batch in _live_in_order(log, read):
        start = 0
        for stream, count in zip(*_counted(batch["stream"]), strict=True):
            own = batch[start : (start := start + count)]
            for number in members[stream]:
                hashing[number].take(own)
    return [Digest(hashing[number].hash.hexdigest(), hashing[number].runs) for number in order]


class _Hashing:
    def __init__(self, number: int) -> None:
        self.hash, self.runs = sha256(), set[int]()
        self._number, self._last = number, -1

    def take(self, rows: Any) -> None:
        """The next rows of its stream."""
        import pyarrow.compute as pc

        if others := set(rows["digest"].unique().to_pylist()) - {_ALL, self._number}:
            rows = rows.filter(pc.invert(pc.is_in(rows["digest"], pa.array(others, pa.int32()))))
        if len(rows):
            positions = rows["position"]
            # DISTINCT would need memory for all.
            before = pa.concat_arrays([pa.array([self._last], positions.type), positions[:-1]])
            self.hash.update(raw_ids(rows["id"].filter(pc.not_equal(positions, before))))
            self._last = positions[-1].as_py()
            self.runs.update(rows["run"].unique().drop_null().to_pylist())


def _live_in_order(log: Relations, read: str) -> Iterator[Any]:
    """A stretch of the log at a time, so that neither the join nor the sort grows with it."""
    with log.staging(read) as rows:
        for start in range(0, log.size, _EVENTS_AT_ONCE):
            stop = start + _EVENTS_AT_ONCE
            yield from log.in_order(
                f"""
                SELECT stream, digest, position, id, run FROM ({rows}) JOIN events USING (position)
                WHERE status = 'live' AND position >= {start} AND position < {stop}
                """,
                "stream, position",
            )


def _as_set(read: Iterable[Read]) -> frozenset[int | Events]:
    return frozenset(r.position if isinstance(r, Entry) else r for r in read if r is not None)


def _counted(numbers: Any) -> list[list[int]]:
    """The distinct values of a sorted Arrow array, and how often each occurs."""
    return [column.to_pylist() for column in numbers.value_counts().flatten()]

"""The events of a working log that are public, or are about to be."""

from collections.abc import Iterable, Iterator

from ledger.log.entry import Entry
from ledger.log.publication import Published
from ledger.log.relations import Relations
from ledger.log.relations.derivation import named_by


def public_events(log: Relations, published: Published) -> str:
    """A query for the `position` of each, and its `place` in the published log."""
    log.load(spans := log.new_name(), "start BIGINT, stop BIGINT, place BIGINT", published.spans)
    return f"""
        SELECT position, place + position - start AS place
        FROM (SELECT position FROM events) ASOF JOIN {spans} ON position >= start
        WHERE position < stop
    """


class Outgoing:
    """It keeps what stays `private`, which is seldom much.

    That and `new` are queries for positions. `public` gives `place` too.
    """

    def __init__(self, log: Relations, published: Published) -> None:
        self._log, self._table = log, log.new_name()
        self.public = public_events(log, published)
        self._holds = published.holds
        self._published = [(start, stop) for start, stop, _ in published.spans]
        gaps = list(_between(self._published, log.size))
        log.load(table := log.new_name(), "start BIGINT, stop BIGINT", gaps)
        unpublished = f"SELECT unnest(range(start, stop)) AS position FROM {table}"
        log.create(self._table, unpublished)
        self._left = sum(stop - start for start, stop in gaps)
        self.private = f"SELECT position FROM {self._table}"
        self.new = f"FROM ({unpublished}) ANTI JOIN {self._table} USING (position)"
        self._facts: set[int] | None = None

    def take(self, positions: str, *parameters: object) -> bool:
        """Add some events, and every earlier one that they name. Says whether any was new."""
        log, table, before = self._log, self._table, self._left
        while self._left:
            log.create(table, f"FROM {table} ANTI JOIN ({positions}) USING (position)", *parameters)
            if (left := log.value(f"SELECT count(*) FROM {table}")) == self._left:
                break
            self._left, self._facts = left, None
            positions, parameters = named_by(f"position NOT IN ({self.private})"), ()
        return self._left < before

    def take_facts(self, facts: Iterable[Entry]) -> None:
        if wanted := [fact.position for fact in facts if not self.has(fact)]:
            self.take(self._log.listed(wanted))

    def has(self, fact: Entry) -> bool:
        """For an event of `Relations.every`."""
        return fact.position in self._going_facts()

    def is_new(self, fact: Entry) -> bool:
        return self.has(fact) and not self._holds(fact)

    def _going_facts(self) -> set[int]:
        if self._facts is None:
            going = f"SELECT position FROM facts ANTI JOIN {self._table} USING (position)"
            self._facts = set(self._log.column(going))
        return self._facts

    def spans(self, more: Iterable[Entry]) -> list[range]:
        """The new events and `more`, in log order, with neighbours joined."""
        added = self._log.listed(entry.position for entry in more)
        private = self._log.rows(
            f"""
            SELECT min(position), max(position) + 1 FROM (
                SELECT position, position - row_number() OVER (ORDER BY position) AS gap
                FROM ({self.private} WHERE position NOT IN ({added}))
            ) GROUP BY gap
            """
        )
        taken = sorted([*self._published, *private])
        return [range(*span) for span in _between(taken, self._log.size)]


def _between(spans: Iterable[tuple[int, int]], size: int) -> Iterator[tuple[int, int]]:
    """The rest of a log, given some starts and stops in order."""
    at = 0
    for start, stop in (*spans, (size, size)):
        if at < start:
            yield at, start
        at = max(at, stop)

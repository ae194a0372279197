"""The events of a working log that are public, or are about to be."""

from collections.abc import Iterable

from ledger.log.entry import Entry
from ledger.log.publication import Published
from ledger.log.relations import Relations
from ledger.log.relations.derivation import named_by


class Outgoing:
    """`all` and `new` are queries for positions. `public` gives `place` too."""

    def __init__(self, log: Relations, published: Published) -> None:
        self._log, self._table, spans = log, log.new_name(), log.new_name()
        log.load(spans, "start BIGINT, stop BIGINT, place BIGINT", published.spans)
        self.public = f"""
            SELECT position, place + position - start AS place
            FROM (SELECT position FROM events) ASOF JOIN {spans} ON position >= start
            WHERE position < stop
        """
        log.create(self._table, f"SELECT position, false AS is_new FROM ({self.public})")
        self._count: int = log.value(f"SELECT count(*) FROM {self._table}")
        self.all = f"SELECT position FROM {self._table}"
        self.new = f"{self.all} WHERE is_new"
        self._facts: dict[int, bool] | None = None

    def take(self, positions: str, *parameters: object) -> bool:
        """Add some events, and every earlier one that they name. Says whether any was new."""
        log, step, any_new = self._log, f"{self._table}_step", False
        while self._count < log.size:
            fresh = f"SELECT DISTINCT position FROM ({positions})"
            fresh += f" ANTI JOIN {self._table} USING (position)"
            log.create(step, f"{fresh} WHERE position IS NOT NULL", *parameters)
            if not (
                added := log.value(f"INSERT INTO {self._table} SELECT position, true FROM {step}")
            ):
                break
            positions, parameters = named_by(f"FROM {step}"), ()
            any_new, self._facts, self._count = True, None, self._count + added
        return any_new

    def take_facts(self, facts: Iterable[Entry]) -> None:
        if wanted := [fact.position for fact in facts if not self.has(fact)]:
            self.take(self._log.listed(wanted))

    def has(self, fact: Entry) -> bool:
        """For an event of `Relations.every`."""
        return fact.position in self._known()

    def is_new(self, fact: Entry) -> bool:
        return self._known().get(fact.position, False)

    def _known(self) -> dict[int, bool]:
        if self._facts is None:
            self._facts = dict(
                self._log.rows(f"FROM {self._table} SEMI JOIN facts USING (position)")
            )
        return self._facts

    def spans(self, more: Iterable[Entry]) -> list[range]:
        """The new events and `more`, in log order, with neighbours joined."""
        every = f"{self.new} UNION {self._log.listed(entry.position for entry in more)}"
        rows = self._log.rows(
            f"""
            SELECT min(position), max(position) + 1 FROM (
                SELECT position, position - row_number() OVER (ORDER BY position) AS gap
                FROM ({every})
            ) GROUP BY gap ORDER BY 1
            """
        )
        return [range(*row) for row in rows]

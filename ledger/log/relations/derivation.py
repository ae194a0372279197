"""Which events stand on which."""

from ledger.log.entry import PERMANENT
from ledger.log.relations.database import Database, among

_PERMANENT = among(PERMANENT)

# What each event stands on: its inputs and its run. Kinds that cannot be retracted stand alone.
STANDS_ON = f"""
SELECT position AS event, subject AS source FROM events
WHERE subject IS NOT NULL AND kind NOT IN {_PERMANENT}
UNION ALL SELECT position, run FROM events WHERE run IS NOT NULL
UNION ALL SELECT event, input FROM inputs JOIN events ON position = event
WHERE kind NOT IN {_PERMANENT}
"""


def spread(log: Database, name: str, seeds: str, edges: str = STANDS_ON) -> None:
    """Make the table `name(position)`: the events of `seeds`, and all that stands on them."""
    log.create(name, f"SELECT DISTINCT position FROM ({seeds})")
    log.create(f"{name}_newly", f"FROM {name}")
    while log.first(f"FROM {name}_newly"):
        log.create(
            f"{name}_newly",
            f"""
            SELECT DISTINCT event AS position FROM ({edges})
            SEMI JOIN {name}_newly ON {name}_newly.position = source
            ANTI JOIN {name} ON {name}.position = event
            """,
        )
        log.execute(f"INSERT INTO {name} FROM {name}_newly")


def named_by(test: str) -> str:
    """A query for all that some events name: their runs, their inputs and what they supersede.

    `test` is on their `position`.
    """
    return f"""
        SELECT unnest([run, replaces, subject]) AS position FROM events WHERE {test}
        UNION ALL SELECT input FROM (SELECT event AS position, input FROM inputs) WHERE {test}
    """

"""Which attempts and votes replaced an earlier result."""

from typing import Any

from ledger.log.relations import Relations, define
from ledger.log.relations.texts import paired
from ledger.schemas.evidence import Generation
from ledger.scoring.format_1 import rules_of

# The results, which are no failures, in each slot that has held several events.
_RESULTS = """
FROM events WHERE kind IN ('generation', 'verdict')
AND first IN (SELECT first FROM events WHERE replaces IS NOT NULL)
"""
_REPLACING = f"""
SELECT e.position FROM events e
JOIN (SELECT first, min(position) AS earliest {_RESULTS} GROUP BY first) USING (first)
WHERE e.is_last AND earliest < e.position
"""
# A row that was recorded again with the same response is no second try, nor is its same vote.
_RESTATED = f"""
WITH attempt AS (
    SELECT max(position) AS position FROM ({_RESULTS}) JOIN responses USING (position)
    GROUP BY first
    HAVING count(*) > 1 AND count(digest) = count(*) AND min(digest) = max(digest)
       AND bool_or(status = 'live')
),
vote AS (
    SELECT max(position) AS position FROM ({_RESULTS}) LEFT JOIN verdicts USING (position)
    WHERE kind = 'verdict' GROUP BY first
    HAVING count(DISTINCT (has_data, verdict, score)) = 1 AND bool_or(status = 'live')
       AND arg_max(subject, position) IN (FROM attempt)
)
FROM attempt UNION ALL FROM vote
"""


def _digests(rows: Any, data: list[Generation | None]) -> list[tuple[int, bytes | None]]:
    return [(row[0], each.response_digest() if each else None) for row, each in paired(rows, data)]


def _derive(log: Relations) -> None:
    if not log.corrected:
        log.load("second_tries", "position BIGINT", ())
    elif not rules_of(log).knows_restated_rows:
        log.create("second_tries", _REPLACING)
    else:
        digests = log.map(_digests, f"SELECT position {_RESULTS} AND kind = 'generation'")
        log.load("responses", "position BIGINT, digest BLOB", (d for some in digests for d in some))
        log.create("second_tries", f"({_REPLACING}) EXCEPT ({_RESTATED})")


# The last events of slots that held another result before.
define("second_tries", _derive)

"""How much of its question set a run was asked, by all that the log knows of that set.

card@2 shows this, so what it gives for a log never changes.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from ledger.log.entry import RunEvent
from ledger.log.relations import Relations, define
from ledger.schemas.runs import RunStarted
from ledger.scoring.relations.panels import answers
from ledger.scoring.relations.questions import count_offered
from ledger.scoring.relations.splits import with_places
from ledger.scoring.subgroups import FACET_COLUMNS, Cells, cells

# What makes two questions the same one, whatever their ids. A question without text has no row.
define(
    "wordings",
    """
    SELECT question, digest((wording, language, options)) AS wording FROM (
        SELECT q.position AS question, q.language,
               CASE WHEN converted THEN c.digests.wording ELSE i.digests.wording END AS wording,
               CASE WHEN NOT converted AND len(i.options) > 0 THEN i.options END AS options
        FROM questions q LEFT JOIN items i ON i.position = q.item
        LEFT JOIN conversions c ON c.position = q.event
    ) WHERE wording IS NOT NULL
    """,
)

# For each run that brings questions, the first run that brings the very same.
_SETS = """
SELECT run, min(run) OVER (PARTITION BY size, content) AS first FROM (
    SELECT run, count(*) AS size, bit_xor(digest((key, subject))) AS content FROM events
    WHERE kind = 'selection' AND is_last AND run NOT IN ({discarded}) GROUP BY run
)
"""
_MEMBERS = """
SELECT q.run, q.position AS question, q.first, q.key, q.task, q.language, wording,
       coalesce(len(i.options) > 0, false) AS has_options, i.reference_answer
FROM questions q LEFT JOIN items i ON i.position = q.item
LEFT JOIN wordings w ON w.question = q.position
WHERE q.is_last AND NOT q.converted AND q.run IN ({sets})
"""
# Two sets are parts or revisions of one if half of the smaller is in the larger, with its words and
# its key. Ids alone show nothing, since most benchmarks count from zero. Options tell questions
# apart by themselves, and a key that is unknown could be the same. A revision keeps its ids.
_RELATED = """
WITH worded AS (
    SELECT *, count(*) OVER (PARTITION BY run) AS size FROM (
        FROM members WHERE wording IS NOT NULL
        QUALIFY first = max(first) OVER (PARTITION BY run, wording)
    )
)
SELECT own.run AS own, other.run AS other, 2 * count_if(own.key = other.key) > count(*) AS same_ids,
       list_distinct(list(other.task)) AS tasks, list_distinct(list(other.language)) AS languages,
       bool_or(other.language IS NULL) AS unspoken
FROM worded own JOIN worded other ON own.wording = other.wording AND own.run != other.run
WHERE other.run IN ({rivals}) GROUP BY own.run, other.run
HAVING 2 * count_if(
    own.has_options OR coalesce(own.reference_answer = other.reference_answer, true)
)
    >= least(any_value(own.size), any_value(other.size))
"""
# What each set lacks of the one that shows the most. Other tasks are other benchmarks.
_BEYOND = """
WITH lacking AS (
    SELECT r.own, r.other, m.question FROM ({related}) r JOIN members m ON m.run = r.other
    WHERE (len(tasks) = 0 OR list_contains(tasks, m.task))
      AND CASE WHEN m.language IS NULL THEN unspoken ELSE list_contains(languages, m.language) END
      AND CASE WHEN same_ids
          THEN NOT EXISTS (FROM members own WHERE own.run = r.own AND own.key = m.key)
          ELSE m.wording IS NOT NULL
              AND NOT EXISTS (FROM members own WHERE own.run = r.own AND own.wording = m.wording)
       END
)
SELECT own, question FROM lacking WHERE (own, other) IN (
    SELECT (own, arg_min(other, (-size, other)))
    FROM (SELECT own, other, count(*) AS size FROM lacking GROUP BY ALL) GROUP BY own
)
"""
# What a conversion decided to drop is not missing. What it never got to is.
_MISSING = """
WITH dropped AS (
    SELECT l.run, q.key FROM lineages l JOIN questions q ON q.run = l.source
    ANTI JOIN offered o ON o.run = q.run AND o.key = q.key
    WHERE q.converted AND q.is_last AND q.status = 'live' AND NOT q.failed
)
SELECT l.run, o.question FROM lineages l JOIN offered o ON o.run = l.source
ANTI JOIN planned p ON p.run = l.run AND p.key = o.key
ANTI JOIN dropped d ON d.run = l.run AND d.key = o.key WHERE l.is_root
UNION ALL SELECT l.run, question FROM lineages l JOIN beyond b ON b.run = l.source WHERE l.is_root
"""


def _derive_beyond(log: Relations) -> None:
    sets = log.kept(_SETS.format(discarded=log.listed(log.discarded)))
    firsts = dict(log.rows(sets))
    if len(set(firsts.values())) < 2:
        log.load("beyond", "run BIGINT, question BIGINT", ())
        return
    log.create("members", _MEMBERS.format(sets=f"SELECT first {sets}"))
    rivals = log.listed({first for run, first in firsts.items() if log.run_at(run).live})
    lacking = _BEYOND.format(related=log.kept(_RELATED.format(rivals=rivals)))
    log.create("beyond", f"SELECT run, question FROM ({lacking}) JOIN ({sets}) ON first = own")


def _derive_lineages(log: Relations) -> None:
    chains = ((run, log.lineage(run)) for run in log.runs.values() if answers(log, run))
    rows = ((run.position, s.position, s is chain[-1]) for run, chain in chains for s in chain)
    log.load("lineages", "run BIGINT, source BIGINT, is_root BOOLEAN", rows)


# For each run that brings questions, the most that any other run shows of the rest of its set.
define("beyond", _derive_beyond)
define("lineages", _derive_lineages)


class Shortfall(NamedTuple):
    """The questions that a run was not asked. Of `unseen` more, only the number is known."""

    missing: Cells[tuple[Any, ...]]
    unseen: int


def _stated(start: RunStarted) -> int:
    """The set's size by its source. Format 1 has it only in the header of Inspect or lm-eval."""
    if start.questions:
        return start.questions
    match start.environment:
        case {"eval": {"dataset": {"samples": int(size)}}}:
            return size
        case {"n-samples": dict(tasks)}:
            sizes = (task.get("original") for task in tasks.values() if isinstance(task, dict))
            return sum(size for size in sizes if isinstance(size, int))
    return 0


def set_size(log: Relations, root: RunEvent) -> int:
    """How many questions the log knows of the set that `root` brings."""
    held = log.slot_counts(root).get("selection", 0)
    return max(log.set_size(root), held + log.once(_elsewhere)[root.position])


def shortfall(log: Relations, run: RunEvent) -> Shortfall:
    lineage = log.lineage(run)
    root, starts = lineage[-1], (start for r in lineage for start in log.facts_of(r, RunStarted))
    size = max([set_size(log, root), *(_stated(start.data) for start in starts)])
    unseen = size - count_offered(log, root) - log.once(_elsewhere)[root.position]
    missing = log.once(cells, f"SELECT run, {FACET_COLUMNS} FROM ({with_places(_MISSING)})")
    return Shortfall(missing[run.position], max(unseen, 0))


def _elsewhere(log: Relations) -> Mapping[int, int]:
    return defaultdict(int, log.rows("SELECT run, count(*) FROM beyond GROUP BY run"))

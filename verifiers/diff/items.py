"""Items added, removed and changed, paired by key."""

from ledger.log.relations import Relations, among
from ledger.schemas.evidence import Item
from ledger.verifiers.diff.result import ItemChange, ItemCounts
from ledger.verifiers.diff.sides import Release, RunPair

_ITEM_FIELDS: tuple[str, ...] = Item.__struct_fields__
_ANSWER_FIELDS = {"answer", "reference_answer", "accepted_answers"}
_FIELDS = ", ".join(_ITEM_FIELDS)
_READ = ("selection", "annotation")

# Each field as a digest. A run of questions that is recorded again with a new key holds that key
# as a label.
_ITEMS = f"""
WITH errata AS (
    SELECT pair, subject, arg_max(correct_answer, position) AS key
    FROM events JOIN {{holdings}} USING (kind, run) JOIN annotations USING (position)
    WHERE status = 'live' AND error_type = 'wrong_groundtruth' GROUP BY ALL
),
keyed AS (
    SELECT pair, e.key, e.first AS place, i.* REPLACE (
        (question_id, question_number) AS question_id,
        CASE WHEN coalesce(len(options) > 0 OR answer != '', false)
             THEN coalesce(errata.key, answer) ELSE answer END AS answer,
        CASE WHEN coalesce(len(options) > 0 OR answer != '', false)
             THEN reference_answer
                 ELSE coalesce(errata.key, reference_answer) END AS reference_answer
    )
    FROM events e JOIN {{holdings}} USING (kind, run) JOIN items i ON i.position = e.subject
    LEFT JOIN errata USING (pair, subject) WHERE kind = 'selection' AND status = 'live'
)
SELECT {{side}} AS side, pair, key, place, {", ".join(f"digest({n}) AS {n}" for n in _ITEM_FIELDS)}
FROM keyed
"""
_SAME_BENCHMARK = """
SELECT min(benchmark) FROM (
    SELECT benchmark FROM (
        SELECT benchmark, own.side AS own_side, known.side, key,
               bool_or(known.question = own.question) AS agrees
        FROM ({items}) own JOIN {versions} known USING (key) WHERE own.pair = ? GROUP BY ALL
    ) GROUP BY benchmark, own_side HAVING 2 * count_if(agrees) > count(*)
)
"""


def _differs(column: str) -> str:
    sides = (f"list_sort(list(DISTINCT {column}) FILTER (side = {side}))" for side in (0, 1))
    return " != ".join(sides)


def _are_untouched(before: Release, after: Release, pairs: list[RunPair], shared: int) -> bool:
    """Whether both take their items from the same runs, as their `shared` events left those."""
    holders = (
        [run.holders.get(kind) if run else None for run in pair] for pair in pairs for kind in _READ
    )
    later = f"FROM events WHERE position >= {shared} AND kind IN {among([*_READ, 'retraction'])}"
    return all(old == new for old, new in holders) and not any(
        release.log.has(later) for release in (before, after)
    )


def compare_items(
    before: Release, after: Release, pairs: list[RunPair], shared: int
) -> tuple[ItemCounts, list[ItemChange]]:
    """Items are shared between runs, so each counts once, however many runs bring it."""
    if _are_untouched(before, after, pairs, shared):
        return ItemCounts(0, 0, 0, 0), []
    log = after.log
    old, new = (
        _ITEMS.format(holdings=release.holdings(pairs, side), side=side)
        for side, release in enumerate((before, after))
    )
    versions = _by_benchmark(log, log.kept(f"{log.copied(before.log, old)} UNION ALL ({new})"))
    keys = log.kept(
        f"""
        SELECT benchmark, key, min(side) AS first, max(side) AS last,
               min(hash({_FIELDS})) != max(hash({_FIELDS})) AS varies
        FROM {versions} GROUP BY ALL
        """
    )
    added, removed = (
        log.first(f"SELECT count(*) FILTER (first = 1), count(*) FILTER (last = 0) {keys}") or ()
    )
    changes = [
        ItemChange(
            key, [name for name, differs in zip(_ITEM_FIELDS, fields, strict=True) if differs]
        )
        for key, *fields in log.rows(
            f"""
            SELECT key, {", ".join(map(_differs, _ITEM_FIELDS))} FROM {versions}
            SEMI JOIN ({keys} WHERE first < last AND varies) USING (benchmark, key)
            GROUP BY benchmark, key HAVING {_differs(f"hash({_FIELDS})")}
            ORDER BY benchmark, min((pair, place)) FILTER (side = 1)
            """
        )
    ]
    answers = sum(not _ANSWER_FIELDS.isdisjoint(change.fields) for change in changes)
    return ItemCounts(added, removed, len(changes), answers), changes


def _by_benchmark(log: Relations, items: str) -> str:
    """The name of a table of the items, each with its `benchmark`.

    Benchmarks reuse each other's ids, so runs are taken for one only if they are a pair, or if
    most of the keys that they share stand for the same question.
    """
    log.create(versions := log.new_name(), f"SELECT 0 AS benchmark, * {items} LIMIT 0")
    for pair in log.column(f"SELECT DISTINCT pair {items} ORDER BY pair"):
        known = log.value(_SAME_BENCHMARK.format(items=items, versions=versions), pair)
        log.execute(
            f"""
            INSERT INTO {versions} FROM (SELECT $1 AS benchmark, * {items} WHERE pair = $2)
            ANTI JOIN {versions} USING (benchmark, side, key, {_FIELDS})
            """,
            *(pair if known is None else known, pair),
        )
    return versions

"""What a run set out to fill, which is the denominator of its figures, and what filled it."""

from collections.abc import Iterator

from ledger.log.entry import Entry
from ledger.log.relations import Relations, define, define_view
from ledger.scoring.relations.questions import Question
from ledger.scoring.relations.splits import with_places


def _derive_answering(log: Relations) -> None:
    log.load(
        "answering",
        "run BIGINT, source BIGINT, attempts BIGINT, most BIGINT",
        (
            (run.position, (log.on(run) or run).position, run.data.attempts, run.data.limit)
            for run in log.runs.values()
            if run.data.type == "generation" or "generation" in log.slot_counts(run)
        ),
    )


define("answering", _derive_answering)

# Each question of a run of answers, in the order of `place`: those of its plan, then any other at
# which it holds an attempt. An import has no plan but what it holds.
define(
    "planned",
    f"""
    WITH held AS (
        SELECT g.run, g.subject_key AS key, min(g.first) AS first,
               arg_min(q.converted, g.first) AS converted
        FROM events g JOIN questions q ON q.position = g.subject
        WHERE g.slot = 'generation' AND g.is_last GROUP BY ALL
    ),
    in_plan AS (
        SELECT a.run, o.key, o.question, o.place FROM answering a JOIN offered o ON o.run = a.source
        WHERE a.attempts IS NOT NULL AND coalesce(o.place < a.most, true)
          AND (a.attempts > 0 OR EXISTS (FROM held WHERE held.run = a.run AND held.key = o.key))
    ),
    together AS (
        SELECT run, question, place - (1::BIGINT << 62) AS place FROM in_plan
        UNION ALL
        SELECT h.run, q.position, h.first FROM held h ANTI JOIN in_plan USING (run, key)
        JOIN answering a USING (run)
        JOIN questions q ON q.run = a.source AND q.key = h.key AND q.converted = h.converted
        WHERE q.is_last
    )
    {with_places("FROM together")}
    """,
)

# Each planned attempt. `generation` is the last event of its slot, which may be a failure, or null.
# An attempt that is not `filled` is unresolved.
define(
    "attempts",
    """
    WITH held AS (
        SELECT p.run, p.question, g.part::BIGINT AS number, g.key, g.position AS generation,
               g.status, g.status = 'live' AND g.kind = 'generation' AS filled
        FROM events g JOIN planned p ON p.run = g.run AND p.key = g.subject_key
        WHERE g.slot = 'generation' AND g.is_last
    ),
    due AS (
        SELECT run, question, key, unnest(range(attempts)) AS number
        FROM planned JOIN answering USING (run) WHERE attempts > 0
    )
    FROM held UNION ALL
    SELECT run, question, number, key || ':' || number, NULL, NULL, false
    FROM due ANTI JOIN held USING (run, question, number)
    """,
)

# For each generation that has one, its live usage event from the newest finished run.
define(
    "recovered",
    """
    SELECT e.subject AS generation, arg_max(e.position, e.run) AS usage
    FROM events e JOIN usage_runs USING (run)
    JOIN events g ON g.position = e.subject AND g.run = usage_runs.answering
    WHERE e.kind = 'usage' AND e.status = 'live' AND g.kind = 'generation' GROUP BY ALL
    """,
)


def _derive_usage_runs(log: Relations) -> None:
    log.load(
        "usage_runs",
        "run BIGINT, answering BIGINT",
        (
            (source.position, run.position)
            for run in log.runs.values()
            for source in (run, *log.readers(run))
            if source is run or (source.data.type == "usage" and log.counts(source))
        ),
    )


define("usage_runs", _derive_usage_runs)

# Each generation that has its data, with what it lacks taken from its usage event.
_COMPLETED = """
SELECT g.position, r.usage, g.seed, g.seed_is_text, g.empty, g.has_extra, g.segment,
       coalesce(g.finish_reason, u.finish_reason) AS finish_reason,
       coalesce(g.prompt_tokens, u.prompt_tokens) AS prompt_tokens,
       coalesce(g.output_tokens, u.output_tokens) AS output_tokens,
       coalesce(g.reasoning_tokens, u.reasoning_tokens) AS reasoning_tokens
FROM generations g LEFT JOIN recovered r ON r.generation = g.position
LEFT JOIN usages u ON u.position = r.usage
"""
define_view("completed", _COMPLETED)


def planned_questions(log: Relations, run: Entry) -> Iterator[Question]:
    sql = "SELECT q.* FROM planned p JOIN question_texts q ON q.position = question WHERE p.run = ?"
    return log.typed(Question, f"{sql} ORDER BY place", run.position)


def count_attempts(log: Relations, run: Entry) -> int:
    return log.once(_attempts).get(run.position, 0)


def _attempts(log: Relations) -> dict[int, int]:
    return dict(log.rows("SELECT run, count(*) FROM attempts GROUP BY run"))

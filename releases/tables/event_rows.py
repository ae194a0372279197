"""The rows of the tables that have one for each event: generations and judgements.

SQL gives the columns that come from other events. The workers add those that are the event's own.
"""

import msgspec
import pyarrow as pa

from ledger.log import canonical
from ledger.log.entry import RunEvent
from ledger.log.relations import Relations, define
from ledger.log.relations.task import Task
from ledger.releases.metrics.question_rows import PLACED
from ledger.releases.tables.part import Columns
from ledger.schemas.evidence import SOURCE_GRADER

# Joined apart from the texts, which are long, and the votes, which are many more. Of a question's
# attempts in one segment, only the `leader` carries its words.
define(
    "filled_attempts",
    f"""
    SELECT a.generation, {PLACED}, a.question, a.key, a.number, c.seed, c.finish_reason,
           c.prompt_tokens, c.output_tokens, c.reasoning_tokens, c.has_extra, leader
    FROM attempts a JOIN planned s ON s.run = a.run AND s.question = a.question
    JOIN questions q ON q.position = a.question JOIN completed c ON c.position = a.generation
    JOIN leaders l ON l.run = a.run AND l.question = a.question AND l.segment = c.segment
    WHERE a.filled
    """,
)
define(
    "leaders",
    """
    SELECT run, question, segment, min(position) AS leader
    FROM attempts JOIN generations ON position = generation WHERE filled GROUP BY ALL
    """,
)
# `held` lists the runs whose events a table takes, and `plans` what `planned` says of each judge.
GENERATIONS = """
SELECT a.generation AS position, a.* EXCLUDE (generation, question, key, number),
       a.number AS attempt, q.text AS question, q.reference AS reference_answer,
       CASE WHEN h.own_questions OR q.run = h.holder THEN q.extra END AS question_extra
FROM {held} h JOIN filled_attempts a ON a.answered_by = h.holder
LEFT JOIN shown_questions q ON q.position = CASE WHEN a.generation = leader THEN a.question END
"""
# Of `a`, one of `filled_attempts`.
JUDGED = "answered_by, question_id, task, language, split, a.key, number AS rep, finish_reason"
JUDGEMENTS = f"""
SELECT v.position, v.has_extra, {JUDGED}, h.grader,
       p.judge_model AS planned_judge_model, p.prompts AS planned_prompts,
       p.template AS planned_template, p.reasoning_effort AS planned_reasoning_effort
FROM {{held}} h JOIN votes v ON v.grader = h.holder
JOIN filled_attempts a ON a.generation = v.subject
LEFT JOIN {{plans}} p ON p.holder = h.holder AND p.part = v.part
WHERE v.filled
"""

_OF_PLAN = ("judge_model", "prompts", "template", "reasoning_effort")
_OF_GENERATION = dict.fromkeys(("prompt", "response_text", "reasoning_text"), pa.string())
_OF_VERDICT = {
    **dict.fromkeys(("judge", "verdict", "reason", "output_mode", "extracted"), pa.string()),
    **dict.fromkeys(("rule", *_OF_PLAN), pa.string()),
    **dict.fromkeys(("tokens_in", "tokens_out"), pa.int64()),
    "score": pa.float64(),
}

PLAN_COLUMNS = ", ".join(f"{name} VARCHAR" for name in _OF_PLAN)


def generations(task: Task) -> Columns:
    columns, of_questions = task.fields(_OF_GENERATION), task.of_leaders("question_extra")
    columns |= {name: task.of_leaders(name) for name in ("question", "reference_answer")}
    if of_questions.null_count < len(of_questions):
        columns["extra"] = list(
            map(_joined, of_questions.to_pylist(), columns["extra"].to_pylist())
        )
    return columns


def judgements(task: Task) -> Columns:
    import pyarrow.compute as pc

    columns = task.fields(_OF_VERDICT)
    columns["verdict_binary"] = pc.equal(columns["verdict"], "match")
    by_judge = columns["rule"].is_null()
    for name in _OF_PLAN:
        planned = pc.if_else(by_judge, task.rows[f"planned_{name}"], None)
        columns[name] = pc.coalesce(columns[name], planned)
    return columns


def _joined(of_question: str | None, of_answer: str | None) -> str | bytes | None:
    """A file that held both question and answer has its other columns in two events."""
    if of_question is None or of_answer is None:
        return of_question or of_answer
    return canonical.encode(msgspec.json.decode(of_question) | msgspec.json.decode(of_answer))


def grader_name(run: RunEvent) -> str:
    return run.key if run.data.type == "grading" else SOURCE_GRADER


def planned(log: Relations, run: RunEvent, name: str) -> tuple[str | None, ...]:
    """`PLAN_COLUMNS`: what a grading run's plan says once for all of a judge's verdicts."""
    plan = run.data
    judge = next((judge for judge in plan.judges or () if judge.name == name), None)
    instrument = log.instrument((plan.instruments or {}).get(name, plan.instrument))
    effort = ((judge and judge.sampling) or plan.sampling or {}).get("reasoning_effort")
    return (
        judge.label if judge else None,
        *((instrument.prompts, instrument.template) if instrument else (None, None)),
        None if effort is None else str(effort),
    )

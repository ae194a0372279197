"""The tables that only some studies have: transcripts, preferences, tokens and people's labels."""

from collections.abc import Iterator

from ledger.log.entry import RunEvent
from ledger.log.relations.task import Task
from ledger.releases.metrics.question_rows import PLACED
from ledger.releases.metrics.references import as_it_stands, in_release
from ledger.releases.tables.event_rows import JUDGED
from ledger.releases.tables.part import OF_EVENT, Columns, Part, as_json, fields, loaded
from ledger.scoring.evidence import Evidence
from ledger.scoring.relations.outcomes import consensus_of
from ledger.scoring.relations.splits import with_places

_FILLED = """
FROM attempts a JOIN planned s ON s.run = a.run AND s.question = a.question
JOIN questions q ON q.position = a.question
"""
_MESSAGES = f"""
SELECT a.generation AS position, {PLACED}, a.number AS attempt, g.messages {_FILLED}
JOIN generations g ON g.position = a.generation WHERE a.filled AND g.messages > 0
"""
_TOKEN_USAGE = f"""
SELECT a.generation, {PLACED}, a.number AS attempt, m.model, c.prompt_tokens,
       c.output_tokens AS completion_tokens, c.reasoning_tokens, c.finish_reason,
       u.provider, u.match_method, u.reasoning_tokens_source,
       json_extract_string(x.extra, 'question_id_src') AS question_id_src {_FILLED}
JOIN {{models}} m ON m.holder = a.run JOIN completed c ON c.position = a.generation
LEFT JOIN usages u ON u.position = c.usage LEFT JOIN selections x ON x.position = q.selection
WHERE a.filled
"""
_PREFERENCES = f"""
SELECT v.position, {JUDGED}, category, number AS attempt, h.grader, h.baseline
FROM {{}} h JOIN votes v ON v.grader = h.holder JOIN filled_attempts a ON a.generation = v.subject
WHERE v.filled
"""
_LABEL_COLUMNS = """
place BIGINT, holder BIGINT, subject BIGINT, name VARCHAR, annotator VARCHAR, label VARCHAR,
majority BOOLEAN, panel_verdict BOOLEAN, grader VARCHAR, sample VARCHAR,
stratum VARCHAR, weight DOUBLE
"""
_LABELLED = """
SELECT l.* EXCLUDE (holder), holder AS run,
       CASE e.kind WHEN 'generation' THEN e.subject ELSE e.position END AS question,
       CASE e.kind WHEN 'generation' THEN e.part::BIGINT END AS attempt
FROM {} l JOIN events e ON e.position = l.subject
"""


def parts(evidence: Evidence) -> dict[str, Part]:
    log, found = evidence.log, {}
    if log.has("FROM generations WHERE messages > 0"):
        found["messages"] = Part(_MESSAGES, own=_messages, size="messages")
    recovered = [
        (run.position, run.data.model)
        for run in evidence.runs
        if evidence.readers(run, "usage") or "usage" in log.slot_counts(run)
    ]
    if recovered:
        models = loaded(log, "holder BIGINT, model VARCHAR", recovered)
        found["token_usage"] = Part(_TOKEN_USAGE.format(models=models), "generation")
    measures = (m for run in evidence.runs for m in evidence.measures_of(run.key))
    if rivals := [(m.grader_run.position, m.grader, m.against.key) for m in measures if m.against]:
        held = loaded(log, "holder BIGINT, grader VARCHAR, baseline VARCHAR", rivals)
        found["preferences"] = Part(_PREFERENCES.format(held), own=_preferences)
    conversions = [run for run in log.runs.values() if run.data.type == "conversion"]
    labels = [row for run in (*conversions, *evidence.runs) for row in _labels(evidence, run)]
    if labels:
        held = loaded(log, _LABEL_COLUMNS, ((at, *row) for at, row in enumerate(labels)))
        placed = with_places(_LABELLED.format(held))
        sql = (
            f"SELECT l.* REPLACE (name AS run), question_id FROM ({placed}) l JOIN questions ON "
            "position = question"
        )
        found["human_labels"] = Part(sql, "place", named=True)
    return found


def _messages(task: Task) -> Columns:
    datas = task.data()
    places = [(at, *each) for at, d in enumerate(datas) for each in enumerate(d.messages or ())]
    events, numbers, messages = map(list, zip(*places, strict=True))
    columns = fields(messages, ("role", "text", "reasoning", "tool_call_id", "tool_name"))
    nested = fields(messages, ("tool_calls", "attachments"))
    return (
        columns
        | {n: as_json(v) for n, v in nested.items()}
        | {OF_EVENT: events, "message": numbers}
    )


def _preferences(task: Task) -> Columns:
    return fields(task.data(), ("judge", "shown", "score", "reason"))


def _labels(evidence: Evidence, run: RunEvent) -> Iterator[tuple[object, ...]]:
    """The grader is the one that speaks for the run, people aside."""
    panels = [p for p in evidence.gradings_of(run.key) if p.grader_run.data.graded_by != "person"]
    order = [measure.id for measure in evidence.measures_of(run.key)]
    panel = min(panels, key=lambda each: order.index(each.id), default=None)
    for reference in in_release(evidence.log, run):
        votes = panel and reference.votes(evidence.log, panel.grader_run, panel.judges)
        for at, row in enumerate(reference.rows):
            judged = consensus_of(row.by_judges(votes[at], as_it_stands)) if votes else None
            shared = row.by_people(as_it_stands), judged, panel and panel.grader, reference.name
            for person, slots in row.slots.items():
                label = as_it_stands(slots[-1], row.subject)
                yield (
                    run.position,
                    row.subject,
                    run.key,
                    person,
                    label,
                    *shared,
                    row.stratum,
                    float(row.weight),
                )

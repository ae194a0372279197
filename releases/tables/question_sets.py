"""The tables about the questions themselves: as recorded, as rewritten, and as annotated."""

from ledger.log.relations.task import Task
from ledger.log.run_names import names_of_sets
from ledger.releases.tables.part import Columns, Part, as_json, fields, loaded
from ledger.schemas.evidence import ERROR_FAMILIES
from ledger.scoring.evidence import Evidence
from ledger.scoring.question_sets import benchmarks_of
from ledger.scoring.relations.splits import with_places

_QUESTIONS = f"""
SELECT s.name AS run, s.benchmark, q.question_id, q.stem AS question, q.item_options AS options,
       q.item_answer AS answer, q.item_reference AS reference_answer, q.accepted_answers,
       k.correct_answer AS corrected_answer, a.error_type, q.extra,
       o.key, o.category, o.task, o.language, o.split, o.run AS holder, o.place
FROM ({with_places("SELECT run, question, place FROM offered")}) o JOIN {{sets}} s USING (run)
JOIN question_texts q ON q.position = o.question
LEFT JOIN corrected_keys k USING (question) LEFT JOIN annotated a USING (question)
WHERE q.status = 'live' AND NOT q.converted
"""
_CONVERTED = """
SELECT run, position AS question FROM questions
WHERE converted AND is_last AND status = 'live' AND NOT failed
"""
_CONVERSIONS = f"""
SELECT q.position, s.name AS run, q.question_id, q.stem AS question,
       o.category, o.task, o.language, o.split
FROM ({with_places(_CONVERTED)}) o JOIN {{sets}} s USING (run)
JOIN question_texts q ON q.position = o.question
"""
_ANNOTATIONS = """
SELECT e.position, s.name AS run, i.question_id, i.category, i.task, i.language,
       NULL::VARCHAR AS split, coalesce(c.open_question, i.question) AS question,
       CASE WHEN c.position IS NULL THEN i.options END AS choices,
       CASE WHEN c.position IS NULL AND i.answer_text IS NOT NULL THEN ord(i.answer) - 65 END
           AS answer,
       e.subject IN (FROM conflicts) AS conflict,
       coalesce((own.error_type, own.key) IS NOT DISTINCT FROM (settled.error_type, settled.key)
                AND own.position IS NOT NULL, false) AS stands
FROM events e JOIN {sets} s USING (run) LEFT JOIN conversions c ON c.position = e.subject
LEFT JOIN questions q ON q.position = c.position
JOIN items i ON i.position = coalesce(q.item, e.subject)
LEFT JOIN voices own ON own.position = e.position
LEFT JOIN (SELECT v.* FROM settled_annotations JOIN voices v ON position = annotation) settled
    ON settled.subject = e.subject
WHERE e.kind = 'annotation' AND e.status = 'live'
"""


def parts(evidence: Evidence) -> dict[str, Part]:
    """All that the published log holds, whichever runs of answers are aggregated."""
    log = evidence.log
    names = names_of_sets(log.runs)
    sets = loaded(
        log,
        "run BIGINT, name VARCHAR, benchmark VARCHAR",
        (
            (
                run.position,
                names.get(run.key, run.key),
                ", ".join(map(str, benchmarks_of(log, run))) or None,
            )
            for run in log.runs.values()
        ),
    )
    found = {"questions": Part(_QUESTIONS.format(sets=sets), "holder, place", named=True)}
    if "conversion" in log.kinds:
        found["conversions"] = Part(_CONVERSIONS.format(sets=sets), own=_conversions, named=True)
    if "annotation" in log.kinds:
        found["annotations"] = Part(_ANNOTATIONS.format(sets=sets), own=_annotations, named=True)
    return found


def _conversions(task: Task) -> Columns:
    datas = task.data()
    own = ("convertible", "open_question", "reference_answer", "reason", "score", "model")
    return fields(datas, own) | {"extra": as_json(data.extra for data in datas)}


def _annotations(task: Task) -> Columns:
    datas = task.data()
    own = ("error_type", "source", "correct_answer", "potential_reason", "annotator")
    families = [ERROR_FAMILIES.get(data.error_type) for data in datas]
    return fields(datas, own) | {"error_family": families, "extra": as_json(d.extra for d in datas)}

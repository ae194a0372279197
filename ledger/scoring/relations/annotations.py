"""Which annotation speaks for a question, and whether it gives the question another key."""

from collections.abc import Mapping

from ledger.log.relations import Relations, define, define_view
from ledger.scoring.format_1 import rules_of
from ledger.scoring.relations.questions import Correction, Question

_NEWEST = """
SELECT subject, max(position) AS annotation FROM events
WHERE kind = 'annotation' AND status = 'live' AND NOT list_contains(?::BIGINT[], run)
GROUP BY subject
"""
# What each annotator last said of a subject. A file that names none is one annotator. The author
# adjudicates: by a label of their own, or a key that is recorded again.
_VOICES = """
SELECT subject, position, error_type,
       CASE WHEN error_type IN ('wrong_groundtruth', 'multiple_correct_answers')
            THEN correct_answer END AS key,
       adjudicates OR (annotator IS NULL AND NOT list_contains($2::BIGINT[], run)) AS final
FROM events JOIN annotations USING (position)
WHERE status = 'live' AND NOT list_contains($1::BIGINT[], run)
QUALIFY position = max(position) OVER (
    PARTITION BY subject, coalesce(':' || annotator, run::VARCHAR)
)
"""
_SETTLED = """
SELECT subject, coalesce(max(last) FILTER (final), max(last)) AS annotation FROM (
    SELECT subject, final, max(position) AS last,
           2 * count(*) > sum(count(*)) OVER (PARTITION BY subject) AS majority
    FROM voices GROUP BY subject, final, error_type, key
) WHERE final OR majority GROUP BY subject
"""
# For each amendment that kept the key: the item or conversion before and after, with their labels.
_KEY_KEPT = """
WITH sides AS (
    SELECT position, CASE kind WHEN 'conversion' THEN position ELSE subject END AS subject
    FROM events WHERE kind IN ('selection', 'conversion')
)
SELECT old.subject, was.annotation, new.subject, now.annotation
FROM amended a ANTI JOIN new_keys USING (position)
JOIN sides old ON old.position = a.position JOIN sides new ON new.position = a.amendment
LEFT JOIN settled_annotations was ON was.subject = old.subject
LEFT JOIN settled_annotations now ON now.subject = new.subject
ORDER BY a.position
"""


def _derive_settled(log: Relations) -> None:
    if not rules_of(log).counts_annotators or "annotation" not in log.kinds:
        log.create("settled_annotations", _NEWEST, sorted(log.discarded))
    else:
        log.create("settled_annotations", _SETTLED)
    if not log.corrected or not log.first("FROM settled_annotations"):
        return
    passed: dict[int, int] = {}
    for old, earlier, new, own in log.rows(_KEY_KEPT):
        if (annotation := passed.get(old, earlier)) and annotation > passed.get(new, own or old):
            passed[new] = annotation
    log.load("passed_on", "subject BIGINT, annotation BIGINT", passed.items())
    log.create(
        "settled_annotations",
        "FROM passed_on UNION ALL FROM settled_annotations ANTI JOIN passed_on USING (subject)",
    )


def _derive_voices(log: Relations) -> None:
    files = [
        r.position for r in log.runs.values() if r.data.type == "annotation" and r.data.imported
    ]
    log.create("voices", _VOICES, sorted(log.discarded), files)


define("voices", _derive_voices)
# The items and conversions on which annotators differ, settled or not.
define_view(
    "conflicts",
    "SELECT subject FROM voices GROUP BY subject HAVING count(DISTINCT (error_type, key)) > 1",
)
# For each annotated item or conversion, the annotation that stands: an adjudicator's, or else that
# of a strict majority. An amendment that keeps the key keeps the annotation too.
define("settled_annotations", _derive_settled)

# The annotation that speaks for a question: that of its rewrite, or else that of its item.
define(
    "annotated",
    """
    SELECT q.position AS question, a.position AS annotation, a.error_type, a.correct_answer,
           rewrite.annotation IS NULL AS on_item
    FROM questions q
    LEFT JOIN settled_annotations rewrite ON rewrite.subject = q.event
    LEFT JOIN settled_annotations item ON item.subject = q.item
    JOIN annotations a ON a.position = coalesce(rewrite.annotation, item.annotation)
    """,
)


def _derive_corrected_keys(log: Relations) -> None:
    disputed = log.rows(
        "SELECT annotation, correct_answer, on_item, q.* FROM annotated "
        "JOIN question_texts q ON q.position = question WHERE error_type = 'wrong_groundtruth'"
    )
    log.load(
        "corrected_keys",
        "question BIGINT, annotation BIGINT, correct_answer VARCHAR, on_item BOOLEAN",
        (
            (question.position, annotation, key, on_item)
            for annotation, key, on_item, *fields in disputed
            for question in [Question(*fields)]
            if question.under(Correction(annotation, key, on_item)) != question.under(None)
        ),
    )


# Those of `annotated` that give their question another key.
define("corrected_keys", _derive_corrected_keys)

# The fields of a `Correction` for every annotation, live or not.
define(
    "corrections",
    """
    SELECT e.position AS annotation, a.correct_answer, labelled.kind = 'item' AS on_item,
           e.has_data, e.status
    FROM events e JOIN events labelled ON labelled.position = e.subject
    LEFT JOIN annotations a ON a.position = e.position WHERE e.kind = 'annotation'
    """,
)


def corrections_of(log: Relations) -> Mapping[int, Correction]:
    """`corrected_keys`, by the position of the question."""
    return log.once(_corrections)


def _corrections(log: Relations) -> dict[int, Correction]:
    if "annotation" not in log.kinds:
        return {}
    return {question: Correction(*rest) for question, *rest in log.rows("FROM corrected_keys")}

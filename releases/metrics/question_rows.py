"""The rows of the tables that have one for each question: evaluations and consensus labels.

Each query also gives the `key`, the `place` in the table and the columns of `PLACED`.
"""

from collections.abc import Sequence

from ledger.log.relations import define
from ledger.scoring.evidence import Compared
from ledger.scoring.relations.panels import Panel

# Of `s`, which has the columns of `planned`, and of its question `q`.
PLACED = "s.run AS answered_by, q.question_id, s.category, s.task, s.language, s.split"

_LIST_STYLE = r"regexp_matches(stem, '(?i)^[\t-\r\x1c-\x1f\x85\pZ]*which of the following')"

# What tables show of a question, joined once for all of them.
define(
    "shown_questions",
    f"""
    SELECT position, run, question_id, text, reference, extra, {_LIST_STYLE} AS list_style
    FROM question_texts
    """,
)


def evaluations(compared: Compared) -> str:
    # Cross-multiplied counts, so that equal shares of different k compare as equal.
    lead = "(correct::BIGINT * baseline_planned - baseline_correct::BIGINT * planned)"
    return f"""
        SELECT s.key, s.place, {PLACED}, list_style,
               correct AS open_correct_count, no_answers AS open_no_answer_count,
               correct / planned AS open_accuracy, baseline_correct AS mc_correct_count,
               baseline_correct / baseline_planned AS mc_accuracy,
               {lead} / (planned::BIGINT * baseline_planned) AS accuracy_delta,
               ['worse', 'same', 'better'][sign({lead}) + 2] AS performance_change,
               q.text AS prompt_text, q.reference AS reference_answer,
               unresolved AS open_unresolved_count, baseline_unresolved AS mc_unresolved_count
        FROM ({compared.scores}) s JOIN shown_questions q ON q.position = s.question
    """


def consensus_labels(panels: Sequence[Panel]) -> str:
    return f"""
        SELECT s.key, s.panel, s.place, {PLACED}, list_style,
               correct AS correct_count, no_answers AS no_answer_count, planned AS k,
               unresolved AS unresolved_count
        FROM scores s JOIN shown_questions q ON q.position = s.question
        WHERE panel IN (SELECT unnest({[panel.id for panel in panels]}::INTEGER[]))
    """

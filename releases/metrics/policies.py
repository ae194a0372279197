"""Scoring policies: which questions count, and under which key, given the annotations."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ledger.log.relations import Relations, among, define, define_view
from ledger.schemas.base import escape
from ledger.schemas.evidence import Vote
from ledger.scoring.format_1 import rules_of
from ledger.scoring.relations.annotations import corrections_of
from ledger.scoring.relations.outcomes import outcome_of
from ledger.scoring.relations.panels import Panel, every_panel
from ledger.scoring.relations.questions import Key, Question, questions_at
from ledger.scoring.relations.votes import History, histories
from ledger.scoring.subgroups import UNKNOWN


class Policy(NamedTuple):
    """`keeps` says which questions count: see `_STANDING`."""

    keeps: frozenset[str]
    corrected: bool = False


POLICIES = {
    "original": Policy(frozenset({"ok", "rekeyed", "several", "flawed", "unannotated"})),
    "corrected": Policy(frozenset({"ok", "rekeyed", "unannotated"}), corrected=True),
    "ok_only": Policy(frozenset({"ok"})),
    "not_ok": Policy(frozenset({"rekeyed", "several", "flawed"})),
    "original_annotated": Policy(frozenset({"ok", "rekeyed", "several", "flawed"})),
    "corrected_annotated": Policy(frozenset({"ok", "rekeyed"}), corrected=True),
    "any_correct": Policy(frozenset({"ok", "rekeyed", "several", "unannotated"}), corrected=True),
}


_STANDING = """
CASE WHEN error_type IS NULL THEN 'unannotated'
     WHEN error_type = 'wrong_groundtruth' AND correct_answer IS NOT NULL THEN 'rekeyed'
     WHEN s.question IN (SELECT question FROM several_keys) THEN 'several'
     WHEN error_type = 'ok' THEN 'ok' ELSE 'flawed' END
"""
# Over the columns of `PLACE`: what a macro average gives equal weight.
SUBJECT = f"coalesce(nullif(category, ''), nullif(task, ''), '{UNKNOWN}')"


def policies_for(log: Relations, panel: Panel) -> list[str]:
    """None without annotations. With all questions annotated, two would repeat two others."""
    annotated, questions = log.once(_annotated).get(panel.id, (0, 1))
    several = f"FROM scores SEMI JOIN several_keys USING (question) WHERE panel = {panel.id}"
    has_several = annotated and log.once(_several_keys) and log.has(several)
    names = [name for name in POLICIES if annotated and (name != "any_correct" or has_several)]
    return [name for name in names if annotated < questions or not name.endswith("_annotated")]


def _several_keys(log: Relations) -> Mapping[int, set[str]]:
    """By question, the letters that its annotation lists as all being correct."""
    if not rules_of(log).allows_several_keys:
        return {}
    listed = "FROM annotated WHERE error_type = 'multiple_correct_answers'"
    said = dict(log.rows(f"SELECT question, correct_answer {listed}"))
    found = (
        (q.position, q.accepted_letters(said[q.position]))
        for q in questions_at(log, log.listed(said))
    )
    return {question: letters for question, letters in found if letters}


def _derive_several_keys(log: Relations) -> None:
    log.load("several_keys", "question BIGINT", zip(log.once(_several_keys), strict=True))


def _label_among(letters: set[str], question: Question, slot: History) -> Vote | None:
    """What a vote comes to if any of several options is right. None if it names no choice."""
    if not slot or slot[0].label in (None, "no_answer"):
        return slot[0].label if slot else None
    chosen = slot[0].chosen_letter(question) or (
        question.answer if slot[0].label == "match" else None
    )
    return None if chosen is None else "match" if chosen in letters else "no_match"


def _annotated(log: Relations) -> Mapping[int, tuple[int, int]]:
    if "annotation" not in log.kinds:
        return {}
    counts = "SELECT panel, count(annotation), count(*) FROM scores"
    rows = log.rows(f"{counts} LEFT JOIN annotated USING (question) GROUP BY panel")
    return {panel: (annotated, questions) for panel, annotated, questions in rows}


def under_policy(panel: Panel, name: str) -> str:
    """A query for a panel's `policy_scores` under one of `POLICIES`."""
    return (
        f"FROM policy_scores WHERE panel = {panel.id} AND policy IN {among({name} & {*POLICIES})}"
    )


def policy_key(log: Relations, question: Question, *, corrected: bool) -> Key:
    return question.under(corrections_of(log).get(question.position) if corrected else None)


def label_under(key: Key, question: Question, slot: History) -> Vote | None:
    """What a vote comes to under `key`. None where only grading again could tell."""
    if not slot or (label := slot[0].label) is None:
        return None
    vote, given_under = slot[0], question.under(slot[0].correction)
    if given_under == key or label == "no_answer":
        return label
    letter = vote.chosen_letter(question)
    if letter is not None and key[0] is not None:
        return "match" if letter == key[0] else "no_match"
    for earlier in slot[1:]:
        if earlier.subject != vote.subject:
            break
        known = not earlier.failed and earlier.key_known is not False
        if known and question.under(earlier.correction) == key:
            # Looking past a retracted vote would let a retraction raise the score.
            return earlier.verdict if earlier.status == "superseded" else None
    if question.options and key[0] is not None and given_under[0] is not None:
        named_no_option = vote.extracted is not None and vote.rule is None
        if label == "match" or named_no_option:
            return "no_match"
    return None


# The attempts at each question where a policy's key may not be that of the votes.
_DISPUTED = """
SELECT panel, question, number, key FROM outcomes
WHERE question IN (SELECT question FROM corrected_keys UNION ALL FROM several_keys)
OR (panel, question) IN (
    SELECT (panel, question) FROM panel_votes JOIN vote_keys ON vote = position
)
"""


def _relabelled(log: Relations) -> Iterator[tuple[object, ...]]:
    disputed, panels = log.kept(_DISPUTED), {panel.id: panel for panel in every_panel(log)}
    questions = {q.position: q for q in questions_at(log, f"SELECT question {disputed}")}
    judged = f"SELECT (grader, key) {disputed} JOIN panels USING (panel)"
    slots = histories(log, f"(grader, subject_key) IN ({judged})")
    for panel_id, at, number, key in log.rows(disputed):
        panel, question = panels[panel_id], questions[at]
        grader = panel.grader_run
        votes = [slots.get((grader.position, f"{key}:{escape(j)}"), ()) for j in panel.judges]
        for corrected in (False, True):
            under = policy_key(log, question, corrected=corrected)
            labels = [label_under(under, question, slot) for slot in votes]
            if corrected and (letters := log.once(_several_keys).get(at)):
                labels = [_label_among(letters, question, slot) for slot in votes]
            yield panel_id, at, number, corrected, outcome_of(grader, votes, labels), labels


def _derive_relabelled(log: Relations) -> None:
    attempt = "panel INTEGER, question BIGINT, number BIGINT"
    columns = f"{attempt}, corrected BOOLEAN, correct BOOLEAN, labels VARCHAR[]"
    log.load("relabelled", columns, _relabelled(log))


def _derive_policies(log: Relations) -> None:
    rows = ((name, kept, p.corrected) for name, p in POLICIES.items() for kept in p.keeps)
    log.load("policies", "policy VARCHAR, standing VARCHAR, corrected BOOLEAN", rows)


# Those attempts under the original key and the `corrected` one, with a label for each seat.
define("relabelled", _derive_relabelled)
define(
    "rescored",
    """
    SELECT panel, question, corrected, count(*) FILTER (correct)::INTEGER AS correct,
           (count(*) - count(correct))::INTEGER AS unresolved
    FROM relabelled GROUP BY ALL
    """,
)
define("several_keys", _derive_several_keys)
define("policies", _derive_policies)
# `scores` under each `policy`: the questions that it keeps, counted under its key.
define_view(
    "policy_scores",
    f"""
    SELECT s.* REPLACE (
        coalesce(r.correct, s.correct) AS correct,
        coalesce(r.unresolved, s.unresolved) AS unresolved
    ), p.policy
    FROM scores s LEFT JOIN annotated a USING (question) JOIN policies p ON p.standing = {_STANDING}
    LEFT JOIN rescored r ON r.panel = s.panel AND r.question = s.question
        AND r.corrected = p.corrected
    """,
)

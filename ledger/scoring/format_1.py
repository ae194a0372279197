"""Where format 1 differs: what its log may hold, and how it is scored.

These rules stay only so that its releases verify. Its reducers are in `reducers/format_1.py`.
"""

from typing import NamedTuple

from ledger.errors import VerificationError
from ledger.log.relations import Relations
from ledger.log.relations.liveness import lacks_data
from ledger.schemas.events import KINDS


class FormatRules(NamedTuple):
    """Each default is the present rule."""

    # Questions are paired by what they ask. Otherwise one key means one question.
    pairs_by_content: bool = True
    # A baseline that an earlier version of a rule graded counts as graded by that rule.
    pairs_across_rule_versions: bool = True
    # A claimed difference is checked only against a run that has questions in common.
    claims_need_shared_questions: bool = True
    # Each annotator has a voice. Otherwise the last annotation stands.
    counts_annotators: bool = True
    # An annotation may list several options as correct.
    allows_several_keys: bool = True
    # People's labels on part of a run give no score.
    knows_partial_labels: bool = True
    # Where all that can be read is a continuous score, an erased one was no vote either.
    erased_score_is_no_vote: bool = True
    # A response that is recorded again unchanged is no second try.
    knows_restated_rows: bool = True
    # The figures on families of label errors, on conflicts, and on agreement among auditors.
    reports_on_labellers: bool = True
    # The tables of figures, questions, attempts' details and a baseline's labels.
    has_detail_tables: bool = True


_PRESENT = FormatRules()
_FORMAT_1 = FormatRules._make(False for _ in FormatRules._fields)


def rules_of(log: Relations) -> FormatRules:
    return _FORMAT_1 if log.format == 1 else _PRESENT


def check_log(log: Relations) -> None:
    """It published the whole working log, so nothing in it stands in for what was kept back."""
    for kind in ("document", "excerpt", "sealed"):
        for entry in log.every(KINDS[kind]):
            raise VerificationError(f"event {entry.position}: this release cannot hold a {kind}")
    if log.corrected and (first := log.value("SELECT min(position) FROM withheld")):
        raise lacks_data(log, first)

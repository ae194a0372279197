"""Where the relations score a release of format 1 otherwise, so that it still verifies."""

from typing import NamedTuple

from ledger.log.relations import Relations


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

"""What each judge said of an attempt, or of a rewrite in an audit."""

from collections.abc import Sequence

from msgspec import Struct

from ledger.log.entry import Status
from ledger.log.relations import Relations, define, define_view
from ledger.schemas.base import unescape
from ledger.schemas.evidence import EMPTY_RULE, UNANSWERED_RULE, Vote
from ledger.scoring.relations.questions import Correction, Question

# The last event of each verdict slot, live or not, and maybe a failure. `grader` is its run, and
# `part` its judge, escaped. `label` is null unless the vote is `filled` and is no continuous score.
define_view(
    "votes",
    """
    SELECT e.run AS grader, e.position, e.first, e.subject, e.subject_key, e.part, e.status,
           e.status = 'live' AND e.kind = 'verdict' AS filled,
           CASE WHEN e.status = 'live' THEN v.verdict END AS label,
           v.position IS NOT NULL AND v.verdict IS NULL AS continuous, v.score, v.rule,
           v.has_extra
    FROM events e LEFT JOIN verdicts v USING (position)
    WHERE e.slot = 'verdict' AND e.is_last
    """,
)

# A vote's last input after its subject. It is the annotation under whose key it was given.
define(
    "vote_keys",
    """
    SELECT event AS vote, arg_max(input, place) AS annotation FROM inputs
    WHERE event IN (SELECT position FROM events WHERE slot = 'verdict') GROUP BY event
    """,
)

# Every event that a verdict slot has held. The columns are the fields of `VoteEvent`.
define_view(
    "vote_events",
    """
    SELECT e.position, e.run AS grader, e.key, e.subject, e.subject_key, e.part, e.first,
           e.kind = 'failure' AS failed, e.status, e.has_data, v.verdict, v.extracted, v.score,
           v.rule, c.annotation, c.correct_answer, c.on_item, c.has_data AS key_known
    FROM events e LEFT JOIN verdicts v USING (position)
    LEFT JOIN (FROM vote_keys JOIN corrections USING (annotation)) c ON c.vote = e.position
    WHERE e.slot = 'verdict'
    """,
)


class VoteEvent(Struct, gc=False):
    """A verdict, or a failure in its place. Once erased, it has no `verdict`."""

    position: int
    grader: int
    key: str
    subject: int
    subject_key: str
    part: str
    first: int
    failed: bool
    status: Status
    has_data: bool
    verdict: Vote | None
    extracted: str | None
    score: float | None
    rule: str | None
    annotation: int | None
    correct_answer: str | None
    on_item: bool
    key_known: bool | None

    @property
    def judge(self) -> str:
        return unescape(self.part)

    @property
    def filled(self) -> bool:
        return self.status == "live" and not self.failed

    @property
    def label(self) -> Vote | None:
        """As in `votes`."""
        return self.verdict if self.status == "live" else None

    @property
    def correction(self) -> Correction | None:
        return Correction.of(self.annotation, self.correct_answer, self.on_item)

    @property
    def unseen(self) -> bool:
        """A response without an answer gets `no_answer` by rule, and no judge sees it."""
        return self.rule in (EMPTY_RULE, UNANSWERED_RULE)

    def chosen_letter(self, question: Question) -> str | None:
        """The option that it says the model chose, if it says so and agrees with itself."""
        letter = self.extracted
        if letter is None or len(letter) != 1 or not "A" <= letter <= "Z":
            return None
        answer, _ = question.under(self.correction)
        consistent = answer is not None and (letter == answer) == (self.verdict == "match")
        return letter if consistent else None


# All that a slot has held, newest first. It is empty if the slot is.
History = Sequence[VoteEvent]


def histories(log: Relations, where: str, *parameters: object) -> dict[tuple[int, str], History]:
    """By grader and key, in order of first use, the slots whose `vote_events` meet a condition."""
    found: dict[tuple[int, str], list[VoteEvent]] = {}
    sql = f"FROM vote_events WHERE {where} ORDER BY first, position DESC"
    for vote in log.typed(VoteEvent, sql, *parameters):
        found.setdefault((vote.grader, vote.key), []).append(vote)
    return dict(found)

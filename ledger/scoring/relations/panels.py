"""Who was to judge a run's attempts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ledger.log.entry import Event
from ledger.log.relations import Relations, define
from ledger.schemas.base import escape
from ledger.schemas.evidence import SOURCE_GRADER
from ledger.schemas.runs import Run
from ledger.scoring.format_1 import rules_of


@dataclass(eq=False, frozen=True)
class Panel:
    """A run of answers under one grader. `id` is its `panel` in the relations.

    Scores that came inside the run's own files are graded by "source", each a panel of one.
    `score` then names it, and `by` does too for all but the first. People who labelled only part
    of a run are a `partial` panel, which has only those attempts, and gives no accuracy.
    """

    id: int
    run: Event[Run]
    grader_run: Event[Run]
    judges: list[str]
    score: str | None
    by: dict[str, str]
    partial: bool

    @property
    def grader(self) -> str:
        return SOURCE_GRADER if self.grader_run is self.run else self.grader_run.key

    @property
    def parameters(self) -> dict[str, str]:
        """What `Evidence.panel` finds it by."""
        return {"run": self.run.key, "grader": self.grader, **self.by}


class Voter(NamedTuple):
    """A judge who has a slot in a run, by what the slots hold now and all that they have held."""

    name: str
    first: int  # the position of the judge's first event in the run
    scores_now: bool
    only_ever_scored: bool
    ever_voted: bool


_VOTERS = """
SELECT e.run, unescaped(e.part), min(e.position) AS first,
       bool_or(e.is_last AND v.position IS NOT NULL AND v.verdict IS NULL),
       bool_and(e.kind = 'failure' OR (v.position IS NOT NULL AND v.verdict IS NULL)),
       bool_or(v.verdict IS NOT NULL)
FROM events e LEFT JOIN verdicts v USING (position) WHERE e.slot = 'verdict'
GROUP BY e.run, e.part
"""
define("voters", _VOTERS)
_PARTIAL = """
SELECT DISTINCT grader FROM people JOIN events g USING (run) JOIN generations USING (position)
WHERE g.status = 'live' AND NOT empty
  AND NOT EXISTS (FROM votes v WHERE v.grader = people.grader AND v.subject_key = g.key)
"""


def voters(log: Relations, grader: Event[Run]) -> Sequence[Voter]:
    """In the order of their first vote."""
    return log.once(_voters).get(grader.position, ())


def _voters(log: Relations) -> Mapping[int, list[Voter]]:
    found = defaultdict(list)
    for grader, *fields in log.rows("FROM voters ORDER BY first"):
        voter, plan = Voter(*fields), log.run_at(grader).data
        if (plan.scale or plan.against) and not voter.ever_voted:  # even if every call failed
            voter = voter._replace(scores_now=True, only_ever_scored=True)
        found[grader].append(voter)
    return found


def all_judges(log: Relations, grader: Event[Run]) -> list[str]:
    """The planned judges of a run that holds verdicts, then whoever else voted."""
    planned = (judge.name for judge in grader.data.judges or ())
    return list(dict.fromkeys([*planned, *(voter.name for voter in voters(log, grader))]))


def judges_of(log: Relations, grader: Event[Run]) -> list[str]:
    """`all_judges`, less those who only gave continuous scores."""
    voted = voters(log, grader)
    if grader.data.against or (grader.data.scale and not any(v.ever_voted for v in voted)):
        return []
    only_scores = any(v.scores_now for v in voted) and not any(v.ever_voted for v in voted)
    if only_scores and rules_of(log).erased_score_is_no_vote:
        return []
    scorers = {voter.name for voter in voted if voter.scores_now and voter.only_ever_scored}
    return [name for name in all_judges(log, grader) if name not in scorers]


def shares_out(grader: Event[Run]) -> bool:
    """Whether people share out the work, so that an attempt's panel is whoever has a slot on it."""
    return grader.data.graded_by == "person" and not grader.data.judges


def is_partial(log: Relations, grader: Event[Run]) -> bool:
    """Whether people labelled only some of a run's answers.

    A label that was withdrawn still counts here, and leaves its answer unresolved.
    """
    by_people = rules_of(log).knows_partial_labels and grader.data.graded_by == "person"
    return by_people and grader.position in log.once(_partial)


def _partial(log: Relations) -> set[int]:
    graded = ((run, log.on(run)) for run in log.runs.values() if run.data.graded_by == "person")
    rows = ((grader.position, run.position) for grader, run in graded if run)
    log.load("people", "grader BIGINT, run BIGINT", rows)
    return {grader for (grader,) in log.rows(_PARTIAL)}


def answers(log: Relations, run: Event[Run]) -> int:
    """The number of questions at which a run has planned attempts."""
    return log.once(_answers).get(run.position, 0)


def _answers(log: Relations) -> dict[int, int]:
    return dict(log.rows("SELECT run, count(*) FROM planned GROUP BY run"))


def panels_of(log: Relations, run: Event[Run]) -> Sequence[Panel]:
    """Every panel of a run, finished or not. Labels on a sample are a reference, and no panel."""
    return log.once(_panels).get(run, ())


def _panels(log: Relations) -> Mapping[Event[Run], list[Panel]]:
    found: dict[Event[Run], list[Panel]] = defaultdict(list)
    for number, (run, grader, judges, score) in enumerate(_graded(log)):
        by = {"score": score} if score is not None and found[run] else {}
        found[run].append(Panel(number, run, grader, judges, score, by, is_partial(log, grader)))
    return found


def _graded(log: Relations) -> Iterator[tuple[Event[Run], Event[Run], list[str], str | None]]:
    for run in log.runs.values():
        if answers(log, run):
            for voter in voters(log, run):
                if not voter.scores_now:
                    yield run, run, [voter.name], voter.name
            for grader in log.readers(run):
                grades_all = grader.data.type == "grading" and grader.data.sample is None
                if grades_all and (judges := judges_of(log, grader)):
                    yield run, grader, judges, None


def every_panel(log: Relations) -> Iterator[Panel]:
    return (panel for own in log.once(_panels).values() for panel in own)


def _derive_panels(log: Relations) -> None:
    log.load(
        "panels",
        "panel INTEGER, run BIGINT, grader BIGINT, size INTEGER, shared_out BOOLEAN, "
        "partial BOOLEAN, score_part VARCHAR",
        (
            (
                *(panel.id, panel.run.position, panel.grader_run.position, len(panel.judges)),
                shares_out(panel.grader_run),
                panel.partial and panel.score is None,
                None if panel.score is None else escape(panel.score),
            )
            for panel in every_panel(log)
        ),
    )


def _derive_seats(log: Relations) -> None:
    log.load(
        "seats",
        "panel INTEGER, grader BIGINT, part VARCHAR, seat INTEGER",
        (
            (panel.id, panel.grader_run.position, escape(judge), seat)
            for panel in every_panel(log)
            for seat, judge in enumerate(panel.judges)
        ),
    )


define("panels", _derive_panels)
# The judges of each panel, by their place in `Panel.judges`. Join `votes` on `grader` and `part`.
define("seats", _derive_seats)
# One results file can hold tasks with different scores. Each score covers the tasks that have it.
define(
    "judge_tasks",
    """
    SELECT DISTINCT v.grader, v.part, q.task FROM votes v
    JOIN events judged ON judged.position = v.subject
    JOIN questions q ON q.position = judged.subject
    WHERE judged.kind IN ('generation', 'conversion')
    """,
)

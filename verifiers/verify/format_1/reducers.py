"""The reducers that only releases of format 1 name, as far as they differ from their successors.

They stay so that those releases verify, though some are known to be wrong. Their results are fixed.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import replace

from ledger.log.relations import Relations
from ledger.releases.metrics.estimates import figure_of
from ledger.releases.metrics.reducers import (
    Reduction,
    accuracy_delta,
    agreement,
    audit,
    calibration,
    label_errors,
    languages,
    means,
    pass_at_k,
    table_claims,
)
from ledger.releases.metrics.reducers.accuracy_delta import Pair
from ledger.releases.metrics.reducers.reads import Read, behind_numbers
from ledger.releases.metrics.statistics import (
    Estimate,
    corrected_proportion,
    difference,
    mean,
    proportion,
)
from ledger.releases.metrics.statistics.quantiles import student_expansion
from ledger.schemas.base import Json
from ledger.schemas.evidence import SOURCE_GRADER
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Compared, Evidence
from ledger.scoring.pairing import source_id
from ledger.scoring.relations.outcomes import SCORE, Score
from ledger.scoring.relations.panels import Panel, voters
from ledger.scoring.relations.questions import Question, question_columns
from ledger.scoring.subgroups import PLACE, Group, cells, subgroup_of

_approximate_mean = partial(mean, quantile=student_expansion)


def _least_delta(evidence: Evidence, compared: Compared, group: Group[Pair]) -> Figure:
    """The baseline's unresolved attempts count as correct."""
    reworded = evidence.log.once(cells, _REWORDED.format(compared.scores))[0]
    differing = reworded.of(subgroup_of(group.by)).total()
    return figure_of(
        difference(group.totals(lambda both: both[0].value - both[1].value_upper)),
        **accuracy_delta.name_of(compared, group.by),
        **accuracy_delta.counts_of(group),
        value_upper=group.mean(lambda both: both[0].value_upper - both[1].value),
        detail={
            "baseline_grader": compared.baseline.grader,
            "run_value": group.mean(lambda both: both[0].value),
            "baseline_value": group.mean(lambda both: both[1].value_upper),
            **({"differing_questions": differing} if differing else {}),
        },
    )


_REWORDED = """
SELECT 0, s.category, s.task, s.language, s.split FROM ({}) s
JOIN question_texts a ON a.position = s.question JOIN question_texts b ON b.position = s.partner
WHERE (a.stem != '' AND b.stem != '' AND a.stem != b.stem)
   OR (len(a.item_options) > 0 AND len(b.item_options) > 0 AND a.item_options != b.item_options)
"""


def _least_gap(
    evidence: Evidence, _: Panel, own: str, english: str, **fields: Any
) -> Figure | None:
    """Unresolved attempts in English count as correct."""
    ours, baseline = (evidence.log.once(_by_id, side) for side in (own, english))
    pairs = [(scores, baseline[key]) for key, scores in ours.items() if key in baseline]
    if not pairs:
        return None
    estimate = difference(
        fmean(s.value for s in one) - fmean(s.value_upper for s in other) for one, other in pairs
    )
    unresolved = sum(score.unresolved for pair in pairs for side in pair for score in side)
    return figure_of(estimate, unresolved=unresolved, **fields)


def _by_id(log: Relations, scores: str) -> dict[object, list[Score]]:
    found: dict[object, list[Score]] = defaultdict(list)
    width = len(Score._fields)
    for row in log.rows(
        f"SELECT s.* EXCLUDE (question), {question_columns('q')} "
        f"FROM (SELECT {SCORE}, question FROM ({scores})) s "
        "JOIN question_texts q ON q.position = s.question"
    ):
        question = Question(*row[width:])
        source, item = source_id(question), question.item
        found[(item.task, item.question_id) if source is None else source].append(
            Score(*row[:width])
        )
    return found


class Numbers(NamedTuple):
    """A question under one judge, as in the relation `numbers`."""

    known: tuple[float, ...]
    planned: int
    continuous: bool
    is_share: bool

    @property
    def unresolved(self) -> int:
        return self.planned - len(self.known)

    @property
    def least(self) -> float:
        """Its mean, if each unresolved score is 0."""
        return math.fsum(self.known) / self.planned

    @property
    def slack(self) -> float:
        """What that would gain if each were 1."""
        return 1 - len(self.known) / self.planned


def _numbers(known: list[float], *rest: Any) -> Numbers:
    return Numbers(tuple(known), *rest)


_NUMBERS = f"""
SELECT judge, {PLACE}, known, n.planned, continuous, is_share
FROM numbers n JOIN scorers USING (judge) JOIN planned USING (run, question)
"""


def _plan_means(evidence: Evidence) -> list[Json]:
    return [
        {"run": run.key, "grader": SOURCE_GRADER if grader is run else grader.key}
        for run in evidence.runs
        for grader in evidence.graders(run)
        if any(voter.scores_now for voter in voters(evidence.log, grader))
    ]


def _means(evidence: Evidence, parameters: Json) -> Reduction:
    log = evidence.log
    run, name = log.run(parameters["run"]), parameters["grader"]
    grader = run if name == SOURCE_GRADER else log.run(name)
    read: list[Read] = [run, grader]
    figures = []
    for voter in voters(log, grader):
        groups = evidence.groups(_NUMBERS, _numbers)[voter.first]
        if any(row.continuous for row in groups[0].rows):
            read.append(behind_numbers(voter))
            is_share = all(row.is_share for row in groups[0].rows)
            named: Json = {"metric": "mean", "run": run.key, "grader": name, "is_share": is_share}
            figures += [_least_mean(g, by={"score": voter.name} | g.by, **named) for g in groups]
    return Reduction(read, figures)


def _least_mean(group: Group[Numbers], *, is_share: bool, **fields: Any) -> Figure:
    """An unresolved share counts as 0, and an unresolved score on an open scale leaves no value."""
    planned, unresolved = (group.count(attrgetter(name)) for name in ("planned", "unresolved"))
    estimate, upper = Estimate(None, group.n, group.n, reason=means.UNBOUNDED), None
    if is_share or not unresolved:
        scores = group.totals(attrgetter("least"))
        estimate = (proportion if is_share else _approximate_mean)(scores)
        upper = (estimate.value or 0) + group.mean(attrgetter("slack"))
    return figure_of(estimate, value_upper=upper, planned=planned, unresolved=unresolved, **fields)


def _without_interval(figure: Figure) -> Figure:
    return replace(figure, stderr=None, ci_low=None, ci_high=None)


def _agreement(evidence: Evidence, parameters: Json) -> Reduction:
    read, figures = agreement.reduce(evidence, parameters)
    return Reduction(read, list(map(_without_interval, figures)))


def _calibration(evidence: Evidence, parameters: Json) -> Reduction:
    """The corrected accuracy adds the sample's mean error, untuned."""
    read, figures = calibration.reduce(
        evidence, parameters, lambda errors: (corrected_proportion(errors.judged, errors.error), {})
    )
    kept = [figure for figure in figures if figure.metric in ("scotts_pi", "corrected_accuracy")]
    return Reduction(read, [_without_interval(f) if f.metric == "scotts_pi" else f for f in kept])


class _Reducer(NamedTuple):
    plan: Callable[[Evidence], list[Json]]
    reduce: Callable[[Evidence, Json], Reduction]


# In format 1 the relations pair questions by key, and let the last annotation stand. With that,
# three reducers can be their successors, which add figures only from format 2 on.
REPLACED = {
    "accuracy_delta@1": _Reducer(
        accuracy_delta.plan, partial(accuracy_delta.reduce, figure=_least_delta)
    ),
    "means@1": _Reducer(_plan_means, _means),
    "label_errors@1": _Reducer(label_errors.plan, label_errors.reduce),
    "audit@1": _Reducer(audit.plan, audit.reduce),
    "agreement@1": _Reducer(agreement.plan, _agreement),
    "calibration@1": _Reducer(calibration.plan, _calibration),
    "pass_at_k@1": _Reducer(
        pass_at_k.plan,
        partial(pass_at_k.reduce, usual=(2, 3, 4, 5, 10, 100), metrics=["pass_at_k"]),
    ),
    "languages@1": _Reducer(
        languages.plan, partial(languages.reduce, gap=_least_gap, average=_approximate_mean)
    ),
    "table_claims@1": _Reducer(table_claims.plan, table_claims.reduce),
}

# All that a release of format 1 names.
NAMES = [
    f"{name}@1"
    for name in (
        *("accuracy", "accuracy_delta", "pass_at_k", "agreement", "totals", "calibration"),
        *("audit", "split_leaks", "policies", "label_errors", "means", "languages", "claims"),
        "table_claims",
    )
]

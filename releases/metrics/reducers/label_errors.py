"""How often the questions themselves are at fault: by their annotations, and by the models."""

from collections.abc import Iterator
from functools import partial

from ledger.log.entry import RunEvent
from ledger.log.relations import Relations
from ledger.log.run_names import known_as
from ledger.releases.metrics import suspects
from ledger.releases.metrics.estimates import figure_of
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.reads import Events, behind, with_split
from ledger.releases.metrics.statistics import proportion
from ledger.schemas.base import Json
from ledger.schemas.evidence import ERROR_FAMILIES
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.format_1 import rules_of
from ledger.scoring.relations.questions import ASKED
from ledger.scoring.relations.splits import with_places
from ledger.scoring.subgroups import PLACE, Group

NAME = "label_errors@2"

_EXAMPLES = 20


_LABELS = f"""
SELECT run, {PLACE}, error_type FROM ({with_places("SELECT run, question FROM offered")})
LEFT JOIN annotated USING (question)
"""
_READ = """
SELECT o.run AS owner, event AS position FROM offered o JOIN questions ON position = question
UNION ALL SELECT run, annotation FROM offered JOIN annotated USING (question)
"""
_CONFLICTS = f"""
SELECT count(*), count(*) FILTER (asked IN (FROM conflicts)),
       count(*) FILTER (asked NOT IN (SELECT subject FROM settled_annotations))
FROM (SELECT {ASKED} AS asked FROM offered o JOIN questions ON position = question WHERE o.run = ?)
WHERE asked IN (SELECT subject FROM voices)
"""
_ASKED = (
    f"SELECT DISTINCT o.run, {ASKED} AS asked FROM offered o JOIN questions ON position = question"
)
_OFFERS = (
    f"SELECT run, (count(*), bit_xor(md5_number(asked::VARCHAR))) FROM ({_ASKED}) GROUP BY run"
)
_PANELS_ASKED = f"""
SELECT DISTINCT offer.run, panel FROM ({_ASKED}) offer
JOIN (SELECT panel, {ASKED} AS asked FROM scores JOIN questions ON position = question)
    USING (asked)
WHERE offer.run = ?
"""


def plan(evidence: Evidence) -> list[Json]:
    log = evidence.log
    labels = "FROM voices" if rules_of(log).counts_annotators else "FROM settled_annotations"
    annotated = "annotation" in log.kinds and log.has(labels)
    metrics = ["label_error_rate"] if annotated else []
    metrics += ["label_suspects"] if suspects.polled_gradings(evidence) else []
    runs = _question_sets(evidence) if metrics else []
    return [{"metric": metric, "run": run.key} for metric in metrics for run in runs]


def reduce(evidence: Evidence, parameters: Json) -> Reduction:
    log = evidence.log
    run = log.run(parameters["run"])
    if parameters["metric"] == "label_suspects":
        return _suspects(evidence, run)
    name, groups = known_as(log.runs, run), evidence.groups(_LABELS, _label)[run.position]
    figures = [figure for group in groups if (figure := _error_rate(name, group))]
    if rules_of(log).reports_on_labellers:
        figures += [each for g in groups for each in _families(name, g)] + _conflicts(
            log, name, run
        )
    return Reduction(with_split(log, run, [run, Events(_READ, run.position)]), figures)


def _families(run: str, group: Group[str | None]) -> Iterator[Figure]:
    """The rate of each of MMLU-Redux's two families of errors, over all questions."""
    for family in (
        dict.fromkeys(ERROR_FAMILIES.values()) if not group.by and any(group.rows) else ()
    ):
        flawed = partial(_is_of, family)
        named = {"metric": "label_error_family_rate", "run": run, "grader": None}
        count = sum(n for kind, n in group.rows.items() if flawed(kind))
        yield figure_of(
            proportion(group.totals(flawed)),
            by={"family": family},
            detail={"count": count},
            **named,
        )


def _is_of(family: str, kind: str | None) -> float | None:
    return None if kind is None else float(ERROR_FAMILIES.get(kind) == family)


def _conflicts(log: Relations, name: str, run: RunEvent) -> list[Figure]:
    labelled, conflicts, unsettled = log.first(_CONFLICTS, run.position) or (0, 0, 0)
    named: Json = {"metric": "annotation_conflicts", "run": name, "grader": None, "by": {}}
    detail = {"unsettled": unsettled}
    return [Figure(value=conflicts, n=labelled, detail=detail, **named)] if conflicts else []


def _label(error_type: str | None) -> str | None:
    return error_type


def _question_sets(evidence: Evidence) -> list[RunEvent]:
    """The runs that offer questions; of those that offer the same ones, the first."""
    log = evidence.log
    runs = [run for run in log.runs.values() if log.counts(run)]
    used = {run.data.on for run in runs}
    runs = [run for run in runs if run.id in used or not run.data.implicit]
    if evidence.options.runs is not None:
        read = {source for run in evidence.runs for source in log.lineage(run)}
        runs = [run for run in runs if run in read or run.key in evidence.options.runs]
    offers = dict(log.rows(_OFFERS))
    first: dict[object, RunEvent] = {}
    for run in runs:
        if run.position in offers:
            first.setdefault(offers[run.position], run)
    return list(first.values())


def _error_rate(run: str, group: Group[str | None]) -> Figure | None:
    """Among annotated questions only: that one has no annotation does not say that it is sound."""
    kinds = {kind: count for kind, count in group.rows.items() if kind}
    if not kinds:
        return None
    return figure_of(
        proportion(group.totals(lambda kind: None if kind is None else float(kind != "ok"))),
        metric="label_error_rate",
        run=run,
        grader=None,
        by=group.by,
        detail={"error_types": dict(sorted(kinds.items())), "unannotated": group.rows[None]},
    )


def _suspects(evidence: Evidence, run: RunEvent) -> Reduction:
    """Examples hold keys and letters, and no text: an aggregation cannot be erased."""
    log = evidence.log
    asked = {panel for _, panel in log.rows(_PANELS_ASKED, run.position)}
    panels = [panel for panel in suspects.polled_gradings(evidence) if panel.id in asked]
    polled, found = suspects.suspects(log, panels, run)
    if not polled:
        return Reduction([], [])
    examples = [
        {"key": p.question.key, "answer": p.question.answer, "agreed": p.agreed}
        | {"votes": p.votes, "models": p.models}
        for p in found[:_EXAMPLES]
    ]
    figure = Figure(
        metric="label_suspects",
        run=known_as(log.runs, run),
        grader=None,
        by={},
        value=len(found) / polled,
        n=polled,
        detail={"count": len(found), "examples": examples},
    )
    return Reduction([part for panel in panels for part in behind(panel)], [figure])

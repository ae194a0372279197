"""A grader against people's labels: agreement, precision, recall and a corrected accuracy."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple

from ledger.releases.metrics import statistics
from ledger.releases.metrics.estimates import figure_of
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.accuracy import score_groups
from ledger.releases.metrics.reducers.reads import behind
from ledger.releases.metrics.references import Reference, Row, as_it_stands, in_release, unseen
from ledger.releases.metrics.statistics import Estimate
from ledger.releases.metrics.statistics.agreement_intervals import agreement_spread
from ledger.releases.metrics.statistics.prediction_powered import (
    Label,
    Powered,
    Unlabelled,
    prediction_powered,
)
from ledger.schemas.base import Json
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.relations.outcomes import consensus_of
from ledger.scoring.relations.panels import Panel
from ledger.scoring.subgroups import CLUSTER
from ledger.scoring.sums import sums

NAME = "calibration@2"

# By (the judge says correct, the people say correct).
_CELLS = {(True, True): "tp", (True, False): "fp", (False, True): "fn", (False, False): "tn"}


# An attempt is `open` if a label could change it, which an empty or missing one is not.
_ATTEMPTS = f"""
SELECT o.generation, {CLUSTER.replace("key", "s.key")} AS cluster, 1 / s.planned AS share,
       coalesce(o.correct, false) AS judged,
       coalesce(e.status = 'live' AND NOT g.empty, false) AS open
FROM outcomes o JOIN scores s USING (panel, question)
LEFT JOIN events e ON e.position = o.generation LEFT JOIN generations g ON g.position = o.generation
WHERE panel = ?
"""
_UNLABELLED = """
SELECT CASE WHEN labelled THEN cluster END, * EXCLUDE (labelled, cluster), count(*) FROM (
    SELECT cluster, bool_or(labelled) AS labelled, count(*) FILTER (open AND NOT labelled),
           fsum(share * (open AND NOT labelled)::INT),
           fsum(share * (open AND NOT labelled AND judged)::INT),
           fsum(share * (NOT open)::INT), fsum(share * (NOT open AND judged)::INT)
    FROM (SELECT * REPLACE (share / $1 AS share), coalesce(generation IN ({}), false) AS labelled
          {})
    GROUP BY cluster
) GROUP BY ALL
"""
# With fewer disagreements in the sample, the normal interval of PPI++ is too narrow.
_ENOUGH_ERRORS = 10


class Errors(NamedTuple):
    """The grader's accuracy, its mean error on the sample, and what PPI++ makes of them."""

    judged: Estimate
    error: Estimate
    disagreements: int
    powered: Powered | None


def plan(evidence: Evidence) -> list[Json]:
    return [
        dict(panel.parameters)
        for panel in evidence.gradings
        if panel.grader_run.data.graded_by != "person" and in_release(evidence.log, panel.run)
    ]


def reduce(
    evidence: Evidence,
    parameters: Json,
    corrected: Callable[[Errors], tuple[Estimate, Json]] | None = None,
) -> Reduction:
    log, panel = evidence.log, evidence.panel(parameters)
    read, figures = behind(panel), list[Figure]()
    for index, reference in enumerate(in_release(log, panel.run)):
        by = panel.by | ({"reference": reference.name} if index else {})
        rows, votes = [], []
        judged = reference.votes(log, panel.grader_run, panel.judges)
        for row, slots in zip(reference.rows, judged, strict=True):
            if not unseen(slots):
                rows.append(row)
                votes.append(row.by_judges(slots, as_it_stands))
        together = list(map(consensus_of, votes))
        figures += _agreement(panel, by, reference, rows, together)
        for seat, judge in enumerate(panel.judges if len(panel.judges) > 1 else ()):
            own = [consensus_of([labels[seat]]) for labels in votes]
            figures += _agreement(panel, by | {"judge": judge}, reference, rows, own)
        figures.append(
            _corrected(evidence, panel, by, reference, rows, together, corrected or _powered)
        )
        figures += agreement_among(reference, run=panel.run.key, grader=panel.grader, by=by)
        read += reference.read
    return Reduction(read, figures)


def agreement_among(reference: Reference, **named: Any) -> list[Figure]:
    """Krippendorff's α among the people, on the rows that two or more of them labelled."""
    clusters = defaultdict(list)
    for row in reference.rows:
        votes = (as_it_stands(slots[-1], row.subject) for slots in row.slots.values())
        clusters[row.cluster].append((tuple(sorted(v == "match" for v in votes if v)), 1))
    patterns = Counter(labels for members in clusters.values() for labels, _ in members)
    if not (alpha := statistics.krippendorff_alpha(patterns)).n:
        return []
    own: list[Any] = [(members, 1) for members in clusters.values()]
    spread = agreement_spread(alpha.value, own, {p: p for p in patterns}, least_labels=2)
    about: dict[str, Any] = {
        "n": alpha.n,
        "reason": alpha.reason,
        "detail": {"reference": reference.name},
    }
    return [Figure(metric="labeller_alpha", value=alpha.value, **about | named | spread._asdict())]


def _agreement(
    panel: Panel,
    by: dict[str, str],
    reference: Reference,
    rows: Sequence[Row],
    judged: Sequence[bool | None],
) -> Iterator[Figure]:
    counts: Counter[tuple[bool, bool]] = Counter()
    weights: defaultdict[tuple[bool, bool], Fraction] = defaultdict(Fraction)
    clusters: defaultdict[str, list[tuple[Any, float]]] = defaultdict(list)
    for row, correct in zip(rows, judged, strict=True):
        truth = row.by_people(as_it_stands)
        if correct is not None and truth is not None:
            counts[correct, truth] += 1
            weights[correct, truth] += row.weight
            clusters[row.cluster].append(((correct, truth), float(row.weight)))
    detail: Json = dict(reference.describe())
    detail["confusion"] = {cell: counts[pair] for pair, cell in _CELLS.items()}
    if detail["weighted"]:
        detail["weighted_confusion"] = {cell: float(weights[pair]) for pair, cell in _CELLS.items()}
    named: Json = {"run": panel.run.key, "grader": panel.grader, "by": by}
    reference_only = {"reference": reference.name}
    for metric, about in (("scotts_pi", detail), ("cohens_kappa", reference_only)):
        result = getattr(statistics, metric)(weights)
        spread = agreement_spread(
            result.value,
            [(members, 1) for members in clusters.values()],
            {pair: pair for pair in counts},
            least_labels=2,
            by_rater=metric == "cohens_kappa",
        )
        yield Figure(
            metric=metric,
            value=result.value,
            n=counts.total(),
            planned=len(rows),
            unresolved=len(rows) - counts.total(),
            reason=result.reason,
            detail=about,
            **named,
            **spread._asdict(),
        )
    for side, metric in enumerate(("precision", "recall")):
        own = [(all(p), name, w) for name, each in clusters.items() for p, w in each if p[side]]
        hits, names, shares = zip(*own, strict=True) if own else ((), (), ())
        share = statistics.proportion(hits, names, weights=shares)
        yield figure_of(share, metric=metric, detail=reference_only, **named)


def _corrected(
    evidence: Evidence,
    panel: Panel,
    by: dict[str, str],
    reference: Reference,
    rows: Sequence[Row],
    outcomes: Sequence[bool | None],
    method: Callable[[Errors], tuple[Estimate, Json]],
) -> Figure:
    log, questions = evidence.log, score_groups(evidence, panel)[0]
    attempts = log.kept(_ATTEMPTS, panel.id)
    frame, drawn = f"{attempts} WHERE open", log.listed(row.subject for row in rows)
    shares = dict(log.rows(f"SELECT generation, share {frame} AND generation IN ({drawn})"))
    labels = {
        # An unresolved attempt is not correct in the accuracy's `value`.
        row.subject: Label(
            row.cluster, truth, bool(correct), shares[row.subject] / questions.n, float(row.weight)
        )
        for row, correct in zip(rows, outcomes, strict=True)
        if (truth := row.by_people(as_it_stands)) is not None and row.subject in shares
    }
    size = log.value(f"SELECT count(*) {frame}")
    reach = sums(log, f"SELECT share {frame}").get((), 0)
    errors = [label.truth - label.judged for label in labels.values()]
    error = statistics.difference(
        errors,
        [label.cluster for label in labels.values()],
        weights=[label.weight * label.share for label in labels.values()],
    )
    error = _scaled(error, reach / questions.n)
    judged, powered = statistics.proportion(questions.totals(attrgetter("value"))), None
    if labels:
        rest = list(log.rows(_UNLABELLED.format(log.listed(labels), attempts), questions.n))
        beside = {name: Unlabelled(*sums) for name, *sums in rest if name is not None}
        apart = [Unlabelled(*sums) for name, *sums in rest if name is None]
        powered = prediction_powered(list(labels.values()), beside, apart)
    result, more = method(Errors(judged, error, sum(map(abs, errors)), powered))
    reason = None
    if reference.sample is None:
        if len(shares) < size:
            reason = "these labels cover only some answers, and not by a recorded draw"
    elif log.has(f"{frame} AND generation > ?", reference.sample.position):
        reason = "answers were added or replaced after the sample was drawn"
    if reason:
        result, more = Estimate(None, judged.n, judged.clusters, reason=reason), {}
    return figure_of(
        result,
        metric="corrected_accuracy",
        run=panel.run.key,
        grader=panel.grader,
        by=by,
        detail={
            "reference": reference.name,
            "accuracy": judged.value,
            "error": error.value,
            "error_stderr": error.stderr,
            "labelled": error.n,
            **more,
        },
    )


def _powered(errors: Errors) -> tuple[Estimate, Json]:
    """Where the sample shows few errors, the interval is widened to allow for unseen ones."""
    plain, powered = statistics.corrected_proportion(errors.judged, errors.error), errors.powered
    if powered is None or plain.low is None or plain.high is None:
        return plain, {}
    low, high = powered.low, powered.high
    if errors.disagreements < _ENOUGH_ERRORS:
        low, high = min(low, plain.low), max(high, plain.high)
    more = powered.labels_to_halve
    return dataclasses.replace(
        plain, value=powered.value, stderr=powered.stderr, low=low, high=high
    ), {
        "lambda": powered.power,
        "more_labels_to_halve_interval": "more questions are needed" if more is None else more,
    }


def _scaled(estimate: Estimate, factor: float) -> Estimate:
    numbers = {name: getattr(estimate, name) for name in ("value", "stderr", "low", "high")}
    scaled = {name: number * factor for name, number in numbers.items() if number is not None}
    return dataclasses.replace(estimate, **scaled)

"""How far the judges of a panel agree with each other."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations

from ledger.releases.metrics import statistics
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.reads import behind, with_split
from ledger.releases.metrics.statistics import Coefficient
from ledger.releases.metrics.statistics.agreement_intervals import Cluster, Spread, agreement_spread
from ledger.schemas.base import Json
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.relations.outcomes import SEATS_IN_PATTERN, VOTES, Labels, Votes
from ledger.scoring.relations.panels import Panel
from ledger.scoring.subgroups import PLACE, Group

NAME = "agreement@2"

Patterns = Mapping[Labels, int]

# A response that no judge saw has `no_answer` from all of them. Counting it would flatter them.
_JUDGED = f"""
SELECT panel, {PLACE}, votes FROM (
    SELECT panel, run, question,
           list_sort(list([{VOTES}]) FILTER (NOT unseen)) AS votes
    FROM outcomes JOIN (SELECT panel, run FROM panels WHERE size > 1) USING (panel) GROUP BY ALL
) JOIN planned USING (run, question)
"""


def _two_way(labels: Labels) -> Labels:
    return tuple("no_match" if label == "no_answer" else label for label in labels)


def _binary(patterns: Patterns) -> Patterns:
    merged: Counter[Labels] = Counter()
    for labels, count in patterns.items():
        merged[_two_way(labels)] += count
    return merged


COEFFICIENTS: dict[str, Callable[[Patterns], Coefficient]] = {
    "fleiss_kappa_binary": lambda patterns: statistics.fleiss_kappa(_binary(patterns)),
    "fleiss_kappa": statistics.fleiss_kappa,
    "unanimity": statistics.unanimity,
    "krippendorff_alpha": statistics.krippendorff_alpha,
}


def plan(evidence: Evidence) -> list[Json]:
    return [dict(panel.parameters) for panel in evidence.panels if len(panel.judges) > 1]


def reduce(evidence: Evidence, parameters: Json) -> Reduction:
    panel = evidence.panel(parameters)
    groups = evidence.groups(_JUDGED, _seen)[panel.id]
    figures = [figure for group in groups for figure in _figures(panel, group)]
    return Reduction(with_split(evidence.log, panel.run, behind(panel)), figures)


_votes = lru_cache(maxsize=4096)(Votes)  # the same few stand in most questions


def _seen(votes: list[list[int]] | None) -> tuple[Votes, ...]:
    """The votes on each attempt at a question."""
    return tuple(_votes(*counts) for counts in votes or ())


def _figures(panel: Panel, group: Group[tuple[Votes, ...]]) -> Iterator[Figure]:
    size = len(panel.judges)
    times: Counter[Votes] = Counter()
    for question, count in group.rows.items():
        for votes in question:
            times[votes] += count
    # Clusters know their votes by number, which is much faster to look up.
    numbers = {votes: number for number, votes in enumerate(times)}
    labelled = [votes.labels(size) for votes in times]
    clusters: list[Cluster] = [
        ([(numbers[votes], count) for question, count in members for votes in question], alike)
        for members, alike in group.clusters.items()
    ]
    patterns: Counter[Labels] = Counter()
    for labels, count in zip(labelled, times.values(), strict=True):
        patterns[labels] += count
    planned = patterns.total()

    def figure(
        metric: str, result: Coefficient, spread: Spread, detail: Json | None, **more: str
    ) -> Figure:
        return Figure(
            metric=metric,
            run=panel.run.key,
            grader=panel.grader,
            by=group.by | more,
            value=result.value,
            n=result.n,
            planned=planned,
            unresolved=planned - result.n,
            reason=result.reason,
            detail=detail,
            **spread._asdict(),
        )

    for metric, coefficient in COEFFICIENTS.items():
        result, spread, detail = coefficient(patterns), Spread(), None
        if metric != "unanimity":
            view = _two_way if metric.endswith("binary") else tuple
            least = 2 if metric == "krippendorff_alpha" else size
            seen = dict(enumerate(map(view, labelled)))
            spread = agreement_spread(result.value, clusters, seen, least_labels=least)
        elif result.exact is not None:
            detail = {"unanimous": int(result.exact * result.n)}
        yield figure(metric, result, spread, detail)
    if size > SEATS_IN_PATTERN:  # as when a crowd shares out the work
        return
    for (first, judge), (second, other) in combinations(enumerate(panel.judges), 2):
        seen = dict(enumerate((labels[first], labels[second]) for labels in labelled))
        pairs: Counter[Labels] = Counter()
        for labels, count in patterns.items():
            pairs[labels[first], labels[second]] += count
        kappa, binary = statistics.cohens_kappa(pairs), statistics.cohens_kappa(_binary(pairs))
        spread = agreement_spread(kappa.value, clusters, seen, least_labels=2, by_rater=True)
        two_way = {"binary": binary.value}
        yield figure("cohens_kappa", kappa, spread, two_way, judge=judge, other_judge=other)

"""95% intervals for κ, π and α, by the delta method with clusters, on Fisher's z scale."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ledger.releases.metrics.statistics.quantiles import student_quantile

K = TypeVar("K")
Pattern = tuple[Hashable, ...]
# A cluster's members with their weights, and how many clusters are like it.
Cluster = tuple[Sequence[tuple[Hashable, float]], int]


class Spread(NamedTuple):
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def agreement_spread(
    value: float | None,
    clusters: Sequence[Cluster],
    seen: Mapping[Any, Pattern],
    *,
    least_labels: int,
    by_rater: bool = False,
) -> Spread:
    """`seen` has the pattern that the coefficient sees in each member.

    One counts if it has `least_labels`. Cohen's κ takes chance `by_rater`.

    Where the raters never differ, or always, the data show no variance and there is no interval.
    """
    if value is None or abs(value) >= 1:
        return Spread()
    counted = {p: own for p, own in seen.items() if len(own) - own.count(None) >= least_labels}
    totals = _sums((member, w * times) for members, times in clusters for member, w in members)
    weights = _sums((own, totals[member]) for member, own in counted.items() if totals[member])
    of_seen = _influences(value, weights, by_rater)
    influence = {pattern: of_seen[own] for pattern, own in counted.items() if own in of_seen}
    parts = (
        ([influence[p] * w for p, w in members if p in influence], n) for members, n in clusters
    )
    sums = [(math.fsum(own), times) for own, times in parts if own]
    count, squares = sum(n for _, n in sums), math.fsum(total**2 * n for total, n in sums)
    if count < 2 or squares < 1e-24:
        return Spread()
    stderr = math.sqrt(squares * count / (count - 1))
    centre, half = math.atanh(value), student_quantile(0.95, count - 1) * stderr / (1 - value**2)
    return Spread(stderr, math.tanh(centre - half), math.tanh(centre + half))


def _sums(terms: Iterable[tuple[K, float]]) -> Mapping[K, float]:
    """By key, and 0 for any other. Their order, which a query leaves to chance, moves no digit."""
    parts = defaultdict(list)
    for key, term in terms:
        parts[key].append(term)
    return defaultdict(float, {key: math.fsum(own) for key, own in parts.items()})


def _influences(
    value: float, weights: Mapping[Pattern, float], by_rater: bool
) -> dict[Pattern, float]:
    """How much the coefficient moves with one more unit of each pattern."""
    labels = {p: [(at * by_rater, x) for at, x in enumerate(p) if x is not None] for p in weights}
    size = math.fsum(len(labels[p]) * weight for p, weight in weights.items())
    shares = _sums((x, w * (1 + by_rater) / size) for p, w in weights.items() for x in labels[p])
    observed, expected = {}, {}
    for pattern, own in labels.items():
        counts = Counter(label for _, label in own).values()
        observed[pattern] = sum(count * (count - 1) for count in counts) / (len(own) - 1)
        expected[pattern] = math.fsum(shares[by_rater - rater, label] for rater, label in own)
    agreement, chance = (
        math.fsum(side[p] * weight for p, weight in weights.items()) / size
        for side in (observed, expected)
    )
    return {
        p: (
            observed[p] - len(own) * agreement - 2 * (1 - value) * (expected[p] - len(own) * chance)
        )
        / ((1 - chance) * size)
        for p, own in labels.items()
    }

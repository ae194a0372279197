"""Agreement between raters on nominal labels, as exact fractions.

The input maps each pattern of labels to how often it occurred, or to its total sampling weight.
A pattern has one place for each rater, and None where that rater gave no label.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

_Pattern = TypeVar("_Pattern", bound=tuple[Hashable, ...])
_Weight = int | Fraction

_NO_UNITS = "no answer has a label from every rater"
_ONE_RATER = "agreement needs at least two raters"
_ONE_LABEL = "every label is the same, so agreement by chance is already complete"


@dataclass(frozen=True, slots=True)
class Coefficient:
    """A statistic over `n` units (their total weight, rounded). `reason` says why it is None."""

    exact: Fraction | None
    n: int
    reason: str | None = None

    @property
    def value(self) -> float | None:
        return None if self.exact is None else float(self.exact)


def fleiss_kappa(patterns: Mapping[_Pattern, _Weight]) -> Coefficient:
    """Fleiss' κ over the units that every rater labelled."""
    complete = _complete(patterns)
    if undefined := _too_few(complete):
        return undefined
    units = sum(complete.values())
    # By the number of raters, so that the sums are whole where the weights are.
    pairs: defaultdict[int, _Weight] = defaultdict(int)
    votes: defaultdict[tuple[Hashable, int], _Weight] = defaultdict(int)
    for pattern, weight in complete.items():
        for label in set(pattern):
            count = pattern.count(label)
            pairs[len(pattern)] += weight * count * (count - 1)
            votes[label, len(pattern)] += weight * count
    agreeing = sum(Fraction(n, raters * (raters - 1)) for raters, n in pairs.items())
    shares: defaultdict[Hashable, Fraction] = defaultdict(Fraction)
    for (label, raters), n in votes.items():
        shares[label] += Fraction(n, raters * units)
    chance = sum(share**2 for share in shares.values())
    return _beyond_chance(Fraction(agreeing, units), chance, units)


def scotts_pi(pairs: Mapping[_Pattern, _Weight]) -> Coefficient:
    """Scott's π, which is Fleiss' κ for two raters."""
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("Scott's π compares exactly two raters")
    return fleiss_kappa(pairs)


def cohens_kappa(pairs: Mapping[_Pattern, _Weight]) -> Coefficient:
    """Cohen's κ over the units that both raters labelled."""
    complete = _complete(pairs)
    if undefined := _too_few(complete):
        return undefined
    units = sum(complete.values())
    first: defaultdict[Hashable, _Weight] = defaultdict(int)
    second: defaultdict[Hashable, _Weight] = defaultdict(int)
    agreeing: _Weight = 0
    for (one, other), weight in complete.items():
        first[one] += weight
        second[other] += weight
        agreeing += weight * (one == other)
    chance = Fraction(sum(weight * second[label] for label, weight in first.items()), units**2)
    return _beyond_chance(Fraction(agreeing, units), chance, units)


def krippendorff_alpha(patterns: Mapping[_Pattern, int]) -> Coefficient:
    """Nominal α over the units that have at least two labels."""
    units = 0
    agreeing = Fraction(0)
    totals: Counter[Hashable] = Counter()
    for pattern, weight in patterns.items():
        counts = Counter(label for label in pattern if label is not None)
        if counts.total() < 2:
            continue
        units += weight
        pairs = sum(count * (count - 1) for count in counts.values())
        agreeing += Fraction(weight * pairs, counts.total() - 1)
        totals.update({label: weight * count for label, count in counts.items()})
    if not units:
        return Coefficient(None, 0, "no answer has two labels")
    labels = totals.total()
    chance = Fraction(sum(count * (count - 1) for count in totals.values()), labels * (labels - 1))
    return _beyond_chance(agreeing / labels, chance, units)


def unanimity(patterns: Mapping[_Pattern, int]) -> Coefficient:
    """The share of fully labelled units on which all raters gave the same label."""
    complete = _complete(patterns)
    if undefined := _too_few(complete):
        return undefined
    units = sum(complete.values())
    same = sum(weight for pattern, weight in complete.items() if len(set(pattern)) == 1)
    return Coefficient(Fraction(same, units), round(units))


def _complete(patterns: Mapping[_Pattern, _Weight]) -> dict[tuple[Hashable, ...], _Weight]:
    return {labels: weight for labels, weight in patterns.items() if weight and None not in labels}


def _too_few(complete: Mapping[tuple[Hashable, ...], _Weight]) -> Coefficient | None:
    if not complete:
        return Coefficient(None, 0, _NO_UNITS)
    if any(len(pattern) < 2 for pattern in complete):
        return Coefficient(None, round(sum(complete.values())), _ONE_RATER)
    return None


def _beyond_chance(observed: Fraction, chance: _Weight, units: _Weight) -> Coefficient:
    if chance == 1:
        return Coefficient(None, round(units), _ONE_LABEL)
    return Coefficient((observed - chance) / (1 - chance), round(units))

import random
from collections import Counter
from itertools import product

import pytest

from ledger.releases.metrics import statistics
from ledger.releases.metrics.statistics.agreement_intervals import agreement_spread


@pytest.mark.parametrize(
    ("coefficient", "raters"),
    [("scotts_pi", 2), ("cohens_kappa", 2), ("fleiss_kappa", 3), ("krippendorff_alpha", 3)],
)
def test_the_interval_covers_the_true_agreement(coefficient, raters):
    """Raters who each err one time in ten, on even odds, agree at (1 − 2 × 0.1)²."""
    draw, covered = random.Random(0), 0
    for _ in range(400):
        truths = (draw.random() < 0.5 for _ in range(150))
        patterns = Counter(
            tuple(truth != (draw.random() < 0.1) for _ in range(raters)) for truth in truths
        )
        spread = agreement_spread(
            getattr(statistics, coefficient)(patterns).value,
            [([(pattern, 1)], count) for pattern, count in patterns.items()],
            {pattern: pattern for pattern in patterns},
            least_labels=2,
            by_rater=coefficient == "cohens_kappa",
        )
        covered += spread.ci_low <= 0.64 <= spread.ci_high
    assert 0.92 <= covered / 400 <= 0.98


@pytest.mark.parametrize("by_rater", [False, True])
def test_the_order_of_the_clusters_moves_no_digit(by_rater):
    draw = random.Random(0)
    patterns = list(product("abc", repeat=2 if by_rater else 3))
    clusters = [
        (
            [(pattern, draw.uniform(1, 9)) for pattern in draw.sample(patterns, 3)],
            draw.randint(1, 9),
        )
        for _ in range(40)
    ]
    found = set()
    for _ in range(30):
        draw.shuffle(clusters)
        draw.shuffle(patterns)
        seen = {pattern: pattern for pattern in patterns}
        found.add(agreement_spread(0.3, clusters, seen, least_labels=2, by_rater=by_rater))
    (spread,) = found
    assert spread.ci_low < 0.3 < spread.ci_high

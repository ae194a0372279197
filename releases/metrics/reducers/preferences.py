"""Win rates against another run, the judges' position bias, and Bradley–Terry strengths."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from ledger.log.entry import RunEvent
from ledger.releases.metrics.estimates import figure_of
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.means import average, rated_groups
from ledger.releases.metrics.reducers.reads import behind_measure, with_split
from ledger.releases.metrics.statistics import bradley_terry, difference
from ledger.releases.metrics.statistics.quantiles import normal_quantile
from ledger.schemas.base import Json
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.relations.measures import Measure, method_of
from ledger.scoring.subgroups import CLUSTER, Group
from ledger.scoring.sums import sums

NAME = "preferences@1"

_SHIFTS = f"""
SELECT grader, {CLUSTER}, NULL, NULL, NULL, NULL, shift
FROM preferences JOIN (SELECT DISTINCT grader, run FROM preference_seats) USING (grader)
JOIN planned USING (run, question) WHERE shift IS NOT NULL
"""


def plan(evidence: Evidence) -> list[Json]:
    rates: list[Json] = [{"run": m.run.key, "grader": m.grader} for m in _win_rates(evidence)]
    return rates + [{"tournament": own[0].grader} for own in _tournaments(evidence)]


def reduce(evidence: Evidence, parameters: Json) -> Reduction:
    if name := parameters.get("tournament"):
        every = _tournaments(evidence)
        at = next(at for at, own in enumerate(every) if own[0].grader == name)
        seen = {run for own in every[:at] for run in _players(own)}
        by = {"tournament": name} if seen.intersection(_players(every[at])) else {}
        read = [part for measure in every[at] for part in behind_measure(measure)]
        return Reduction(read, _strengths(evidence, every[at], by))
    measure = evidence.measure("win_rate", parameters)
    assert measure is not None
    figures = []
    for group in rated_groups(evidence, measure):
        figures.append(figure := average(measure, group))
        sides = Counter[str]()
        for row, count in group.rows.items():
            if row.value is not None:
                sides[("ties", "wins", "losses")[(row.value > 0.5) - (row.value < 0.5)]] += count
        figure.detail = {name: sides[name] for name in ("wins", "losses", "ties")}
    shifts = evidence.groups(_SHIFTS, float)[measure.grader_run.position][0]
    figures += [_position_bias(measure, shifts)] if shifts.n else []
    return Reduction(with_split(evidence.log, measure.run, behind_measure(measure)), figures)


def _position_bias(measure: Measure, shifts: Group[float]) -> Figure:
    """What a response gains by being shown first: 1 if the first always wins, 0 without bias."""
    return figure_of(
        difference(shifts.totals(lambda shift: shift)),
        metric="position_bias",
        run=measure.run.key,
        grader=measure.grader,
        by={},
        baseline=measure.against and measure.against.key,
        detail={
            "consistent": shifts.count(lambda shift: shift == 0),
            "favour_first": shifts.count(lambda shift: shift > 0),
            "favour_second": shifts.count(lambda shift: shift < 0),
        },
    )


def _win_rates(evidence: Evidence) -> list[Measure]:
    found = (m for run in evidence.runs for m in evidence.measures_of(run.key) if m.against)
    return sorted(found, key=lambda measure: measure.grader_run.position)


def _players(measures: Sequence[Measure]) -> list[RunEvent]:
    """The one that was compared with the most others comes first, and gets strength 0."""
    played = Counter(run for m in measures for run in (m.against, m.run) if run)
    return [run for run, _ in played.most_common()]


def _tournaments(evidence: Evidence) -> list[list[Measure]]:
    """The comparisons by the same judges that link three runs or more."""
    found: list[list[Measure]] = []
    for measure in _win_rates(evidence):
        linked = [
            own
            for own in found
            if method_of(own[0]) == method_of(measure)
            and {measure.run, measure.against}.intersection(_players(own))
        ]
        joined = [each for own in linked for each in own] + [measure]
        found = [own for own in found if own not in linked] + [joined]
    return [own for own in found if len(_players(own)) > 2]


def _strengths(evidence: Evidence, measures: Sequence[Measure], by: dict[str, str]) -> list[Figure]:
    log, players = evidence.log, _players(measures)
    seats = ((m.id, players.index(m.run), players.index(m.against or m.run)) for m in measures)
    log.load(table := log.new_name(), "measure INTEGER, first INTEGER, second INTEGER", seats)
    played = f"FROM ratings JOIN {table} USING (measure)"
    games, counts, lacking = {}, Counter[int](), defaultdict[int, int](int)
    wins = sums(log, f"SELECT first, second, value {played}")
    for a, b, count, unresolved in log.rows(
        f"SELECT first, second, count(value), sum(unresolved) {played} GROUP BY ALL ORDER BY ALL"
    ):
        games[a, b] = wins[a, b], count
        for player in (a, b):
            counts[player] += count
            lacking[player] += unresolved
    found = bradley_terry.strengths(games, len(players))
    errors: list[float | None] = [None] * len(players)
    if found:
        rows = log.rows(
            f"SELECT {CLUSTER}, first, second, value {played} WHERE value IS NOT NULL ORDER BY ALL"
        )
        clusters = ([game[1:] for game in own] for _, own in groupby(rows, itemgetter(0)))
        errors = bradley_terry.standard_errors(games, found, clusters)
    z = normal_quantile(0.95)
    return [
        Figure(
            metric="bradley_terry",
            run=run.key,
            grader=None,
            by=by,
            value=found[at] if found else None,
            n=counts[at],
            stderr=error,
            ci_low=found[at] - z * error if found and error is not None else None,
            ci_high=found[at] + z * error if found and error is not None else None,
            unresolved=lacking[at],
            reason=None if found else "some runs never win against the rest, or never lose",
            detail={"relative_to": players[0].key},
        )
        for at, (run, error) in enumerate(zip(players, errors, strict=True))
    ]

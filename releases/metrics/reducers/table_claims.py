"""Whether a table of results for each question is what the verdicts give, column by column."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from ledger.log.entry import Event, RunEvent
from ledger.log.relations import Relations
from ledger.releases.metrics.question_rows import consensus_labels, evaluations
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.claims import agree
from ledger.releases.metrics.reducers.reads import Read, behind
from ledger.schemas.base import Json, unescape
from ledger.schemas.citation import Citation, ClaimStatus
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.format_1 import rules_of
from ledger.scoring.relations.panels import Panel

NAME = "table_claims@2"

_EXAMPLES = 5

# A cell of the table: its column, its question, what it claims, and what the verdicts give.
Cell = tuple[str, str, Any, Any]


class _Reading(Struct):
    """One way to compute the table: by question, its row. Unresolved questions are absent."""

    gradings: list[Panel]
    rows: dict[str, Json]

    def label(self) -> str:
        return " against ".join(f"{g.run.key} graded by {g.grader}" for g in self.gradings)


def plan(evidence: Evidence) -> list[Json]:
    return [
        {"run": claims.key}
        for run in evidence.runs
        for claims in evidence.readers(run, "citation")
        if _rows(evidence, claims)
    ]


def _rows(evidence: Evidence, claims: RunEvent) -> list[Event[Citation]]:
    cited = evidence.log.facts_of(claims, Citation)
    return [entry for entry in cited if entry.live and entry.data.question and entry.data.values]


def reduce(evidence: Evidence, parameters: Json) -> Reduction:
    claims = evidence.log.run(parameters["run"])
    run, rows = evidence.log.on(claims) or claims, _rows(evidence, claims)
    groups: dict[tuple[tuple[str, str], ...], list[Event[Citation]]] = defaultdict(list)
    for row in rows:
        groups[tuple(sorted((row.data.by or {}).items()))].append(row)
    read: list[Read] = [claims, *rows]
    used = []
    by_column: dict[str, list[Cell]] = defaultdict(list)
    for about, members in groups.items():
        # A table seldom names its grader and baseline, so it is held against those that fit best.
        readings = [*_readings(evidence, run, dict(about), members), _Reading([], {})]
        best = max(readings, key=lambda r: sum(map(_agrees, _cells(members, r))))
        read += [part for panel in best.gradings for part in behind(panel)]
        used.append(best.label())
        for cell in _cells(members, best):
            by_column[cell[0]].append(cell)
    figures = [
        _figure(run, f"{claims.key}: {column}", cells, "; ".join(filter(None, used)))
        for column, cells in sorted(by_column.items())
    ]
    return Reduction(read, figures)


def _readings(
    evidence: Evidence, run: RunEvent, about: dict[str, str], rows: list[Event[Citation]]
) -> Iterator[_Reading]:
    compares = any(row.data.metric == "evaluations" for row in rows)
    log = evidence.log
    for panel in evidence.gradings_of(run.key):
        named = {"grader": panel.grader, "score": panel.score}
        if any(about.get(name, value) != value for name, value in named.items()):
            continue
        if not compares:
            yield _Reading([panel], _resolved(log, consensus_labels([panel])))
            continue
        for other in evidence.gradings:
            if other.run is not run and about.get("baseline", other.run.key) == other.run.key:
                compared = evidence.paired(panel, other)
                if compared.questions or not rules_of(log).claims_need_shared_questions:
                    yield _Reading([panel, other], _resolved(log, evaluations(compared)))
        yield _Reading([panel], _resolved(log, evaluations(evidence.paired(panel, panel)), _is_own))


def _is_own(column: str) -> bool:
    """Whether a column of `evaluations` needs no baseline."""
    return column.startswith("open_") or column == "list_style"


def _resolved(log: Relations, sql: str, wanted: Callable[[str], bool] = bool) -> dict[str, Json]:
    return {
        row["key"]: {name: cell for name, cell in row.items() if wanted(name)}
        for batch in log.batches(sql)
        for row in batch.to_pylist()
        if not any(count for name, count in row.items() if name.endswith("unresolved_count"))
    }


def _cells(rows: list[Event[Citation]], reading: _Reading) -> Iterator[Cell]:
    for row in rows:
        computed = reading.rows.get(question := row.data.question or "", {})
        for column, claimed in (row.data.values or {}).items():
            yield column, question, claimed, computed.get(column)


def _agrees(cell: Cell) -> bool:
    _, _, claimed, computed = cell
    if isinstance(computed, float) and isinstance(claimed, int | float):
        return agree(claimed, computed)
    return computed is not None and bool(claimed == computed)


def _figure(run: RunEvent, label: str, cells: list[Cell], against: str) -> Figure:
    outcomes = ["missing" if c[3] is None else "agree" if _agrees(c) else "differ" for c in cells]
    counts = Counter(outcomes)
    differing = [cell for cell, outcome in zip(cells, outcomes, strict=True) if outcome == "differ"]
    status: ClaimStatus = (
        "differs" if differing else "not_recomputable" if counts["missing"] else "agrees"
    )
    reason = f"{counts['agree']:,} of {len(cells):,} rows agree"
    if against:
        reason += f" with {against}"
    if counts["missing"]:
        reason += f"; verdicts are missing for {counts['missing']:,}"
    detail: Json = {"status": status} | {n: counts[n] for n in ("agree", "differ", "missing")}
    if differing:
        detail["examples"] = [
            {"question": unescape(key), "claimed": claimed, "recomputed": computed}
            for _, key, claimed, computed in differing[:_EXAMPLES]
        ]
    return Figure(
        metric="claim",
        run=run.key,
        grader=None,
        by={"claim": label},
        value=None,
        n=len(cells),
        reason=reason,
        detail=detail,
    )

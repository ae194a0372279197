"""People's audit of conversions, weighted by stratum."""

from collections.abc import Sequence

from ledger.log.entry import RunEvent
from ledger.releases.metrics.estimates import figure_of
from ledger.releases.metrics.reducers import Reduction
from ledger.releases.metrics.reducers.calibration import agreement_among
from ledger.releases.metrics.references import Reference, Row, as_it_stands, in_release
from ledger.releases.metrics.statistics import proportion
from ledger.schemas.base import Json
from ledger.schemas.figures import Figure
from ledger.scoring.evidence import Evidence
from ledger.scoring.format_1 import rules_of

NAME = "audit@2"


def plan(evidence: Evidence) -> list[Json]:
    runs = [run for run in evidence.log.runs.values() if run.data.type == "conversion"]
    return [
        {"run": run.key}
        for run in runs
        if evidence.log.counts(run) and in_release(evidence.log, run)
    ]


def reduce(evidence: Evidence, parameters: Json) -> Reduction:
    run = evidence.log.run(parameters["run"])
    read, figures = [], []
    for index, audit in enumerate(in_release(evidence.log, run)):
        by = {"reference": audit.name} if index else {}
        for metric, dropped in (("audit_pass_rate", False), ("audit_missed_rate", True)):
            rows = [row for row in audit.rows if row.dropped == dropped]
            if rows:
                figures.append(_rate(metric, run, by, audit, rows))
            strata = sorted({row.stratum for row in rows if row.stratum is not None})
            for stratum in strata if len(strata) > 1 else ():
                members = [row for row in rows if row.stratum == stratum]
                figures.append(_rate(metric, run, by | {"stratum": stratum}, audit, members))
        if rules_of(evidence.log).reports_on_labellers:
            figures += agreement_among(audit, run=run.key, grader=None, by=by)
        read += audit.read
    return Reduction(read, figures)


def _rate(
    metric: str, run: RunEvent, by: dict[str, str], audit: Reference, rows: Sequence[Row]
) -> Figure:
    """The share that people accept. A row without their majority counts only in `value_upper`."""
    labels = [row.by_people(as_it_stands) for row in rows]
    clusters = [row.cluster for row in rows]
    weights = [float(row.weight) for row in rows]
    estimate = proportion([label is True for label in labels], clusters, weights=weights)
    upper = proportion([label is not False for label in labels], clusters, weights=weights)
    return figure_of(
        estimate,
        metric=metric,
        run=run.key,
        grader=None,
        by=by,
        value_upper=upper.value,
        planned=len(rows),
        unresolved=labels.count(None),
        detail=audit.describe()
        | {"labelled": len(rows) - labels.count(None), "passed": labels.count(True)},
    )

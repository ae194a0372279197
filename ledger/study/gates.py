"""Declaring gates, and recording deviations from them."""

import logging
import re
from decimal import Decimal

from ledger.errors import ConflictError, InputError
from ledger.log.log import Log
from ledger.log.publication import Published
from ledger.log.relations import Relations
from ledger.releases.build.disclosure.outgoing import Outgoing
from ledger.releases.build.disclosure.retracted import withhold
from ledger.releases.metrics.gates import describe, evaluate
from ledger.releases.metrics.reducers.agreement import COEFFICIENTS
from ledger.schemas.calibration import (
    SCORE_GATES,
    THRESHOLD_PATTERN,
    Deviation,
    Gate,
    GateMetric,
    SamplePlan,
)
from ledger.schemas.evidence import SOURCE_GRADER
from ledger.schemas.release import GateEntry

_log = logging.getLogger(__name__)


def declare(
    log: Log,
    name: str,
    metric: GateMetric,
    threshold: float | str,
    run: str,
    grader: str | None = None,
    sample: SamplePlan | None = None,
    baseline: str | None = None,
) -> GateEntry:
    """Record a gate, and say how it stands. The same gate again changes nothing."""
    if not name.strip():
        raise InputError("a gate needs a name")
    if sample is not None and metric in COEFFICIENTS:
        raise InputError(f"{metric} is measured on all of a panel's votes, so it takes no sample")
    if grader is not None and metric == "audit_pass_rate":
        raise InputError("audit_pass_rate is measured on conversions, so it takes no grader")
    if sample is not None and metric in SCORE_GATES:
        raise InputError(f"{metric} is measured on all of a run's questions, so it takes no sample")
    if metric.endswith("_delta") and baseline in (None, run):
        raise InputError(f"{metric} needs another run as its baseline: add --baseline RUN")
    if baseline is not None and not metric.endswith(("_delta", "win_rate")):
        raise InputError(
            f"{metric} takes no baseline. For a difference, use accuracy_delta or mean_delta"
        )
    gate = Gate(name, metric, _decimal(threshold, metric), run, grader, sample, baseline=baseline)
    state = log.relations()
    earlier = next((entry.data for entry in state.facts(Gate) if entry.key == name), None)
    if earlier is None:
        _check_runs(state, gate)
        log.write(lambda tx: tx.append(gate))
        state = log.relations()
    elif earlier != gate:
        raise ConflictError(
            f"gate {name!r} was declared otherwise ({earlier.metric} of {earlier.run!r} at least "
            f"{earlier.threshold}), and a gate never changes. Give the new one another name."
        )
    standing = _standing(state, name)
    if standing.late and earlier is None:
        _log.warning("gate %r comes after its first label, and releases will say so", name)
    return standing


def deviate(log: Log, name: str, reason: str) -> GateEntry:
    """Record why the study goes on without meeting a gate."""
    if not reason.strip():
        raise InputError("a deviation needs a reason that readers of the release can judge")
    state = as_released(log)
    standing = _standing(state, name)
    if standing.status == "met":
        raise InputError(f"{describe(standing)}, so there is nothing to deviate from")
    gate = next(entry for entry in state.facts(Gate) if entry.key == name)
    log.write(lambda tx: tx.append(Deviation(reason.strip()), inputs=(gate,)))
    return _standing(as_released(log), name)


def as_released(log: Log) -> Relations:
    """The log without the votes that a release would carry as headers, which a gate cannot read."""
    state, published = log.relations(), Published.read(log.reader())
    outgoing = Outgoing(state, published)
    if headers := {*withhold(state, published, outgoing, outgoing.private)[0], *published.withheld}:
        votes = f"SELECT position FROM verdicts WHERE position IN ({state.listed(headers)})"
        state.execute(
            f"UPDATE events SET has_data = false, status = 'erased' WHERE position IN ({votes})"
        )
        state.execute(f"DELETE FROM verdicts WHERE position IN ({votes})")
    return state


def _standing(state: Relations, name: str) -> GateEntry:
    gates = {gate.name: gate for gate in evaluate(state)}
    if name not in gates:
        known = f"The gates are: {', '.join(gates)}." if gates else "None has been declared."
        raise InputError(f"there is no gate named {name!r}. {known}")
    return gates[name]


def _decimal(threshold: float | str, metric: str) -> str:
    text = threshold.strip() if isinstance(threshold, str) else f"{Decimal(repr(threshold)):f}"
    text = re.sub(r"^(-?)\.", r"\g<1>0.", text)
    is_open = metric.startswith("mean")
    if not re.fullmatch(THRESHOLD_PATTERN, text) or (abs(Decimal(text)) > 1 and not is_open):
        wanted = "such as 7.5" if is_open else "from -1 to 1, such as 0.80"
        raise InputError(f"the threshold {threshold!r} is not a decimal {wanted}")
    return text


def _check_runs(state: Relations, gate: Gate) -> None:
    """A gate cannot be withdrawn, so refuse one that could never be measured."""
    wanted = "conversion" if gate.metric == "audit_pass_rate" else "generation"
    run, grader = state.runs.get(gate.run), state.runs.get(gate.grader or SOURCE_GRADER)
    if run is not None and run.data.type != wanted:
        raise InputError(
            f"{gate.metric} is measured on a run of {wanted}s, and {gate.run!r} is not one. "
            + (
                "Name the run that answered, and its judges as the grader."
                * (wanted != "conversion")
            )
        )
    if (baseline := state.runs.get(gate.baseline or "")) and baseline.data.type != wanted:
        raise InputError(f"the baseline {gate.baseline!r} holds no answers. Name a run that does.")
    if grader is not None and (grader.data.type != "grading" or state.on(grader) is not run):
        raise InputError(f"{gate.grader!r} does not grade {gate.run!r}")

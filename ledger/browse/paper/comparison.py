"""The comparison of a ledger's or a release's runs, with their cautions and in words."""

from ledger.browse.explain.source import Source
from ledger.errors import InputError
from ledger.releases.comparing import wording
from ledger.releases.comparing.compare import compare
from ledger.releases.comparing.fields import Choice, fields
from ledger.releases.comparing.result import Comparison
from ledger.schemas.runs import SHARE
from ledger.scoring.evidence import nothing_shared


def compare_runs(
    source: Source,
    choice: Choice,
    by: str | None = None,
    margin: float | None = None,
    *,
    keep_unmatched: bool = False,
) -> Comparison:
    """Unless `keep_unmatched`, a run that is the only one of its benchmark is passed over."""
    if margin is not None and choice.baseline is None:
        raise InputError("--fail-if-worse needs a --baseline to be worse than")
    every = fields(source.evidence, choice)
    found = [field for field in every if keep_unmatched or len(field.measures) > 1]
    unmatched = [field.measures[0].run.key for field in every if field not in found]
    if len(every) > 1 and (not found or (unmatched and choice.runs)):
        other = next(m.run.key for f in every for m in f.measures if m.run.key != unmatched[0])
        raise nothing_shared(unmatched[0], other)
    if not found:
        raise InputError(
            " ".join(
                [
                    f"there is no run to compare {unmatched[0]!r} with. Record and grade another "
                    "on the same questions.",
                    *every[0].notes,
                ]
            )
        )
    if margin is not None and not 0 <= margin < (
        1 if found[0].measures[0].scale == SHARE else float("inf")
    ):
        raise InputError(
            f"--fail-if-worse {margin:g}: give a margin of 0 or more. For accuracy it is a "
            "proportion, so 2 points are 0.02."
        )
    result = compare(source.evidence, found, baseline=choice.baseline, by=by, margin=margin)
    measures = {measure.run.key: measure for field in found for measure in field.measures}
    for each in result.runs:
        each.cautions = (
            figure.cautions if (figure := source.of(measures[each.run], each.by)) else []
        )
    result.findings = wording.findings(result)
    if unmatched:
        result.findings.append(f"No other run has the questions of {', '.join(unmatched)}.")
    return result

"""Compares two releases."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ledger.log.trust import Trust
from ledger.progress import Progress, silent
from ledger.verifiers.diff import pairing
from ledger.verifiers.diff.corrections import corrections
from ledger.verifiers.diff.figures import compare_figures
from ledger.verifiers.diff.items import compare_items
from ledger.verifiers.diff.result import (
    Correction,
    Counts,
    Diff,
    GenerationCounts,
    RunChange,
    Runs,
    RunSummary,
    Side,
    VerdictCounts,
)
from ledger.verifiers.diff.settings import changed_settings, changed_texts
from ledger.verifiers.diff.sides import Release, UsedRun
from ledger.verifiers.diff.slots import Particulars, SlotChanges
from ledger.verifiers.diff.verifying import verifying_both

_OTHER_KINDS = ("selection", "split", "usage", "citation", "sample")


def diff_releases(
    before: str | Path,
    after: str | Path,
    trust: Trust,
    *,
    pairs: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Diff:
    """Each release is a folder or a URL. `pairs` maps runs of the first to runs of the second."""
    with verifying_both(before, after, trust, progress) as (old, new):
        progress("comparing", 0, None)
        return _compare(Release(old), Release(new), pairs or {})


def _compare(before: Release, after: Release, given: Mapping[str, str]) -> Diff:
    relation, shared = pairing.relation(before, after)
    names = pairing.pair_runs(before, after, given)
    pairs = pairing.run_pairs(before, after, names)

    def corrected() -> list[Correction]:
        return [] if relation in ("same", "predecessor") else corrections(before, after, names)

    with after.log.in_background(corrected) as listed:
        items, changed_items = compare_items(before, after, pairs, shared)
        slots = SlotChanges(before, after, pairs, {item.key for item in changed_items}, shared)
    after.log.spare_workers()
    gone = (
        "SELECT lower(hex(id)) FROM events "
        "WHERE NOT has_data AND kind IN ('instrument', 'generation')"
    )
    erased = {*before.log.column(gone), *after.log.column(gone)}
    both = [
        (old, new, s) for (old, new), s in zip(pairs, slots.particulars, strict=True) if old and new
    ]
    runs = Runs(
        added=list(_only_in(after, before, names.values())),
        removed=list(_only_in(before, after, names)),
        changed=[change for each in both if (change := _run_change(*each, erased))],
    )
    numbers = {new.entry.name: number for number, (old, new) in enumerate(pairs) if old and new}

    def total(*kinds: str) -> Counter[str]:
        return sum((slots.counts[kind] for kind in kinds), Counter())

    def answered_anew(run: str) -> str:
        return f"SELECT key {slots.answered_anew} WHERE pair = {numbers.get(run, -1)}"

    diff = Diff(
        before=_side(before),
        after=_side(after),
        relation=relation,
        shared_events=shared,
        differs=False,
        runs=runs,
        items=items,
        changed_items=changed_items,
        conversions=Counts(**total("conversion")),
        generations=GenerationCounts(**total("generation")),
        verdicts=VerdictCounts(**total("verdict")),
        annotations=Counts(**total("annotation")),
        other_events=Counts(**total(*_OTHER_KINDS)),
        corrections=listed(),
        gates=changed_settings(_gates(before), _gates(after)),
        figures=compare_figures(before, after, names, runs.changed, answered_anew),
    )
    diff.differs = any(
        [
            *(runs.added, runs.removed, runs.changed, diff.gates, diff.items, diff.conversions),
            *(diff.generations, diff.verdicts, diff.annotations, diff.other_events),
            *(figure.status != "same" for figure in diff.figures),
        ]
    )
    return diff


def _side(release: Release) -> Side:
    manifest = release.manifest
    return Side(manifest.name, manifest.origin, release.verified.sha256, manifest.checkpoint.size)


def _gates(release: Release) -> dict[str, str]:
    return {
        gate.name: f"{gate.metric} ≥ {gate.threshold}: {gate.status}"
        + (", with a deviation" if gate.deviation else "")
        for gate in release.manifest.gates
    }


def _only_in(release: Release, other: Release, paired: Collection[str]) -> Iterator[RunSummary]:
    """Runs without a counterpart. One that was left out counts if the other log lacks it."""
    elsewhere = {run.name for run in other.manifest.runs}
    for run in release.manifest.runs:
        if run.name not in paired and (run.name in release.runs or run.name not in elsewhere):
            yield RunSummary(run.name, run.type, run.model, run.used)


def _run_change(
    before: UsedRun, after: UsedRun, particulars: tuple[Particulars, Particulars], erased: set[str]
) -> RunChange | None:
    old, new = particulars
    prompts = changed_texts(before.texts | old.texts, after.texts | new.texts, erased)
    settings = changed_settings(before.settings | old.settings, after.settings | new.settings)
    if prompts and before.texts and after.texts:  # the texts say more than their digests
        settings = [setting for setting in settings if "digest." not in setting.name]
    if not (settings or prompts or before.entry.name != after.entry.name):
        return None
    return RunChange(before.entry.name, after.entry.name, settings, prompts)

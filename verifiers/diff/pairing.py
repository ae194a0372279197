"""What two releases have in common: their history, and which run goes with which."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from ledger.errors import InputError
from ledger.log.relations import Relations
from ledger.schemas.custody import Released
from ledger.verifiers.diff.result import Relation
from ledger.verifiers.diff.sides import Release, RunPair, UsedRun


def relation(before: Release, after: Release) -> tuple[Relation, int]:
    """What `after` is to `before`, and how many events their logs begin with in common."""
    shared = _shared_events(before.verified.published, after.verified.published)

    def follows(later: Release, earlier: Release) -> bool:
        known = (event.data.sha256 for event in later.log.facts(Released))
        return earlier.verified.sha256 in known and shared == earlier.verified.published.size

    if before.verified.sha256 == after.verified.sha256:
        return "same", shared
    if follows(after, before):
        return "successor", shared
    if follows(before, after):
        return "predecessor", shared
    return "fork" if shared else "unrelated", shared


def _shared_events(one: Relations, other: Relations) -> int:
    size = min(one.size, other.size)
    if one.tree(size).root() == other.tree(size).root():
        return size
    ids = (log.rows_in_order("SELECT position, id FROM events", "position") for log in (one, other))
    return next(int(a[0]) for a, b in zip(*ids, strict=False) if a != b)


def pair_runs(before: Release, after: Release, given: Mapping[str, str]) -> dict[str, str]:
    """For runs of `before`, their counterparts in `after`.

    Pairs that are given come first, then equal names. A run that is left goes with the only
    other one left that has its type, model and rule; failing that, its type.
    """
    for release, names in ((before, given), (after, given.values())):
        for name in names:
            if name not in release.runs:
                raise InputError(
                    f"release {release.manifest.name!r} uses no run named {name!r}. "
                    f"Its runs are: {', '.join(release.runs)}."
                )
    if len(set(given.values())) < len(given):
        raise InputError("two runs cannot be paired with the same one")
    pairs = dict(given)
    for likeness in (_name, _model_and_rule, _type):
        _pair_alike(before, after, pairs, likeness, graders=False)
    for likeness in (_name, _model_and_rule, _type):
        _pair_alike(before, after, pairs, likeness, graders=True)
    return pairs


def run_pairs(before: Release, after: Release, pairs: Mapping[str, str]) -> list[RunPair]:
    """Every run of both releases, with its counterpart or with none."""
    taken = set(pairs.values())
    return [
        *((run, after.runs[pairs[n]] if n in pairs else None) for n, run in before.runs.items()),
        *((None, run) for name, run in after.runs.items() if name not in taken),
    ]


def _name(run: UsedRun) -> Hashable:
    return run.entry.type, run.entry.name


def _model_and_rule(run: UsedRun) -> Hashable:
    return run.entry.type, run.entry.model, run.settings.get("rule")


def _type(run: UsedRun) -> Hashable:
    return run.entry.type


def _pair_alike(
    before: Release,
    after: Release,
    pairs: dict[str, str],
    likeness: Callable[[UsedRun], Hashable],
    *,
    graders: bool,
) -> None:
    """Add the pairs that leave no choice. Graders go together only if the graded runs do."""
    alike: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    sides = ((before, set(pairs)), (after, set(pairs.values())))
    for side, (release, taken) in enumerate(sides):
        for name, run in release.runs.items():
            if name not in taken and (run.entry.type == "grading") == graders:
                graded = run.entry.on if side else pairs.get(run.entry.on or "", "")
                alike[likeness(run), graded if graders else None][side].append(name)
    pairs.update((old[0], new[0]) for old, new in alike.values() if len(old) == len(new) == 1)

"""Check 5, for numbers: the cited aggregations, and all of release.json that follows from them."""

import math
from collections import defaultdict
from typing import Any, cast

import msgspec

from ledger.errors import NewerFormatError, VerificationError
from ledger.log import canonical
from ledger.log.entry import Event
from ledger.releases.metrics import inventory
from ledger.releases.metrics.reducers import registry
from ledger.releases.metrics.reducers.registry import Aggregated, Reducer
from ledger.schemas.figures import Aggregation, Figure
from ledger.schemas.release import Manifest
from ledger.scoring.evidence import Evidence

TOLERANCE = 1e-9


def check_figures(evidence: Evidence, manifest: Manifest) -> list[Aggregated]:
    """Every aggregation that the release's reducers plan must be cited, with all of its figures."""
    for name in manifest.reducers:
        _reducer(name)
        if name not in _reducers_of(manifest.format):
            raise VerificationError(f"the reducer {name} is not one of format {manifest.format}")
    cited = _cited(evidence, manifest)
    names = [name.partition("@")[0] for name in manifest.reducers]
    for name in (each.partition("@")[0] for each in _reducers_of(manifest.format)):
        if names.count(name) != 1:
            raise VerificationError(f"release.json must list the reducer {name} once")
    by_identity = {_identity(entry.data): entry for entry in cited}
    aggregated = list(registry.aggregate(evidence, manifest.reducers, _reducer))
    for fresh in (each.data for each in aggregated):
        entry = by_identity.get(_identity(fresh))
        if entry is None:
            raise VerificationError(f"release.json leaves out {fresh.figures[0].label()}")
        where = f"aggregation event {entry.position} ({entry.id[:12]}, {fresh.reducer})"
        _same_figures(where, entry.data.figures, fresh.figures)
        if entry.data.read_sha256 != fresh.read_sha256:
            raise VerificationError(f"{where} did not read the events that its parameters select")
        _same_figures("release.json", cited.pop(entry), fresh.figures)
    for entry, figures in cited.items():
        raise VerificationError(
            f"release.json: {figures[0].label()} cites aggregation event {entry.position}, "
            "which is not one that this release's runs and reducers call for"
        )
    return aggregated


def _reducers_of(format: int) -> list[str]:
    """Those that a release of a format names. Leaving one out could hide what it shows."""
    if format > 1:
        return registry.current()
    from ledger.verifiers.verify.format_1.reducers import NAMES

    return NAMES


def _reducer(name: str) -> Reducer:
    if name in registry.MODULES:
        return registry.reducer(name)
    from ledger.verifiers.verify.format_1.reducers import REPLACED

    if name not in REPLACED:
        raise NewerFormatError(f"the reducer {name!r} needs a newer evalledger")
    return cast(Reducer, REPLACED[name])


def _cited(evidence: Evidence, manifest: Manifest) -> dict[Event[Aggregation], list[Figure]]:
    cited = defaultdict(list)
    for figure in manifest.figures:
        entry = evidence.log.by_id(Aggregation).get(figure.event or "")
        if entry is None or not entry.live:
            raise VerificationError(f"release.json: {figure.label()} cites no live aggregation")
        _reducer(entry.data.reducer)
        cited[entry].append(msgspec.structs.replace(figure, event=None))
    return cited


def _identity(aggregation: Aggregation) -> tuple[str, bytes]:
    return aggregation.reducer, canonical.encode(canonical.normalise(aggregation.parameters))


def _same_figures(where: str, stated: list[Figure], fresh: list[Figure]) -> None:
    for said, computed in zip(stated, fresh, strict=False):
        if said != computed and (found := difference(said, computed)):
            raise VerificationError(f"{where}: the figure {computed.label()}: {found}")
    if len(stated) < len(fresh):
        raise VerificationError(f"{where} leaves out the figure {fresh[len(stated)].label()}")
    if len(stated) > len(fresh):
        raise VerificationError(f"{where}: the events give no figure {stated[len(fresh)].label()}")


def check_inventory(evidence: Evidence, manifest: Manifest, aggregated: list[Aggregated]) -> None:
    log = evidence.log
    same_field("runs", manifest.runs, inventory.runs(evidence, aggregated))
    same_field("sources", manifest.sources, inventory.sources(log))
    same_field("erased", manifest.erased, inventory.erased(log))


def same_field(name: str, stated: Any, fresh: Any) -> None:
    if found := difference(stated, fresh, name):
        raise VerificationError(f"release.json: {found}")


def difference(stated: Any, fresh: Any, path: str = "") -> str | None:
    """Where two values first differ, floats by more than the tolerance."""
    a, b = (canonical.normalise(msgspec.to_builtins(v, str_keys=True)) for v in (stated, fresh))
    return _difference(a, b, path)


def _difference(stated: Any, fresh: Any, path: str) -> str | None:
    if isinstance(stated, dict) and isinstance(fresh, dict):
        for key in [*fresh, *(key for key in stated if key not in fresh)]:
            if found := _difference(stated.get(key), fresh.get(key), f"{path}.{key}".lstrip(".")):
                return found
        return None
    if isinstance(stated, list) and isinstance(fresh, list):
        if len(stated) != len(fresh):
            return f"{path} has {len(stated)} entries, but the events give {len(fresh)}"
        pairs = enumerate(zip(stated, fresh, strict=True))
        return next(filter(None, (_difference(a, b, f"{path}[{i}]") for i, (a, b) in pairs)), None)
    types = {type(stated), type(fresh)}
    if types <= {int, float} and float in types:
        same = math.isclose(stated, fresh, rel_tol=0, abs_tol=TOLERANCE * max(1, abs(fresh) / 1e3))
    else:
        same = len(types) == 1 and stated == fresh
    return None if same else f"{path} is {stated!r:.200}, but the events give {fresh!r:.200}"

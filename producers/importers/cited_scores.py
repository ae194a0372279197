"""Scores copied from a leaderboard: a snapshot file, or a benchmark file of a registry's API.

Whatever provenance a file claims for them, they become citations, and never count.
"""

import re
from collections.abc import Sequence
from datetime import date
from hashlib import sha256
from typing import Annotated

import msgspec

from ledger.errors import InputError
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.json_values import read_document
from ledger.producers.ingest.batches import Snapshot, Snapshots
from ledger.schemas.citation import Citation

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class _Score(msgspec.Struct, rename="camel"):
    skill_id: _Name
    score: int | float
    model_ref: str | None = None
    notes: str | None = None
    run_at: str | None = None


class _Snapshot(msgspec.Struct, rename="camel"):
    benchmark_id: _Name
    source_url: str
    unit: str
    source_snapshot_date: date | None = None
    name: str | None = None
    run_at: str | None = None
    entries: list[_Score] = []
    rows: list[_Score] = []


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if _is_snapshot(file.head) or _is_index(file.head)]


def group_of(file: InputFile) -> None:
    """All are read together, since the newest snapshot of a benchmark speaks for the others."""


def _is_snapshot(head: str) -> bool:
    return bool(re.search(r'"benchmarkId"\s*:', head) and re.search(r'"(entries|rows)"\s*:', head))


def _is_index(head: str) -> bool:
    return all(f'"{name}"' in head for name in ("schemaVersion", "benchmarks", "leaderboardUrl"))


def read(files: list[InputFile]) -> Snapshots:
    given = [(_read(file), file) for file in files if _is_snapshot(file.head)]
    if not given:
        raise InputError(f"{files[0].name}: an index holds no scores. Record the files it lists.")
    # Of several files for one benchmark, the newest speaks; a snapshot before its API projection.
    given.sort(key=lambda pair: (pair[0].source_snapshot_date or date.min, bool(pair[0].entries)))
    newest, found = {snapshot.benchmark_id: file for snapshot, file in given}, []
    for snapshot, file in given:
        if newest[snapshot.benchmark_id] is not file:
            file.warn(f"skipped: {newest[snapshot.benchmark_id].name} has the same benchmark")
            continue
        dated = str(snapshot.source_snapshot_date or "")
        cited = [_citation(snapshot, entry, dated) for entry in snapshot.entries or snapshot.rows]
        found.append(Snapshot(file, snapshot.benchmark_id, dated, cited))
    return Snapshots(found)


def _read(file: InputFile) -> _Snapshot:
    try:
        snapshot = msgspec.convert(read_document(file), _Snapshot, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{file.name}: {error}. A snapshot has benchmarkId, sourceUrl, sourceSnapshotDate "
            "(YYYY-MM-DD), unit, and entries with a skillId and a numeric score."
        ) from None
    snapshot.unit, seen = snapshot.unit.strip().lower(), set()
    for number, entry in enumerate(snapshot.entries or snapshot.rows, 1):
        place = f"{file.name}, entry {number}"
        if entry.skill_id in seen:
            raise InputError(f"{place}: {entry.skill_id!r} is listed twice. Keep one score.")
        if not abs(entry.score) < 2**53 or (snapshot.unit == "pct" and not 0 <= entry.score <= 100):
            raise InputError(
                f"{place}: the score is out of range for {snapshot.unit!r}. Correct it."
            )
        seen.add(entry.skill_id)
    if not seen:
        raise InputError(f'{file.name}: it lists no score. Add some under "entries".')
    return snapshot


def _citation(snapshot: _Snapshot, entry: _Score, dated: str) -> Citation:
    """The hashes fingerprint the citation, as the Gaia registry defines them; not any data set."""
    url = snapshot.source_url
    extra = {
        "name": snapshot.name,
        "notes": entry.notes,
        "run_at": entry.run_at or snapshot.run_at,
        "dataset_hash": sha256(f"{url}{dated}".encode()).hexdigest(),
        "benchmark_input_hash": sha256(f"{url}{entry.skill_id}{entry.score}".encode()).hexdigest(),
    }
    return Citation(
        metric="score",
        value=entry.score,
        source=url,
        unit=snapshot.unit,
        benchmark=snapshot.benchmark_id,
        subject=entry.skill_id,
        model=entry.model_ref,
        date=dated or None,
        extra={name: value for name, value in extra.items() if value is not None},
    )

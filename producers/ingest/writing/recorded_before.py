"""Files that an earlier version of evalledger recorded, told by their digests.

Importers read more of a file with each version. Reading such a file again would change a run that
its owner did not ask to change, so that takes --supersede.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

import ledger
from ledger.log.entry import RunEvent
from ledger.log.reader import Reader
from ledger.log.run_names import known_as
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.writing.report import RecordOptions
from ledger.schemas.base import escape

_RUN_TYPES = {"item": "items", "verdict": "grading"}


class Earlier(Struct):
    """The runs that a file went into, and the version that read it."""

    version: str
    runs: list[RunEvent]


def digest_of(file: InputFile) -> str:
    """The digest of the file's source event: that of the archive, where it came in one."""
    return (file.container or file).sha256


def readers_of(reader: Reader, run: RunEvent) -> dict[str, str | None]:
    """For the digest of each file of a run, the version of evalledger that read it last."""
    found: dict[str, str | None] = {}
    for entry in sorted(reader.slots(run, "run.started").values(), key=lambda e: e.position):
        start = reader.read(entry).data
        for source in start.sources or ():
            found[reader.find(source).data.sha256] = (start.packages or {}).get("evalledger")
    return found


def recorded_before(
    reader: Reader, files: Iterable[InputFile], options: RecordOptions
) -> dict[InputFile, Earlier]:
    """Those of `files` that an earlier version put into the runs that `options` mean."""
    if not any(_may_be_named(key, options.run) for key in reader.runs):
        return {}
    known: dict[str, Earlier] = defaultdict(lambda: Earlier("", []))
    for run in reader.runs.values():
        if run.live and run.data.imported and _has_earlier_start(reader, run):
            for digest, version in readers_of(reader, run).items():
                if version not in (None, ledger.__version__):
                    known[digest].version = version
                    known[digest].runs.append(run)
    found = {file: known[digest_of(file)] for file in files if known and digest_of(file) in known}
    runs = list({run: None for earlier in found.values() for run in earlier.runs})
    if not _are_meant(reader, runs, options):
        return {}
    return {
        file: Earlier(earlier.version, named)
        for file, earlier in found.items()
        if (named := [run for run in earlier.runs if _is_named(run, runs, options.run)])
    }


def _has_earlier_start(reader: Reader, run: RunEvent) -> bool:
    first = reader.slot(run, "run.started", "1")
    packages = reader.read(first).data.packages if first else None
    return (packages or {}).get("evalledger") not in (None, ledger.__version__)


def _may_be_named(key: str, name: str | None) -> bool:
    return name in (None, key) or key.startswith(f"{name}-")


def _is_named(run: RunEvent, runs: list[RunEvent], name: str | None) -> bool:
    """--run is the name of a run, or the prefix of the several runs of one command."""
    siblings = [other for other in runs if _may_be_named(other.key, name)]
    return name in (None, run.key) or (run in siblings and len(siblings) > 1)


def _are_meant(reader: Reader, runs: list[RunEvent], options: RecordOptions) -> bool:
    """Whether the options fit how the files were recorded, or ask for another use of them."""
    kind, model = options.kind, options.model
    if kind and all(run.data.type != _RUN_TYPES.get(kind, kind) for run in runs):
        return False
    if options.on and not any(options.on in _read_by(reader, run) for run in runs):
        return False
    return not model or any(_may_name(reader, run, model) for run in runs)


def _read_by(reader: Reader, run: RunEvent) -> set[str]:
    """The names that --on may have had: any run on the same questions, or all if none is read."""
    by_id = {other.id: other for other in reader.runs.values()}

    def root(entry: RunEvent) -> RunEvent:
        while entry.data.on in by_id:
            entry = by_id[entry.data.on]
        return entry

    if run.data.on is None:
        return set(reader.runs)
    if run.data.type == "grading":
        return {known_as(reader.runs, by_id[run.data.on])}
    return {name for name, other in reader.runs.items() if root(other) is root(run)}


def _may_name(reader: Reader, run: RunEvent, model: str) -> bool:
    if run.data.type == "grading":
        return any(key.endswith(f":{escape(model)}") for key in reader.slots(run, "verdict"))
    return bool(run.data.type != "generation" or run.data.model == model)

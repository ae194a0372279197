"""Record files in a ledger: tell their formats, and load them all in one transaction."""

from collections.abc import Container, Sequence
from pathlib import Path

from ledger.errors import InputError
from ledger.log.log import Log
from ledger.log.transaction import Transaction
from ledger.producers import documents
from ledger.producers.files.cells import normal_name
from ledger.producers.files.input_file import InputFile, Reading
from ledger.producers.files.inputs import Download, open_inputs
from ledger.producers.files.notices import Notices
from ledger.producers.importers.registry import (
    LOADED_LAST,
    OF_KIND,
    TAKE_MAPPINGS,
    importer,
    importers,
)
from ledger.producers.ingest.loading.dispatch import load
from ledger.producers.ingest.rows import columns
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.recorded_before import Earlier, recorded_before
from ledger.producers.ingest.writing.report import (
    Recorded,
    RecordedFile,
    RecordedRun,
    RecordOptions,
)
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.progress import Progress
from ledger.schemas.tables import COLUMNS, FIRST_TABLES

KINDS = (*columns.TABLE_KINDS, "split", "document")

# A folder's README and code are passed over in silence, but these may hold results.
_OTHER_DATA = (".xls", ".ods", ".arrow", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z", ".pkl")


def record(
    log: Log,
    paths: Sequence[str | Path | Download],
    options: RecordOptions,
    progress: Progress | None = None,
) -> Recorded:
    """Append what the files hold and the ledger lacks. On any error, nothing is appended."""
    _check(options)
    known = columns.KNOWN_COLUMNS | set(map(normal_name, options.mapping.values()))
    reading = Reading(options.encoding, options.keys, options.mapping, known, progress=progress)
    with open_inputs(paths, reading) as files:
        if options.only is not None:
            files = [file for file in files if (file.container or file).location in options.only]
        if options.kind == "document" and files:
            return log.write(lambda tx: _attached(log, tx, files, options), dry_run=options.dry_run)
        claims = _claims(_without_release_parts(files), options)
        if not claims:
            raise InputError(
                f"{', '.join(str(getattr(path, 'uri', path)) for path in paths)}: there is no file "
                "to record. Give CSV, TSV, JSON, JSON Lines, Parquet or xlsx, or a harness's logs."
            )

        def work(tx: Transaction) -> Recorded:
            reading.notices = Notices()
            job = Job(log, tx, options, reading.notices)
            job.formats = list(claims)
            before = {} if options.supersede else recorded_before(tx, files, options)
            kept = _leave_alone(job, before)
            for file in sorted(set(files).difference(*claims.values()), key=lambda f: f.name):
                if file.suffix in _OTHER_DATA:
                    file.warn(f"skipped, as {file.suffix} files cannot be recorded")
            for name, taken in claims.items():
                job.files |= {file: RecordedFile(name=file.name, format=name) for file in taken}
                if unread := _to_read(name, taken, before):
                    load(job, unread, importer(name).read(unread))
                job.name_taken = job.name_taken or bool(job.writers)
            recorded = job.finish()
            recorded.runs[:0] = [run for run in kept if run.name not in job.writers]
            return recorded

        return log.write(work, dry_run=options.dry_run)


def _attached(
    log: Log, tx: Transaction, files: list[InputFile], options: RecordOptions
) -> Recorded:
    documents.attach(job := Job(log, tx, options, Notices()), files)
    return job.finish()


def _to_read(name: str, files: list[InputFile], before: Container[InputFile]) -> list[InputFile]:
    """The files that were not recorded before, with those that they cannot be read without."""
    group_of = getattr(importer(name), "group_of", lambda file: file)
    groups = {group_of(file) for file in files if file not in before}
    return [file for file in files if group_of(file) in groups]


def _leave_alone(job: Job, before: dict[InputFile, Earlier]) -> list[RecordedRun]:
    """Say which files are not read again, and give their runs."""
    if not before:
        return []
    runs = {run: None for earlier in before.values() for run in earlier.runs}
    file, earlier = next(iter(before.items()))
    what = f"{file.name} was" if len(before) == 1 else f"{len(before):,} files were"
    job.tell(
        f"{what} recorded by evalledger {earlier.version} and not read again. To take in what this "
        "version reads differently, add --supersede."
    )
    # The other files are read as they would be beside these.
    job.formats.append("recorded_before")
    job.name_taken = all(run.key != job.options.run for run in runs)
    return [RunWriter(job, job.replacements, run, new=False).summary() for run in runs]


def _check(options: RecordOptions) -> None:
    if options.kind is not None and options.kind not in KINDS:
        raise InputError(f"--kind {options.kind}: the kinds are {', '.join(KINDS)}.")
    if options.own_questions and options.on is not None:
        raise InputError("--own-questions and --on both say where the questions are. Give one.")
    for flag, text in (("--run", options.run), ("--model", options.model)):
        if text is not None and not (text.strip() and text.isprintable()):
            raise InputError(f"{flag} {text!r}: give a name of printable characters.")
    for field in options.mapping:
        if not any(columns.field_named(field, kind) for kind in columns.TABLE_KINDS):
            fields = sorted({name for known in columns.FIELDS.values() for name in known})
            raise InputError(f"--map {field}: no such field. The fields are: {', '.join(fields)}.")


def _without_release_parts(files: list[InputFile]) -> list[InputFile]:
    """Of a release folder only the tables and the split are evidence; the rest vouches for them.

    Its tables beyond the first ones repeat those, or are derived from them.
    """
    for signature in [f for f in files if f.path.name == "release.json.dsse" and not f.named]:
        root = signature.path.parent
        derived = {root / "data" / table for table in COLUMNS if table not in FIRST_TABLES}
        files = [file for file in files if file.path.parent not in derived]
        files = [
            file
            for file in files
            if not file.path.is_relative_to(root)
            or file.path.is_relative_to(root / "data")
            or file.path == root / "provenance/split.json"
        ]
    return files


def _claims(files: list[InputFile], options: RecordOptions) -> dict[str, list[InputFile]]:
    """The files that each importer takes, in the order of loading."""
    names: Sequence[str] = importers()
    if options.kind == "split":
        return {"split_file": files} if files else {}
    if options.kind or options.mapping:
        of_kind = () if options.mapping else OF_KIND.get(options.kind or "", ())
        names = (*of_kind, *TAKE_MAPPINGS)
    claims = {}
    for name in names:
        if files and (taken := importer(name).claim(files)):
            claims[name], gone = taken, set(taken)
            files = [file for file in files if file not in gone]
    return {name: claims[name] for name in sorted(claims, key=lambda name: name in LOADED_LAST)}

"""Which kind each table is, and which runs its rows go to."""

from collections.abc import Callable
from copy import copy
from typing import cast

from ledger.errors import InputError
from ledger.producers.files.cells import normal_name
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import read_table
from ledger.producers.ingest.batches import NamedTables, Tables
from ledger.producers.ingest.loading import splits
from ledger.producers.ingest.loading.generation_loader import GenerationLoader
from ledger.producers.ingest.loading.table_loaders import (
    AnnotationLoader,
    ConversionLoader,
    ItemLoader,
    Loader,
    Target,
)
from ledger.producers.ingest.loading.verdict_loader import VerdictLoader
from ledger.producers.ingest.rows import answer_keys, columns, result_columns
from ledger.producers.ingest.rows.columns import NO_COLUMN, ROW_ORDER, TABLE_KINDS, Kind
from ledger.producers.ingest.rows.row_ids import split_named_by, table_name
from ledger.producers.ingest.rows.sheet import Sheet, no_such_column, sampled_columns
from ledger.producers.ingest.rows.values import Values
from ledger.producers.ingest.writing.job import Job
from ledger.schemas.base import Json
from ledger.schemas.evidence import SOURCE_GRADER

_LOADERS: dict[Kind, type[Loader]] = {
    "item": ItemLoader,
    "conversion": ConversionLoader,
    "generation": GenerationLoader,
    "verdict": VerdictLoader,
    "annotation": AnnotationLoader,
}
# Each kind needs one of these fields.
_NEEDED: dict[Kind, tuple[str, ...]] = {
    "item": ("question",),
    "conversion": ("open_question", "convertible"),
    "generation": ("response_text", "pred"),
    "verdict": ("verdict", "score"),
    "annotation": ("error_type", "correct_answer"),
}
# The fields whose values send the rows of one table to different runs.
_ROUTES: dict[Kind, tuple[str, ...]] = {
    "generation": ("run", "model"),
    "verdict": ("run", "model", "grader"),
}

_RATINGS = ("rating", "grade", "mark", "marks", "points", "stars")

Route = tuple[str | None, ...]


def load_tables(job: Job, batch: Tables) -> None:
    files = batch.files
    sheets = [sheet for file in files if (sheet := _sheet_of(job, file))]
    if not sheets and len(job.formats) == 1:
        _sheet_of(job, files[0], required=True)
    groups: dict[tuple[Kind, str], list[Sheet]] = {}
    for sheet in sorted(sheets, key=lambda sheet: TABLE_KINDS.index(sheet.kind)):
        groups.setdefault((sheet.kind, _default_name(job, sheet, sheets)), []).append(sheet)
    has_answers = any(kind == "generation" for kind, _ in groups)
    for (kind, default), members in groups.items():
        is_main = len(groups) == 1 or (kind == "generation" and not default.startswith("baseline"))
        taken = sum(name == default for _, name in groups) > 1 and kind != "generation"
        name = f"{default}-{kind}s" if taken and (has_answers or kind != "item") else default
        _load_group(job, members, name, several=not is_main)


def load_named_tables(job: Job, batch: NamedTables) -> None:
    tables = [[_sheet_of(job, file, required=True) for file in run.files] for run in batch.runs]
    for run, sheets in zip(batch.runs, tables, strict=True):
        several, own = len(tables) > 1, list(filter(None, sheets))
        _load_group(job, own, run.name, several=several, model=run.model, settings=run.settings)


def _sheet_of(job: Job, file: InputFile, *, required: bool = False) -> Sheet | None:
    """A file as a table of some kind. One that was only found in a folder may be none."""
    options, table = job.options, read_table(file)
    answer_keys.chosen_reading(options.keys)
    names = sampled_columns(table)
    kind, mapping = cast(Kind | None, options.kind), options.mapping
    if options.scale and "score" not in {*mapping, *map(normal_name, names)}:
        rated = [name for name in names if normal_name(name) in _RATINGS]
        if len(rated) != 1 and file.named:
            raise InputError(
                f"{file.name}: --scale needs a column of scores. Name it with --map score=COLUMN."
            )
        mapping = mapping | ({"score": rated[0]} if len(rated) == 1 else {})
    try:
        kind = kind or _kind_of(job, names, mapping)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    sheet = Sheet(table, kind, mapping) if kind and names else None
    if problem := _unusable(job, names, sheet):
        if required or file.named:
            raise InputError(f"{file.name}: {problem}")
        file.warn("skipped, as it is not a table of a kind that can be recorded")
        job.files.pop(file, None)
        return None
    assert sheet is not None
    if sheet.kind == "item" and not options.kind and (doubt := result_columns.objection(sheet)):
        raise InputError(f"{file.name}: {doubt}")
    if sheet.kind == "generation" and not options.on and result_columns.verdict_may_be_key(sheet):
        column = sheet.fields["verdict"]
        raise InputError(
            f"{file.name}: the column {column!r} may give the correct answer, or say whether the "
            f"response was correct. Choose with --map answer={column} or --map verdict={column}."
        )
    job.files[file].kind, job.files[file].columns = sheet.kind, sheet.describe()
    return sheet


def _kind_of(job: Job, names: tuple[str, ...], mapping: dict[str, str]) -> Kind | None:
    kind = columns.detect_kind(names, mapping)
    on = job.tx.runs.get(job.options.on or "")
    if kind == "generation" and on is not None and on.data.type == "generation":
        # Verdicts often quote the response that they are about.
        judged = {"verdict", *["score"] * bool(job.options.scale)}
        return kind if judged.isdisjoint(columns.resolve(names, kind, mapping)) else "verdict"
    return kind


def _unusable(job: Job, names: tuple[str, ...], sheet: Sheet | None) -> str | None:
    if not names:
        return "it holds no rows. Check that it was saved or exported whole."
    known = set(map(normal_name, names))
    for field, column in job.options.mapping.items():
        if column not in (ROW_ORDER, NO_COLUMN) and normal_name(column) not in known:
            return no_such_column(column, names)
        if sheet and column and columns.field_named(field, sheet.kind) is None:
            return (
                f"it was taken for a table of {sheet.kind}s, which have no field {field}. "
                "Say what it is with --kind."
            )
    listed = ", ".join(names[:30])
    if sheet is None:
        return (
            "it is in no format that evalledger knows, and it is not clear what its rows are. "
            f"Its columns are: {listed}. Name the one that "
            "matters with --map question=COLUMN, --map response_text=COLUMN or "
            "--map verdict=COLUMN."
        )
    needed = _NEEDED[sheet.kind]
    if sheet.fields.keys().isdisjoint(needed) and not (sheet.kind == "verdict" and sheet.people):
        return (
            f"a table of {sheet.kind}s needs a column for {needed[0]}. Its columns are: {listed}. "
            f"Name it with --map {needed[0]}=COLUMN."
        )
    return None


def _default_name(job: Job, sheet: Sheet, sheets: list[Sheet]) -> str:
    """Tables of one kind with the same name go to one run."""
    name = table_name(sheet.file)
    if job.options.run is not None:
        return f"baseline-{sheet.kind}s" if name.startswith("baseline_") else f"{sheet.kind}s"
    alike = [other.file for other in sheets if other.kind == sheet.kind]
    path = sheet.file.path
    if sheet.kind in ("item", "annotation") and len(alike) > 1 and not sheet.file.named:
        return path.parts[0]
    # Files of one name in different folders, such as gpt/results.csv and llama/results.csv.
    if any(file.path.stem == path.stem == name and file.path != path for file in alike):
        return "-".join([*path.parent.parts[1:], name])
    return f"{name}-file" if name == SOURCE_GRADER else name


def _load_group(
    job: Job,
    sheets: list[Sheet],
    default: str,
    *,
    several: bool,
    model: str | None = None,
    settings: Json | None = None,
) -> None:
    """Load tables of one kind into the run `default`, or the runs that their columns name."""
    kind = sheets[0].kind
    fields = [name for name in _ROUTES.get(kind, ()) if _routes_by(job, sheets, name)]
    varying = [name for name in fields if Target(default, sheets).has_several(name)]
    targets: dict[Route, Target] = {}

    def target_of(route: Route) -> Target:
        if route not in targets:
            said = dict(zip(fields, route, strict=True))
            name = _run_name(job, kind, default, said, varying, several)
            target = targets[route] = Target(name, sheets, settings=settings, route=said)
            target.model = said.get("model")
            if kind == "verdict":
                target.answered = job.renamed.get(said.get("run") or "", said.get("run"))
                target.source = said.get("grader") == SOURCE_GRADER
            elif "model" not in varying:
                target.model = job.options.model or target.model or model
            if kind == "generation" and (was := said.get("run")):
                job.renamed[was] = name
        return targets[route]

    named = {sheet: split_named_by(sheet.file) for sheet in sheets}
    for sheet in sheets:
        split = named[sheet] if len(set(named.values()) - {None}) > 1 else None
        _load_sheet(job, sheet, fields, target_of, split)
    for target in targets.values():
        splits.add_from_rows(job, target.name, target.partitions, target.files)


def _routes_by(job: Job, sheets: list[Sheet], field: str) -> bool:
    if sheets[0].kind == "verdict" and field == "model":
        # Beside verdicts, `model` is either the model that answered or the judge.
        answering = {
            run.data.model for run in job.tx.runs.values() if run.data.type == "generation"
        }
        models = [model for sheet in sheets for model in sheet.distinct(field)]
        if not (models and answering.issuperset(models)):
            return False
        on = job.tx.runs.get(job.options.on or "")
        if on is None or on.data.type != "generation" or any("judge" in s.fields for s in sheets):
            return True
        if len(set(models)) > 1:
            column = next(sheet.fields[field] for sheet in sheets if field in sheet.fields)
            raise InputError(
                f"{sheets[0].file.name}: the column {column!r} may name the judges of the run "
                f"{on.key!r}, or the models whose answers were judged. For judges, add --map "
                f"judge={column}; otherwise give --on the run of their questions, or no --on."
            )
        return False
    return any(field in sheet.fields for sheet in sheets)


def _run_name(
    job: Job,
    kind: Kind,
    default: str,
    said: dict[str, str | None],
    varying: list[str],
    several: bool,
) -> str:
    own = said.get("grader" if kind == "verdict" else "run")
    parts = [said[name] or "unknown" for name in varying]
    if own and own != SOURCE_GRADER and not own.isdecimal():
        name = own
    elif kind == "generation" and varying == ["model"]:
        name = parts[0]
    else:
        name = "-".join([default] * (job.options.run is None or not parts or several) + parts)
    return job.run_name(name, several=several or bool(varying))


def _load_sheet(
    job: Job,
    sheet: Sheet,
    fields: list[str],
    target_of: Callable[[Route], Target],
    split: str | None,
) -> None:
    loaders: dict[Route, Loader] = {}
    partitioned = sheet.kind in ("item", "conversion", "generation")
    if sheet.kind == "item" or "question" in sheet.fields:
        _ = sheet.survey  # before the rows are read, so that its reading can serve for both

    def route_of(values: Values) -> Route:
        return tuple([values.cell(name) for name in fields])

    try:
        for number, values in sheet:
            route = route_of(values) if fields else ()
            loader = loaders.get(route)
            if loader is None:
                job.catch_up()
                sample = [row for row in sheet.sample if route_of(row) == route] or [copy(values)]
                loader = _LOADERS[sheet.kind](job, sheet, target_of(route), sample)
                loaders[route] = loader
            key = loader.add(number, values)
            if partitioned and (name := values.split or split):
                loader.target.partitions.setdefault(name, {})[key] = None
    except InputError:
        job.catch_up()  # an earlier row may be at fault
        raise
    job.catch_up()
    for loader in loaders.values():
        loader.finish()
    sheet.forget()

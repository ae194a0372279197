"""One `record` in the making: the transaction, options and report that its importers share."""

import re
from collections.abc import Sequence
from itertools import count
from shlex import quote

import msgspec
from msgspec.structs import replace

import ledger
from ledger.errors import ConflictError, InputError
from ledger.log import canonical
from ledger.log.entry import Entry, RunEvent
from ledger.log.log import Log
from ledger.log.secret_filter import public_name
from ledger.log.transaction import Transaction
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.notices import Notices
from ledger.producers.ingest.writing import unlisted
from ledger.producers.ingest.writing.context import Context
from ledger.producers.ingest.writing.recorded_before import digest_of, readers_of
from ledger.producers.ingest.writing.replacements import Replacements
from ledger.producers.ingest.writing.report import Recorded, RecordedFile, RecordOptions
from ledger.producers.ingest.writing.run_writer import RunWriter
from ledger.producers.starts import run_started
from ledger.schemas.base import Data, Json
from ledger.schemas.runs import Benchmark, Run, RunFinished, RunStarted, Source

_FINISHED = RunFinished.kind


class Job(Context):
    def __init__(self, log: Log, tx: Transaction, options: RecordOptions, notices: Notices) -> None:
        super().__init__(log, tx, options, notices)
        self.writers: dict[str, RunWriter] = {}
        self.files: dict[InputFile, RecordedFile] = {}
        # For a run that a table names, the name that it got here.
        self.renamed: dict[str, str] = {}
        # The importers that take part, and whether an earlier one has had --run for its own.
        self.formats: list[str] = []
        self.name_taken = False
        self.replacements = Replacements(self)
        # For a run that only an earlier version has written to, the digests of its files.
        self._read_anew: dict[str, set[str]] = {}
        self._read_by: dict[str, dict[InputFile, None]] = {}

    def run_name(self, default: str, *, several: bool = False) -> str:
        """--run, which is a prefix where the input yields several runs; else `default`."""
        chosen = self.options.run
        if chosen is not None and not (several or self.name_taken):
            return chosen
        prefix = "" if chosen is None else f"{chosen}-"
        # A default is often the model's name, and is then recorded as that is.
        return prefix + (default if prefix + default in self.tx.runs else public_name(default))

    def fact(self, data: Data, inputs: tuple[Entry, ...] = ()) -> Entry:
        """An event that belongs to no run, such as an instrument. It is stored once."""
        self.catch_up()
        return self.tx.append(data, inputs=inputs)

    def source(self, file: InputFile) -> Entry:
        """The file as the user has it: the archive, where it came in one."""
        file = file.container or file
        source = Source(
            file.stored_name, file.sha256, file.size, file.uri, file.revision, self.options.license
        )
        return self.fact(source)

    def open_run(
        self,
        plan: Run,
        files: Sequence[InputFile],
        environment: Json | None = None,
        *,
        started: bool = False,
        packages: dict[str, str] | None = None,
        dtype: str | None = None,
        questions: int | None = None,
    ) -> RunWriter:
        """Start an imported run, or extend the one of that name.

        A new run of answers that reads no other run gets an implicit set for its questions.
        Its sources and `run.started` are written with its first new event, if one comes, unless
        the caller has `started` it in an earlier transaction.
        """
        self.catch_up()
        held = self.tx.runs.get(plan.name)
        plan = self.tx.filtered(self._as_declared(replace(plan, imported=True), held, files))
        of_set = None
        if held.data.own_questions if held else plan.type == "generation" and plan.on is None:
            of_set, plan = plan.benchmarks, replace(plan, benchmarks=None)
        if held is not None:
            self._check_same_run(held, plan, files)
        if plan.name not in self.writers:
            brings = plan.type == "generation" and plan.on is None
            own = None
            if held.data.own_questions if held else brings:
                own = self._open_set(held, of_set)
                plan = replace(plan, on=own.run.id, own_questions=True)
            run = held or self.tx.open_run(plan)
            self.writers[plan.name] = RunWriter(
                self, self.replacements, run, new=held is None, questions=own
            )
            readers = readers_of(self.tx, run) if held and self.options.supersede else {}
            if readers and ledger.__version__ not in readers.values():
                self._read_anew[plan.name] = set(readers)
        writer, read = self.writers[plan.name], self._read_by.setdefault(plan.name, {})
        if not started and not (read and all(file in read for file in files)):
            read.update(dict.fromkeys(files))
            environment = (environment or {}) | (self.options.environment or {})
            start = run_started(environment=environment or None, dtype=dtype, questions=questions)
            start.packages = (
                (self.options.packages or {}) | (packages or {}) | (start.packages or {})
            )
            self.tx.before_first_event(writer.run, lambda: self._begin(writer.run, start))
        return writer

    def _as_declared(self, plan: Run, held: RunEvent | None, files: Sequence[InputFile]) -> Run:
        """With the scale, settings and benchmark that the options give."""
        options = self.options
        if options.scale and plan.type in ("generation", "grading") and not plan.against:
            plan = replace(plan, scale=options.scale)
        # Where a file has answers and verdicts, the settings are those of the answers.
        answered_here = any(
            w.run.id == plan.on and w.run.data.type == "generation" for w in self.writers.values()
        )
        by_model = plan.type in ("generation", "conversion") or (
            plan.graded_by == "model" and not answered_here
        )
        if options.settings and by_model:
            known = self.tx.find(plan.instrument).data if plan.instrument else None
            if prompt := options.settings.prompt(known):
                plan = replace(plan, instrument=self.fact(prompt).id)
            plan = options.settings.into(plan)
        source = held or (self.tx.find(plan.on) if plan.on else None)
        known = self._benchmarks(source)
        if options.benchmark and known not in (None, [options.benchmark]):
            raise ConflictError(
                f"--benchmark {options.benchmark}: these questions are recorded as "
                f"{', '.join(map(str, known or ()))}"
            )
        if options.benchmark and held and not known:
            raise ConflictError(
                f"the run {plan.name!r} was recorded without a benchmark, and a run's plan cannot "
                f"change. {self._start_again(held)}"
            )
        named = [options.benchmark] if options.benchmark else plan.benchmarks
        if named is None and plan.type == "items":
            named = list({str(b): b for file in files if (b := _on_the_hub(file))}.values()) or None
        return replace(plan, benchmarks=None if held or known else named)

    def _benchmarks(self, run: RunEvent | None) -> list[Benchmark] | None:
        while run is not None and run.data.benchmarks is None:
            run = self.tx.find(run.data.on) if run.data.on else None
        return run.data.benchmarks if run else None

    def _begin(self, run: RunEvent, start: RunStarted) -> None:
        sources = dict.fromkeys(self.source(file).id for file in self._read_by[run.key])
        self.tx.append(replace(start, sources=list(sources) or None), run=run)

    def _open_set(self, held: RunEvent | None, benchmarks: list[Benchmark] | None) -> RunWriter:
        """The implicit set of a run that brings its questions. Its name tells nothing of that."""
        if held is None:
            names = (f"questions#{number}" for number in count(1))
            name = next(name for name in names if name not in self.tx.runs)
            run = self.tx.open_run(
                Run(name, "items", imported=True, implicit=True, benchmarks=benchmarks)
            )
        else:
            run = self.holder(held)
        self.writers[run.key] = RunWriter(self, self.replacements, run, new=held is None)
        return self.writers[run.key]

    def _check_same_run(self, held: RunEvent, plan: Run, files: Sequence[InputFile]) -> None:
        """What the new input leaves unsaid is as before; what it says must agree."""
        remedy = "Record this under another name with --run."
        if not held.live:
            why = "a release has it" if self._published.holds(held) else "other runs depend on it"
            raise ConflictError(
                f"the run {plan.name!r} was retracted, and keeps its name because {why}. {remedy}"
            )
        if held.data.implicit:
            raise ConflictError(f"{plan.name!r} is the name of a set of questions. {remedy}")
        if not held.data.imported:
            raise ConflictError(f"the run {plan.name!r} was not imported from files. {remedy}")
        if held.data.own_questions:
            plan = replace(plan, own_questions=True, on=plan.on or held.data.on)
        names = {run.id: self.known_as(run) for run in self.tx.runs.values()}
        stored = self.tx.secrets.quietly(held.data)
        for field in plan.__struct_fields__:
            old, new = getattr(stored, field), getattr(plan, field)
            if old != new and (new is not None or field == "on") and not _same_json(old, new):
                shown = [
                    names.get(value, value) if field == "on" else value for value in (old, new)
                ]
                if not readers_of(self.tx, held).keys().isdisjoint(map(digest_of, files)):
                    remedy = f"A run's plan cannot change. {self._start_again(held)}"
                raise ConflictError(
                    f"the run {plan.name!r} exists with another {field}: it has "
                    f"{repr(shown[0])[:200]}, and this input has {repr(shown[1])[:200]}. {remedy}"
                )

    def _check_read_alike(self, writer: RunWriter) -> None:
        """Where all of a run's files are read again, and differently, no old row may be left."""
        run = writer.run
        if writer.new or not self.options.supersede or run.key not in self._read_anew:
            return
        if not self._read_anew[run.key] <= set(map(digest_of, self._read_by[run.key])):
            return
        for kind in ("generation", "verdict", "citation"):
            slots = self.tx.slots(run, kind).values()
            old = (e for e in slots if e.position < self.start and e.live)
            if left := [e.key for e in old if not self.replacements.given_again[e.position]]:
                raise ConflictError(
                    f"an earlier version recorded these files as the run {run.key!r}, with "
                    f"{len(left):,} {kind}{'s' * (len(left) > 1)} that this version does not read "
                    f"in them, such as {left[0]}. Both readings would count. "
                    + self._start_again(run)
                )

    def _start_again(self, run: RunEvent) -> str:
        name = " under another name, with --run" if self._published.holds(run) else ""
        return (
            f"To have the new reading, run `ledger retract {quote(run.key)} --reason WHY`, then "
            f"record the files again{name}."
        )

    def close(self, run: RunEvent, counts: dict[str, int], notes: list[str] | None = None) -> None:
        """Finish a run, and its implicit set if that grew or is new."""
        questions = self.holder(run)
        about_questions = {k: n for k, n in counts.items() if k in ("selection", "annotation")}
        if questions is not run and (about_questions or not self.tx.slots(questions, _FINISHED)):
            self.tx.append(RunFinished(about_questions), run=questions)
        self.tx.append(RunFinished(counts, notes or None), run=run)

    def finish(self) -> Recorded:
        """Close every run that grew, and say what happened."""
        self.replacements.settle()
        writers = [writer for writer in self.writers.values() if not writer.run.data.implicit]
        for writer in writers:
            unlisted.fill(self, writer)
        summaries = [writer.summary() for writer in writers]
        for writer, summary in zip(writers, summaries, strict=True):
            self._check_read_alike(writer)
            cut_short = not (writer.new or self.tx.slots(writer.run, _FINISHED))
            if summary.added or cut_short:
                notes = self.notices.about(file.name for file in self._read_by[summary.name])
                self.close(writer.run, summary.added, notes)
            elif writer.new:
                files = [file.name for file in self._read_by[summary.name]]
                raise InputError(
                    f"{', '.join(files[:3])}: nothing in it can be recorded in the run "
                    f"{summary.name!r}. Check that its rows are filled in."
                )
        return Recorded(
            added=self.tx.added,
            dry_run=self.options.dry_run,
            runs=summaries,
            files=list(self.files.values()),
            findings=self._findings,
            warnings=self.notices.lines() + self.tx.secrets.warnings(again=True),
        )


def _on_the_hub(file: InputFile) -> Benchmark | None:
    """The data set that a file of questions was read from."""
    found = re.match(r"hf://datasets/([^/@]+/[^/@]+)", file.uri or "")
    return Benchmark(found[1], file.revision) if found else None


def _same_json(stored: object, given: object) -> bool:
    return bool(msgspec.to_builtins(stored) == canonical.normalise(msgspec.to_builtins(given)))

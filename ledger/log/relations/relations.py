"""A whole log, for readers: tables of its events, its few facts as structs, texts on demand.

The tables, in which an event is known by its position:

    events(position, id, kind, slot, key, subject_key, part, run, subject, has_data,
           replaces, first, is_last, current, status)
    inputs(event, place, input)     the inputs that are not an event's `subject`
    items, selections, conversions, generations, verdicts, failures, usages, annotations
                                    the data of those kinds: see `columns.COLUMNS`

`slot` is the kind of the slot, which for a failure is what it failed to fill. A `key` that
extends its subject's is `subject_key`, a colon and `part`: the attempt, judge or stage, escaped.
`replaces`, `first` and `is_last` place an event among those of its slot. `current` is the event
itself, or the last of its amendments. `liveness` defines `retracted`, `amended` and `withheld`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from ledger.errors import VerificationError
from ledger.log import writers
from ledger.log.entry import Entry, Event, no_such_run
from ledger.log.relations.columns import breaks_rule
from ledger.log.relations.database import Database
from ledger.log.relations.derivation import spread
from ledger.log.relations.tree import Tree
from ledger.log.relations.workers import Workers
from ledger.schemas.base import Data
from ledger.schemas.events import KINDS
from ledger.schemas.publication import Excerpt
from ledger.schemas.release import FORMAT
from ledger.schemas.runs import Instrument, Run, RunFinished, RunStarted, Source

D = TypeVar("D", bound=Data)
T = TypeVar("T")

ENTRY = ("position", "id", "kind", "key", "run", "status")
_ENTRY = ", ".join(ENTRY)


def entry_columns(events: str) -> str:
    """The columns that `Relations.entry_of` takes, of `events` under this name."""
    return ", ".join(f"{events}.{name}" for name in ENTRY)


class Relations(Tree):
    """It never changes. `format` is that of the release, whose rules of scoring then hold."""

    def __init__(self, workers: Workers, within: Database | None = None) -> None:
        super().__init__(workers, within)
        self.format = FORMAT
        self.kinds: set[str] = set()  # of its events, and of the slots that they fill
        self.corrected = False  # whether any event may not be live
        self.decoded: dict[str, Any] = {}  # the data of facts by id, which logs may share
        self._facts: dict[str, list[Event[Any]]] = {}
        self._by_run: dict[str, dict[Event[Run] | None, list[Event[Any]]]] = {}
        self._formats = {FORMAT: self}
        self._results: dict[Any, Any] = {}

    def as_format(self, format: int) -> "Relations":
        """The same log, scored as a release of that format scores it."""
        if format not in self._formats:
            other = self._formats[format] = self._with_own_relations()
            other.format, other._results = format, {}
        return self._formats[format]

    def once(self, work: Callable[..., T], *arguments: Any) -> T:
        """`work(self, *arguments)`, worked out on the first call."""
        if (work, arguments) not in self._results:
            self._results[work, arguments] = work(self, *arguments)
        result: T = self._results[work, arguments]
        return result

    # Facts: the kinds that are not in `columns.COLUMNS`.

    def every(self, kind: type[D]) -> Sequence[Event[D]]:
        """Every event of a kind that has its data, in log order, whatever became of it."""
        if kind.kind not in self.kinds:
            return ()
        if kind.kind not in self._facts:
            decode: Callable[[bytes], Any] = msgspec.json.Decoder(kind).decode
            read = (lambda raw: decode(raw).as_planned()) if kind.kind == "run" else decode
            found = []
            for *row, subject, data in self._fact_rows.get(kind.kind, ()):
                if (entry := self.entry_of(row)).id not in self.decoded:
                    self.decoded[entry.id] = read(data)
                found.append(Event(*astuple(entry), subject=subject, data=self.decoded[entry.id]))
            self._facts.setdefault(kind.kind, found)
        return self._facts[kind.kind]

    @cached_property
    def _fact_rows(self) -> dict[str, list[tuple[Any, ...]]]:
        found = defaultdict(list)
        sql = f"SELECT {_ENTRY}, subject, data FROM facts JOIN events USING (position) ORDER BY 1"
        for row in self.rows(sql):
            found[row[ENTRY.index("kind")]].append(row)
        return found

    def by_id(self, kind: type[D]) -> Mapping[str, Event[D]]:
        found: Mapping[str, Event[D]] = self.once(_by_id, kind)
        return found

    def facts(self, kind: type[D]) -> Sequence[Event[D]]:
        """As `every`, less the runs and gates that were discarded as drafts."""
        return [event for event in self.every(kind) if event.position not in self.discarded]

    def facts_of(self, run: Event[Run], kind: type[D]) -> Sequence[Event[D]]:
        """The last event of each of a run's slots of a kind, in the order of their first use."""
        if kind.kind not in self._by_run:
            slots = {(event.run, event.key): event for event in self.every(kind)}
            by_run = defaultdict(list)
            for event in slots.values():
                by_run[event.run].append(event)
            self._by_run[kind.kind] = dict(by_run)
        return self._by_run[kind.kind].get(run, ())

    def forget_facts(self) -> None:
        self._facts.clear()
        self._results.clear()
        for cached in ("_run_at", "_fact_rows"):
            vars(self).pop(cached, None)

    @cached_property
    def discarded(self) -> set[int]:
        if "discard" not in self.kinds:
            return set()
        drafts = "SELECT input FROM inputs JOIN events ON position = event WHERE kind = 'discard'"
        return {position for (position,) in self.rows(drafts)}

    @cached_property
    def runs(self) -> Mapping[str, Event[Run]]:
        """Every run by name, in log order, but for discarded drafts."""
        return {run.key: run for run in self.facts(Run)}

    def run(self, name: str) -> Event[Run]:
        """The run that a user named."""
        if name not in self.runs:
            raise no_such_run(name, list(self.runs))
        return self.runs[name]

    def run_at(self, position: int) -> Event[Run]:
        return self._run_at[position]

    @cached_property
    def _run_at(self) -> dict[int, Event[Run]]:
        return {run.position: run for run in self.every(Run)}

    def on(self, run: Event[Run]) -> Event[Run] | None:
        """The run that `run` reads."""
        return self.by_id(Run)[run.data.on] if run.data.on else None

    def against(self, run: Event[Run]) -> Event[Run] | None:
        """For a run of preferences, the run of the other answers."""
        return self.by_id(Run)[run.data.against] if run.data.against else None

    def lineage(self, run: Event[Run]) -> list[Event[Run]]:
        """A run, the run that it reads, and so on up to the one that holds the items."""
        chain = [run]
        while (source := self.on(chain[-1])) is not None:
            chain.append(source)
        return chain

    def readers(self, run: Event[Run]) -> Sequence[Event[Run]]:
        """Those of `runs` that read `run`."""
        return self._readers.get(run.id, ())

    @cached_property
    def _readers(self) -> dict[str | None, list[Event[Run]]]:
        found = defaultdict(list)
        for run in self.runs.values():
            found[run.data.on].append(run)
        return dict(found)

    def instruments(self, run: Event[Run]) -> list[Instrument | None]:
        """Those that its plan names. One that was erased is None."""
        plan = run.data
        named = [each for each in plan.input_ids() if each not in (plan.on, plan.against)]
        return list(map(self.instrument, named))

    def instrument(self, event_id: str | None) -> Instrument | None:
        event = self.by_id(Instrument).get(event_id or "")
        return event.data if event else None

    def sources(self, start: RunStarted) -> list[Event[Source]]:
        """The files that a start cites, of those that the log holds."""
        return list(filter(None, map(self.by_id(Source).get, start.sources or ())))

    def finished(self, run: Event[Run]) -> bool:
        return bool(self.facts_of(run, RunFinished))

    def counts(self, run: Event[Run]) -> bool:
        """Whether a run is finished and not retracted. A stale one counts, all unresolved."""
        return run.status != "retracted" and self.finished(run)

    def slot_counts(self, run: Event[Run]) -> Mapping[str, int]:
        """By kind, how many slots a run has used."""
        return self._slot_counts.get(run.position, {})

    @cached_property
    def _slot_counts(self) -> dict[int, dict[str, int]]:
        found: dict[int, dict[str, int]] = {}
        counts = "SELECT run, slot, count(*) FROM events WHERE is_last GROUP BY ALL ORDER BY ALL"
        for run, slot, count in self.rows(counts):
            found.setdefault(run, {})[slot] = count
        return found

    def set_size(self, run: Event[Run]) -> int:
        """The number of questions that a run brings, of which a release may hold only some."""
        stated = [e.data.questions for e in self.every(Excerpt) if e.subject == run.position]
        return max([self.slot_counts(run).get("selection", 0), *stated])

    # Single events.

    def entries(self, positions: str, *parameters: object) -> Iterator[Entry]:
        """The events whose positions a query gives, in log order."""
        sql = f"SELECT {_ENTRY} FROM events WHERE position IN ({positions}) ORDER BY position"
        return map(self.entry_of, self.rows(sql, *parameters))

    def entry_of(self, row: Sequence[Any]) -> Entry:
        """From a row that begins with the columns of `ENTRY`."""
        position, raw_id, kind, key, run, status = row[: len(ENTRY)]
        return Entry(position, raw_id.hex(), kind, key, run and self._run_at[run], status)

    def find(self, event_id: str) -> Entry | None:
        found = "SELECT position FROM events WHERE id = ?"
        return next(self.entries(found, bytes.fromhex(event_id)), None)

    def slots(self, run: Entry, kind: str) -> dict[str, Entry]:
        """By key, in order of first use, each slot's last event: live or not, maybe a failure."""
        rows = self.rows(
            f"SELECT {_ENTRY} FROM events WHERE run = ? AND slot = ?::kind AND is_last "
            "ORDER BY first",
            *(run.position, kind),
        )
        return {entry.key: entry for entry in map(self.entry_of, rows)}

    def inputs(self, position: int) -> list[Entry]:
        """All that an event names as its inputs, in their order."""
        rows = self.rows(
            f"""
            SELECT {entry_columns("e")} FROM events e JOIN (
                SELECT 0 AS place, subject AS input FROM events WHERE position = $1
                UNION ALL SELECT place, input FROM inputs WHERE event = $1
            ) ON input = e.position ORDER BY place
            """,
            position,
        )
        return list(map(self.entry_of, rows))

    def derived(self, sources: str) -> str:
        """A query for the events that stand on those of a query, through inputs or as part of a
        run. The sources are not among them."""
        spread(self, name := self.new_name(), sources)
        return f"FROM {name} WHERE position NOT IN ({sources})"

    def entry(self, position: int) -> Entry:
        return next(self.entries("?", position))

    def describe(self, position: int) -> str:
        entry = self.entry(position)
        return f"event {position} ({entry.kind} {entry.key!r})"

    def broken(self, position: int, reason: str) -> VerificationError:
        """The error for an event that breaks a rule while the log is being linked."""
        kind, key = self.first("SELECT kind, key FROM unlinked WHERE position = ?", position) or ()
        segment = self.segments[self._segment_of(position)]
        return VerificationError(breaks_rule(segment.name, position, kind, key, reason))

    def writers(self, *, check: bool = False, working: bool = False) -> writers.Writers:
        """The origin and keys. With `check`, each change must be signed over the log before it."""
        changes: list[Event[Any]] = [e for kind in writers.KINDS for e in self.every(KINDS[kind])]
        changes.sort(key=lambda event: event.position)
        if not changes or changes[0].position != 0:
            raise VerificationError("the log does not begin with a ledger.created event")
        roots = self.roots(event.position for event in changes) if check else {}
        result = writers.Writers(working=working)
        for event in changes:
            result.apply(event.data, event.position, roots.get(event.position))
        return result


def _by_id(log: Relations, kind: type[Data]) -> dict[str, Event[Any]]:
    return {event.id: event for event in log.every(kind)}

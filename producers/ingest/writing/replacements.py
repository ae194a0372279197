"""What becomes of the events that stood on the rows which a `record` amends or replaces."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from shlex import quote
from typing import TYPE_CHECKING

from msgspec import Struct

from ledger.log.entry import Entry, RunEvent
from ledger.producers.ingest.writing.context import Context
from ledger.producers.ingest.writing.corrections import KEY_COLUMNS
from ledger.schemas.evidence import Retraction
from ledger.schemas.runs import Run

if TYPE_CHECKING:
    from ledger.log.relations import Relations

_BUILT_ON = ("selection", "conversion", "generation", "annotation")


class Amendment(Struct):
    """The names of the fields that changed, and whether the key is among them."""

    fields: list[str]
    rekeyed: bool


class Replacements:
    """Events are noted by position as rows are read, and dealt with by `settle`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.amended: dict[int, Amendment] = {}
        self.given_again = bytearray(context.start)  # by position
        self.old_errata: list[Entry] = []  # on keys that were amended
        self._replaced: dict[int, Entry] = {}

    def note(self, replaced: Entry) -> None:
        if replaced.position < self._context.start:
            self._replaced[replaced.position] = replaced

    def settle(self) -> None:
        withdrawn = self._withdraw_outdated() if self.amended else set()
        self._carry_over(withdrawn)
        self._warn_of_stale()

    def _withdraw_outdated(self) -> set[int]:
        """Retract what amendments overtook, unless this input gave it again or replaced it."""
        context, by_run = self._context, defaultdict[RunEvent | None, list[Entry]](list)
        for erratum in self.old_errata:
            context.tx.append(Retraction("its key was amended"), inputs=(erratum,))
        for entry in self._outdated():
            if self.given_again[entry.position]:
                context.warn("a key changed, and some verdicts on it did not. They stand as given")
            elif entry.position not in self._replaced:
                by_run[entry.run].append(entry)
        for run, entries in by_run.items():
            assert run is not None
            context.tx.append(Retraction("its question was amended"), inputs=tuple(entries))
            context.warn(
                f"the run {run.key!r} has {_counted(len(entries), 'result')} under the old key or "
                f"column, unresolved until you {_how_to_redo(context.earlier.log, run)}"
            )
        return {entry.position for entries in by_run.values() for entry in entries}

    def _outdated(self) -> Iterator[Entry]:
        """Votes under an old key, and the results of prompts that showed an old column."""
        earlier = self._context.earlier
        for entry, is_vote, questions in earlier.results_on(self.amended):
            if entry.run and any(
                (is_vote and change.rekeyed) or _prompt_reads(earlier.log, entry.run, change.fields)
                for change in filter(None, map(self.amended.get, questions))
            ):
                yield entry

    def _carry_over(self, withdrawn: set[int]) -> None:
        """Give a generation that replaced the same response the votes and counts of the old one."""
        replaced = [at for at, entry in self._replaced.items() if entry.kind == "generation"]
        if not replaced:
            return
        tx, earlier = self._context.tx, self._context.earlier
        reworded = self._replaced.keys() - self.amended.keys()
        successors: dict[int, Entry] = {}
        for old, question, data in earlier.responses(replaced):
            new = tx.slot(old.run, old.kind, old.key)
            digest = data.response_digest() if reworded.isdisjoint(question) else None
            if digest and new and new.filled and digest == tx.read(new).data.response_digest():
                successors[old.position] = new
        for entry, subject, further, data in earlier.reports_on(successors):
            if entry.position not in self._replaced and entry.position not in withdrawn:
                tx.append(
                    data, run=entry.run, inputs=(successors[subject], *further), replaces=entry
                )
                self.note(entry)

    def _warn_of_stale(self) -> None:
        """Say what stood on the events that this command replaced, and was not replaced too."""
        sources = [
            at for at, e in self._replaced.items() if e.kind in _BUILT_ON and at not in self.amended
        ]
        if not sources:
            return
        earlier = self._context.earlier
        stale = Counter(
            (entry.kind, entry.run.key)
            for entry in earlier.log.entries(earlier.standing_on(sources))
            if entry.filled and entry.run is not None and entry.position not in self._replaced
        )
        if stale:
            counts = (f"{_counted(count, kind)} of {run!r}" for (kind, run), count in stale.items())
            self._context.warn(
                f"what stood on the replaced rows becomes stale: {', '.join(counts)}. Stale "
                "attempts and votes count as not correct until they are recorded, run or graded "
                "again"
            )


def _prompt_reads(log: "Relations", run: RunEvent, fields: list[str]) -> bool:
    """Whether evalledger put one of these columns, other than the key, into the run's prompts."""
    from ledger.producers.templates import reads  # which loads DuckDB

    prompts = filter(None, log.instruments(run))
    columns = set(fields).difference(KEY_COLUMNS)
    return not run.data.imported and any(reads(p, name) for p in prompts for name in columns)


def _how_to_redo(log: "Relations", run: RunEvent) -> str:
    plan: Run = run.data
    if plan.imported:
        return "record its scores again with --supersede"
    if plan.rule is None:
        return "repeat the `ledger grade` or `ledger run` that made it"
    graded, rule = (log.on(run) or run).key, plan.rule.partition("@")[0]
    command = f"ledger grade {quote(graded)} --rule {rule}"
    if plan.name != f"{graded}-{rule}":
        command += f" --run {quote(plan.name)}"
    return f"run `{command}`"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

"""The loop of a live run: it fills the slots, and commits each result as it arrives."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Generic

import msgspec

from ledger.errors import ConflictError
from ledger.log.entry import Entry, RunEvent
from ledger.log.transaction import Transaction
from ledger.producers.engines.interface import (
    CallFailure,
    EngineError,
    EngineSpec,
    Environment,
    Request,
)
from ledger.producers.live.execution.jobs import Arrival, Done, Job, T
from ledger.producers.live.plans import Design, model_name
from ledger.producers.live.refusals import RefusalCheck
from ledger.producers.live.session import (
    BudgetError,
    Session,
    estimated_prompt_tokens,
    estimated_tokens,
)
from ledger.producers.slots import Held
from ledger.producers.starts import run_started
from ledger.schemas.base import Data
from ledger.schemas.evidence import Failure
from ledger.schemas.runs import RunFinished, RunStarted

_OUTAGES_IN_A_ROW = 16
_EVENTS_PER_COMMIT = 2000
_UNNAMED = {"verdict": "scored"}


class PendingEvent(msgspec.Struct, frozen=True):
    """An event for a slot whose last event, when it was planned, was `replaces`."""

    data: Data
    inputs: tuple[Entry, ...] = ()
    replaces: Entry | None = None


class Task(msgspec.Struct, Generic[T], frozen=True):
    """A slot that takes calls to fill."""

    job: Job[T]
    event: Callable[[Done[T]], Data]
    inputs: tuple[Entry, ...]
    replaces: Entry | None


class RunReport(msgspec.Struct, kw_only=True):
    """A run's slots after a command, and what that command added."""

    name: str
    planned: int
    filled: int
    failed: int
    added: int = 0
    calls: int = 0
    tokens: int = 0
    outcomes: dict[str, int] = {}
    """Filled slots by verdict, finish reason or decision."""


class RunFiller:
    """The run itself enters the log with its first result, so a refused key or a misspelt model
    leaves its name free."""

    def __init__(self, session: Session, design: Design) -> None:
        self._session = session
        self._design = design
        self._run = session.relations().runs.get(design.plan.name)
        self._held: list[PendingEvent] | None = None
        self._environments: list[tuple[str, Environment]] = []
        self._counts: Counter[str] = Counter()
        self._joules: dict[str, float] = {}
        self._tried: set[str] = set()
        self._outages = 0
        self._cut_short = False

    @property
    def is_new(self) -> bool:
        return self._run is None

    def fill(
        self,
        label: str,
        spec: EngineSpec,
        tasks: Iterable[Task[T]],
        total: int,
        answered_before: Callable[[], Request | None] = lambda: None,
        *,
        trial: bool = False,
    ) -> None:
        """Do the tasks on a fresh engine, until they or the budget run out.

        `answered_before` gives a request that this model answered in an earlier start, if any.
        A `trial` ends with the first task that is not refused; a later call skips what it did.
        """
        session, waiting, finished = self._session, dict[str, Task[T]](), 0
        name = model_name(spec)

        def jobs() -> Iterator[Job[T]]:
            nonlocal finished
            for task in tasks:
                if task.job.key in self._tried:
                    finished += 1
                    continue
                waiting[task.job.key] = task
                yield task.job

        def may_send() -> bool:
            if trial and finished:
                return False
            self._cut_short |= session.over_budget
            return not session.over_budget

        def deliver(arrival: Arrival[T]) -> None:
            nonlocal finished
            if trial:
                self._tried.update(done.key for done in arrival.done)
            events = self._start(name, arrival.environment)
            for done in arrival.done:
                task = waiting.pop(done.key)
                self._account(label, task, done)
                events.append(PendingEvent(task.event(done), task.inputs, task.replaces))
            self.commit(events)
            for source, joules in arrival.joules.items():
                self._joules[source] = self._joules.get(source, 0.0) + joules
            finished += len(arrival.done)
            session.progress(label, finished, total)
            if self._outages >= _OUTAGES_IN_A_ROW:
                raise EngineError(
                    f"{name} failed {self._outages} slots in a row, so it seems to be down. "
                    "When it is back, run again with --retry-failed"
                )

        if total:
            session.progress(label, 0, total)
        spec = msgspec.structs.replace(spec, concurrency=1) if trial else spec
        RefusalCheck(session.executor, spec, deliver, may_send, answered_before).run(jobs())

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Commit what arrives in this block at its end, and only if it ends well."""
        self._held = held = list[PendingEvent]()
        try:
            yield
        finally:
            self._held = None
        self.commit(held)

    def commit(self, events: Sequence[PendingEvent]) -> None:
        if self._held is not None:
            self._held += events
            return
        for start in range(0, len(events), _EVENTS_PER_COMMIT):
            self._commit(events[start : start + _EVENTS_PER_COMMIT])

    def _commit(self, events: Sequence[PendingEvent]) -> None:
        def work(tx: Transaction) -> tuple[RunEvent, Counter[str]]:
            run, added = self._run or self._open(tx), Counter[str]()
            for event in events:
                before = tx.size
                # Another process that runs the same study may have filled the slot meanwhile.
                with suppress(ConflictError):
                    tx.append(event.data, run=run, inputs=event.inputs, replaces=event.replaces)
                if not isinstance(event.data, RunStarted | RunFinished):
                    added[event.data.kind] += tx.size - before
            return run, added

        self._run, added = self._session.log.write(work)
        self._counts += added

    def _open(self, tx: Transaction) -> RunEvent:
        for caller in self._design.callers.values():
            tx.append(caller.instrument)
        return tx.open_run(self._design.plan)

    def _start(self, model: str, environment: Environment) -> list[PendingEvent]:
        """A run.started for each engine, and for each worker, when it is first heard from."""
        if (model, environment) in self._environments:
            return []
        self._environments.append((model, environment))
        self._compare_dtype(model, environment.dtype)
        place = {
            "model": model,
            "endpoint": environment.endpoint,
            # A server may accept a setting and ignore it, and no reply shows that.
            "settings": environment.endpoint and "as sent",
            "worker": environment.worker,
            "VLLM_BATCH_INVARIANT": environment.batch_invariant,
        }
        started = run_started(
            packages=environment.packages,
            hardware=environment.hardware,
            dtype=environment.dtype,
            environment={name: value for name, value in place.items() if value is not None},
        )
        return [PendingEvent(started)]

    def _compare_dtype(self, model: str, dtype: str | None) -> None:
        if dtype is None or self._run is None:
            return
        reader = self._session.log.reader()
        for entry in reader.slots(self._run, RunStarted.kind).values():
            earlier: RunStarted = reader.read(entry).data
            if (earlier.environment or {}).get("model") == model and earlier.dtype != dtype:
                self._session.warn_once(
                    f"{model} ran in {earlier.dtype} before, and now runs in {dtype}"
                )

    def _account(self, label: str, task: Task[T], done: Done[T]) -> None:
        self._counts["calls"] += len(done.replies)
        for reply in done.replies:
            used = (reply.prompt_tokens or 0) + (reply.output_tokens or 0)
            self._counts["tokens"] += used
            if not used and self._session.token_budget:
                self._session.warn_once(
                    f"{label}: the server reports no tokens, so the budget estimates them"
                )
                used = estimated_prompt_tokens(task.job.first_request())
                used += estimated_tokens(reply.text)
            self._session.tokens_used += used
        failure = done.outcome if isinstance(done.outcome, CallFailure) else None
        self._outages = self._outages + 1 if failure and failure.outage else 0
        if failure:
            said = f" ({failure.detail})" if failure.detail else ""
            self._session.warn_once(
                f"{label}: {done.key} failed: {failure.reason}{said}", label + failure.reason
            )

    def finish(self, slots: Sequence[Held | None]) -> RunReport:
        """Close the run, given the last event of each planned slot, unless work is left."""
        name, session = self._design.plan.name, self._session
        if self._cut_short:
            raise BudgetError(
                f"run {name!r} stopped at the budget of {session.token_budget:,} tokens, with "
                f"{session.tokens_used:,} used. All that arrived is kept: raise the token budget "
                "and run again"
            )
        live = [entry for entry in slots if entry and entry.live]
        filled = [entry for entry in live if entry.filled]
        report = RunReport(
            name=name,
            planned=len(slots),
            filled=len(filled),
            failed=len(live) - len(filled),
            added=sum(self._counts[kind] for kind in ("conversion", "generation", "verdict")),
            calls=self._counts["calls"],
            tokens=self._counts["tokens"],
            outcomes=dict(
                Counter(entry.outcome or _UNNAMED.get(entry.kind, "unknown") for entry in filled)
            ),
        )
        if report.failed:
            self._session.warn_once(
                f"{name}: {report.failed:,} of {report.planned:,} slots hold a failure. "
                "Try them again with --retry-failed"
            )
        if session.limit is None and self._run and not self._is_closed(self._run):
            kinds = ("conversion", "generation", "verdict", Failure.kind)
            counts = {kind: self._counts[kind] for kind in kinds if self._counts[kind]}
            energy = {"joules": self._joules} if self._joules else {"status": "not measured"}
            self.commit([PendingEvent(RunFinished(counts, energy=energy))])
        return report

    def _is_closed(self, run: Entry) -> bool:
        newest = "SELECT arg_max(kind, position) FROM events WHERE run = ?"
        return bool(self._session.relations().value(newest, run.position) == RunFinished.kind)

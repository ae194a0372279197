"""A release before anything is written: its published log, figures and tables."""

from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from ledger.errors import ConflictError, InputError, VerificationError
from ledger.log import drafts, merkle, scratch
from ledger.log.home import retired_signers
from ledger.log.log import Log
from ledger.log.note import Checkpoint
from ledger.log.publication import Published, line_of
from ledger.log.relations import read_trusted
from ledger.log.segments import Segment, Spool
from ledger.log.stages import DIST, study_folder
from ledger.log.transaction import Transaction
from ledger.releases.build import forks
from ledger.releases.build.disclosure.events import gather
from ledger.releases.build.disclosure.retracted import Made
from ledger.releases.build.disclosure.sealed import Sealer
from ledger.releases.build.disclosure.secrets import refusing_secrets
from ledger.releases.metrics import gates
from ledger.releases.metrics.reducers import registry
from ledger.releases.sealing.stand_ins import with_stand_ins
from ledger.releases.tables.projection import Projection
from ledger.schemas.calibration import Gate
from ledger.schemas.custody import Released
from ledger.schemas.figures import Aggregation
from ledger.schemas.publication import Excerpt
from ledger.schemas.release import ReleaseOptions
from ledger.schemas.sealing import Secrecy
from ledger.scoring.evidence import Evidence
from ledger.scoring.regrading import refuse_outdated

# What makes a draft out of date if another writer appends it meanwhile.
_OVERTAKING = {
    "release": "another release was made",
    "publication": "the published log grew",
    "retraction": "an event was erased or retracted",
    "discard": "a draft was discarded",
}


class Draft:
    """`public` is the published log, new from `start` on."""

    def __init__(
        self,
        log: Log,
        options: ReleaseOptions,
        *,
        publish_history: bool = False,
        allow_secrets: Sequence[str] = (),
        secrecy: Secrecy | None = None,
    ) -> None:
        self._seen = log.store.head().size
        self._published = published = Published.read(log.reader())
        self.start = published.size
        working = log.relations(cues_from=self.start)
        self.origin = working.writers().origin
        forks.refuse_fork(working, self.origin, study_folder(log) / DIST)
        _admit_signer(log, published, publish_history=publish_history)
        sealer = Sealer(working, published, options, secrecy or Secrecy())
        self._kept, self.warnings = sealer.kept, sealer.warnings
        addition = gather(working, published, options, sealer.limits)
        self.left_out, self.held_back = addition.left_out, addition.held_back
        published.add(addition.spans)
        published.withheld |= addition.withheld
        published.chosen |= addition.chosen
        published.left_out |= addition.stay_out

        self._size, self._made = published.size, list[Made]()
        known = {event.id for event in working.every(Excerpt) if published.holds(event)}
        _, made = self._encode([*addition.made, *sealer.made], known)
        is_copy = published.is_all_of(working.size)
        self._takes_all = is_copy and all(r.id in published.chosen for r in working.runs.values())
        if is_copy and not made:
            self.public = public = working
        else:
            working.close()
            spill = scratch.new_path(log.store.database)
            self.public = public = read_trusted(
                chain(published.segments(), made), scratch=spill, cues_from=self.start
            )

        with refusing_secrets(log.reader(), public, self.start, allow_secrets):
            self.evidence = Evidence(with_stand_ins(public), options)
            _refuse_outdated(self.evidence)
            self.gates = gates.evaluate(self.evidence.log)
            if reason := gates.blocking(self.gates):
                raise VerificationError(reason)
            self.projection = Projection(self.evidence)

    def aggregate(self) -> None:
        """Work out the `figures`, and the `head` and `segments` of the log that holds them."""
        public, self.reducers = self.public, registry.current()
        self.aggregated = registry.aggregate(self.evidence, self.reducers)
        events = [(each.data, ()) for each in self.aggregated]
        ids, made = self._encode(events, set(public.by_id(Aggregation)))
        self.segments, tree = [*public.segments, *made], public.tree()
        for segment in made:
            tree.extend(merkle.leaves_of_raw(segment.ids or b""))
        self.head = Checkpoint(self.origin, tree.size, tree.root())
        self.figures = [
            replace(figure, event=event)
            for each, event in zip(self.aggregated, ids, strict=True)
            for figure in each.data.figures
        ]
        self.projection.figures = self.figures

    def _encode(self, events: Sequence[Made], public: set[str]) -> tuple[list[str], list[Segment]]:
        """The ids of some events, and the segments that add those which are not `public` yet."""
        ids, added, spool = [], [], Spool()
        for event in events:
            event_id, line = line_of(*event)
            ids.append(event_id)
            if event_id not in public:
                public.add(event_id)
                added.append(
                    spool.keep(self._size + len(self._made), line, bytes.fromhex(event_id))
                )
                self._made.append(event)
        return ids, added

    def announce(self, tx: Transaction, released: Released) -> None:
        """Record in the working log that this release was made, and what it made public."""
        for kind, cause in _OVERTAKING.items():
            if any(entry.position >= self._seen for entry in tx.slots(None, kind).values()):
                raise ConflictError(f"{cause} meanwhile. Run this command again.")
        made = [tx.append(data, inputs=inputs).position for data, inputs in self._made]
        for each in self._kept:
            tx.append(each)
        # While the two logs are the same, the release's own event says all.
        if not (self._takes_all and tx.size == self.head.size):
            tx.append(self._published.growth(self.head, made))
        tx.append(released)


def _refuse_outdated(evidence: Evidence) -> None:
    """No figure or gate may rest on verdicts that a fixed rule or reader would change."""
    log = evidence.log
    read = [grader for run in evidence.runs for grader in evidence.graders(run)]
    for gate in log.facts(Gate):
        on_it = log.readers(run) if (run := log.runs.get(gate.data.run)) else ()
        read += [grader for grader in on_it if drafts.gate_reads(gate.data, grader)]
    refuse_outdated(log, read)


def _admit_signer(log: Log, published: Published, *, publish_history: bool) -> None:
    """A ledger of format 1 may have changed its writers after its last release."""
    signer = log.signer
    if published.follow_writers(signer, retired_signers(published.writers().admitted)):
        return
    if publish_history and published.add_history(signer.public):
        published.follow_writers(signer)
        return
    writers = ", ".join(key.name for key in published.writers().admitted)
    remedy = (
        "What precedes that change cannot be published in its place."
        if publish_history
        else "Or pass --publish-history, which makes public ALL that was recorded before your key "
        "was admitted; see what that is with --dry-run."
    )
    raise InputError(
        "your key was admitted by a change that is signed over private events, so a release cannot "
        f"carry it. Ask one of these writers to run `ledger key add {signer.public.vkey}` again: "
        f"{writers}. {remedy}"
    )

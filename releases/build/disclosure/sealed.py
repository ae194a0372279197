"""Which runs a release seals or unseals, and what must stay private for their sake."""

import secrets
from collections.abc import Iterable
from shlex import quote

from ledger.errors import InputError
from ledger.log import drafts
from ledger.log.entry import RunEvent
from ledger.log.publication import Published, line_of
from ledger.log.relations import Relations
from ledger.releases.build.disclosure.outgoing import public_events
from ledger.releases.build.disclosure.retracted import Made
from ledger.releases.build.disclosure.runs import Limits, answers
from ledger.releases.build.disclosure.sealed_texts import Texts, asked_by, holders
from ledger.releases.sealing.excerpts import committed
from ledger.releases.sealing.outcomes import sealable
from ledger.releases.sealing.seals import seal
from ledger.schemas.release import ReleaseOptions
from ledger.schemas.sealing import Sealing, Secrecy, Unsealed
from ledger.scoring.evidence import Evidence
from ledger.scoring.regrading import refuse_outdated
from ledger.scoring.relations.measures import Measure
from ledger.scoring.seals import current_seals, seals_of


class Sealer:
    """`made` are the events for the published log, and `kept` those for the working log alone."""

    def __init__(
        self, log: Relations, published: Published, options: ReleaseOptions, asked: Secrecy
    ) -> None:
        self._log, self._published, self._asked = log, published, asked
        self.limits = Limits()
        self.made: list[Made] = []
        self.kept: list[Sealing] = []
        self.warnings: list[str] = []
        self._seals, self._sealings = (
            current_seals(log),
            {e.data.seal: e.data for e in log.every(Sealing)},
        )
        compared = (name for pair in options.compare for name in (pair.run, pair.baseline))
        self._by_name = options.runs is not None
        self._named = {
            log.run(n) for n in (*(options.runs or ()), *compared) if n not in self._foreign()
        }
        self._named |= {
            run for each in self._named if each.data.type == "grading" and (run := log.on(each))
        }
        opening = list(map(self._to_unseal, dict.fromkeys(asked.unseal)))
        sealed = [log.run(name) for name, s in self._seals.items() if s.id in self._sealings]
        sealed = [run for run in sealed if run not in opening]
        if sealed or asked.sealed:
            self._public = f"SELECT position FROM ({public_events(log, published)})"
            sealed = self._spread(sealed + (self._to_seal(sealed) if asked.sealed else []), opening)
        elif asked.show:
            raise InputError("--show says what a sealed run shows. Add --sealed.")
        self.limits.elsewhere = self._foreign()
        for run in opening:
            self._unseal(run)
        self._seal(sealed)

    def _foreign(self) -> set[str]:
        """The runs of seals that came with a clone, and whose events are not here."""
        seals = (each.data for each in self._seals.values() if each.id not in self._sealings)
        names = {n for each in seals for n in (each.run, *(s.grader for s in each.scores))}
        for name in names.intersection(self._log.runs):
            raise InputError(
                f"a sealed run is named {name!r} too. Rename yours with `ledger rename`."
            )
        return names

    def _to_unseal(self, name: str) -> RunEvent:
        if name not in self._seals:
            raise InputError(
                f"run {name!r} is not sealed. Those that are: {', '.join(self._seals) or 'none'}."
            )
        if any(each.id not in self._sealings for each in seals_of(self._log, name)):
            raise InputError(f"run {name!r} was sealed in another ledger, which has its secret")
        return self._log.run(name)

    def _is_chosen(self, run: RunEvent) -> bool:
        unasked = not self._by_name and run.id not in self._published.left_out
        return answers(self._log, run) and self._log.counts(run) and (unasked or run in self._named)

    def _to_seal(self, sealed: list[RunEvent]) -> list[RunEvent]:
        log, holds = self._log, self._published.holds
        chosen = [run for run in log.runs.values() if self._is_chosen(run) and run not in sealed]
        new = [run for run in chosen if not holds(run) and run.key not in self._asked.unseal]
        for run in (
            run for run in chosen if holds(run) and (run in self._named or not (new or sealed))
        ):
            raise InputError(f"run {run.key!r} was released already, so it cannot be sealed")
        if not (new or sealed):
            raise InputError("no finished run holds answers, so there is nothing to seal")
        texts = Texts(log.column(f"SELECT question FROM items WHERE position IN ({self._public})"))
        for run in new:
            asked = f"SELECT position IN ({self._public}), text FROM ({asked_by(log, [run])})"
            if count := sum(is_out or texts.is_one(text) for is_out, text in log.rows(asked)):
                raise InputError(
                    f"{count:,} of the questions of run {run.key!r} were released already, so it "
                    "cannot be sealed. Leave it out with --run."
                )
        return new

    def _spread(self, sealed: list[RunEvent], opening: list[RunEvent]) -> list[RunEvent]:
        """A run that holds a sealed question is sealed too if it is chosen, and else kept back."""
        log, holds, private = self._log, self._published.holds, self.limits.private
        while True:
            asked = log.kept(asked_by(log, sealed))
            private |= {each for run in sealed for each in log.lineage(run) if not holds(each)}
            private |= self._standing_on(private)
            labels = (
                f"FROM events WHERE kind = 'annotation' AND subject IN (SELECT position {asked})"
            )
            labels += f" AND subject NOT IN ({self._public})"
            self.limits.kept_back = f"SELECT position {labels}"
            labelling = map(log.run_at, log.column(f"SELECT DISTINCT run {labels}"))
            private |= {run for run in labelling if not holds(run)}
            # A label on a sealed question stays back, whatever it quotes.
            seen = f"{self._public} UNION ALL {self.limits.kept_back}"
            found = holders(log, asked, seen, private)
            for run in found:
                if run is None or holds(run):
                    what = f"run {run.key!r}, which is public," if run else "a document"
                    raise InputError(
                        f"{what} has come to hold a sealed question. Erase that with `ledger "
                        "retract --erase`."
                    )
                private.add(run)
            private |= self._standing_on(private)
            for run in private.intersection(opening):
                raise InputError(
                    f"run {run.key!r} shares questions with runs that stay sealed. Unseal those "
                    f"too, among: {' '.join(f'--unseal {quote(each.key)}' for each in sealed)}"
                )
            more = [
                r
                for r in log.runs.values()
                if r in private and self._is_chosen(r) and r not in sealed
            ]
            self.warnings += [
                f"run {r.key!r} holds a sealed question, and is sealed too" for r in more
            ]
            if not more:
                break
            sealed = sealed + more
        if self._asked.sealed:  # nothing else that is new goes in the clear, now or unasked later
            shown = {each for run in opening for each in log.lineage(run)}
            others = {r for r in log.runs.values() if not (holds(r) or r in private)}
            others = {r for r in others if r not in shown and log.on(r) not in shown}
            self.limits.stay_out = {r for r in others if not ((on := log.on(r)) and holds(on))}
            private |= self.limits.stay_out
        return sealed

    def _standing_on(self, private: set[RunEvent]) -> set[RunEvent]:
        return {
            run for run in self._log.runs.values() if not private.isdisjoint(self._log.lineage(run))
        }

    def _measures(self, evidence: Evidence, run: RunEvent) -> list[Measure]:
        """Those of the graders that are chosen, were sealed before, or that a gate reads."""
        log, before = self._log, drafts.sealed_ids(self._log)
        named = {each for each in log.readers(run) if each in self._named}
        needed = {run, *named, *drafts.witnesses(log, run)}

        def goes(grader: RunEvent) -> bool:
            unasked = not named and grader.id not in self._published.left_out
            return unasked or grader in needed or grader.id in before

        if any(measure.against for measure in evidence.measures_of(run.key)):
            self.warnings.append(
                f"preferences cannot be sealed, so those on {run.key!r} are left out"
            )
        return [measure for measure in sealable(evidence, run) if goes(measure.grader_run)]

    def _seal(self, runs: Iterable[RunEvent]) -> None:
        log = self._log
        secret = next((each.randomness for each in self._sealings.values()), secrets.token_hex(32))
        for run in runs:
            measures, last = self._measures(Evidence(log), run), self._seals.get(run.key)
            graders = list(dict.fromkeys(measure.grader_run for measure in measures))
            refuse_outdated(log, graders)
            shown = set[str](self._asked.show)
            if last is not None:
                shown |= {"category" for each in last.data.questions if each.category}
                shown |= {"benchmark"} if last.data.benchmarks else set()
            sealed, opened = seal(log, run, measures, secret, shown)
            self.limits.sealed |= {*log.lineage(run), *graders}
            if last is None or last.data != sealed:
                inputs = (last,) if last else ()
                self.made.append((sealed, inputs))
                ids = list(dict.fromkeys(each.id for each in (run, *graders)))
                self.kept.append(Sealing(secret, line_of(sealed, inputs)[0], ids, opened))

    def _unseal(self, run: RunEvent) -> None:
        """Every seal that it has had is opened, so all that those commit to becomes public."""
        log, limits = self._log, self.limits
        for each in seals_of(log, run.key):
            kept = self._sealings[each.id]
            limits.opened |= {other for other in log.runs.values() if other.id in kept.runs}
            limits.committed.append(committed(log, kept.questions))
            self.made.append((Unsealed(kept.questions), (each,)))

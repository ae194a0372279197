"""Reading a panel's kept replies again with the current reader. It needs no model."""

import msgspec

from ledger.errors import InputError
from ledger.log.entry import RunEvent
from ledger.log.log import Log
from ledger.log.relations import Relations
from ledger.log.transaction import Transaction
from ledger.producers.starts import run_started
from ledger.schemas.evidence import UNANSWERED_RULE, Failure, Verdict
from ledger.schemas.runs import RunFinished
from ledger.scoring.judge_replies import CURRENT_READER
from ledger.scoring.regrading import misread
from ledger.scoring.verdicts import shown_to_judges


class Reread(msgspec.Struct):
    """A panel's votes that were superseded, and how many of those slots now hold a failure."""

    name: str
    changed: int
    failed: int


def reread_panels(log: Log, run: str, name: str | None = None) -> list[Reread]:
    """Supersede the votes that an older reader took wrongly, in one panel of `run` or in all."""
    state = log.relations()
    graded = state.run(run)
    panels = [
        panel
        for panel in ([state.run(name)] if name else state.runs.values())
        if panel.live and panel.data.on == graded.id and panel.data.graded_by == "model"
    ]
    if not panels:
        named = f" named {name!r}" if name else ""
        raise InputError(f"run {run!r} has no panel of judges{named}. See `ledger status`.")
    return [_reread(log, state, panel) for panel in panels]


def _reread(log: Log, state: Relations, panel: RunEvent) -> Reread:
    votes = {vote.position: vote for vote in state.entries(state.listed(misread(state, panel)))}
    cast = f"FROM events WHERE position IN ({state.listed(votes)})"
    shown = shown_to_judges(state, f"SELECT subject {cast}")
    rows = f"SELECT position, answer != '' FROM ({cast}) JOIN ({shown}) ON generation = subject"
    reread = {
        votes[position]: Failure(
            "verdict", f"the reader {CURRENT_READER} finds no vote in the reply", old.judge
        )
        if has_answer
        else Verdict(old.judge, "no_answer", rule=UNANSWERED_RULE, judge_model=old.judge_model)
        for (position, has_answer), old in state.scan(rows)
    }
    failed = sum(isinstance(data, Failure) for data in reread.values())

    def work(tx: Transaction) -> None:
        tx.append(run_started(planned=len(reread)), run=panel)
        for vote, data in reread.items():
            tx.append(data, run=panel, inputs=tuple(state.inputs(vote.position)), replaces=vote)
        if state.finished(panel):
            counts = {"verdict": len(reread) - failed, "failure": failed}
            tx.append(RunFinished(counts), run=panel)

    if reread:
        log.write(work)
    return Reread(panel.key, len(reread), failed)

"""Verdicts given under an older rule or reader, which the present one would give otherwise."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from ledger.errors import InputError
from ledger.log.entry import RunEvent
from ledger.log.relations import Relations, among
from ledger.schemas.runs import Run
from ledger.scoring.judge_replies import CURRENT_READER, READERS
from ledger.scoring.regraded_runs import replaced
from ledger.scoring.rules import LATEST, RULES
from ledger.scoring.rules.ruling import DEFAULT_TOLERANCE
from ledger.scoring.verdicts import as_json, kept_rulings, reread, shown_to_judges


class Outdated(NamedTuple):
    """A verdict run under `method`, and its live verdicts that `fixed` gives otherwise."""

    run: RunEvent
    method: str
    fixed: str
    changed: list[int]
    command: str

    def __str__(self) -> str:
        return (
            f"run {self.run.key!r} was graded by {self.method}, and {self.fixed} would change "
            f"{len(self.changed):,} of its verdicts"
        )


def grade_command(graded: str, plan: Run) -> str:
    """The command that brings a rule run on the run `graded` up to date."""
    family = (plan.rule or "").partition("@")[0]
    words = ["ledger", "grade", graded, "--rule", family]
    if (tolerance := (plan.parameters or {}).get("tolerance")) not in (None, DEFAULT_TOLERANCE):
        words += ["--tolerance", str(tolerance)]
    if plan.name != f"{graded}-{family}":
        words += ["--run", plan.name]
    return shlex.join(words)


def outdated(log: Relations, graders: Iterable[RunEvent]) -> list[Outdated]:
    """Those of `graders` whose verdicts a newer rule or reader would change.

    Runs that were retracted or regraded are left out.
    """
    found = (log.once(_outdated, run) for run in dict.fromkeys(graders))
    return [each for each in found if each and each.changed]


def refuse_outdated(log: Relations, graders: Iterable[RunEvent]) -> None:
    if found := outdated(log, graders):
        raise InputError("\n".join(f"{each}. Regrade it with: {each.command}" for each in found))


def _outdated(log: Relations, run: RunEvent) -> Outdated | None:
    plan, graded = run.data, log.on(run)
    if run in log.once(replaced) or not run.live or graded is None or plan.type != "grading":
        return None
    if not plan.rule:
        if not (votes := misread(log, run)):
            return None
        command = shlex.join(["ledger", "grade", graded.key, "--reread", "--run", run.key])
        return Outdated(run, min(votes.values()), CURRENT_READER, list(votes), command)
    family = plan.rule.partition("@")[0]
    if plan.rule not in RULES or plan.rule == LATEST[family]:
        return None
    standing = f"""
        SELECT subject AS generation, position AS tag, annotation FROM vote_events
        WHERE grader = {run.position} AND status = 'live'
    """
    changed = changed_by(log, plan, LATEST[family], standing)
    return Outdated(run, plan.rule, LATEST[family], changed, grade_command(graded.key, plan))


def changed_by(log: Relations, plan: Run, rule: str, attempts: str) -> list[int]:
    """The tags of the attempts on which `rule` and the plan's own differ.

    The query gives `generation`, `tag` and `annotation`, as for `rulings`.
    """
    asked = f"SELECT *, ? AS rule, ? AS parameters FROM ({attempts})"
    then, now = (kept_rulings(log, asked, r, as_json(plan.parameters)) for r in (plan.rule, rule))
    return log.column(
        f"SELECT tag FROM ({then}) a JOIN ({now}) b USING (generation, tag) "
        "WHERE a.verdict IS DISTINCT FROM b.verdict ORDER BY generation"
    )


def misread(log: Relations, panel: RunEvent) -> dict[int, str]:
    """A panel's live votes that the current reader does not bear out, each with its own reader."""
    if panel.data.imported or panel.position not in log.once(_read_by_older):
        return {}
    votes = f"{_UNDER_OLDER_READERS} AND run = {panel.position}"
    shown = shown_to_judges(log, f"SELECT subject {votes}")
    rows = f"SELECT position, answer FROM ({votes}) JOIN ({shown}) ON generation = subject"
    return {
        position: vote.reader
        for (position, answer), vote in log.scan(rows)
        if reread(CURRENT_READER, vote, answer) != vote.verdict
    }


_UNDER_OLDER_READERS = f"""
FROM events JOIN verdicts USING (position)
WHERE status = 'live' AND replied AND reader IN {among(set(READERS) - {CURRENT_READER})}
"""


def _read_by_older(log: Relations) -> set[int]:
    return set(log.column(f"SELECT DISTINCT run {_UNDER_OLDER_READERS}"))

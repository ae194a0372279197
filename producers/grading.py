"""Grading a recorded run by rule. It needs no model, and running it again fills only what lacks."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from ledger.errors import ConflictError, InputError
from ledger.log.entry import RunEvent
from ledger.log.log import Log
from ledger.log.relations import Relations
from ledger.log.relations.relations import ENTRY, entry_columns
from ledger.log.transaction import Transaction
from ledger.producers.slots import explain_failures, held
from ledger.producers.starts import run_started
from ledger.progress import Progress
from ledger.schemas.base import Data
from ledger.schemas.evidence import Failure, Verdict
from ledger.schemas.runs import Judge, Run, RunFinished
from ledger.schemas.shown import Shown
from ledger.scoring import regraded_runs, regrading
from ledger.scoring.rules import LATEST, RULES, math_v1
from ledger.scoring.rules.ruling import DEFAULT_TOLERANCE
from ledger.scoring.verdicts import RULINGS, as_json, rulings

_log = logging.getLogger(__name__)

_EXAMPLES = 3
_AT_ONCE = 256
_NO_KEY = "the question has no answer key that this rule can use"


class Disagreement(msgspec.Struct):
    """Attempts that the file's own scoring and the rule read differently.

    `source_answer` is given where the file names an answer and the rule finds none.
    """

    source: str
    rule: str
    source_answer: str | None
    count: int
    examples: list[str]


class Graded(Shown, msgspec.Struct):
    """`verdicts` counts the whole grading run, `added` what this call appended to it.

    `replaces` names the run, under an older version of the rule, that this call regraded.
    """

    run: str
    on: str
    rule: str
    added: int
    verdicts: dict[str, int]
    ungradable: int
    source_matches: int | None
    disagreements: list[Disagreement]
    replaces: str | None = None

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {vote}" for vote, count in self.verdicts.items())
        return f"{self.run} ({self.rule}): {counts}"


_LIVE = "FROM events WHERE run = {} AND kind = 'generation' AND status = 'live'"
# Attempts to grade, each with the annotation that gives its key, if one does. Grading an erased
# verdict again would bring back what was erased.
_DUE = """
SELECT a.position AS generation, a.position AS tag, c.annotation FROM ({attempts}) a
LEFT JOIN corrected_keys c ON c.question = a.subject AND {corrected}
LEFT JOIN ({votes}) last ON last.subject_key = a.key
WHERE a.position NOT IN ({erased}) AND (
    last.subject IS DISTINCT FROM a.position OR CASE last.status
        WHEN 'live' THEN {corrected} AND last.annotation IS DISTINCT FROM c.annotation
        ELSE last.status != 'erased' END
)
"""
# The first score of the run's own files, against the rule.
_SCORED = """
SELECT subject, subject_key, first, label, extracted FROM votes JOIN verdicts USING (position)
WHERE grader = {} AND label IS NOT NULL QUALIFY part = arg_min(part, first) OVER ()
"""


def grade_by_rule(
    log: Log,
    run: str,
    rule: str,
    *,
    name: str | None = None,
    tolerance: float | None = None,
    corrected: bool = False,
    earlier: Relations | None = None,
    progress: Progress | None = None,
) -> Graded:
    """Append a rule's verdicts on `run`, as the run `name` (by default RUN-rule).

    With `corrected`, attempts whose key an annotation corrects are graded under that key, and
    their earlier verdicts superseded. A run under an older version of the rule goes on under that
    version for as long as the two agree, and is then regraded as a new run.
    """
    state = log.relations(earlier)
    graded = state.run(run)
    asked, attempts = _plan(graded, rule, name, tolerance), live_attempts(state, graded)
    plan = _continued(state, asked)
    votes, begun = _last_verdicts(state, state.runs.get(plan.name)), plan.name in state.runs
    erased = _erased_before(state, plan)
    due = state.kept(
        _DUE.format(attempts=attempts, corrected=corrected, votes=votes, erased=erased)
    )
    keys = f"""
        {due} UNION ALL SELECT subject, subject, annotation FROM ({votes})
        WHERE status = 'live' AND subject NOT IN (SELECT generation {due})
    """
    regraded = None
    # A newer version regrades if it was asked for by number, or differs on any attempt.
    if plan.rule != asked.rule and (
        rule in RULES or regrading.changed_by(state, plan, LATEST[rule], keys)
    ):
        regraded = plan.name
        plan = replace(asked, name=_free_name(state, plan.name, asked.rule or ""))
        due, votes = keys, _last_verdicts(state, None)
    ruled = _apply(state, plan, due, progress)
    total, usable, texts = state.first(
        f"SELECT count(*), count(verdict), count(*) FILTER (has_text) FROM {ruled}"
    ) or (0, 0, 0)
    if not begun:
        _refuse_if_pointless(plan, run, texts, usable)

    def work(tx: Transaction) -> None:
        grading = tx.open_run(plan)
        tx.append(run_started(planned=total), run=grading)
        rows = _to_append(state, ruled, due, votes)
        while some := list(islice(rows, _AT_ONCE)):
            _append(tx, state, grading, some)
        tx.append(RunFinished(dict(+Counter(verdict=usable, failure=total - usable))), run=grading)

    if total:
        state.spare_workers()
        log.write(work)
    standing = f"""
        SELECT generation, verdict FROM {ruled} UNION ALL SELECT subject, verdict FROM ({votes})
        WHERE status = 'live' AND subject NOT IN (SELECT generation FROM {ruled})
    """
    summary = _summary(state, graded, plan, standing, total)
    summary.replaces = regraded
    uncorrected = "annotation" in state.kinds and state.value(
        f"""
        SELECT count(*) FROM ({keys}) k JOIN events g ON g.position = generation
        JOIN corrected_keys c ON c.question = g.subject WHERE k.annotation IS DISTINCT
        FROM c.annotation
        """
    )
    _warn(summary, plan, uncorrected)
    return summary


def _to_append(state: Relations, ruled: str, due: str, votes: str) -> Iterator[tuple[Any, ...]]:
    """Each ruling, with the entries of its attempt, its key's annotation and the slot's last event.

    It goes in steps, since several large joins in one query would outgrow the memory limit.
    """
    labels = state.kept(
        f"SELECT generation, {entry_columns('e')} FROM (FROM ({due}) WHERE annotation IS NOT NULL) "
        "JOIN events e ON e.position = annotation"
    )
    lasts = state.kept(f"FROM events SEMI JOIN ({votes}) USING (position)")
    attempts = state.kept(
        f"SELECT verdict, extracted, {entry_columns('e')} "
        f"FROM {ruled} JOIN events e ON e.position = generation"
    )
    return state.rows_in_order(
        f"""
        SELECT verdict, extracted, {", ".join(map(entry_columns, ("g", "label", "last")))}
        FROM ({attempts}) g LEFT JOIN ({labels}) label ON label.generation = g.position
        LEFT JOIN ({lasts}) last ON last.subject_key = g.key
        """,
        "position",  # the first column of that name
    )


def _append(
    tx: Transaction, state: Relations, grading: RunEvent, rows: list[tuple[Any, ...]]
) -> None:
    """Rows of `_to_append`."""
    judge, width = grading.data.rule or "", len(ENTRY)
    data: list[Data] = [
        Verdict(judge, vote, extracted=extracted, rule=judge)
        if vote
        else Failure("verdict", extracted or _NO_KEY, judge)
        for vote, extracted, *_ in rows
    ]
    subjects, labels, lasts = (
        [state.entry_of(row[at:]) if row[at] else None for row in rows]
        for at in range(2, 2 + 3 * width, width)
    )
    answers = list(filter(None, subjects))
    plain = all(row[0] for row in rows) and not any(labels)
    if not (plain and tx.append_new(data, grading, answers)):
        for each, answer, label, last in zip(data, answers, labels, lasts, strict=True):
            inputs = (answer, label) if label else (answer,)
            tx.append(each, run=grading, inputs=inputs, replaces=last)


def _apply(state: Relations, plan: Run, due: str, progress: Progress | None) -> str:
    """The name of a table of the rule's `RULINGS` on the attempts that are due."""
    total = state.value(f"SELECT count(*) FROM ({due})") if progress else 0

    def rows() -> Iterator[tuple[Any, ...]]:
        asked, done = f"SELECT *, ? AS rule, ? AS parameters FROM ({due})", 0
        for some in rulings(state, asked, plan.rule, as_json(plan.parameters)):
            yield from some
            if progress and (done := done + len(some)) < total:
                progress("Grading", done, total)

    state.load(name := state.new_name(), RULINGS, rows())
    return name


def _warn(summary: Graded, plan: Run, uncorrected: int) -> None:
    if summary.replaces:
        _log.warning(
            "run %r was graded by an older version of the rule. %r takes its place",
            *(summary.replaces, summary.run),
        )
    if summary.ungradable:
        _log.warning(
            "%s attempts have no usable key%s, and stay unresolved",
            *(f"{summary.ungradable:,}", " or ran out of time" * (plan.rule == math_v1.NAME)),
        )
    if uncorrected:
        _log.warning(
            "%s attempts have a corrected key, and their verdicts are under the old one. "
            "To regrade them: %s --corrected",
            *(f"{uncorrected:,}", regrading.grade_command(summary.on, plan)),
        )


def _plan(graded: RunEvent, rule: str, name: str | None, tolerance: float | None) -> Run:
    versioned = LATEST.get(rule, rule)
    if versioned not in RULES:
        raise InputError(f"there is no rule {rule!r}. The rules are {', '.join(LATEST)}.")
    family = versioned.partition("@")[0]
    parameters: dict[str, Any] | None = None
    if family == "numeric":
        parameters = {"tolerance": DEFAULT_TOLERANCE if tolerance is None else tolerance}
    elif tolerance is not None:
        raise InputError(f"only the numeric rule takes a tolerance, not {family}")
    elif versioned == math_v1.NAME:
        parameters = math_v1.versions()
    return Run(
        name=name or f"{graded.key}-{family}",
        type="grading",
        on=graded.id,
        judges=[Judge(versioned)],
        graded_by="rule",
        rule=versioned,
        parameters=parameters,
    )


def live_attempts(state: Relations, graded: RunEvent) -> str:
    attempts = _LIVE.format(graded.position)
    if not state.has(attempts):
        if why := explain_failures(held(state, graded, "generation").values()):
            raise InputError(f"run {graded.key!r} has no responses to grade: {why}")
        others = [
            name for name, run in state.runs.items() if "generation" in state.slot_counts(run)
        ]
        others = [name for name in others if name != graded.key]
        remedy = f"Runs that do: {', '.join(others)}." if others else "Record some first."
        raise InputError(f"run {graded.key!r} holds no live responses to grade. {remedy}")
    return attempts


def _continued(state: Relations, asked: Run) -> Run:
    """The plan of the run that has this name, or has taken its place. Else the one asked for."""
    existing = state.runs.get(asked.name)
    if existing is None:
        return asked
    if existing.data != asked:
        existing = state.runs[regraded_runs.current_name(state, asked.name)]
    plan: Run = existing.data
    alike = replace(plan, name=asked.name) == asked or regraded_runs.renews(asked, plan)
    if not alike or not existing.live:
        why = (
            "has another rule, tolerance, library version or subject"
            if existing.live
            else f"is {existing.status}"
        )
        raise ConflictError(f"the run {plan.name!r} {why}. Choose a new name with --run.")
    return plan


def _last_verdicts(state: Relations, run: RunEvent | None) -> str:
    """A query for the last of `vote_events` in each of a run's slots."""
    own = f"FROM vote_events WHERE grader = {run.position if run else -1}"
    return state.kept(f"{own} QUALIFY position = max(position) OVER (PARTITION BY first)")


def _erased_before(state: Relations, plan: Run) -> str:
    """A query for the attempts whose verdict was erased in a run that this one regraded."""
    replaced = state.once(regraded_runs.replaced)
    earlier = state.listed(old.position for old, new in replaced.items() if new.key == plan.name)
    return f"SELECT subject FROM votes WHERE status = 'erased' AND grader IN ({earlier})"


def _free_name(state: Relations, old: str, rule: str) -> str:
    name = regraded_runs.regraded_name(old, rule)
    if name in state.runs:
        raise ConflictError(
            f"run {old!r} needs regrading, and the name {name!r} is taken. "
            "Choose a new name with --run."
        )
    return name


def _refuse_if_pointless(plan: Run, run: str, texts: int, usable: int) -> None:
    if not texts:
        raise InputError(f"run {run!r} holds no response text, so no rule can grade it")
    if not usable:
        raise InputError(
            f"no question of {run!r} has an answer key that {plan.rule} can use. choice needs a "
            "letter in `answer`, exact a `reference_answer`, and numeric a number in it. "
            "For open answers, use --judge."
        )


def _summary(state: Relations, graded: RunEvent, plan: Run, standing: str, added: int) -> Graded:
    verdicts = Counter(
        dict(state.rows(f"SELECT verdict, count(*) FROM ({standing}) GROUP BY verdict"))
    )
    matches, found = None, iter(list[Disagreement]())
    if "verdict" in state.slot_counts(graded):
        scored = state.kept(_SCORED.format(graded.position))
        matches = state.value(f"SELECT count_if(label = 'match') {scored}")
        found = state.typed(
            Disagreement,
            f"""
            SELECT label, verdict, CASE verdict WHEN 'no_answer' THEN extracted END, count(*),
                   arg_min(subject_key, first, {_EXAMPLES})
            {scored} JOIN ({standing}) ON generation = subject WHERE label != verdict
            GROUP BY ALL ORDER BY count(*) DESC, min(first)
            """,
        )
    return Graded(
        run=plan.name,
        on=graded.key,
        rule=plan.rule or "",
        added=added,
        verdicts={vote: verdicts[vote] for vote in ("match", "no_match", "no_answer")},
        ungradable=verdicts[None],
        source_matches=matches,
        disagreements=list(found),
    )

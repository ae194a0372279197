"""The verdict that a rule or a reader gives on a recorded attempt, for graders and verifiers."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from ledger.log.entry import Entry
from ledger.log.relations import Relations, define
from ledger.log.relations.jobs import Jobs
from ledger.log.relations.relations import ENTRY, entry_columns
from ledger.log.relations.task import Task
from ledger.log.relations.texts import paired
from ledger.schemas.base import Json
from ledger.schemas.evidence import Generation, Verdict, Vote
from ledger.schemas.runs import Run
from ledger.scoring.judge_replies import FIRST_READER, JudgeReply, planted_verdicts, read_reply
from ledger.scoring.reasoning import answer_of, has_marker
from ledger.scoring.relations.questions import (
    KEY_FIELDS,
    Correction,
    Question,
    question_columns,
    question_of_key,
)
from ledger.scoring.rules import Ruling, apply_rule

_may_reason = lru_cache(maxsize=16)(has_marker)
_parameters = lru_cache(maxsize=16)(msgspec.json.decode)


def _derive_run_prompts(log: Relations) -> None:
    def row(run: Entry, instruments: list[Any]) -> tuple[int, bool, bool]:
        templates = [each and each.chat_template for each in instruments]
        plain = bool(templates) and all(each and not _may_reason(each) for each in templates)
        return run.position, plain, None in instruments

    rows = (row(run, log.instruments(run)) for run in log.every(Run))
    log.load("run_prompts", "run BIGINT, plain BOOLEAN, erased BOOLEAN", rows)


# For each run: whether its chat templates are recorded and hold no marker of reasoning, and whether
# one of its instruments was erased.
define("run_prompts", _derive_run_prompts)


def _with_known_start(generation: Generation, plain_template: bool) -> Generation:
    """A plain chat template cannot have opened a block of reasoning."""
    unknown = generation.starts_in_reasoning is None
    if plain_template and unknown and generation.finish_reason not in (None, "stop"):
        return replace(generation, starts_in_reasoning=False)
    return generation


class Answered(msgspec.Struct, gc=False):
    """A recorded attempt with its question."""

    entry: Entry
    question: Question
    generation: Generation
    plain_template: bool

    @property
    def answer(self) -> str:
        """The part of the response that counts."""
        return answer_of(_with_known_start(self.generation, self.plain_template)).text

    def ruling(self, rule: str, parameters: Json | None) -> Ruling | None:
        generation = _with_known_start(self.generation, self.plain_template)
        return rule_verdict(rule, parameters, self.question, generation)


def answered(log: Relations, positions: str, *parameters: object) -> Iterator[Answered]:
    """The generations that a query gives, in log order. None of them may have been erased."""
    sql = f"""
        SELECT {entry_columns("g")}, r.plain, {question_columns("q")}
        FROM events g JOIN run_prompts r USING (run) JOIN question_texts q ON q.position = g.subject
        WHERE g.position IN ({positions})
    """
    for row, generation in log.scan(sql, *parameters):
        plain, *question = row[len(ENTRY) :]
        yield Answered(log.entry_of(row), Question(*question), generation, plain)


def rule_verdict(
    rule: str,
    parameters: Json | None,
    question: Question,
    generation: Generation,
    correction: Correction | None = None,
) -> Ruling | None:
    """What a rule says of one attempt; None if its question has no usable key."""
    answer, reference = question.under(correction)
    accepted = question.accepted_answers if reference == question.item_reference else None
    return apply_rule(
        rule,
        generation,
        answer=answer,
        options=question.options,
        reference=reference,
        parameters=parameters or {},
        accepted=accepted or (),
    )


def rulings(log: Relations, asked: str, *parameters: object) -> Iterator[list[tuple[Any, ...]]]:
    """Apply rules to attempts, in the workers. Gives rows of `RULINGS`, a segment at a time.

    The query gives `generation`, a `tag` to know the row by, `rule`, its `parameters` as JSON, and
    the `annotation` that gives the key, or null.
    """
    return log.map(_rulings, _to_rule(log, asked, *parameters))


def _to_rule(log: Relations, asked: str, *parameters: object) -> str:
    """A question's key travels as one text, with the first of its attempts in each segment."""
    fields = ", ".join(f"q.{name}" for name in KEY_FIELDS)
    with log.staging(asked, *parameters) as rows:
        asked = log.kept(
            f"""
            SELECT g.position, g.subject, segment, a.* EXCLUDE (generation), plain,
                   c.correct_answer, c.on_item
            FROM ({rows}) a JOIN events g ON g.position = a.generation
            JOIN generations USING (position) JOIN run_prompts r ON r.run = g.run
            LEFT JOIN corrections c USING (annotation)
            """
        )
    firsts = log.staged(f"SELECT subject, min(position) AS first {asked} GROUP BY subject, segment")
    keys = log.staged(
        f"""
        SELECT first AS position, json_array({fields}) AS key
        FROM ({firsts}) JOIN question_texts q ON q.position = subject
        """
    )
    return f"FROM ({asked}) LEFT JOIN ({keys}) USING (position)"


# `verdict` is null where the rule has no key to go by.
RULINGS = "generation BIGINT, tag BIGINT, verdict VARCHAR, extracted VARCHAR, has_text BOOLEAN"


_READ_BY_RULES = [
    *("position", "tag", "rule", "parameters", "plain", "subject", "key"),
    *("annotation", "correct_answer", "on_item"),
]


def _rulings(rows: Any, generations: list[Generation]) -> list[tuple[Any, ...]]:
    found, questions = [], {}
    for row, given in paired(rows.select(_READ_BY_RULES), generations):
        position, tag, rule, parameters, plain, subject, key, *correction = row
        if key is not None:
            questions[subject] = question_of_key(key)
        generation = _with_known_start(given, plain)
        said = rule_verdict(
            rule,
            _parameters(parameters),
            questions[subject],
            generation,
            Correction.of(*correction),
        )
        verdict = (said.verdict, said.extracted) if said else (None, None)
        found.append((position, tag, *verdict, given.response_text is not None))
    return found


def begin_disputing(log: Relations, jobs: Jobs[list[tuple[Any, ...]]], asked: str) -> None:
    """Find rows of `RULINGS` that differ from the `verdict` and `extracted` that `asked` adds.

    Of each segment, only the first is given.
    """
    log.begin(jobs, _first_disputed, _to_rule(log, asked))


def _first_disputed(task: Task) -> list[tuple[Any, ...]]:
    stated = zip(*(task.rows[name].to_pylist() for name in ("verdict", "extracted")), strict=True)
    both = zip(_rulings(task.rows, task.data()), stated, strict=True)
    disputed = [row for row, said in both if row[2] is None or row[2:4] != said]
    return sorted(disputed, key=lambda row: row[:2])[:1]


def kept_rulings(log: Relations, asked: str, *parameters: object) -> str:
    """A query for all that `rulings` gives."""
    rows = (row for some in rulings(log, asked, *parameters) for row in some)
    log.load(name := log.new_name(), RULINGS, rows)
    return f"FROM {name}"


def as_json(parameters: Json | None) -> str:
    return msgspec.json.encode(parameters).decode()


def shown_to_judges(log: Relations, generations: str) -> str:
    """A query for `generation` and `answer`, for those of some attempts that can still be read.

    Most answers bear on a reply's reading only by being there, so their first letter will do.
    """
    sql = f"""
        SELECT position, plain FROM events JOIN run_prompts USING (run)
        WHERE kind = 'generation' AND has_data AND NOT erased AND position IN ({generations})
    """
    rows = (row for some in log.map(_shown, sql) for row in some)
    log.load(name := log.new_name(), "generation BIGINT, answer VARCHAR", rows)
    return f"FROM {name}"


def _shown(rows: Any, generations: list[Generation]) -> list[tuple[int, str]]:
    texts = (
        (position, answer_of(_with_known_start(generation, plain)).text.strip())
        for (position, plain), generation in paired(rows, generations)
    )
    return [(position, text if planted_verdicts(text) else text[:1]) for position, text in texts]


def reread(reader: str, vote: Verdict, answer: str) -> Vote | None:
    """What a reader makes of a kept reply about `answer`; None if it is no verdict."""
    if reader != FIRST_READER and not answer.strip():
        return "no_answer"
    reply = JudgeReply(vote.reply or "", vote.judge_finish_reason, vote.starts_in_reasoning)
    reading = read_reply(reader, reply, answer)
    return reading.verdict if reading else None

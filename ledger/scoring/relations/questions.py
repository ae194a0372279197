"""Questions as they are put to a model: an item that a run brings, or its open rewrite."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ledger.log.entry import Entry, Status
from ledger.log.relations import Relations, define, define_view
from ledger.schemas.evidence import Item, Retraction
from ledger.schemas.publication import Excerpt
from ledger.schemas.runs import Run


def _load_kept_labels(log: Relations) -> None:
    kept = {
        event_id: labels
        for retraction in log.every(Retraction)
        for event_id, labels in (retraction.data.labels or {}).items()
    }
    log.load(
        "kept_labels",
        "id VARCHAR, category VARCHAR, task VARCHAR, language VARCHAR, cluster VARCHAR",
        ((i, k.category, k.task, k.language, k.cluster) for i, k in kept.items()),
    )
    log.create(
        "kept_labels",
        """
        SELECT DISTINCT e.position, k.* EXCLUDE (id) FROM retracted
        JOIN events e USING (position) JOIN kept_labels k ON k.id = lower(hex(e.id))
        WHERE NOT e.has_data
        """,
    )


# What a retraction kept of an item or a selection whose data is gone.
define("kept_labels", _load_kept_labels)

# The amendments that gave a question another key, each with the question as it is `current`.
define(
    "new_keys",
    """
    SELECT a.position, later.current FROM amended a
    JOIN events earlier ON earlier.position = a.position
    JOIN events later ON later.position = a.amendment
    LEFT JOIN items old ON old.position = earlier.subject
    LEFT JOIN items new ON new.position = later.subject
    LEFT JOIN conversions was ON was.position = earlier.position
    LEFT JOIN conversions now ON now.position = later.position
    WHERE old.answer IS DISTINCT FROM new.answer
       OR old.reference_answer IS DISTINCT FROM new.reference_answer
       OR old.accepted_answers IS DISTINCT FROM new.accepted_answers
       OR was.reference_answer IS DISTINCT FROM now.reference_answer
    """,
)

_LINKED = """
WITH asked AS (FROM events WHERE slot IN ('selection', 'conversion') AND part IS NULL)
SELECT a.position, a.run, a.key, a.first, a.is_last, a.slot = 'conversion' AS converted,
       now.position AS event, now.id AS event_id, now.status, now.kind = 'failure' AS failed,
       coalesce(source.current, now.position) AS selection
FROM asked a JOIN asked now ON now.position = a.current
LEFT JOIN asked source ON source.position = now.subject
"""
_SELECTED = """
SELECT s.position AS selection, s.subject AS item, item_event.id AS item_id,
       i.position IS NULL AS erased,
       coalesce(i.question_id, unescaped(item_event.key)) AS question_id,
       CASE WHEN NOT erased THEN i.question_number
            WHEN regexp_full_match(item_event.key, '0|[1-9][0-9]{0,14}')
            THEN item_event.key::BIGINT END AS question_number,
       coalesce(i.category, kept.category) AS category,
       coalesce(i.task, kept.task) AS task,
       coalesce(i.language, kept.language) AS language,
       coalesce(selected.cluster, kept_cluster.cluster) AS cluster
FROM (SELECT position, subject FROM events WHERE slot = 'selection') s
JOIN (SELECT position, id, key FROM events WHERE kind = 'item') item_event
    ON item_event.position = s.subject
LEFT JOIN items i ON i.position = s.subject
LEFT JOIN selections selected ON selected.position = s.position
LEFT JOIN kept_labels kept ON kept.position = s.subject
LEFT JOIN kept_labels kept_cluster ON kept_cluster.position = s.position
"""


def _derive_questions(log: Relations) -> None:
    with log.staging(_LINKED) as linked, log.staging(_SELECTED) as selected:
        log.create(
            "questions",
            f"""
            SELECT l.*, s.* EXCLUDE (selection),
                   l.status = 'live' AND NOT failed AND coalesce(c.convertible, true) AS askable,
                   l.event IN (SELECT current FROM new_keys)
                       OR l.selection IN (SELECT current FROM new_keys) AS rekeyed
            FROM ({linked}) l JOIN ({selected}) s USING (selection)
            LEFT JOIN conversions c ON c.position = l.event
            """,
        )


# One row for each selection, and for each outcome or failure of a conversion, live or not. So the
# subject of any generation is a `position` here. The other columns are read after every amendment
# since: `event` is the last of those, and `selection` and `item` are what it then stands on.
# A question is `askable` if a new attempt at it would count. Those of a `cluster` err together.
# Once `erased`, it keeps its id and labels.
define("questions", _derive_questions)

# `questions` with their words, which are not copied. The columns are the fields of `Question`.
define_view(
    "question_texts",
    """
    SELECT q.position, q.run, q.key, q.event, q.event_id, q.status, q.failed, q.selection,
           q.item AS item_position, q.item_id, q.converted, q.erased, q.rekeyed, q.askable,
           q.question_id, q.question_number, q.category, q.task, q.language, q.cluster,
           CASE WHEN q.converted THEN c.open_question ELSE i.question END AS text,
           coalesce(c.reference_answer, i.reference_answer, i.answer_text) AS reference,
           i.question AS stem, i.options AS item_options, i.answer AS item_answer,
           i.reference_answer AS item_reference, i.accepted_answers, s.extra
    FROM questions q
    LEFT JOIN items i ON i.position = q.item
    LEFT JOIN conversions c ON c.position = q.event
    LEFT JOIN selections s ON s.position = q.selection
    """,
)

# For each question, the events that have stood for it: its conversions, selections and items.
define_view(
    "versions",
    """
    WITH selected AS (
        SELECT q.position AS question, form.position, form.subject FROM questions q
        JOIN events form ON form.current = q.selection WHERE form.kind = 'selection'
    )
    SELECT q.position AS question, form.position AS version
    FROM questions q JOIN questions form USING (event) WHERE q.converted
    UNION ALL SELECT question, position FROM selected
    UNION ALL SELECT question, subject FROM selected
    """,
)

# Over `questions`: the item or its rewrite, which is the same event in every run that is asked it.
ASKED = "CASE WHEN converted THEN event ELSE item END"


class Correction(NamedTuple):
    """The key in an `annotation` of an item, or of its rewrite. It is None once erased."""

    annotation: int
    answer: str | None
    on_item: bool

    @classmethod
    def of(cls, annotation: int | None, answer: str | None, on_item: bool) -> "Correction | None":
        """From the columns of an outer join."""
        return None if annotation is None else cls(annotation, answer, on_item)


Key = tuple[str | None, str | None]  # the correct letter, and the reference in words


class Question(msgspec.Struct, gc=False, eq=False):
    """A row of `question_texts`.

    `text` is what is put to the model, options aside, and `reference` the right answer in words.
    `stem` and the fields named after the item are the item's own, even if it was rewritten.
    """

    position: int
    run: int
    key: str
    event: int
    event_id: bytes
    status: Status
    failed: bool
    selection: int
    item_position: int
    item_id: bytes
    converted: bool
    erased: bool
    rekeyed: bool
    askable: bool
    question_id: str
    question_number: int | None
    category: str | None
    task: str | None
    language: str | None
    cluster: str | None
    text: str | None
    reference: str | None
    stem: str | None
    item_options: list[str] | None
    item_answer: str | None
    item_reference: str | None
    accepted_answers: list[str] | None
    extra: str | None

    @property
    def item(self) -> Item:
        """With only its id and labels, if it was erased."""
        return Item(
            self.question_id if self.question_number is None else self.question_number,
            self.stem,
            self.item_options,
            self.item_answer,
            self.item_reference,
            self.category,
            self.task,
            self.language,
            self.accepted_answers,
        )

    @property
    def columns(self) -> dict[str, Any]:
        """The other columns that its file had."""
        found: dict[str, Any] = msgspec.json.decode(self.extra or "{}")
        return found

    @property
    def fields(self) -> dict[str, Any]:
        """The question as a user's own code gets it. What it lacks is None."""
        own = msgspec.structs.asdict(self.item)
        asked = {"question": self.text, "options": self.options, "answer": self.answer}
        return self.columns | own | asked | {"reference_answer": self.reference}

    @property
    def options(self) -> list[str] | None:
        return None if self.converted else self.item_options

    @property
    def answer(self) -> str | None:
        """The letter of the correct option."""
        return None if self.converted else self.item_answer

    @property
    def asked(self) -> int:
        """As `ASKED`."""
        return self.event if self.converted else self.item_position

    def accepted_letters(self, said: str | None) -> set[str]:
        """The options that a label of several correct answers lists, as `A, C` or `0 and 2`.

        Numbers count from 0, as in MMLU-Redux. It is empty unless it lists two or more.
        """
        parts = re.split(r"(?i)(?:[\s,;/&+()\[\]'\"]|\band\b|\bor\b)+", said or "")
        marks = [chr(65 + int(p)) if p in tuple("0123456789") else p.upper() for p in parts if p]
        named = all(self.options and self.item.option(mark) is not None for mark in marks)
        ambiguous = any(part in (self.options or ()) for part in parts if part.isdigit())
        return set(marks) if named and not ambiguous and len(set(marks)) > 1 else set()

    def entry(self, log: Relations) -> Entry:
        """Its selection or conversion, for a new event to stand on."""
        kind = "failure" if self.failed else "conversion" if self.converted else "selection"
        home = log.run_at(self.run)
        return Entry(self.event, self.event_id.hex(), kind, self.key, home, self.status)

    def under(self, correction: Correction | None) -> Key:
        """`answer` and `reference` under a correction; as recorded if there is none."""
        if correction is None or correction.answer is None:
            return self.answer, self.reference
        if correction.on_item and (text := self.item.option(correction.answer)) is not None:
            return None if self.converted else correction.answer, text
        if correction.on_item and self.answer and not self.item_options:
            return correction.answer, self.reference
        return None, correction.answer


def question_columns(texts: str) -> str:
    """The fields of a `Question`, of `question_texts` under this name."""
    return ", ".join(f"{texts}.{name} AS q_{name}" for name in Question.__struct_fields__)


# All that a rule reads of a question.
KEY_FIELDS = (
    "converted",
    "reference",
    "item_options",
    "item_answer",
    "item_reference",
    "accepted_answers",
)
_BLANK = Question(*[None] * len(Question.__struct_fields__))  # type: ignore[arg-type]


def question_of_key(values: str) -> Question:
    """From a JSON array of its `KEY_FIELDS`. The other fields are None."""
    fields = zip(KEY_FIELDS, msgspec.json.decode(values), strict=True)
    return msgspec.structs.replace(_BLANK, **dict(fields))


def questions_at(log: Relations, positions: str, *parameters: object) -> Iterator[Question]:
    """The questions whose positions a query gives, in log order."""
    sql = f"FROM question_texts WHERE position IN ({positions}) ORDER BY position"
    return log.typed(Question, sql, *parameters)


def _derive_offered(log: Relations) -> None:
    log.load(
        "moved_first",
        "run BIGINT, key VARCHAR, excerpt BIGINT, place BIGINT",
        (
            (excerpt.subject, key, excerpt.position, place)
            for excerpt in log.every(Excerpt)
            for place, key in enumerate(dict.fromkeys(excerpt.data.first or ()))
        ),
    )
    log.load(
        "offering",
        "run BIGINT, source BIGINT, converts BOOLEAN",
        (
            (run.position, ((converts and log.on(run)) or run).position, converts)
            for run in log.every(Run)
            for converts in [run.data.type == "conversion"]
        ),
    )
    log.create("offered", _OFFERED)


# By run, in the order of `place`, the questions that it offers to those that read it, live or not.
# A conversion that was kept once stays on offer, or replacing it would shrink a denominator. Its
# place is that of its selection, which does not depend on timing.
_OFFERED = """
WITH moved AS (
    SELECT run, key, max(excerpt) AS excerpt, arg_max(place, excerpt) AS place
    FROM moved_first GROUP BY ALL
),
ever_kept AS (
    SELECT first FROM events LEFT JOIN conversions USING (position)
    WHERE kind = 'conversion' AND part IS NULL AND coalesce(convertible, true)
)
SELECT o.run, q.key, q.position AS question,
       row_number() OVER (
           PARTITION BY o.run ORDER BY moved.excerpt DESC NULLS LAST, moved.place, s.first
       ) - 1 AS place
FROM offering o
JOIN questions q ON q.run = o.run AND q.converted = o.converts AND q.is_last
JOIN questions s ON s.run = o.source AND s.key = q.key AND NOT s.converted AND s.is_last
LEFT JOIN moved ON moved.run = s.run AND moved.key = s.key
WHERE NOT q.converted OR q.first IN (FROM ever_kept)
"""
define("offered", _derive_offered)


def offered_by(log: Relations, run: Entry, limit: int | None = None) -> Iterator[Question]:
    """The questions that a run offers, or the first few, in their order."""
    sql = """
        SELECT q.* FROM offered o JOIN question_texts q ON q.position = o.question
        WHERE o.run = ? AND coalesce(place < ?, true) ORDER BY place
    """
    return log.typed(Question, sql, run.position, limit)


def count_offered(log: Relations, run: Entry) -> int:
    return log.once(_offers).get(run.position, 0)


def _offers(log: Relations) -> dict[int, int]:
    return dict(log.rows("SELECT run, count(*) FROM offered GROUP BY run"))


def forms_of(positions: str) -> str:
    """A query for some events, and for the selections and conversions that those amend."""
    return f"""
        SELECT DISTINCT form.position FROM events e
        JOIN events form ON form.current = e.current AND form.position <= e.position
        WHERE e.position IN ({positions})
    """

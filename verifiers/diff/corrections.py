"""The corrections that the later release holds and the earlier lacks, and what each moved."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ledger.log.entry import RunEvent
from ledger.log.relations import Relations
from ledger.log.run_names import known_as
from ledger.releases.documents.card.models import SCORES
from ledger.releases.metrics.tracing import Basis, name_of, rows_of
from ledger.schemas.base import unescape
from ledger.schemas.evidence import Annotation, Conversion, Generation, Item, Retraction, Verdict
from ledger.schemas.figures import Figure
from ledger.schemas.wording import tidy
from ledger.scoring.question_sets import holder
from ledger.scoring.relations.annotations import corrections_of
from ledger.scoring.relations.questions import Question, questions_at
from ledger.verifiers.diff.figures import renamed
from ledger.verifiers.diff.result import Correction, Move
from ledger.verifiers.diff.sides import Release

_LONGEST = 60
_NAMES = {"generation": "answer", "selection": "question", "item": "question"}
_ASKED = "lower(hex(CASE WHEN converted THEN event_id ELSE item_id END))"
# The questions that an event is about: its own by key, or those of the item that it is or labels.
_ABOUT = """
SELECT e.position, any_value(q.key), any_value(q.category), list(DISTINCT q.run) FROM (
    SELECT e.position, q.position AS question FROM events e JOIN holders h USING (run)
    JOIN questions q ON q.run = h.holder AND q.key = split_part(e.key, ':', 1)
    WHERE e.position IN ({0}) AND e.kind != 'annotation'
    UNION ALL SELECT position, question FROM events JOIN versions
        ON version = CASE kind WHEN 'annotation' THEN subject ELSE position END
    WHERE position IN ({0}) AND kind IN ('item', 'annotation')
) e JOIN questions q ON q.position = e.question GROUP BY ALL
"""


class _Found(NamedTuple):
    """A correction of question `key` in the runs that hold it, in `run` alone if that is given."""

    correction: Correction
    key: str | None = None
    holders: tuple[int, ...] = ()
    run: RunEvent | None = None


class _Label(NamedTuple):
    annotation: int
    error_type: str
    key: str


def corrections(before: Release, after: Release, pairs: Mapping[str, str]) -> list[Correction]:
    publisher = f"the publisher ({after.verified.signer.name})"
    found = list(_labels(before.log, after.log, publisher))
    if after.log.corrected:
        rekeyed = {each.key for each in found if each.correction.kind == "key"}
        found += _withdrawals(before, after, publisher, rekeyed)
    if found:
        _add_moves(before, after, pairs, found)
    return [each.correction for each in found]


def _key(question: Question, log: Relations) -> str:
    letter, words = question.under(corrections_of(log).get(question.position))
    return _short(letter or words or "none")


def _labelled(log: Relations) -> dict[str, _Label]:
    """By the id of each item or rewrite, the annotation that speaks for it."""
    if "annotation" not in log.kinds:
        return {}
    rows = log.rows(
        f"SELECT {_ASKED}, annotation, error_type, q.* FROM annotated "
        "JOIN question_texts q ON q.position = question WHERE error_type != 'ok'"
    )
    return {asked: _Label(at, kind, _key(Question(*q), log)) for asked, at, kind, *q in rows}


def _labels(before: Relations, after: Relations, publisher: str) -> Iterator[_Found]:
    was, now = _labelled(before), _labelled(after)
    moved = [i for i in was | now if was.get(i, (0,))[1:] != now.get(i, (0,))[1:]]
    if not moved:
        return
    after.load(ids := after.new_name(), "id VARCHAR", zip(moved, strict=True))
    alike = defaultdict(list)
    for q in questions_at(after, f"SELECT position FROM questions WHERE {_ASKED} IN (FROM {ids})"):
        alike[(q.event_id if q.converted else q.item_id).hex()].append(q)
    speaking = dict(after.rows("SELECT question, annotation FROM annotated"))
    said = dict(after.data(filter(None, (speaking.get(q[0].position) for q in alike.values()))))
    for asked, (first, *others) in alike.items():
        if first.erased:
            continue
        recorded = _Label(0, "ok", _short(first.answer or first.reference or "none"))
        old, new = was.get(asked, recorded), now.get(asked, recorded)
        label: Annotation | None = said.get(speaking.get(first.position, -1))
        is_key = old.key != new.key
        correction = Correction(
            kind="key" if is_key else "label",
            what="question",
            question=unescape(first.key),
            category=first.category,
            before=old.key if is_key else old.error_type,
            after=new.key if is_key else new.error_type,
            reason=label.potential_reason if label else "its label no longer stands",
            author=(label and label.annotator) or publisher,
        )
        yield _Found(correction, first.key, tuple(q.run for q in (first, *others)))


def _withdrawals(
    before: Release, after: Release, publisher: str, rekeyed: set[str | None]
) -> Iterator[_Found]:
    """Retractions, erasures and replacements of what the earlier release holds."""
    log = after.log
    known = {each.id for each in before.log.every(Retraction)}
    reasons = {each.position: each.data for each in log.every(Retraction) if each.id not in known}
    replaced = log.kept(
        "SELECT first, position, id FROM events WHERE NOT is_last "
        "AND slot IN ('selection', 'conversion', 'generation', 'verdict')"
    )
    retracted = log.kept(
        "SELECT input, event, id FROM inputs JOIN events ON position = input "
        f"WHERE event IN ({log.listed(reasons)})"
    )
    wanted = before.log.copied(log, f"SELECT id {replaced} UNION SELECT id {retracted}")
    held = log.copied(
        before.log, f"SELECT id, is_last FROM events WHERE kind != 'failure' AND id IN ({wanted})"
    )
    changes = list(
        log.rows(
            f"""
            SELECT input, event {retracted} WHERE id IN (SELECT id {held})
            UNION ALL
            SELECT old.position, new.position FROM ({replaced}) old
            JOIN events new ON new.first = old.first AND new.is_last
            WHERE old.id IN (SELECT id {held} WHERE is_last)
              AND new.position < {after.verified.published.size} ORDER BY 2, 1
            """
        )
    )
    touched = log.listed({position for change in changes for position in change})
    entries = {entry.position: entry for entry in log.entries(touched)}
    items = "SELECT position, subject FROM events WHERE kind = 'selection' AND position IN"
    item_of = dict(log.rows(f"{items} ({touched})"))
    data = {at: _value(each) for at, each in log.data([*entries, *item_of.values()])}
    homes = ((run.position, holder(log, run).position) for run in log.runs.values())
    log.load("holders", "run BIGINT, holder BIGINT", homes)
    about = {position: rest for position, *rest in log.rows(_ABOUT.format(touched))}
    answers = {(each.run, each.key) for each in entries.values() if each.kind == "generation"}
    for old, new in changes:
        entry, retraction = entries[old], reasons.get(new)
        key, category, holders = about.get(old, (None, None, ()))
        run = entry.run and (log.on(entry.run) if entry.run.data.type == "grading" else entry.run)
        follows = (run, entry.key.rpartition(":")[0]) in answers or (
            key in rekeyed and not retraction
        )
        if entry.kind == "verdict" and follows:
            continue  # it went with an answer or a key that is listed
        was, now = (data.get(item_of.get(at, at)) for at in (old, new))
        is_key = not retraction and entry.kind == "selection" and was != now
        part = entry.key.partition(":")[2] if key else entry.key * (entry.kind == "run")
        correction = Correction(
            kind=("erased" if retraction.erase else "retracted")
            if retraction
            else ("key" if is_key else "replaced"),
            what=f"{_NAMES.get(entry.kind, entry.kind)} {unescape(part)}".strip(),
            question=key and unescape(key),
            category=category,
            run=known_as(log.runs, entry.run) if entry.run else None,
            before=None if was == now or (retraction and retraction.erase) else was,
            after=None if was == now or retraction else now,
            reason=retraction.reason if retraction else None,
            author=publisher,
        )
        answered = run if entry.kind in ("generation", "verdict") else None
        yield _Found(correction, key, tuple(holders), answered)


def _value(data: Any) -> str | None:
    """What an event says, in a few words. Of a question, that is its key."""
    match data:
        case Generation():
            return _short(data.response_text or "")
        case Verdict():
            return data.verdict or (None if data.score is None else f"{data.score:g}")
        case Item():
            return _short(data.answer or data.reference_answer or "none")
        case Conversion():
            return _short(data.open_question or "dropped")
        case Annotation():
            return " ".join(filter(None, [data.error_type, data.correct_answer]))
    return None


def _short(text: str) -> str:
    """An answer tends to stand at the end."""
    text = tidy(text)
    return text if len(text) <= _LONGEST else f"…{text[1 - _LONGEST :]}"


def _add_moves(
    before: Release, after: Release, pairs: Mapping[str, str], found: list[_Found]
) -> None:
    """A move is what the figure would lose if this question scored as it did before."""
    earlier = {name_of(renamed(figure, pairs)): figure for figure in before.verified.figures}
    by_key = defaultdict(list)
    for each in (each for each in found if each.key):
        by_key[each.key].append(each)
    for figure in after.verified.figures:
        if figure.metric not in SCORES or figure.by not in ({}, {"policy": "corrected"}):
            continue
        metric, name, grader, _, baseline = named = name_of(figure)
        # Before any key was corrected, that policy scored as the run did.
        old = earlier.get(named) or earlier.get((metric, name, grader, (), baseline))
        if old is None or figure.value is None:
            continue
        was, now = _values(before, old, by_key), _values(after, figure, by_key)
        run = after.log.run(name)
        homes = {each.position for each in after.log.lineage(run)}
        for key in (key for key in was | now if was.get(key) != now.get(key)):
            size = figure.n + (key in was) - (key in now)
            total = figure.value * figure.n + was.get(key, 0) - now.get(key, 0)
            for each in by_key[key] if size else ():
                if each.run in (None, run) and not homes.isdisjoint(each.holders):
                    move = Move(metric, name, grader, figure.by, figure.value - total / size)
                    each.correction.moved.append(move)


def _values(release: Release, figure: Figure, keys: Mapping[Any, object]) -> dict[str, float]:
    log = release.log
    log.load(wanted := log.new_name(), "key VARCHAR", zip(keys, strict=True))
    rows = rows_of(release.verified.evidence, Basis.of(figure))
    values = f"SELECT key, correct / planned FROM ({rows}) WHERE correct IS NOT NULL"
    return dict(log.rows(f"{values} AND key IN (FROM {wanted})"))

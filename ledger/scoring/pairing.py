"""Which questions of two runs are the same one: an item, its rewrite or its translation.

An id alone shows nothing, since every benchmark has a question 1.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ledger.log.relations import Relations
from ledger.schemas.evidence import Item
from ledger.schemas.wording import tidy
from ledger.scoring.relations.questions import Question

Pair = tuple[int, int]

# Translations are known by their ids. If more than this share of them has another key, or another
# number of options, the ids agree by chance.
_MOST_MISFITS = 0.1
_NUMBER = re.compile(r"-?[0-9]+")
_WORD = re.compile(r"[^\W_]+")


def source_id(question: Question) -> str | None:
    """The id of the question that this one was translated from, where its file gives it."""
    source = question.columns.get("question_id_src")
    return None if source is None else str(source)


def pair(log: Relations, name: str, own: str, other: str) -> None:
    """Make the table `name(question, partner)` of the same questions in two sets.

    Each query gives `question` and `place`. Only what one item under one key does not pair is
    read into memory.
    """
    log.create(
        name,
        f"""
        SELECT a.position AS question, b.position AS partner
        FROM ({own}) mine JOIN questions a ON a.position = mine.question
        JOIN questions b ON b.key = a.key AND b.item = a.item
        JOIN ({other}) theirs ON theirs.question = b.position
        """,
    )
    free = [
        f"FROM ({side}) s ANTI JOIN {name} p ON p.{column} = s.question"
        for side, column in ((own, "question"), (other, "partner"))
    ]
    if all(log.first(f"{side} LIMIT 1") for side in free):
        texts = "SELECT q.* {} JOIN question_texts q ON q.position = s.question ORDER BY place"
        mine, theirs = (list(log.typed(Question, texts.format(side))) for side in free)
        places = pair_questions(mine, theirs, any_paired=bool(log.first(f"FROM {name} LIMIT 1")))
        rows = ((mine[at].position, theirs[to].position) for at, to in places)
        log.load(f"{name}_by_text", "question BIGINT, partner BIGINT", rows)
        log.execute(f"INSERT INTO {name} FROM {name}_by_text")


def pair_questions(
    own: Sequence[Question], other: Sequence[Question], *, any_paired: bool = False
) -> list[Pair]:
    """The places of the same questions in both, in the order of `own`. None is used twice.

    `any_paired` says that other questions of the two sets are paired already.
    """
    partners: dict[int, int] = {}

    def free(name: Callable[[Question], Hashable]) -> Iterable[tuple[list[int], list[int]]]:
        taken = set(partners.values())
        groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (questions, used) in enumerate(((own, partners), (other, taken))):
            for at, question in enumerate(questions):
                if at not in used:
                    groups[name(question)][side].append(at)
        return groups.values()

    def singles(name: Callable[[Question], Hashable]) -> list[Pair]:
        return [(a[0], b[0]) for a, b in free(name) if len(a) == len(b) == 1]

    for name in (_key, _content):
        for mine, theirs in free(name):
            for at in mine:
                partner = next((to for to in theirs if _same(own[at], other[to])), None)
                if partner is not None:
                    partners[at] = partner
                    theirs.remove(partner)
    partners.update((a, b) for a, b in singles(_wording) if _same(own[a], other[b]))
    for origin in (_origin_in_task, _origin):
        lone = [(a, b) for a, b in singles(origin) if _may_translate(own[a], other[b])]
        fitting = [(a, b) for a, b in lone if _keyed_alike(own[a], other[b])]
        if len(lone) - len(fitting) <= _MOST_MISFITS * len(lone):
            partners.update(fitting)
    # Or erasing a question would take it out of a difference, where it must stay as unresolved.
    for name in (_key, _kept_origin) if partners or any_paired else ():
        partners.update((a, b) for a, b in singles(name) if own[a].erased or other[b].erased)
    return sorted(partners.items())


def _key(question: Question) -> Hashable:
    return question.key


def _wording(question: Question) -> Hashable:
    """A question without text is like no item but its own."""
    item = question.item
    return tidy(item.question) or _options(item) or question.item_id


def _content(question: Question) -> Hashable:
    return _wording(question), _options(question.item)


def _same(one: Question, other: Question) -> bool:
    """Files differ in their columns, so the same question can be two items."""
    if one.item_id == other.item_id:
        return True
    if _wording(one) != _wording(other):
        return False
    a, b = one.item, other.item
    if a.options and b.options:
        keys = [tidy(item.option(item.answer)) for item in (a, b)]
        return _options(a) == _options(b) and (keys[0] == keys[1] or not all(keys))
    return not (_answers(a) and _answers(b) and _answers(a).isdisjoint(_answers(b)))


def _options(item: Item) -> tuple[str, ...]:
    """In any order, as a harness may shuffle them."""
    return tuple(sorted(map(tidy, item.options or ())))


def _answers(item: Item) -> set[str]:
    given = (item.answer, item.option(item.answer), item.reference_answer)
    return {tidy(text) for text in (*given, *(item.accepted_answers or ())) if text}


def _origin(question: Question) -> Hashable:
    return source_id(question) or str(question.item.question_id)


def _origin_in_task(question: Question) -> Hashable:
    return _task(question.item), _origin(question)


def _kept_origin(question: Question) -> Hashable:
    """As `_origin_in_task`, from what erasure leaves of a question."""
    return _task(question.item), question.cluster or question.item.question_id


def _task(item: Item) -> tuple[str, ...]:
    """A task's name without its language: `mgsm_de` and `mgsm_en` are one."""
    language = _WORD.findall((item.language or "").casefold())
    return tuple(w for w in _WORD.findall((item.task or "").casefold()) if w not in language)


def _may_translate(one: Question, other: Question) -> bool:
    """Whether equal ids mean a translation: a file says so, or only the languages differ."""
    a, b = one.item, other.item
    if a.language and a.language == b.language:
        return False
    declared = source_id(one) is not None or source_id(other) is not None
    return declared or bool(a.language and b.language and _task(a) == _task(b))


def _keyed_alike(one: Question, other: Question) -> bool:
    """A translation keeps the number of options, the key's letter, and a whole number as key.

    If both name their source, that is evidence enough, and the options may be in another order.
    """
    a, b = one.item, other.item
    if len(a.options or ()) != len(b.options or ()):
        return False
    if source_id(one) is not None and source_id(other) is not None:
        return True
    numbers = [n if _NUMBER.fullmatch(n := tidy(i.reference_answer)) else None for i in (a, b)]
    return all(x == y for x, y in ((a.answer, b.answer), numbers) if x and y)

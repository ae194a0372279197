"""Which recorded item a row without an id is about, told by its question and options. No I/O."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from ledger.producers.ingest.rows.mmlu_subjects import subject_in
from ledger.schemas.evidence import Item
from ledger.schemas.wording import tidy

Content = tuple[str, ...]

_NOT_ASCII = re.compile(r"[^!-~]+")
_NO_CHARACTER = re.compile("[\x00-\xa0\ufffd]+")

_subject = lru_cache(maxsize=1024)(subject_in)


class Match(Struct, frozen=True):
    """`position` is the item's in the index. `damaged`: one of the two texts lost characters."""

    position: int
    damaged: bool


def _exact(item: Item) -> Content:
    return (item.question or "", *(item.options or ()))


def _tidy(item: Item) -> Content:
    return tuple(tidy(_decoded(text)) for text in _exact(item))


def _ascii_only(item: Item) -> Content:
    return tuple(_NOT_ASCII.sub("", text) for text in _exact(item))


def _decoded(text: str) -> str:
    """The text that was meant, if its UTF-8 was once read as Latin-1 or Windows-1252."""
    if text.isascii():
        return text
    for encoding in ("latin-1", "cp1252"):
        with suppress(UnicodeError):
            text = text.encode(encoding).decode()
            break
    return unicodedata.normalize("NFC", text)


def _lost_characters(first: Item, second: Item) -> bool:
    """Whether one text is the other less a few characters. `≤` against `≥` is not."""
    texts = ["".join(_tidy(item)) for item in (first, second)]
    fewer, more = sorted((_NO_CHARACTER.sub("", text) for text in texts), key=len)
    remaining = iter(more)
    return all(c in remaining for c in fewer) and (len(more) - len(fewer)) * 10 <= len(texts[0])


def _compatible(row: Item, item: Item) -> bool:
    """MMLU has some questions in two subjects, and revisions of a question differ in the key."""
    subjects = _subject(row.category), _subject(item.category, item.task)
    pairs = (subjects, (row.answer, item.answer))
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


class ItemIndex:
    """Items in the order in which they were recorded."""

    _VIEWS: tuple[Callable[[Item], Content], ...] = (_exact, _tidy, _ascii_only)

    def __init__(self) -> None:
        self._items: list[Item] = []
        self._positions: dict[object, dict[Content, list[int]]] = {
            view: defaultdict(list) for view in self._VIEWS
        }

    def add(self, item: Item) -> None:
        for view in self._VIEWS:
            self._positions[view][view(item)].append(len(self._items))
        self._items.append(item)

    def match(self, rows: Sequence[Item], barred: Collection[int] = ()) -> list[Match | None]:
        """Each row's item. An item serves one row, so repeated questions pair up in order.

        Equal text goes first; then text that differs in white space or was decoded wrongly; and
        last, text that lost characters, if just one row and one item are left that fit.
        """
        matches: list[Match | None] = [None] * len(rows)
        taken = set(barred)
        for view in self._VIEWS:
            waiting = {at: view(row) for at, row in enumerate(rows) if matches[at] is None}
            rivals, damaged = Counter(waiting.values()), view is _ascii_only
            for at, content in waiting.items():
                free = [p for p in self._fitting(rows[at], view, content) if p not in taken]
                if not free or (damaged and len(free) + rivals[content] > 2):
                    continue
                if not damaged or _lost_characters(rows[at], self._items[free[0]]):
                    matches[at] = Match(free[0], damaged)
                    taken.add(free[0])
        return matches

    def copies(self, row: Item) -> list[int]:
        """The positions of all items that a row could be about."""
        return self._fitting(row, _tidy, _tidy(row))

    def _fitting(self, row: Item, view: object, content: Content) -> list[int]:
        positions = self._positions[view].get(content, ())
        return [position for position in positions if _compatible(row, self._items[position])]

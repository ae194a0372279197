"""Whether recorded questions are of the benchmark that a file's rows come from. No I/O.

Benchmarks borrow from each other, as MMLU-Pro does from MMLU. A row that joined the borrower's
item would take on its category, and its figures would depend on what else the ledger holds.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

from ledger.producers.ingest.rows.mmlu_subjects import subject_in
from ledger.schemas.evidence import Item
from ledger.schemas.wording import tidy

_subject = lru_cache(maxsize=1024)(subject_in)


class RecordedSet:
    """The questions that one run holds of one task."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items

    def is_source_of(self, rows: Sequence[Item], shared: int) -> bool:
        """`shared` counts the rows whose question and options it holds."""
        if 2 * shared < self._same_stems(rows):
            return False  # it asks most of them with other options
        categories = {row.category for row in rows}
        if any(map(_subject, categories)):
            labelled = [item for item in self._items if item.category or _subject(item.task)]
            if 2 * len(labelled) > len(self._items):
                in_mmlu = [item for item in labelled if _subject(item.category, item.task)]
                return 2 * len(in_mmlu) > len(labelled)
        if any(item.category in categories for item in self._items):
            return True
        return 2 * shared >= min(len(rows), len(self._items))

    def _same_stems(self, rows: Sequence[Item]) -> int:
        stems = {(_stem(row), _subject(row.category)) for row in rows}
        return sum(not self._subjects[stem].isdisjoint((subject, None)) for stem, subject in stems)

    @cached_property
    def _subjects(self) -> defaultdict[str, set[str | None]]:
        """For each stem, the MMLU subjects that it stands in."""
        found = defaultdict(set)
        for item in self._items:
            found[_stem(item)].add(_subject(item.category, item.task))
        return found


def _stem(item: Item) -> str:
    return tidy(item.question)

"""The ids of a log's events, and their Merkle tree at any size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ledger.log import merkle
from ledger.log.relations.database import Database
from ledger.log.relations.texts import Texts
from ledger.log.relations.workers import Workers
from ledger.log.segments import Segment


class Tree(Texts):
    def __init__(self, workers: Workers, within: Database | None = None) -> None:
        super().__init__(workers, within)
        self._trees = {0: b""}  # packed, at the sizes where one is known

    def with_ids(self) -> Iterator[Segment]:
        """The segments that hold any event, as a store has them."""
        ids, held = self.in_order("SELECT position, id FROM events", "position"), bytearray()
        for index, segment in enumerate(self.segments):
            wanted = 32 * (self._end_of(index) - segment.first)
            while len(held) < wanted:
                held += raw_ids(next(ids)["id"])
            if wanted:
                yield replace(segment, ids=bytes(held[:wanted]))
                del held[:wanted]

    def know_tree(self, tree: merkle.Frontier) -> None:
        """Take the tree of this log at some size as known, which saves hashing up to there."""
        self._trees[tree.size] = tree.pack()

    def tree(self, size: int | None = None) -> merkle.Frontier:
        """The tree of the first `size` events, or of all."""
        size = self.size if size is None else min(size, self.size)
        known = max(known for known in self._trees if known <= size)
        tree = merkle.Frontier(known, self._trees[known])
        if known < size:
            self.know_tree(self.hashed(range(known, size), tree))
        return tree

    def hashed(self, positions: range, onto: merkle.Frontier) -> merkle.Frontier:
        """A tree, with these events as its further leaves."""
        ids = "SELECT position, id FROM events WHERE position >= ? AND position < ?"
        for batch in self.in_order(ids, "position", positions.start, positions.stop):
            onto.extend(merkle.leaves_of_raw(raw_ids(batch["id"])))
        return onto

    def roots(self, sizes: Iterable[int]) -> dict[int, bytes]:
        """The root that the log had at each of these sizes."""
        return {size: self.tree(size).root() for size in sorted(set(sizes))}


def raw_ids(column: Any) -> Any:
    """The ids in an Arrow array, end to end."""
    return column.buffers()[2][32 * column.offset :][: 32 * len(column)]

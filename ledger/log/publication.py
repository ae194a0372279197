"""The published log: the part of a working log that releases carry, in an order of its own.

It is not stored apart. Each `publication` event lists what joined it, and each `release` event
joins it where it stands. Before the first publication, it is what the last release covered, as
in a fresh clone, a ledger of format 1, or one that has kept nothing private.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Self

from ledger.errors import VerificationError
from ledger.log import codec, merkle, segments, writers
from ledger.log.entry import Entry, hex_ids
from ledger.log.keys import PublicKey, Signer
from ledger.log.note import Checkpoint
from ledger.log.reader import Reader
from ledger.log.segments import Segment
from ledger.schemas.base import Data
from ledger.schemas.custody import KeyAdded, KeyChange, KeyRevoked, LedgerCreated, Parent
from ledger.schemas.publication import Publication, Span

# Positions of the working log, or the line of an event that only the published log has.
Part = range | bytes

_IDS_AT_ONCE = 2**16


class Published:
    """A published log as it stands. Grow it with `add`, and record that with `growth`."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.parts: list[Part] = []
        self.withheld: set[int] = set()
        self.chosen: set[str] = set()
        self.left_out: set[str] = set()
        self.heads: list[tuple[int, str]] = []  # the sizes and roots that its events claim
        self._recorded = 0, set[int](), set[str](), set[str]()

    @classmethod
    def read(cls, reader: Reader) -> Self:
        published = cls(reader)
        publications = list(reader.slots(None, "publication").values())
        releases = list(reader.slots(None, "release").values())
        if not publications:
            published._take_start(releases)
            return published
        for entry in sorted(publications + releases, key=lambda entry: entry.position):
            data = reader.read(entry).data
            published.heads.append((data.size, data.root))
            if entry.kind == "publication":
                published._take(data)
            elif published.parts:
                published.parts.append(range(entry.position, entry.position + 1))
        published._recorded = published._marks()
        return published

    def _take_start(self, releases: Sequence[Entry]) -> None:
        """Changes of writers that follow without a gap were signed over these very events."""
        covered = stop = 1
        if releases:
            last = releases[-1]
            covered, stop = self._reader.read(last).data.size, last.position + 1
            self.parts += [range(covered), range(last.position, stop)]
        else:
            self.parts.append(range(1))
        if self.size == stop:
            changes = {entry.position for entry in self._custody_entries()}
            while self.size in changes:
                self.parts.append(range(self.size, self.size + 1))
        self.chosen = {run.id for run in self._reader.runs.values() if run.position < covered}
        self.heads = [((data := self._reader.read(e).data).size, data.root) for e in releases]

    def _take(self, publication: Publication) -> None:
        self.parts += [p.encode() if isinstance(p, str) else range(*p) for p in publication.parts]
        self.withheld.update(at for span in publication.withheld for at in range(*span))
        self.chosen.update(publication.chosen)
        self.left_out.update(publication.left_out)

    def _marks(self) -> tuple[int, set[int], set[str], set[str]]:
        return len(self.parts), set(self.withheld), set(self.chosen), set(self.left_out)

    @property
    def size(self) -> int:
        return sum(len(part) if isinstance(part, range) else 1 for part in self.parts)

    @property
    def spans(self) -> list[tuple[int, int, int]]:
        """Start and stop in the working log, and start in this one; in the order of the former."""
        return self._spans

    def holds(self, entry: Entry) -> bool:
        """Whether an event of the working log is public, if only as a header."""
        return self.place(entry) is not None

    def place(self, entry: Entry) -> int | None:
        """The position that an event of the working log has in this one."""
        index = bisect_right(self._spans, entry.position, key=lambda span: span[0])
        start, stop, place = self._spans[index - 1]
        return place + entry.position - start if start <= entry.position < stop else None

    @cached_property
    def _spans(self) -> list[tuple[int, int, int]]:
        spans, place = [], 0
        for part in self.parts:
            if isinstance(part, range):
                spans.append((part.start, part.stop, place))
            place += len(part) if isinstance(part, range) else 1
        return sorted(spans)

    def is_all_of(self, size: int) -> bool:
        """Whether this is the working log's first `size` events as they are."""
        in_place = all(start == place for start, _, place in self._spans)
        copied = sum(stop - start for start, stop, _ in self._spans)
        return in_place and copied == self.size == size and not self.withheld

    def releases_with(self, entries: Iterable[Entry]) -> list[str]:
        """The releases that carry the data of any of these events."""
        places = (self.place(entry) for entry in entries if entry.position not in self.withheld)
        first = min((place for place in places if place is not None), default=self.size)
        releases = self._reader.slots(None, "release").items()
        return [name for name, entry in releases if self._reader.read(entry).data.size > first]

    def add(self, spans: Iterable[range]) -> None:
        self.parts += spans
        vars(self).pop("_spans", None)

    def add_history(self, key: PublicKey) -> bool:
        """Add all that precedes a key's admission, if that was signed for the published origin."""
        changes = [(e.position, self._reader.read(e).data) for e in self._custody_entries()]
        stop = min(
            (
                at + 1
                for at, data in changes
                if at >= self.size and PublicKey.parse(data.key) == key
            ),
            default=0,
        )
        later = [entry.position for entry in self._reader.slots(None, "publication").values()]
        if not self.is_all_of(self.size) or not 0 < stop <= min(later, default=stop):
            return False
        self.add([range(self.size, stop)])
        try:
            self.writers(check=True)
        except VerificationError:
            return False
        self.chosen |= {run.id for run in self._reader.runs.values() if run.position < stop}
        return True

    @property
    def has_grown(self) -> bool:
        return self._marks() != self._recorded

    def growth(self, head: Checkpoint | None = None, more: Iterable[int] = ()) -> Publication:
        """The event that records what was added since this was read, and then `more` positions.

        `head` is that of the published log after all of it.
        """
        count, withheld, chosen, left_out = self._recorded
        size, root = (head.size, head.root) if head else (self.size, self.tree().root())
        parts = [*self.parts[count:], *spans_of(more)]
        return Publication(
            size,
            root.hex(),
            [_span(part) if isinstance(part, range) else part.decode() for part in parts],
            list(map(_span, spans_of(sorted(self.withheld - withheld)))),
            sorted(self.chosen - chosen),
            sorted(self.left_out - left_out),
        )

    def ids(self) -> Iterator[list[str]]:
        for source, lines in self._pieces():
            if isinstance(source, bytes):
                yield codec.check_lines(source, 0).ids
            else:
                yield hex_ids((source.ids or b"")[lines.start * 32 : lines.stop * 32])

    def tree(self) -> merkle.Frontier:
        tree = merkle.Frontier()
        for ids in self.ids():
            tree.extend(merkle.leaves_of(ids))
        return tree

    def _pieces(self) -> Iterator[tuple[Segment | bytes, range]]:
        """Each part's batches, with the lines that it takes of them."""
        for part in self.parts:
            if isinstance(part, bytes):
                yield part, range(1)
                continue
            start = part.start
            while start < part.stop:
                batch = self._reader.batch_at(start)
                stop = min(part.stop, batch.first + len(batch.ids or b"") // 32)
                yield batch, range(start - batch.first, stop - batch.first)
                start = stop

    def segments(self) -> Iterator[Segment]:
        """The events as a release stores them. A large batch that goes whole is not unpacked."""
        first, held, ids = 0, bytearray(), bytearray()
        withheld, spool = sorted(self.withheld), segments.Spool()

        def flush() -> Iterator[Segment]:
            nonlocal first
            if ids:
                yield spool.keep(first, bytes(held), bytes(ids))
                first += len(ids) // 32
                held.clear()
                ids.clear()

        for source, taken in self._pieces():
            if isinstance(source, bytes):
                held += source
                ids += bytes.fromhex(codec.check_lines(source, 0).ids[0])
                continue
            raw = (source.ids or b"")[taken.start * 32 : taken.stop * 32]
            bounds = (source.first + taken.start - 1, source.first + taken.stop - 1)
            headers = withheld[slice(*(bisect_right(withheld, bound) for bound in bounds))]
            if raw == source.ids and not headers and segments.is_large(source):
                yield from flush()
                yield Segment(first, source.name, source.fetch, raw)
                first += len(taken)
                continue
            lines = self._reader.lines.of(source)[taken.start : taken.stop]
            for position in headers:
                index = position - source.first - taken.start
                lines[index] = codec.header_of(codec.decode_envelopes(lines[index])[0]) + b"\n"
            held += b"".join(lines)
            ids += raw
            if len(held) >= segments.TARGET_BYTES:
                yield from flush()
        yield from flush()

    def writers(self, *, check: bool = False) -> writers.Writers:
        """The origin and keys. With `check`, each change must be signed over the log before it."""
        changes, place = {}, 0
        for part in self.parts:
            if isinstance(part, bytes):
                changes[place] = codec.check_lines(part, place).data[0]
            place += len(part) if isinstance(part, range) else 1
        for entry in self._custody_entries():
            if (held := self.place(entry)) is not None:
                changes[held] = self._reader.read(entry).data
        result, roots = writers.Writers(), self._roots(changes) if check else {}
        for position in sorted(changes):
            result.apply(changes[position], position, roots.get(position))
        return result

    def _roots(self, sizes: Iterable[int]) -> dict[int, bytes]:
        tree, ids, roots = merkle.Frontier(), chain.from_iterable(self.ids()), {}
        for size in sorted(sizes):
            while some := list(islice(ids, min(size - tree.size, _IDS_AT_ONCE))):
                tree.extend(merkle.leaves_of(some))
            roots[size] = tree.root()
        return roots

    def _custody_entries(self) -> list[Entry]:
        return [e for kind in writers.KINDS for e in self._reader.slots(None, kind).values()]

    def follow_writers(self, signer: Signer, others: Iterable[Signer] = ()) -> bool:
        """Give this log the origin and writers of the working log, if one of these keys may.

        `others` are tried only if this log does not admit `signer`.
        """
        wanted, own = self._reader.writers(), self.writers()

        def append(data: LedgerCreated | KeyChange) -> None:
            own.apply(data, self.size, None)
            self.parts.append(line_of(data)[1])

        def head() -> Checkpoint:
            return Checkpoint(own.origin, self.size, self.tree().root())

        if own.origin != wanted.origin:
            before = head()
            parent = Parent(before.origin, before.size, before.root.hex())
            append(LedgerCreated(wanted.origin, signer.public.vkey, parent))
        if signer.public not in own.admitted:
            found = next((other for other in others if other.public in own.admitted), None)
            if found is None:
                return False
            signer = found
        passing = [key for key in wanted.revoked if key not in own.ever]
        for key in [*passing, *wanted.admitted]:
            if key not in own.admitted:
                append(writers.key_change(KeyAdded, key, head(), signer))
        leaving: list[PublicKey] = [key for key in own.admitted if key not in wanted.admitted]
        for key in sorted(leaving, key=lambda key: key == signer.public):
            append(writers.key_change(KeyRevoked, key, head(), signer))
        return True

    def check(self) -> None:
        """That it had the size and root which each publication and release says."""
        self.writers(check=True)
        roots = self._roots({size for size, _ in self.heads})
        for size, root in self.heads:
            if size > self.size or roots[size].hex() != root:
                raise VerificationError(
                    f"a release was made from another log than the first {size:,} events "
                    "that this ledger published"
                )


def line_of(data: Data, inputs: Sequence[Entry] = ()) -> tuple[str, bytes]:
    """The id and line of an event that has neither run nor key."""
    names = tuple(entry.id for entry in inputs)
    return codec.seal(codec.encode_data(data), names, "", data.kind, None)


def spans_of(positions: Iterable[int]) -> list[range]:
    """The positions in their order, with neighbours joined."""
    spans: list[range] = []
    start = stop = -1
    for position in positions:
        if position != stop:
            spans.append(range(start, stop))
            start = position
        stop = position + 1
    return [span for span in [*spans, range(start, stop)] if span]


def _span(positions: range) -> Span:
    return positions.start, positions.stop

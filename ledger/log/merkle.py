"""The Merkle tree of RFC 6962, section 2.1, with the proof checks of RFC 9162, section 2.1.

`leaves` are always leaf hashes. In a ledger, the data of a leaf is an event's 32 raw id bytes.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import chain
from operator import add
from struct import iter_unpack

from ledger.errors import VerificationError

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

_LEAF, _NODE = b"\x00", b"\x01"


def leaf_hash(data: bytes) -> bytes:
    return sha256(_LEAF + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(_NODE + left + right).digest()


def leaves_of(ids: Iterable[str]) -> list[bytes]:
    """The leaf hashes of events, from their ids in hex."""
    return _hashes(map(bytes.fromhex, ids), _LEAF)


def leaves_of_raw(ids: bytes) -> list[bytes]:
    """As `leaves_of`, from the ids' bytes end to end."""
    return _hashes(chain.from_iterable(iter_unpack("32s", ids)), _LEAF)


def _hashes(texts: Iterable[bytes], prefix: bytes) -> list[bytes]:
    """Of each text after `prefix`. Copying a hasher takes half as long as making one."""
    begun, found = sha256(prefix).copy, []
    for text in texts:
        hasher = begun()
        hasher.update(text)
        found.append(hasher.digest())
    return found


class Frontier:
    """A tree that can only grow: the roots of its full subtrees, one for each set bit of `size`."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        levels = [level for level in range(size.bit_length()) if size >> level & 1]
        if len(packed) != len(levels) * HASH_SIZE:
            raise VerificationError(f"the stored tree of size {size} is damaged")
        self.size = size
        self._peaks = {
            level: packed[index * HASH_SIZE : (index + 1) * HASH_SIZE]
            for index, level in enumerate(levels)
        }

    def extend(self, leaves: Sequence[bytes]) -> None:
        nodes, level = list(leaves), 0
        while nodes:
            if level in self._peaks:
                nodes.insert(0, self._peaks.pop(level))
            if len(nodes) % 2:
                self._peaks[level] = nodes.pop()
            nodes = _hashes(map(add, nodes[::2], nodes[1::2]), _NODE)
            level += 1
        self.size += len(leaves)

    def graft(self, level: int, subtree: bytes) -> None:
        """Add 2^`level` leaves by their root. `size` must be a multiple of that."""
        self.size += 1 << level
        while level in self._peaks:
            subtree, level = node_hash(self._peaks.pop(level), subtree), level + 1
        self._peaks[level] = subtree

    def root(self) -> bytes:
        peaks = [self._peaks[level] for level in sorted(self._peaks)]
        if not peaks:
            return EMPTY_ROOT
        result = peaks[0]
        for peak in peaks[1:]:
            result = node_hash(peak, result)
        return result

    def pack(self) -> bytes:
        return b"".join(self._peaks[level] for level in sorted(self._peaks))


def root(leaves: Sequence[bytes]) -> bytes:
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.root()


def subtrees(first: int, leaves: Sequence[bytes]) -> list[tuple[int, bytes]]:
    """What `Frontier.graft` takes, in order, to add these leaves to a tree of size `first`."""
    found, done = [], 0
    while left := len(leaves) - done:
        most = 1 << left.bit_length() - 1
        size = min(most, (first + done) & -(first + done) or most)
        found.append((size.bit_length() - 1, root(leaves[done : done + size])))
        done += size
    return found


def _split(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << (size - 1).bit_length() - 1


def inclusion_path(index: int, size: int) -> list[range]:
    """The leaves under each hash of an inclusion proof. RFC 6962, section 2.1.1."""
    if not 0 <= index < size:
        raise ValueError(f"a tree of size {size} has no leaf {index}")
    path, leaves = [], range(size)
    while len(leaves) > 1:
        left, right = leaves[: (k := _split(len(leaves)))], leaves[k:]
        leaves, other = (left, right) if index in left else (right, left)
        path.append(other)
    return path[::-1]


def prove_inclusion(leaves: Sequence[bytes], index: int) -> list[bytes]:
    return [root(leaves[part.start : part.stop]) for part in inclusion_path(index, len(leaves))]


def prove_consistency(leaves: Sequence[bytes], old_size: int) -> list[bytes]:
    """RFC 6962, section 2.1.2."""
    if not 0 < old_size <= len(leaves):
        raise ValueError(f"a tree of size {len(leaves)} has no prefix of size {old_size} to prove")
    return _subproof(leaves, old_size, True)


def _subproof(leaves: Sequence[bytes], old_size: int, whole: bool) -> list[bytes]:
    if old_size == len(leaves):
        return [] if whole else [root(leaves)]
    k = _split(len(leaves))
    if old_size <= k:
        return [*_subproof(leaves[:k], old_size, whole), root(leaves[k:])]
    return [*_subproof(leaves[k:], old_size - k, False), root(leaves[:k])]


def check_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], expected_root: bytes
) -> None:
    """RFC 9162, section 2.1.3.2."""
    if not 0 <= index < size:
        raise VerificationError(f"a tree of size {size} has no leaf {index}")
    if _climb(leaf, index, size - 1, proof)[1] != expected_root:
        raise VerificationError(f"the inclusion proof of leaf {index} leads to another root")


def check_consistency(
    old_size: int, new_size: int, proof: Sequence[bytes], old_root: bytes, new_root: bytes
) -> None:
    """RFC 9162, section 2.1.4.2."""
    if not 0 < old_size <= new_size:
        raise VerificationError(f"a tree of size {old_size} cannot grow to size {new_size}")
    if old_size == new_size:
        if proof or old_root != new_root:
            raise VerificationError(f"two trees of size {old_size} must be equal, with no proof")
        return
    if not proof:
        raise VerificationError("the consistency proof is empty")
    path = [old_root, *proof] if old_size & (old_size - 1) == 0 else proof
    index, last = old_size - 1, new_size - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    old, new = _climb(path[0], index, last, path[1:])
    if old != old_root:
        raise VerificationError(f"the consistency proof leads to another root at size {old_size}")
    if new != new_root:
        raise VerificationError(f"the consistency proof leads to another root at size {new_size}")


def _climb(start: bytes, index: int, last: int, path: Sequence[bytes]) -> tuple[bytes, bytes]:
    """From a node to the top: the hash with its left siblings only, and with all of them."""
    if any(len(node) != HASH_SIZE for node in (start, *path)):
        raise VerificationError(f"a hash in the proof is not {HASH_SIZE} bytes long")
    left_only = whole = start
    for sibling in path:
        if last == 0:
            raise VerificationError("the proof is too long")
        if index & 1 or index == last:
            left_only, whole = node_hash(sibling, left_only), node_hash(sibling, whole)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    if last:
        raise VerificationError("the proof is too short")
    return left_only, whole

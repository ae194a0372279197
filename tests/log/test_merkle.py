from hashlib import sha256

import pytest

from ledger.errors import VerificationError
from ledger.log import merkle

LEAVES = [merkle.leaf_hash(bytes([n])) for n in range(64)]


def tree_hash(leaves):
    """RFC 6962, section 2.1, word for word."""
    if len(leaves) == 1:
        return leaves[0]
    k = max(2**power for power in range(7) if 2**power < len(leaves))
    return sha256(b"\x01" + tree_hash(leaves[:k]) + tree_hash(leaves[k:])).digest()


ROOTS = {size: tree_hash(LEAVES[:size]) for size in range(1, 65)}


def flipped(node):
    return bytes([node[0] ^ 1]) + node[1:]


def corruptions(proof):
    yield [*proof, LEAVES[0]]
    for at, node in enumerate(proof):
        yield [*proof[:at], flipped(node), *proof[at + 1 :]]
        yield proof[:at] + proof[at + 1 :]


def holds(check, *arguments):
    try:
        check(*arguments)
    except VerificationError:
        return False
    return True


def test_every_inclusion_proof_up_to_size_64():
    check = merkle.check_inclusion
    for size, root in ROOTS.items():
        for index, leaf in enumerate(LEAVES[:size]):
            proof = merkle.prove_inclusion(LEAVES[:size], index)
            assert holds(check, leaf, index, size, proof, root)
            assert not holds(check, flipped(leaf), index, size, proof, root)
            assert not holds(check, leaf, index ^ 1, size, proof, root)
            assert not holds(check, leaf, index, size, proof, flipped(root))
            assert not any(holds(check, leaf, index, size, p, root) for p in corruptions(proof))


def test_every_consistency_proof_up_to_size_64():
    check = merkle.check_consistency
    for size, root in ROOTS.items():
        for old in range(1, size + 1):
            proof, before = merkle.prove_consistency(LEAVES[:size], old), ROOTS[old]
            assert holds(check, old, size, proof, before, root)
            assert not holds(check, old, size, proof, flipped(before), root)
            assert not holds(check, old, size, proof, before, flipped(root))
            assert not any(holds(check, old, size, p, before, root) for p in corruptions(proof))


def test_a_stored_frontier_grows_to_the_same_root_from_any_size():
    for size, root in ROOTS.items():
        for old in range(size + 1):
            first = merkle.Frontier()
            first.extend(LEAVES[:old])
            second = merkle.Frontier(old, first.pack())
            second.extend(LEAVES[old:size])
            assert second.root() == root


def test_there_is_no_proof_outside_the_tree():
    with pytest.raises(ValueError, match="no leaf 3"):
        merkle.prove_inclusion(LEAVES[:3], 3)
    with pytest.raises(ValueError, match="no prefix"):
        merkle.prove_consistency(LEAVES[:3], 0)


def test_leaves_that_were_hashed_apart_give_the_same_root():
    for first in range(64):
        for stop in range(first + 1, 65):
            tree = merkle.Frontier()
            tree.extend(LEAVES[:first])
            for subtree in merkle.subtrees(first, LEAVES[first:stop]):
                tree.graft(*subtree)
            assert (tree.size, tree.root()) == (stop, ROOTS[stop])

"""Reducers: pure functions from a log to figures, each in a module that `registry` lists.

A module has `NAME`, which is `name@version`; `plan(evidence)`, which gives the parameters of
each aggregation that a release should hold; and `reduce(evidence, parameters)`. A released
version never changes what it gives. A fix is the next version, and what the old one did
otherwise moves to the verifier, as in `verifiers/verify/format_1/`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ledger.releases.metrics.reducers.reads import Read
from ledger.schemas.figures import Figure


class Reduction(NamedTuple):
    """The events that were read, in any order (those not live are passed over), and the figures."""

    read: Iterable[Read]
    figures: list[Figure]

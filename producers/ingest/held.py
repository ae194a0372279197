"""A recorded question, for rows to be compared with."""

from msgspec import Struct

from ledger.log.entry import Entry
from ledger.schemas.base import Json
from ledger.schemas.evidence import Conversion, Item


class Held(Struct, gc=False):
    """A question as the ledger has it. `entry` is its selection or conversion.

    `item` is None if it was erased, and so is `conversion`, or if the run converts nothing.
    """

    entry: Entry
    item_entry: Entry
    item: Item | None
    extra: Json
    conversion: Conversion | None = None
    cluster: str | None = None
    amends: bool = False

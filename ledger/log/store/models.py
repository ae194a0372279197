"""The store's tables. Importing SQLModel takes half a second, so SQLite's are written ahead."""

from sqlalchemy import BigInteger, Dialect, Integer
from sqlalchemy.dialects import sqlite
from sqlalchemy.orm import registry
from sqlalchemy.schema import CreateTable
from sqlmodel import Field, SQLModel

# On SQLite only a plain INTEGER key is the row id, which saves a second b-tree.
_BIG = BigInteger().with_variant(Integer(), "sqlite")


def _key() -> int:
    key: int = Field(primary_key=True, sa_type=_BIG, sa_column_kwargs={"autoincrement": False})
    return key


class _Table(SQLModel, registry=registry()):
    """Keeps these tables apart from those of a program that embeds evalledger."""


class Meta(_Table, table=True):
    """The schema's version, and the index: its pages, and their checksums."""

    name: str = Field(primary_key=True)
    value: str


class Batch(_Table, table=True):
    """Consecutive events: their raw ids, which never change, and their lines under zstd."""

    start: int = _key()
    length: int
    ids: bytes
    body: bytes


class Head(_Table, table=True):
    """The signed checkpoint of a commit, and the subtree roots that the next one builds on."""

    size: int = _key()
    note: bytes
    frontier: bytes


def create_statements(dialect: Dialect) -> list[str]:
    return [
        str(CreateTable(table, if_not_exists=True).compile(dialect=dialect))
        for table in _Table.metadata.sorted_tables
    ]


def sqlite_script() -> str:
    """What sqlite_tables.sql holds."""
    statements = (" ".join(each.split()) for each in create_statements(sqlite.dialect()))
    return "".join(f"{statement};\n" for statement in statements)

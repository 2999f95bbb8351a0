"""The kinds of column that the tables share."""

from enum import StrEnum
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Text,
    false,
)

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "ck": "%(table_name)s_%(constraint_name)s",
    }
)

# SQLite numbers rows itself only in a column declared INTEGER.
Id = BigInteger().with_variant(Integer(), "sqlite")


def serial() -> Column[Any]:
    return Column("id", Id, primary_key=True)


def reference(name: str, target: str, **options: Any) -> Column[Any]:
    return Column(name, Id, ForeignKey(target), **{"nullable": False, **options})


def words(name: str) -> Column[Any]:
    """Text that is empty when unknown."""
    return Column(name, Text, nullable=False, server_default="")


def flag(name: str) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default=false())


def number(name: str, default: int = 0) -> Column[Any]:
    return Column(name, Integer, nullable=False, server_default=str(int(default)))


def moment(name: str, *, nullable: bool = False) -> Column[Any]:
    return Column(name, Double, nullable=nullable)


def choice(name: str, options: type[StrEnum]) -> tuple[Column[Any], CheckConstraint]:
    listed = ", ".join(f"'{option}'" for option in options)
    return Column(name, Text, nullable=False), CheckConstraint(f"{name} IN ({listed})", name=name)

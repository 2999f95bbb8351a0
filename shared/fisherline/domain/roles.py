"""Who may do what."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    READER = "reader"  # sees verdicts and pages
    SENDER = "sender"  # sends inputs, and sees nothing
    OPERATOR = "operator"  # does both, and acts on cases, deliveries and models

    def covers(self, needed: "Role") -> bool:
        return self in (needed, Role.OPERATOR)


@dataclass(frozen=True, slots=True)
class Caller:
    """The holder of a valid token."""

    token_id: int
    name: str
    role: Role

"""Who may do what."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    READER = "reader"  # sees verdicts and pages
    SENDER = "sender"  # sends inputs, and sees nothing
    OPERATOR = "operator"  # does both, and acts on cases, deliveries and models
    CLINICIAN = "clinician"  # sees what a reader sees, and alone records readings

    def covers(self, needed: "Role") -> bool:
        if self is Role.CLINICIAN:
            return needed in (Role.CLINICIAN, Role.READER)
        return self is needed or (self is Role.OPERATOR and needed is not Role.CLINICIAN)


@dataclass(frozen=True, slots=True)
class Caller:
    """The holder of a valid token, or a person whom the identity provider has signed in."""

    name: str  # in the audit
    person: str  # in readings
    roles: frozenset[Role]
    token_id: int | None = None

    def may(self, needed: Role) -> bool:
        return any(role.covers(needed) for role in self.roles)

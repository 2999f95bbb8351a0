"""Creating, listing, renewing and revoking bearer tokens."""

import math
from contextlib import suppress
from datetime import date, datetime, time

from fisherline.domain.roles import Role
from fisherline.errors import FisherlineError, NotFound
from fisherline.ledger.access import audit, tokens
from fisherline.ledger.transaction import Transaction
from fisherline.site import Site
from fisherline.units import number_for
from fisherline.upkeep.retention import DAY_SECONDS
from fisherline_services.app.terminal_user import command_line_actor, printable
from fisherline_services.results.parameters import time_zone

PERSONAL_TOKEN_DAYS = 90
MAX_TOKEN_DAYS = 36_500
WARNING_DAYS = 14


def create_token(site: Site, role: Role, name: str, expires: str | None) -> tuple[str, str]:
    """Returns its secret, which is not kept, and its expiry in words."""
    name = printable(name)
    with site.ledger.write() as tx:
        expires_at = _expiry(site, tx, role, expires)
        expiry = _in_words(site, expires_at)
        audit.record(tx, command_line_actor(), "create token", f"{role} {name}".strip())
        return tokens.create(tx, role, name, expires_at), expiry


def renew_token(site: Site, number: int, expires: str | None) -> str:
    """Returns its new expiry in words."""
    with site.ledger.write() as tx:
        found = [t for t in tokens.every_token(tx) if t.id == number and not t.revoked_at]
        if not found:
            raise _no_such_token(number)
        expires_at = _expiry(site, tx, Role(found[0].role), expires)
        tokens.set_expiry(tx, number, expires_at)
        expiry = _in_words(site, expires_at)
        audit.record(tx, command_line_actor(), "renew token", f"token {number} {expiry}")
        return expiry


def every_token(site: Site) -> list[tokens.Token]:
    with site.ledger.read() as tx:
        return tokens.every_token(tx)


def revoke_token(site: Site, number: int) -> None:
    with site.ledger.write() as tx:
        if not tokens.revoke(tx, number):
            raise _no_such_token(number)
        audit.record(tx, command_line_actor(), "revoke token", f"token {number}")


def describe_expiry(site: Site) -> tuple[str, list[str]]:
    """How many tokens are valid, and a sentence on each that has expired or soon will."""
    now = site.ledger.clock()
    ends = {t: t.expires_at or math.inf for t in every_token(site) if not t.revoked_at}
    valid = [at for at in ends.values() if at > now]
    warnings = [
        f"Token {t.id} ({t.name or t.role}) {_in_words(site, at)}"
        for t, at in ends.items()
        if at < now + WARNING_DAYS * DAY_SECONDS
    ]
    if warnings:
        warnings.append("Use `fisherline token renew` or `fisherline token revoke`")
    summary = f"{len(valid)} valid, {valid.count(math.inf)} of them without an expiry"
    return summary, warnings


def _expiry(site: Site, tx: Transaction, role: Role, written: str | None) -> float | None:
    """From a length of time, the last day, or "never". Only a sender's has no default."""
    if written is None:
        return None if role is Role.SENDER else tx.now + PERSONAL_TOKEN_DAYS * DAY_SECONDS
    if written.strip().casefold() == "never":
        return None
    expires_at = math.nan
    with suppress(ValueError):
        expires_at = tx.now + number_for("days", written) * DAY_SECONDS
    with suppress(ValueError, OverflowError):
        last_day = date.fromisoformat(written.strip())
        expires_at = datetime.combine(last_day, time.max, time_zone(site)).timestamp()
    if not tx.now < expires_at <= tx.now + MAX_TOKEN_DAYS * DAY_SECONDS:
        raise FisherlineError(
            "--expires must be a length of time such as 30d or 12h, a coming date as YYYY-MM-DD,"
            " or never. The limit is 100 years."
        )
    return expires_at


def _in_words(site: Site, expires_at: float | None) -> str:
    if expires_at is None:
        return "does not expire"
    verb = "expires" if expires_at > site.ledger.clock() else "expired"
    return f"{verb} on {datetime.fromtimestamp(expires_at, time_zone(site)):%Y-%m-%d at %H:%M %Z}"


def _no_such_token(number: int) -> NotFound:
    return NotFound(f"No valid token has the number {number}. See `fisherline token list`.")

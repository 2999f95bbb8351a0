"""`fisherline token`."""

import sys
from typing import Annotated

import typer

from fisherline.domain.roles import Role
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import Config, open_site

token = group("token", "Manage the bearer tokens of the HTTP services and the dashboard.")

Number = Annotated[int, typer.Argument(min=1, max=2**63 - 1, help="As `token list` gives it.")]
Expires = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="A length of time such as 30d or 12h, the last day as YYYY-MM-DD, or never."
        " The default is 90 days, and never for a sender.",
    ),
]


@token.command()
def create(
    role: Annotated[Role, typer.Option(help="What the token may do.")],
    name: Annotated[str, typer.Option(help="Whose it is, for the audit.")] = "",
    expires: Expires = None,
    config: Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from fisherline_services.app.access import create_token

    secret, expiry = create_token(open_site(config, create=True), role, name, expires)
    print(secret)
    print(f"The token {expiry}.", file=sys.stderr)


@token.command("list")
def list_tokens(config: Config = None) -> None:
    """List the tokens by number. Their secrets are not kept."""
    from fisherline_services.app.access import every_token
    from fisherline_services.cli.output.terminal import moment, print_table

    site = open_site(config)
    now = site.ledger.clock()

    def expiry(at: float | None) -> str:
        return "never" if at is None else moment(at) + (" (expired)" if at <= now else "")

    rows = (
        (
            *(t.id, t.role, t.name, moment(t.created_at), expiry(t.expires_at)),
            moment(t.revoked_at) if t.revoked_at else "",
        )
        for t in every_token(site)
    )
    print_table(("Token", "Role", "Name", "Created", "Expires", "Revoked"), rows)


@token.command()
def renew(number: Number, expires: Expires = None, config: Config = None) -> None:
    """Give a token a new expiry, or none. Its secret stays the same, even if it had expired."""
    from fisherline_services.app.access import renew_token

    print(f"Token {number} {renew_token(open_site(config), number, expires)}.")


@token.command()
def revoke(number: Number, config: Config = None) -> None:
    """Make a token void at once, and end the browser sessions that began with it."""
    from fisherline_services.app.access import revoke_token

    revoke_token(open_site(config), number)
    print(f"Token {number} is revoked.")

"""`fisherline token`."""

from typing import Annotated

import typer

from fisherline.domain.roles import Role
from fisherline_services.cli.groups import group
from fisherline_services.cli.options import Config, open_site

token = group("token", "Manage the bearer tokens of the HTTP services.")


@token.command()
def create(
    role: Annotated[Role, typer.Option(help="What the token may do.")],
    name: Annotated[str, typer.Option(help="Whose it is.")] = "",
    config: Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from fisherline.ledger import tokens

    with open_site(config).ledger.write() as tx:
        secret = tokens.create(tx, role, name)
    print(secret)

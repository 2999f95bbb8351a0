"""The option that every command on a site shares, and the site that it leads to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fisherline.site import Site

CONFIG_VARIABLE = "FISHERLINE_CONFIG"

Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", envvar=CONFIG_VARIABLE, help="Settings, in TOML."),
]


def open_site(config: Path | None) -> "Site":
    from fisherline.settings import load_settings
    from fisherline.site import Site

    return Site.open(load_settings(config))

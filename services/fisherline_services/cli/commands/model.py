"""`fisherline model`."""

from pathlib import Path
from typing import Annotated

import typer

from fisherline_services.cli.groups import group
from fisherline_services.cli.options import Config, open_site

model = group("model", "Choose the models that screen.")


@model.command()
def activate(
    file: Annotated[Path, typer.Argument(help="A model from `fisherline train`.")],
    config: Config = None,
) -> None:
    """Make a model the live one of its kind. Cases that were waiting for one go ahead."""
    from fisherline.ledger import models
    from fisherline.model_file import read_model
    from fisherline_workers.pipeline import Pipeline

    site, chosen = open_site(config), read_model(file)
    Pipeline(chosen)  # runs its self-test
    site.register_model(chosen)
    with site.ledger.write() as tx:
        models.activate(tx, chosen.kind, chosen.sha256)
    print(f"Model {chosen.sha256[:12]} is live for {chosen.kind} in {site.settings.data_dir}.")

"""Arguments and settings over the limits. Every number with a greatest value is found here."""

import os
import re
from functools import partial

from typer.main import get_command
from typer.testing import CliRunner

from fisherline.settings import load_settings
from fisherline_services.cli import application
from tests.support.tables import write

HOOK = '[[destinations]]\nname = "hook"\nurl = "http://127.0.0.1:1"\nsecret = "hush"\n'


def typed(words, path):
    os.chdir(path)
    done = CliRunner().invoke(application(), words.split(), catch_exceptions=False)
    return done.exit_code, re.sub(r"[\s│─]+", " ", done.output)


def capped(command, words=()):
    for name, below in getattr(command, "commands", {}).items():
        yield from capped(below, (*words, name))
    for each in command.params:
        if most := each.max:
            option = each.opts[0] if each.param_type_name == "option" else ""
            line = " ".join([*words, option]).strip()
            refusal = f"^.2,.*Invalid value.*[ =]{most}[ .]"
            yield f"fisherline {line}", (refusal, partial(typed, f"{line} {most + 1}"))


def configured(toml, path):
    return load_settings(write(path / "fisherline.toml", toml))


LIMITS = {
    **dict(capped(get_command(application()))),
    "days of a backfill": (
        "^.2,.*3659 days after",
        partial(typed, "batch run --date 1900-01-01 --until 2026-01-01"),
    ),
    "pixel size to screen": ("^.2,.*at most 10", partial(typed, "screen . --mm-per-px 11")),
    "days to recheck": ("recheck_days.* 31", partial(configured, "batch.recheck_days = 32")),
    "port": ("http_port.* 65535", partial(configured, "results.http_port = 65536")),
    "AE title": ("1 to 16", partial(configured, f"ingest.ae_title = '{'A' * 17}'")),
    "pixel size of a folder": (
        "mm_per_px.* 10",
        partial(configured, "ingest.folders = [{path = 'in', mm_per_px = 11}]"),
    ),
    "wait for a destination": (
        "timeout_seconds.* 3600",
        partial(configured, HOOK + "timeout_seconds = 3601"),
    ),
}

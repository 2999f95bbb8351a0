"""Writes the references of settings and commands: `python -m tests.project.references`."""

import ast
import inspect
import json
import re
from enum import Enum
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

from fisherline.settings import Settings
from fisherline_services.cli import application

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
GENERATED = "<!-- Written from the code by `python -m tests.project.references`. -->"

SETTINGS_INTRODUCTION = """\
Settings come from a TOML file, given with `--config FILE` or `FISHERLINE_CONFIG`, and from the
environment, which wins. A variable is `FISHERLINE_` and the setting's name in capitals, with
`__` for each dot. In a variable, a list is JSON, or words with commas between them. `[]` below
marks a list of tables, each of which has a `[[double]]` heading in TOML.

```toml
data_dir = "/var/lib/fisherline"

[ingest]
quiet_seconds = 30

[[destinations]]
name = "pacs"
url = "dicom://PACS@127.0.0.1:4242"
send = ["cad-sr"]
```

```sh
export FISHERLINE_INGEST__QUIET_SECONDS=30
export FISHERLINE_DESTINATIONS='[{"name": "pacs", "url": "dicom://PACS@127.0.0.1:4242"}]'
```

Names and choices may be in capitals or not, and one item may stand for a list. A number may have a
unit, as in `retention_days = "4 weeks"`. A wrong or unknown setting is an error that names it.

Give every service and command of a site the same settings. They are read at start-up, so restart
the services after a change. `fisherline doctor` then tries everything that the settings name."""

COMMANDS_INTRODUCTION = """\
Every command takes `--help`. Those that work on a site take `--config FILE`, with its
[settings](settings.md). A command exits 2 on wrong usage and 1 on any other error. Options and
choices may be in capitals or not, and a number may have a unit, as in `--mm-per-px 0.25um`.

Only the commands that can be a site's first create its database. Any other says where it looked."""


class Undocumented(Exception):
    pass


def described(name, text):
    """The text on one line. Nothing gets into a reference without one."""
    if not text:
        raise Undocumented(f"{name} has no description in the code")
    return " ".join(text.split())


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


def parts_of(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from parts_of(inner)


def is_kind_of(annotation, kind):
    return inspect.isclass(annotation) and issubclass(annotation, kind)


def docstrings_of_fields(section):
    return {
        field.target.id: after.value.value
        for each in section.__mro__
        if each.__module__.startswith(("fisherline", "tests"))
        for field, after in pairwise(ast.parse(inspect.getsource(each)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def choices(annotation):
    for part in parts_of(annotation):
        if is_kind_of(part, Enum) or get_origin(part) is Literal:
            yield from (f"`{each}`" for each in get_args(part) or part)


def default(field):
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", ()):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def settings(section, prefix=""):
    """The name, default and meaning of each setting."""
    docstrings = docstrings_of_fields(section)
    for name, field in section.model_fields.items():
        inner = [part for part in parts_of(field.annotation) if is_kind_of(part, BaseModel)]
        if inner:
            is_list = get_origin(field.annotation) is tuple
            yield from settings(inner[0], f"{prefix}{name}{'[]' if is_list else ''}.")
            continue
        meaning = described(prefix + name, docstrings.get(name))
        if listed := ", ".join(choices(field.annotation)):
            meaning += f" Choices: {listed}."
        yield prefix + name, default(field), meaning


def settings_reference(section=Settings):
    def heading(row):
        return re.split(r"[.\[]", row[0])[0] if "." in row[0] else "site"

    blocks = ["# Settings", GENERATED, SETTINGS_INTRODUCTION]
    for title, rows in groupby(settings(section), heading):
        rows = [(f"`{name}`", *rest) for name, *rest in rows]
        blocks += [f"## {title.capitalize()}", table(("Setting", "Default", "Meaning"), rows)]
    return "\n\n".join(blocks) + "\n"


def option_row(command, option, context):
    name, text = option.get_help_record(context)
    meaning = described(f"{name} of {command}", option.help)
    # Typer adds the default and the range in brackets.
    notes = text.removeprefix(option.help).strip(" []").split("; ")
    kept = [note for note in notes if note.startswith(("default", "required"))]
    name = re.sub(r"<([\w-]+(\|[\w-]+)+)>", lambda found: found[1].replace("|", ", "), name)
    name = re.sub(r"<(?:list\[)?(\w+)[^>]*>", lambda found: found[1].upper(), name)
    if option.param_type_name == "argument":
        name = name.split()[0].upper()
    if option.multiple:
        kept.append("may be repeated")
    notes = re.sub(r"\((.*)\)", r"\1", "; ".join(kept))
    return f"`{name}`", meaning.replace("<", "&lt;"), notes


def commands(group, path):
    for name, command in sorted(group.commands.items()):
        name = f"{path} {name}"
        yield f"{'#' * len(name.split())} {name}"
        yield described(name, command.help)
        context = typer.Context(command)
        options = [option_row(name, o, context) for o in command.params if o.name != "config"]
        if options:
            yield table(("Option", "Meaning", "Notes"), options)
        if hasattr(command, "commands"):
            yield from commands(command, name)


def commands_reference(app):
    listed = commands(typer.main.get_command(app), "fisherline")
    return "\n\n".join(["# Commands", GENERATED, COMMANDS_INTRODUCTION, *listed]) + "\n"


def references():
    return {
        FOLDER / "settings.md": settings_reference(),
        FOLDER / "commands.md": commands_reference(application()),
    }


if __name__ == "__main__":
    for page, text in references().items():
        page.write_text(text)

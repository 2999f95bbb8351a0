"""The manual keeps up with the product."""

import re
from pathlib import Path
from typing import Annotated

import pytest
import typer

from fisherline.settings import Settings
from fisherline.settings.section import Section
from fisherline_services.cli import application
from tests.project import references

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def short(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_an_index_lists_every_page():
    indexes = [page for page in PAGES if page.name == "README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert [page for page in PAGES[2:] if page not in listed] == []


def test_the_references_have_every_setting_and_command_as_it_is_now():
    for page, text in references.references().items():
        assert page.read_text() == text, "run python -m tests.project.references"


class WithNewSetting(Section):
    """Another section has a `timeout_seconds`, which is documented."""

    timeout_seconds: float = 1


class WithNewSection(Settings):
    new: WithNewSetting = WithNewSetting()


def test_a_setting_with_no_description_fails():
    with pytest.raises(references.Undocumented, match=r"new\.timeout_seconds"):
        references.settings_reference(WithNewSection)


def test_a_command_or_option_with_no_description_fails():
    def bare(): ...

    def wipe(force: Annotated[bool, typer.Option("--force")] = False):
        """Described."""

    for command, named in (bare, "fisherline bare"), (wipe, "--force of fisherline wipe"):
        app = typer.Typer()
        app.callback()(bare)
        app.command()(command)
        with pytest.raises(references.Undocumented, match=named):
            references.commands_reference(app)


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=short)
def test_every_command_and_option_that_a_page_shows_exists(page):
    root = typer.main.get_command(application())
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?:^|`|bin/|[A-Z]=\S+ |\$\()fisherline ([^`#|;&)\n]+)", text, re.M):
        command, words = root, line.split()
        while hasattr(command, "commands") and words and words[0][0].islower():
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        named = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert named <= known | {"--help"} or hasattr(command, "commands"), line

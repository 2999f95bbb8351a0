"""What commands share: who is at the terminal, and printing users' text there as text."""

import getpass
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from fisherline.ledger.audit import Actor


def command_line_actor() -> Actor:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container may run as a user who has no name
        user = f"user {os.getuid()}"
    return Actor(f"{printable(user)} (command line)")


def printable(text: str) -> str:
    """A name may hold control codes, or bytes that are no text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that a hash can be copied and a line piped."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"

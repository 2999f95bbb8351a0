"""Errors named for what happens next."""

from collections.abc import Iterator
from contextlib import contextmanager

from fisherline.domain.reasons import Reason


class FisherlineError(Exception):
    """Something a user can fix. The message gives the cause and the remedy.

    It may name files and patients, so it goes to the terminal and the ledger, never to a log.
    """


class Refused(FisherlineError):
    """This input will never do as it is. Everything else goes on."""

    def __init__(self, source: object, reason: Reason) -> None:
        super().__init__(source, reason)
        self.source = str(source)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


class Unsuitable(Refused):
    """The input is whole, but not something that can be screened, such as a spot view."""


class Unrelated(Refused):
    """The file is not meant for us: refused when it is named, skipped when found in a folder."""


class RetryLater(FisherlineError):
    """Nothing is wrong with the input: a disk is full or a peer is unreachable.

    Its message is logged, so it must name no patient, case or input file.
    """


class NotFound(FisherlineError):
    """There is no such thing to act on."""


class NoLedger(FisherlineError):
    """The settings lead to no ledger, and the command is not one that starts a site."""


class NotNow(FisherlineError):
    """The thing is not in a state that allows the action."""


@contextmanager
def disk_errors(place: object) -> Iterator[None]:
    """Trouble with our own storage is never the input's fault."""
    try:
        yield
    except OSError as error:
        raise RetryLater(f"{place} cannot be used: {error.strerror or error}.") from error

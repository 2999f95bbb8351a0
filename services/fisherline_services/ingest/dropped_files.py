"""Taking in files that a sender put into a folder of ours: an upload, or a watched folder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fisherline.domain.cases import Skipped, Submission
from fisherline.errors import Refused
from fisherline.formats.sources import Options, discover
from fisherline.ledger.arrivals import Receipt
from fisherline_services.ingest.intake import Intake


@dataclass
class Dropped:
    receipts: list[Receipt] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def take_in_files(intake: Intake, folder: Path, paths: Iterable[Path], options: Options) -> Dropped:
    """Manifests may name only files in `folder`, and messages name files relative to it."""
    dropped = Dropped()

    def relative(text: str) -> str:
        return text.replace(f"{folder}/", "")

    def inputs() -> Iterator[Submission | Refused]:
        for found in discover(paths, replace(options, confine_to=folder)):
            source = relative(found.source)
            if isinstance(found, Skipped):
                dropped.skipped.append(Skipped(source, relative(found.cause)))
            elif isinstance(found, Refused):
                yield Refused(source, relative(found.cause))
            else:
                yield replace(found, source=source)

    dropped.receipts = intake.receive(inputs())
    return dropped

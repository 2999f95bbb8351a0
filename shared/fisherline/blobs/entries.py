"""From the ledger's record of an input back to the input itself."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fisherline.blobs.store import Blobs, MissingBlob, hash_file
from fisherline.domain.arrivals import Entry, Stored
from fisherline.domain.cases import Input


@contextmanager
def fetched(blobs: Blobs, entries: Sequence[Entry]) -> Iterator[list[Input]]:
    """The inputs with their data. One that is gone or has changed comes back as damaged."""
    with ExitStack() as files:
        yield [_fetch(blobs, entry, files) for entry in entries]


def file_in_place(stored: Stored) -> Path | None:
    if stored.file_uri is None:
        return None
    return Path(unquote(urlsplit(stored.file_uri).path, errors="surrogateescape"))


def _fetch(blobs: Blobs, entry: Entry, files: ExitStack) -> Input:
    stored, content = entry.stored, entry.input
    try:
        if content.damage:
            return replace(content, data=Path())
        if stored.blob and stored.offset is not None:
            return replace(content, data=blobs.read(stored.blob, stored.offset, stored.length))
        if stored.blob:
            return replace(content, data=files.enter_context(blobs.as_file(stored.blob)))
        path = file_in_place(stored)
        if path is None:
            damage = "It was deleted when its retention period ended. Send it again."
        elif hash_file(path) == stored.sha256:
            return replace(content, data=path)
        else:
            damage = "The file changed after it was taken in. Screen it again."
    except MissingBlob:
        damage = "It is missing from the blob store. Run `fisherline verify`, and send it again."
    except OSError as error:
        damage = f"The file can no longer be read: {error.strerror}."
    return replace(content, data=Path(), damage=damage)

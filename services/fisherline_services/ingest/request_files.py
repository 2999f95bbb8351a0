"""The files of an HTTP request."""

from pathlib import Path

from fastapi import HTTPException, Request

from fisherline.blobs.hashes import Hashes
from fisherline.errors import disk_errors
from fisherline_services.ingest.multipart_files import BadBody, BodyFiles, BodyTooLarge


def declared_bytes(request: Request, limit_mb: int) -> int:
    """The length that a request announces. One over the limit is refused before it is read."""
    length = int(request.headers.get("content-length", 0))
    _check_size(length, limit_mb)
    return length


async def save_files(
    request: Request, folder: Path, limit_mb: int, name: str = "", *, keep_names: bool = True
) -> dict[Path, Hashes]:
    """Save each part of a multipart body under its file name, or a plain body under `name`."""
    content_type, received = request.headers.get("content-type"), 0
    try:
        with (
            disk_errors("The spool folder"),
            BodyFiles(folder, content_type, name, keep_names=keep_names) as files,
        ):
            async for chunk in request.stream():
                received += len(chunk)
                _check_size(received, limit_mb)
                files.write(chunk)
            return files.finish()
    except BadBody as error:
        raise HTTPException(413 if isinstance(error, BodyTooLarge) else 400, str(error)) from error


def _check_size(length: int, limit_mb: int) -> None:
    if length > limit_mb * 2**20:
        raise HTTPException(413, f"The request is over {limit_mb} MB. Send it in several.")

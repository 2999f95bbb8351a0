"""The files of an HTTP request, written and taken in by a thread and never by the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from fastapi import HTTPException, Request

from fisherline.blobs.hashes import Hashes
from fisherline.errors import disk_errors
from fisherline.site import Site
from fisherline_services.http.port import MAX_CONNECTIONS
from fisherline_services.http.server import READ_BYTES
from fisherline_services.ingest.multipart_files import BadBody, BodyFiles, BodyTooLarge

REQUESTS_TAKEN_IN_AT_ONCE = 40

T = TypeVar("T")

# Not the threads of the other routes, which slow senders would use up.
_threads = ThreadPoolExecutor(MAX_CONNECTIONS, "upload")
_taking_in = threading.Semaphore(REQUESTS_TAKEN_IN_AT_ONCE)


async def with_files(
    request: Request,
    site: Site,
    take_in: Callable[[Path, Mapping[Path, Hashes]], T],
    name: str = "",
    *,
    keep_names: bool = True,
) -> T:
    """Save each part of a multipart body under its file name, or a plain body under `name`.

    `take_in` gets their folder and the files, which are removed afterwards.
    """
    limit_mb, content_type = site.settings.ingest.max_upload_mb, request.headers.get("content-type")
    declared = int(request.headers.get("content-length", 0))
    _check_size(declared, limit_mb)
    body = _Body(request, limit_mb)

    def work() -> T:
        with site.spool_folder(declared) as folder:
            with (
                disk_errors("The spool folder"),
                BodyFiles(folder, content_type, name, keep_names=keep_names) as files,
            ):
                for chunk in body.chunks():
                    files.write(chunk)
                whole = files.finish()
            with _taking_in:
                return take_in(folder, whole)

    try:
        with closing(body):
            return await asyncio.wrap_future(_threads.submit(work))
    except BadBody as error:
        raise HTTPException(413 if isinstance(error, BodyTooLarge) else 400, str(error)) from error


class _Body:
    """Made and closed on the event loop, and read from another thread."""

    def __init__(self, request: Request, limit_mb: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._stream = request.stream()
        self._limit_mb = limit_mb
        self._received = 0
        self._coming: Future[tuple[list[bytes], bool]] = Future()
        self._is_closed = False

    def chunks(self) -> Iterator[bytes]:
        """The loop receives the next ones while these are written, and then waits."""
        chunks: list[bytes] = []
        has_ended = False
        while not has_ended:
            self._coming = asyncio.run_coroutine_threadsafe(self._more(), self._loop)
            if self._is_closed:
                self._coming.cancel()
            yield from chunks
            chunks, has_ended = self._coming.result()
        yield from chunks

    def close(self) -> None:
        """The reader then fails, where it would wait for a loop that may have stopped."""
        self._is_closed = True
        self._coming.cancel()

    async def _more(self) -> tuple[list[bytes], bool]:
        chunks: list[bytes] = []
        enough = self._received + READ_BYTES
        while self._received < enough:
            if not (chunk := await anext(self._stream, b"")):
                return chunks, True
            chunks.append(chunk)
            self._received += len(chunk)
            _check_size(self._received, self._limit_mb)
        return chunks, False


def _check_size(length: int, limit_mb: int) -> None:
    if length > limit_mb * 2**20:
        raise HTTPException(413, f"The request is over {limit_mb} MB. Send it in several.")

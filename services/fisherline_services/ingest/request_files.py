"""The files of an HTTP request, streamed to disk in constant memory."""

import errno
from collections.abc import AsyncIterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fisherline.errors import disk_errors
from fisherline.formats.folders import MAX_FOLDER_DEPTH

MAX_FILES_A_REQUEST = 10_000
MAX_PART_HEADER_BYTES = 8192

_BAD_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def declared_bytes(request: Request, limit_mb: int) -> int:
    """The length that a request announces. One over the limit is refused before it is read."""
    length = int(request.headers.get("content-length", 0))
    _check_size(length, limit_mb)
    return length


async def save_files(request: Request, folder: Path, limit_mb: int, name: str = "") -> list[Path]:
    """Save each part of a multipart body under its file name, or a plain body under `name`."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    parts = _Parts(folder)
    try:
        with disk_errors("The spool folder"):
            if media_type.lower().startswith(b"multipart/"):
                await parts.parse(_chunks(request, limit_mb), options.get(b"boundary", b""))
            else:
                file = parts.begin_file(name)
                async for chunk in _chunks(request, limit_mb):
                    file.write(chunk)
            parts.end_file()  # closing writes too
    finally:
        parts.end_file()
    return parts.paths


async def _chunks(request: Request, limit_mb: int) -> AsyncIterator[bytes]:
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        _check_size(received, limit_mb)
        yield chunk


def _check_size(length: int, limit_mb: int) -> None:
    if length > limit_mb * 2**20:
        raise HTTPException(413, f"The request is over {limit_mb} MB. Send it in several.")


class _Parts:
    def __init__(self, folder: Path) -> None:
        self.paths: list[Path] = []
        self._folder = folder
        self._file: BinaryIO | None = None
        self._headers = bytearray()
        self._ended = False

    async def parse(self, chunks: AsyncIterator[bytes], boundary: bytes) -> None:
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._headers.clear,
                    "on_header_value": lambda data, start, end: self._header(data[start:end]),
                    "on_header_end": lambda: self._header(b"\n"),
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._write,
                    "on_part_end": self.end_file,
                    "on_end": self._end,
                },
            )
            async for chunk in chunks:
                parser.write(chunk)
        except FormParserError as error:
            raise HTTPException(400, f"The multipart body is malformed: {error}") from error
        if not self._ended:
            raise HTTPException(400, "The multipart body ends before its closing boundary.")

    def begin_file(self, name: str) -> BinaryIO:
        if len(self.paths) == MAX_FILES_A_REQUEST:
            raise HTTPException(413, f"The request has over {MAX_FILES_A_REQUEST:,} files.")
        name = name or f"part-{len(self.paths) + 1}"
        steps = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
        bad_name = HTTPException(400, f"The file name {name!r} is repeated or not a plain path.")
        if ".." in steps or "\0" in name or len(steps) > MAX_FOLDER_DEPTH:
            raise bad_name
        path = self._folder.joinpath(*steps)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb")
        except OSError as error:
            if error.errno in _BAD_NAME:
                raise bad_name from error
            raise
        self.paths.append(path)
        return self._file

    def end_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _header(self, piece: bytes) -> None:
        self._headers += piece
        if len(self._headers) > MAX_PART_HEADER_BYTES:
            raise HTTPException(413, f"A part has over {MAX_PART_HEADER_BYTES} bytes of headers.")

    def _begin_part(self) -> None:
        values = (parse_options_header(bytes(value))[1] for value in self._headers.split(b"\n"))
        name = next((each[b"filename"] for each in values if b"filename" in each), b"")
        self.begin_file(name.decode(errors="replace"))

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._ended = True

"""A multipart body as files, streamed to disk in constant memory."""

import errno
from contextlib import closing
from pathlib import Path, PurePosixPath

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from fisherline.blobs.hashes import Hashes
from fisherline.errors import FisherlineError
from fisherline.formats.folders import MAX_FOLDER_DEPTH
from fisherline_services.ingest.spool import HashedFile

MAX_FILES_A_BODY = 10_000
MAX_PART_HEADER_BYTES = 8192

_BAD_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


class BadBody(FisherlineError):
    """It cannot be read, and would be no better a second time."""


class BodyTooLarge(BadBody):
    """It is over one of the limits."""


class BodyFiles:
    """Each part goes into `folder` under its file name, and a plain body under `name`.

    Use it in a `with` block: `write` the body piece by piece, and then `finish`.
    """

    def __init__(
        self, folder: Path, content_type: str | None, name: str = "", *, keep_names: bool = True
    ) -> None:
        self.whole: dict[Path, Hashes] = {}  # the files that have ended
        self._folder = folder
        self._keep_names = keep_names
        self._file: HashedFile | None = None
        self._headers = bytearray()
        self._ended = False
        self._parser = None
        media_type, options = parse_options_header(content_type)
        if media_type.lower().startswith(b"multipart/"):
            self._parser = self._new_parser(options.get(b"boundary", b""))
        else:
            self._begin_file(name)

    def __enter__(self) -> "BodyFiles":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def write(self, piece: bytes) -> None:
        try:
            self._parser.write(piece) if self._parser else self._write(piece, 0, len(piece))
        except FormParserError as error:
            raise BadBody(f"The multipart body is malformed: {error}") from error

    def finish(self) -> dict[Path, Hashes]:
        if self._parser and not self._ended:
            raise BadBody("The multipart body ends before its closing boundary.")
        self._end_file()
        return self.whole

    def _new_parser(self, boundary: bytes) -> MultipartParser:
        try:
            return MultipartParser(
                boundary,
                {
                    "on_part_begin": self._headers.clear,
                    "on_header_value": lambda data, start, end: self._header(data[start:end]),
                    "on_header_end": lambda: self._header(b"\n"),
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._write,
                    "on_part_end": self._end_file,
                    "on_end": self._end,
                },
            )
        except FormParserError as error:
            raise BadBody(f"The multipart boundary cannot be used: {error}") from error

    def _begin_file(self, name: str) -> None:
        if len(self.whole) == MAX_FILES_A_BODY:
            raise BodyTooLarge(f"The body has over {MAX_FILES_A_BODY:,} files.")
        name = name if name and self._keep_names else f"part-{len(self.whole) + 1}"
        steps = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
        bad_name = BadBody(f"The file name {name!r} is repeated or not a plain path.")
        if ".." in steps or "\0" in name:
            raise bad_name
        if len(steps[:-1]) > MAX_FOLDER_DEPTH:
            raise BadBody(f"The file {steps[-1]!r} is over {MAX_FOLDER_DEPTH} folders deep.")
        path = self._folder.joinpath(*steps)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = HashedFile(path)
        except OSError as error:
            if error.errno in _BAD_NAME:
                raise bad_name from error
            raise

    def _end_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with closing(file):
                self.whole[file.path] = file.hashes()

    def _header(self, piece: bytes) -> None:
        self._headers += piece
        if len(self._headers) > MAX_PART_HEADER_BYTES:
            raise BodyTooLarge(f"A part has over {MAX_PART_HEADER_BYTES} bytes of headers.")

    def _begin_part(self) -> None:
        values = (parse_options_header(bytes(value))[1] for value in self._headers.split(b"\n"))
        name = next((each[b"filename"] for each in values if b"filename" in each), b"")
        self._begin_file(name.decode(errors="replace"))

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._ended = True

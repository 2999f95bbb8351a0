"""Blobs in an S3 bucket, for services and workers that share no disk."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from fisherline.blobs.spool import clear_abandoned
from fisherline.blobs.store import NAME, Listed, MissingBlob
from fisherline.errors import FisherlineError, RetryLater, disk_errors
from fisherline.settings.storage import StorageSettings

# The specimens of a table are slices of one blob, and are read in no particular order.
BLOCK_BYTES = 4 * 2**20
BLOCKS_KEPT = 10
BLOCK_LIFE_SECONDS = 60  # so that a blob which was damaged is read again once it is fixed
_UPLOAD = TransferConfig(
    multipart_threshold=128 * 2**20, multipart_chunksize=32 * 2**20, use_threads=False
)


class S3Blobs:
    """`s3://bucket/prefix/ab/abcdef…`: the same layout as on disk."""

    def __init__(self, settings: StorageSettings, spool: Path) -> None:
        self._settings = settings
        self._spool = spool
        self._credentials = _credentials(settings)
        self._bucket, _, prefix = str(settings.url).removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._block = lru_cache(maxsize=BLOCKS_KEPT)(self._read_block)

    def put(self, content: bytes, sha256: str = "") -> str:
        name = sha256 or hashlib.sha256(content).hexdigest()
        with self._errors():
            self._client.put_object(Bucket=self._bucket, Key=self._key(name), Body=content)
        self._block.cache_clear()
        return name

    def put_file(self, path: Path, sha256: str, *, spooled: bool = False) -> None:
        with path.open("rb") as file, self._errors():
            self._client.upload_fileobj(file, self._bucket, self._key(sha256), Config=_UPLOAD)
        self._block.cache_clear()

    def read(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        if length is None:
            with self._body(name) as body:
                return bytes(body.read()[offset:])
        end, epoch = offset + length, int(time.monotonic() / BLOCK_LIFE_SECONDS)
        return b"".join(
            self._block(name, start, epoch)[max(offset - start, 0) : end - start]
            for start in range(offset - offset % BLOCK_BYTES, end, BLOCK_BYTES)
        )

    @contextmanager
    def as_file(self, name: str) -> Iterator[Path]:
        with disk_errors(self._spool):
            for folder in (self._spool.parent, self._spool):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with NamedTemporaryFile(dir=self._spool, delete=False) as empty:
                path = Path(empty.name)
        try:
            with disk_errors(self._spool), self._body(name) as body, path.open("wb") as file:
                shutil.copyfileobj(body, file, 2**20)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with self._errors():
            self._client.delete_object(Bucket=self._bucket, Key=self._key(name))
        self._block.cache_clear()

    def listing(self) -> Iterator[Listed]:
        with self._errors():
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for each in page.get("Contents", ()):
                    name = each["Key"].rpartition("/")[2]
                    if NAME.fullmatch(name) and each["Key"] == self._key(name):
                        yield Listed(name, each["Size"], each["LastModified"].timestamp())

    def _key(self, name: str) -> str:
        if not NAME.fullmatch(name):
            raise MissingBlob(name)
        return f"{self._prefix}{name[:2]}/{name}"

    def _read_block(self, name: str, start: int, epoch: int) -> bytes:
        with self._errors():
            try:
                answer = self._get(name, Range=f"bytes={start}-{start + BLOCK_BYTES - 1}")
            except ClientError as error:
                if _code(error) == "InvalidRange":  # past its end, where a file gives nothing too
                    return b""
                raise
            with closing(answer):
                return bytes(answer.read())

    @contextmanager
    def _body(self, name: str) -> Iterator[Any]:
        with self._errors(), closing(self._get(name)) as body:
            yield body

    def _get(self, name: str, **options: str) -> Any:
        try:
            answer = self._client.get_object(Bucket=self._bucket, Key=self._key(name), **options)
        except ClientError as error:
            if _code(error) == "NoSuchKey":
                raise MissingBlob(name) from error
            raise
        return answer["Body"]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Even a refusal, such as of an expired key, says nothing about a case. So cases wait."""
        try:
            yield
        except (ClientError, BotoCoreError) as error:
            cause = _code(error) if isinstance(error, ClientError) else type(error).__name__
            raise RetryLater(
                f"The blob store {self._settings.url} cannot be used just now: {cause}."
                " Check the server, the bucket and the keys."
            ) from error

    @cached_property
    def _client(self) -> Any:
        settings = self._settings
        with disk_errors(self._spool):
            clear_abandoned(self._spool, time.time())  # a killed worker's downloads
        config = Config(
            connect_timeout=min(settings.timeout_seconds, 3),
            read_timeout=settings.timeout_seconds,
            retries={"mode": "standard", "total_max_attempts": 2},
            defaults_mode="standard",  # "auto" would ask an instance metadata address
            proxies={} if settings.endpoint else None,
            max_pool_connections=32,
            # Many stores do not know the newer checksums. The signature still covers the content.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return boto3.Session(**self._credentials).client(
            "s3",
            endpoint_url=settings.endpoint,
            region_name=settings.region,
            verify=str(settings.ca) if settings.ca else None,
            config=config,
        )


def _credentials(settings: StorageSettings) -> dict[str, str]:
    """Always given to boto3, which would otherwise search the network for some."""
    if settings.access_key and settings.secret_key:
        return {
            "aws_access_key_id": settings.access_key.get_secret_value(),
            "aws_secret_access_key": settings.secret_key.get_secret_value(),
        }
    needed = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    if not all(os.environ.get(name) for name in needed):
        raise FisherlineError(
            f"There are no keys for {settings.url}. Set storage.access_key and storage.secret_key,"
            f" or {' and '.join(needed)}."
        )
    given = (name for name in (*needed, "AWS_SESSION_TOKEN") if os.environ.get(name))
    return {name.lower(): os.environ[name] for name in given}


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))

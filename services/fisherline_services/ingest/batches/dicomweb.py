"""A PACS that speaks QIDO-RS and WADO-RS (PS3.18 10.6 and 10.4)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import orjson
from pydicom.datadict import keyword_dict

from fisherline.blobs.hashes import Hashes
from fisherline.domain.cases import Skipped
from fisherline.errors import RetryLater, disk_errors
from fisherline.peers.dicom import CONNECT_SECONDS
from fisherline.peers.http import Busy, wait_asked_for
from fisherline.site import Site
from fisherline_services.ingest.batches.pacs import (
    Level,
    Match,
    Matches,
    RateLimit,
    add_match,
    as_text,
)
from fisherline_services.ingest.dicom_feed.objects import batch_intake, read_object
from fisherline_services.ingest.multipart_files import BadBody, BodyFiles

PAGE_SIZE = 200  # the most that Azure allows
MAX_PAGE_BYTES = 64 * 2**20
# A PACS that asks us to wait longer than this, or more often for one request, puts the batch off.
MAX_PAUSE_SECONDS = 10
MAX_PAUSES = 3

# As stored if the PACS will, which spares it transcoding; otherwise in its default syntax.
_INSTANCES = 'multipart/related; type="application/dicom"'
_AS_STORED = f"{_INSTANCES}; transfer-syntax=*"
_PARENTS = {
    Level.STUDY: ("studies", ()),
    Level.SERIES: ("studies/{}/series", ("StudyInstanceUID",)),
    Level.IMAGE: ("studies/{}/series/{}/instances", ("StudyInstanceUID", "SeriesInstanceUID")),
}


class _Refused(RetryLater):
    """The PACS is well, and does not take the request in this form."""


class DicomwebPacs:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._settings = site.settings.batch
        self._pace = RateLimit(self._settings.requests_per_second)
        self._tls = self._settings.tls.client_context()

    @contextmanager
    def session(self) -> Iterator["_Session"]:
        secret = self._settings.authorization
        with httpx.Client(
            base_url=self._settings.pacs or "",
            headers={"Authorization": secret.get_secret_value()} if secret else {},
            verify=self._tls,
            timeout=httpx.Timeout(self._settings.timeout_seconds, connect=CONNECT_SECONDS),
            trust_env=False,  # patients' images must not go through a proxy by accident
        ) as client:
            yield _Session(self._site, client, self._pace)


class _Session:
    def __init__(self, site: Site, client: httpx.Client, pace: RateLimit) -> None:
        self._site = site
        self._client = client
        self._pace = pace

    def find(self, level: Level, query: Match) -> Matches:
        """Pages until one brings nothing new, since a short page need not be the last."""
        template, parents = _PARENTS[level]
        path = template.format(*(quote(query[name], safe="") for name in parents))
        keys = {name: value for name, value in query.items() if name not in parents}
        asked = {name: value for name, value in keys.items() if value}
        asked["includefield"] = ",".join(keys)
        matches: dict[str, Match] = {}
        offset, more = 0, False
        while True:
            known = len(matches)
            try:
                page, more = self._page(path, {**asked, "limit": PAGE_SIZE, "offset": offset}, keys)
            except _Refused:
                if not offset:
                    raise
                return Matches(matches, said_cut_off=more or offset % PAGE_SIZE == 0)
            for match in page:
                add_match(matches, level, match)
            if len(matches) == known:
                ignores_offset = len(page) == PAGE_SIZE
                return Matches(matches, said_cut_off=more or ignores_offset)
            offset += len(page)

    def retrieve(self, study_uid: str, series_uid: str, image_uid: str = "") -> None:
        path = f"studies/{quote(study_uid, safe='')}/series/{quote(series_uid, safe='')}"
        path += f"/instances/{quote(image_uid, safe='')}" if image_uid else ""
        try:
            self._retrieve(path, _AS_STORED)
        except _Refused:
            self._retrieve(path, _INSTANCES)

    def _page(self, path: str, query: Mapping[str, Any], keys: Match) -> tuple[list[Match], bool]:
        """The matches, and whether the PACS warns that there are more."""
        body = bytearray()
        url = f"{path}?{urlencode(query, safe='*,', quote_via=quote)}"  # Orthanc reads no escapes
        with self._get("QIDO-RS", url, "application/dicom+json") as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_PAGE_BYTES:
                    raise RetryLater(f"The PACS sent a page of over {MAX_PAGE_BYTES >> 20} MB.")
        try:
            page: list[Match] = [
                {name: _value(item, name) for name in keys} for item in orjson.loads(body or b"[]")
            ]
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise RetryLater("The PACS did not answer in DICOM JSON. Check batch.pacs.") from error
        return page, "additional results" in response.headers.get("warning", "")

    def _retrieve(self, path: str, accept: str) -> None:
        site, limit_mb = self._site, self._site.settings.ingest.dicom.max_object_mb
        with site.spool_folder() as folder, self._get("WADO-RS", path, accept) as response:
            content_type = response.headers.get("content-type")
            try:
                with (
                    disk_errors(site.spool),
                    BodyFiles(folder, content_type, keep_names=False) as files,
                ):
                    taken = size = 0
                    for chunk in response.iter_bytes():
                        files.write(chunk)
                        size = 0 if len(files.whole) > taken else size + len(chunk)
                        if size > limit_mb * 2**20:
                            raise BadBody(f"An object is over {limit_mb} MB.")
                        site.require_space()
                        taken = self._take_in(files.whole, taken)
                    self._take_in(files.finish(), taken)
            except BadBody as error:
                raise RetryLater(f"The PACS's answer to WADO-RS cannot be used. {error}") from error

    def _take_in(self, files: Mapping[Path, Hashes], taken: int) -> int:
        """Each as soon as it is whole, so that a broken answer keeps what came before."""
        for path in islice(files, taken, None):
            found = read_object(self._site, path, f"WADO-RS {path.name}")
            if not isinstance(found, Skipped):
                batch_intake(self._site, files).receive([found])
            path.unlink()
        return len(files)

    @contextmanager
    def _get(self, service: str, path: str, accept: str) -> Iterator[httpx.Response]:
        try:
            for pauses in count():
                self._pace.wait()
                with self._client.stream("GET", path, headers={"Accept": accept}) as got:
                    if got.is_success:
                        yield got
                        return
                failure = _failure(service, got)
                wait = failure.wait_seconds if isinstance(failure, Busy) else 0
                if pauses == MAX_PAUSES or not 0 < wait <= MAX_PAUSE_SECONDS:
                    raise failure
                self._pace.pause(wait)
        except httpx.HTTPError as error:  # its message may quote the URL, with its UIDs
            raise RetryLater(
                f"The PACS at {self._client.base_url} did not answer {service}"
                f" ({type(error).__name__}). Check that it is running, and its certificate if any."
            ) from error


def _failure(service: str, response: httpx.Response) -> RetryLater:
    status = response.status_code
    said = f"The PACS answered {service} with HTTP {status}."
    if wait := wait_asked_for(status, response.headers):
        return Busy(said, wait)
    check = "authorization" if status in (401, 403) else "pacs"
    failure = _Refused if status in (400, 404, 406, 416) else RetryLater
    return failure(f"{said} Check batch.{check}, and see its log.")


def _value(item: Mapping[str, Any], keyword: str) -> str:
    values = item.get(f"{keyword_dict[keyword]:08X}", {}).get("Value") or []
    return as_text(
        [each.get("Alphabetic") for each in values] if keyword == "PatientName" else values
    )

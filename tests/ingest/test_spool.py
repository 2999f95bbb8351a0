"""What arrives is written whole, with its hashes, and never by the event loop."""

import asyncio
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from fisherline.blobs.hashes import hashes_of
from fisherline.domain.roles import Role
from fisherline_services.ingest.service import create_app
from fisherline_services.ingest.spool import spooled
from tests.support.pushing import input_rows, small_study
from tests.support.sites import bearer

MB = 2**20


def test_files_that_arrive_at_once_in_any_pieces_keep_their_own_bytes_and_hashes(site):
    def arrive(size):
        chance = random.Random(size)
        content = chance.randbytes(size)
        cuts = sorted(chance.randint(0, size) for _ in range(chance.randint(0, 30)))
        pieces = (content[a:b] for a, b in zip([0, *cuts], [*cuts, size], strict=True))
        with spooled(site, pieces) as (path, hashes):
            assert path.read_bytes() == content
            assert hashes == hashes_of(path)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(arrive, [0, 1, MB // 2, MB - 1, MB, MB + 1, 2 * MB, 5 * MB + 7] * 2))
    assert not list(site.spool.iterdir())


@pytest.mark.parametrize(
    ("url", "content_type"),
    [
        ("/api/v1/inputs", "multipart/form-data"),
        ("/dicom-web/studies", 'multipart/related; type="application/dicom"'),
    ],
)
def test_an_upload_does_not_touch_the_disk_on_the_event_loop(
    site, tmp_path, monkeypatch, url, content_type
):
    client = TestClient(create_app(site), headers=bearer(site, Role.SENDER))
    image = small_study(tmp_path / "study").paths[0].read_bytes()
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.dcm"\r\n\r\n'
    calls = ("statvfs", "mkdir", "open", "write", "fsync", "unlink", "rmdir")
    seen = set()

    def watched(name, call):
        def noting(*arguments, **options):
            seen.add((name, asyncio._get_running_loop() is not None))
            return call(*arguments, **options)

        return noting

    with monkeypatch.context() as patch:
        for name in calls:
            patch.setattr(os, name, watched(name, getattr(os, name)))
        headers = {"Content-Type": f"{content_type}; boundary=b"}
        client.post(url, content=head + image + b"\r\n--b--\r\n", headers=headers)
    assert len(input_rows(site)) == 1
    assert seen == {(name, False) for name in calls}

"""One contract, kept on disk and by a real S3 server."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from fisherline.blobs import s3
from fisherline.blobs.entries import fetched
from fisherline.blobs.store import MissingBlob
from fisherline.errors import FisherlineError, RetryLater
from fisherline.settings.storage import StorageSettings
from fisherline.upkeep.backup import back_up, restore
from tests.support.object_store import BUCKET, ObjectStore
from tests.support.sites import claim, new_site, receive, specimen, waiting_runs
from tests.support.upkeep import decided_study, faults, name_of, stored, tidy_after, with_models


@pytest.fixture(scope="module")
def server():
    server = ObjectStore()
    try:
        yield server.start()
    finally:
        server.remove()


@pytest.fixture(params=["disk", "s3"])
def blobs(request, tmp_path):
    storage = request.getfixturevalue("server").new_storage() if request.param == "s3" else {}
    return new_site(tmp_path / "site", storage=storage).blobs


@pytest.mark.server
@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"cells", bytes(range(256)) * 5000], ids=len)
def test_a_blob_comes_back_under_its_hash(blobs, content):
    assert blobs.put(content) == name_of(content)
    assert blobs.read(name_of(content)) == content
    with blobs.as_file(name_of(content)) as path:
        assert path.read_bytes() == content
        assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("spooled", [False, True])
def test_a_file_is_stored_and_left_where_it_was(blobs, tmp_path, spooled):
    (file := tmp_path / "image").write_bytes(b"pixels")
    blobs.put_file(file, name_of(b"pixels"), spooled=spooled)
    assert blobs.read(name_of(b"pixels")) == file.read_bytes()


def test_a_large_file_survives_being_sent_in_parts(blobs, tmp_path, monkeypatch):
    monkeypatch.setattr(s3._UPLOAD, "multipart_threshold", 5 * 2**20)
    monkeypatch.setattr(s3._UPLOAD, "multipart_chunksize", 5 * 2**20)
    (file := tmp_path / "slide").write_bytes(content := random.Random(1).randbytes(11 * 2**20))
    blobs.put_file(file, name_of(content))
    assert name_of(blobs.read(name_of(content))) == name_of(content)


def test_slices_are_those_of_the_bytes(blobs, monkeypatch):
    monkeypatch.setattr(s3, "BLOCK_BYTES", 100)
    name = blobs.put(content := random.Random(2).randbytes(300))
    for offset, length in [(0, 1), (0, 100), (99, 2), (50, 230), (290, 50), (400, 5), (7, 0)]:
        assert blobs.read(name, offset, length) == content[offset : offset + length]
    assert blobs.read(name, 120) == content[120:]


@pytest.mark.parametrize("name", [name_of(b"never stored"), "../ledger.sqlite", ""])
def test_an_unknown_name_is_missing(blobs, name):
    blobs.put(b"something else")
    with pytest.raises(MissingBlob):
        blobs.read(name)
    with pytest.raises(MissingBlob):
        blobs.read(name, 0, 4)
    with pytest.raises(MissingBlob), blobs.as_file(name):
        pass


def test_a_deleted_blob_is_gone_and_may_be_deleted_again(blobs):
    name = blobs.put(b"cells")
    assert blobs.read(name, 0, 2) == b"ce"
    blobs.delete(name)
    blobs.delete(name)
    with pytest.raises(MissingBlob):
        blobs.read(name, 0, 2)


def test_putting_again_mends_a_damaged_blob(blobs, tmp_path):
    (file := tmp_path / "rotten").write_bytes(b"cxlls")
    blobs.put_file(file, name_of(b"cells"))
    assert blobs.read(name_of(b"cells"), 0, 5) == b"cxlls"
    assert blobs.read(blobs.put(b"cells"), 0, 5) == b"cells"


def test_the_listing_has_every_blob_once_and_in_order(blobs):
    assert list(blobs.listing()) == []
    contents = [b"x" * size for size in range(1, 9)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(blobs.put, contents * 2))
    listed = list(blobs.listing())
    assert [each[:2] for each in listed] == sorted((name_of(c), len(c)) for c in contents)
    assert all(abs(each.stored_at - time.time()) < 3600 for each in listed)


def test_the_listing_passes_over_other_objects_in_the_bucket(server, tmp_path):
    storage = server.new_storage()
    blobs = new_site(tmp_path / "a", storage=storage).blobs
    nested = new_site(tmp_path / "b", storage={**storage, "url": f"{storage['url']}/other/"}).blobs
    prefix = storage["url"].rpartition("/")[2]
    server.client.put_object(Bucket=BUCKET, Key=f"{prefix}/notes.txt", Body=b"notes")
    ours, theirs = blobs.put(b"ours"), nested.put(b"theirs")
    assert [each.name for each in blobs.listing()] == [ours]
    assert [each.name for each in nested.listing()] == [theirs]


def test_no_request_has_a_checksum_that_other_stores_refuse(server, tmp_path, monkeypatch):
    blobs, requests = s3.S3Blobs(StorageSettings(**server.new_storage()), tmp_path / "spool"), []
    blobs._client.meta.events.register("before-send", lambda request, **_: requests.append(request))
    (file := tmp_path / "slide").write_bytes(b"pixels")
    blobs.read(blobs.put(b"cells"))
    blobs.put_file(file, name_of(b"pixels"))
    monkeypatch.setattr(s3._UPLOAD, "multipart_threshold", 1)
    blobs.put_file(file, name_of(b"pixels"))
    assert [each.method for each in requests] == ["PUT", "GET", "PUT", "POST", "PUT", "POST"]
    assert not [name for each in requests for name in each.headers if "checksum" in name.lower()]
    assert requests[0].headers["X-Amz-Content-SHA256"] == name_of(b"cells").encode()


def test_a_hundred_specimens_of_a_table_cost_one_request(server, tmp_path, monkeypatch):
    site = with_models(new_site(tmp_path / "site", storage=server.new_storage()))
    cells = {f"S{n}": random.Random(n).randbytes(24_000) for n in range(100)}
    receive(site, *(specimen(key, content) for key, content in cells.items()))
    requests, get = [], s3.S3Blobs._get
    monkeypatch.setattr(s3.S3Blobs, "_get", lambda *a, **k: requests.append(k) or get(*a, **k))
    monkeypatch.setattr(s3, "BLOCK_LIFE_SECONDS", float("inf"))
    found = set()
    for run in claim(site, *waiting_runs(site)).runs:
        with fetched(site.blobs, run.entries) as (block,):
            found.add(block.data)
    assert found == set(cells.values())
    assert len(requests) == 1


def test_a_site_on_s3_is_backed_up_restored_and_expired(server, tmp_path):
    storage = {**server.new_storage(), "retention_days": 1}
    site = with_models(new_site(tmp_path / "site", storage=storage))
    names = decided_study(site, tmp_path)
    back_up(site, tmp_path / "backup")
    copy = new_site(tmp_path / "copy", storage=server.new_storage())
    restore(tmp_path / "backup", copy)
    assert (stored(copy), faults(copy)) == (names, [])
    assert (tidy_after(site, 1).cases, tidy_after(site, 1).deleted) == (1, len(names))
    assert (stored(site), faults(site)) == (set(), [])
    assert not (tmp_path / "site/blobs").exists()
    assert list(site.spool.iterdir()) == list(copy.spool.iterdir()) == []


def test_keys_may_come_from_the_environment(server, tmp_path, monkeypatch):
    storage = server.new_storage()
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", storage.pop("access_key"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", storage.pop("secret_key"))
    blobs = new_site(tmp_path / "site", storage=storage).blobs
    assert blobs.read(blobs.put(b"cells")) == b"cells"

    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(FisherlineError, match="no keys"):  # before boto3 could look for any
        new_site(tmp_path / "site", storage=storage)


@pytest.mark.parametrize("wrong", [{"secret_key": "hunter2"}, {"url": "s3://no-such-bucket"}])
def test_a_wrong_key_or_bucket_never_looks_like_a_missing_image(server, tmp_path, wrong):
    blobs = new_site(tmp_path / "site", storage=server.new_storage() | wrong).blobs
    with pytest.raises(RetryLater, match="Check the server, the bucket and the keys") as caught:
        blobs.read(name_of(b"cells"))
    assert "hunter2" not in str(caught.value)


def test_a_frozen_server_is_waited_out(server, tmp_path):
    storage = server.new_storage()
    patient = new_site(tmp_path / "site", storage=storage)
    site = new_site(tmp_path / "site", storage={**storage, "timeout_seconds": 0.1})
    name = patient.blobs.put(b"cells")
    os.kill(server.process.pid, signal.SIGSTOP)
    try:
        with pytest.raises(RetryLater, match="Timeout"):
            receive(site, specimen("S"))
        with pytest.raises(RetryLater), site.blobs.as_file(name):
            pass
    finally:
        os.kill(server.process.pid, signal.SIGCONT)
    assert list(site.spool.iterdir()) == []
    assert patient.blobs.read(name) == b"cells"


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "/srv/blobs"},
        {"url": "s3://bucket", "endpoint": "127.0.0.1:8333"},
        {"endpoint": "http://127.0.0.1:8333"},
        {"url": "s3://bucket", "access_key": "alone"},
        {"retention_days": 0},
    ],
)
def test_settings_that_cannot_work_are_refused(wrong):
    with pytest.raises(ValidationError):
        StorageSettings(**wrong)

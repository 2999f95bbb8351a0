import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Several tests run at once, and idle threads of these libraries would spin on the cores.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
gc.set_threshold(50_000)  # at the default, collecting takes a tenth of the tests' time

pytest_plugins = [
    "tests.support.servers",
    "tests.support.peers",
    "tests.support.sites",
    "tests.support.uploading",
    "tests.support.stack",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_site_of_the_developer(monkeypatch, tmp_path_factory):
    """Tests never see the settings or the data folder of whoever runs them."""
    for name in os.environ:
        if name.startswith("FISHERLINE_") and not name.endswith(("REFERENCE_DATA", "MUST_RUN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data that is not part of the repository."""
    folder = os.environ.get("FISHERLINE_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set FISHERLINE_REFERENCE_DATA to the folder of reference data")
    return Path(folder).resolve()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that use these fixtures need no marker of their own."""
    _start_long_tests_first(items)
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        on_postgresql = any(isinstance(each, str) and each == "postgresql" for each in parameters)
        if on_postgresql or {"postgres", "redis_server", "browser", "orthanc"} & {
            *item.fixturenames
        }:
            item.add_marker("server")
        if {"stack", "cluster", "reference_data"} & {*item.fixturenames}:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every library and every test


def _start_long_tests_first(items):
    """Each worker gets one run of the list, and no other can take a test that it has begun."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    long = [each for each in items if each.get_closest_marker("long")]
    share = len(items) // workers
    items[:] = [each for each in items if each not in long]
    for worker in range(workers):
        items[worker * share : worker * share] = long[worker::workers]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every server and all data are meant to be present, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("FISHERLINE_TESTS_MUST_RUN"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but every test must run here: {report.longrepr[2]}"
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, as many tests mostly wait for a server."""
    return min((os.cpu_count() or 1) + 2, 8)

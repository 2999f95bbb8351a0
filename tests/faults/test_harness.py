"""The harness in short. docs/guarantees.md has the long run."""

import json
import math
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fisherline.domain.services import Service
from fisherline.ledger.monitoring import signs_of_life
from tests.faults.harness import ON_ONE_MACHINE
from tests.faults.overview_watch import OverviewWatch
from tests.support.dashboard import decide_specimen, served, with_models
from tests.support.peers import WebServer
from tests.support.servers import program
from tests.support.sites import new_site
from tests.support.waiting import wait_for


@pytest.fixture
def harness(tmp_path, pytestconfig):
    (
        program("redis-server"),
        program("ip"),
        program("initdb", *Path("/usr/lib/postgresql").glob("*/bin")),
    )
    if subprocess.run([program("unshare"), "--net", "--mount", "true"], check=False).returncode:
        pytest.skip("mounts and network namespaces need root")

    def run(*options):
        command = [sys.executable, "-m", "tests.faults", "--logs", tmp_path, *options]
        done = subprocess.run(
            command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False
        )
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == bool(result["broken"])
        return result

    return run


@pytest.mark.server
@pytest.mark.slow
@pytest.mark.long
def test_the_promises_hold_through_every_kind_of_fault(harness):
    result = harness()
    assert result["broken"] == {}
    assert set(result["faults"]) == set(ON_ONE_MACHINE)
    assert result["cases"] > 600 and result["runs tried again"] > result["poison cases"] > 0
    assert {"service_down", "task_failing", "reports_late"} <= set(result["concerns seen"])


@pytest.mark.server
@pytest.mark.slow
@pytest.mark.long
def test_replicas_and_a_machine_that_is_cut_off_lose_and_double_nothing(harness):
    program("weed")
    result = harness("--machines", "--cases=200")
    assert result["broken"] == {}
    assert result["cases"] > 200 and result["runs tried again"] > 0


@pytest.mark.server
@pytest.mark.slow
@pytest.mark.long
def test_the_harness_fails_without_lease_recovery(harness):
    result = harness("--no-lease-recovery", "--only=poison-crash", "--cases=0", "--patience=5")
    assert {"Work resumes without a person", "Nothing acknowledged is lost"} <= set(
        result["broken"]
    )


@pytest.mark.parametrize("is_blind", [False, True])
def test_the_watch_objects_if_the_overview_takes_dead_ingest_for_alive(tmp_path, is_blind):
    site = new_site(tmp_path, monitoring={"silence_seconds": 10**9 if is_blind else 30})
    with_models(site)
    decide_specimen(site, "T", 0.1)
    with site.ledger.write() as tx:
        signs_of_life.record(tx, "killed", {(Service.INGEST, "dicom"): ""}, 0, 30, stopped=False)
    site.ledger.clock.advance(60)
    senders = SimpleNamespace(acknowledged_at={}, refusals={1: [0, math.inf]})
    with served(site) as url:
        results = SimpleNamespace(ports=[url.rpartition(":")[2]])
        hospital = SimpleNamespace(site=site, results=[results], webhook=WebServer())
        watch = OverviewWatch(hospital, senders)
        wait_for(lambda: watch.tones.total() >= 2)
        watch.stop()
    assert watch.false_all_clears == ({"A sender is turned away"} if is_blind else set())

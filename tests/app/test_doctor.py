"""`fisherline doctor` and `fisherline delivery`."""

import json
import logging
import socket
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import fisherline_services.cli.commands.delivery
import fisherline_services.cli.commands.doctor  # noqa: F401 (registers the commands)
from fisherline.errors import FisherlineError
from fisherline.model_file import read_model
from fisherline_services.app import doctor
from fisherline_services.cli.groups import app
from fisherline_workers.pipeline import SHIPPED_MAMMOGRAPHY_MODEL
from tests.support.dashboard import served
from tests.support.destinations import drain, start_couriers, states, webhook
from tests.support.peers import HANG
from tests.support.servers import free_port
from tests.support.sites import activate, decide_waiting, new_site, receive, specimen


@pytest.fixture
def run(stack, site):
    """Runs a command in this process, on `site`, with the settings of `stack`."""

    def run(*arguments, expect=0):
        result = CliRunner().invoke(app, arguments, env=stack.environment(), catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.output

    yield run
    logging.disable(logging.NOTSET)


def wrong(output):
    lines = (line.removeprefix("WRONG ") for line in output.splitlines() if "WRONG" in line)
    return dict(line.split(": ", 1) for line in lines)


def test_a_newer_shipped_model_is_a_note_and_no_failure(run, site):
    activate(site, replace(read_model(SHIPPED_MAMMOGRAPHY_MODEL), limits="Our own limits."))
    assert "note  shipped model: A newer mammography model ships" in run("doctor")


def test_a_sound_site_has_nothing_to_mend_and_no_report_is_sent(
    run, stack, site, table_model_file, redis_server, pacs, lab, web, tmp_path
):
    activate(site, table_model_file)
    stack.settings["broker_url"] = redis_server.url
    stack.settings["destinations"] = [
        {"name": "pacs", "url": pacs.url},
        {"name": "lab", "url": lab.url},
        {"name": "folder", "url": (tmp_path / "out").as_uri()},
        webhook(web),
    ]
    blobs = list(site.blobs.listing())
    output = run("doctor")
    assert "passes its self-test" in output and "answers C-ECHO" in output
    assert output.count("ok    destination") == 4 and output.endswith("No problems found.\n")
    assert not (pacs.received or lab.received or list((tmp_path / "out").iterdir()))
    assert [each.method for each in web.received] == ["OPTIONS"]
    assert list(site.blobs.listing()) == blobs


def test_each_fault_is_named_with_its_remedy(run, stack, site, pacs, lab, web, tmp_path):
    receive(site, specimen("S1"))
    pacs.stop()
    lab.stop()
    web.usual = 401
    stack.settings |= {
        "broker_url": f"redis://:hunter2@127.0.0.1:{free_port()}",
        "min_free_mb": 2**40,
        "batch__pacs": pacs.url,
        "ingest__folders": [{"path": str(tmp_path / "gone")}],
        "destinations": [{"name": "lab", "url": lab.url}, webhook(web, secret="hunter2")],
    }
    with socket.create_server(("127.0.0.1", stack.settings["ingest__hl7_port"])):
        output = run("doctor", expect=1)
    remedies = {
        "disk": "Free some space",
        "broker": "broker_url",
        "ingest ports": "Choose another",
        "watched folder 1": "No such file",
        "batch PACS": "Check that it is running",
        "destination lab": "Check the address",
        "destination hook": "Check the token",
        "no_model": "fisherline train cytology",
    }
    found = wrong(output)
    assert list(found) == list(remedies) and "hunter2" not in output
    assert all(remedy in found[subject] for subject, remedy in remedies.items())


def test_a_lost_model_and_missing_workers_are_found(run, site, table_model_file):
    site.blobs.delete(activate(site, table_model_file))
    receive(site, specimen("S1"))
    found = wrong(run("doctor", expect=1))
    assert list(found) == ["cytology model", "no_worker"]
    assert "fisherline worker" in found["no_worker"]


def test_a_new_site_can_be_examined_without_being_created(run, stack, site, tmp_path):
    assert "note  database: There is no ledger" in run("doctor")
    with served(new_site(tmp_path / "elsewhere")) as url:
        stack.settings["results__http_port"] = url.rpartition(":")[2]
        assert "There is no ledger" in wrong(run("doctor", expect=1))["database"]
    assert not site.ledger.exists()


def test_without_its_database_the_rest_is_still_tried(run, stack, web, monkeypatch):
    monkeypatch.setattr(doctor, "MAX_WAIT_SECONDS", 3)
    web.usual = HANG
    stack.settings["database_url"] = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/ledger"
    stack.settings["destinations"] = [webhook(web)]
    output = run("doctor", expect=1)
    assert {"database", "destination hook"} <= set(wrong(output)) and "hunter2" not in output


def test_an_operator_sees_replays_pauses_and_discards(run, stack, site, web):
    stack.settings["destinations"] = [webhook(web, max_rejections=1)]
    run("token", "create", "--role", "operator")
    run("delivery", "pause", "hook")
    couriers = start_couriers(site, *stack.settings["destinations"])
    receive(site, specimen("S1"), specimen("S2"))
    decide_waiting(site)
    drain(couriers)
    assert "paused" in run("delivery", "list") and not web.received
    run("delivery", "resume", "hook")
    web.answers = [(422, b"no such ward")] * 2
    drain(couriers)
    assert "no such ward" in run("delivery", "list")
    assert "read deliveries" in run("audit")
    assert "hook rejected 2 reports" in wrong(run("doctor", expect=1))["dead_letters"]
    first, _ = json.loads(run("delivery", "list", "--json"))["dead_letters"]
    assert first["created_at"].endswith("+00:00")
    run("delivery", "replay", expect=2)
    run("delivery", "replay", str(first["id"]))
    run("delivery", "discard", "--destination", "hook")
    site.ledger.clock.advance(600)
    drain(couriers)
    assert states(site, "S1") + states(site, "S2") == ["delivered", "cancelled"]
    with pytest.raises(FisherlineError, match="no destination 'typo'"):
        run("delivery", "pause", "typo")

"""STOW-RS and webhooks, with the answers that real servers and proxies give."""

import base64
import hmac
import json
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook

from fisherline.domain.deliveries import Form
from fisherline.errors import RetryLater
from fisherline.peers.http import wait_asked_for
from fisherline.settings.destinations import Destination
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.results.courier.senders import sender_for
from fisherline_services.results.courier.senders.sender import Rejected, ReportFile, Unconfirmed
from tests.support.destinations import (
    deliver,
    dicom_study,
    keep_trying,
    keys,
    sent,
    start_couriers,
    states,
    status,
    webhook,
)
from tests.support.peers import SIGN_IN_PAGE
from tests.support.sites import specimen

SECRET = "whsec_" + base64.b64encode(bytes(range(200, 232))).decode()


def failed(reason, sequence="00081198"):
    failure = {"00081197": {"vr": "US", "Value": [reason]}}
    return json.dumps({sequence: {"vr": "SQ", "Value": [failure]}}).encode()


def failed_in_xml(reason, detail=""):
    return (
        '<NativeDicomModel><DicomAttribute tag="00081198" vr="SQ"><Item number="1">'
        f'<DicomAttribute tag="00081197" vr="US"><Value number="1">{reason}</Value>'
        f"</DicomAttribute>{detail}</Item></DicomAttribute></NativeDicomModel>"
    ).encode()


def outcome_of_sending(web, answer, **destination):
    web.usual = answer
    sender = sender_for(Destination(name="peer", url=web.url, **destination), "FISHERLINE")
    try:
        sender.send(ReportFile("r1", Form.JSON, "name", b"{}"))
    except (Rejected, RetryLater) as error:
        return type(error)
    return "delivered"


def test_what_each_answer_to_stow_rs_means(web):
    warned = b'{"00081199": {"vr": "SQ", "Value": [{"00081196": {"Value": [45063]}}]}}'
    expected = {
        200: "delivered",
        (202, warned): "delivered",
        (202, failed(0xB000)): "delivered",
        (409, failed(45070)): "delivered",
        (409, failed(0x0111)): "delivered",
        (409, failed_in_xml(0x0111)): "delivered",
        (409, failed_in_xml(272, "instance already exists")): "delivered",
        409: Rejected,
        (409, b"Patient already exists"): Rejected,
        (409, failed(272)): Rejected,
        (409, failed(45071)): Rejected,
        (202, failed(45071)): Rejected,
        (202, failed(0xC000, "0008119A")): Rejected,
        (200, failed_in_xml(0xC000)): Rejected,
        (409, failed(0xA700)): RetryLater,
        302: RetryLater,
        204: Unconfirmed,
        (200, SIGN_IN_PAGE): Unconfirmed,
        (200, b'{"error": "session expired"}'): Unconfirmed,
    }
    assert {each: outcome_of_sending(web, each, send=["cad-sr"]) for each in expected} == expected


def test_stow_rs_sends_the_same_request_until_the_pacs_has_the_report(site, web, tmp_path):
    web.answers = [(409, failed(0xC000)), 504, (409, failed(45070))]
    to = {"name": "pacs", "url": f"{web.url}/dicom-web/", "send": ["cad-sr"], "token": "t0ken"}
    couriers = start_couriers(site, to)
    key = deliver(site, couriers, *dicom_study(tmp_path))
    keep_trying(site, couriers, 3)
    assert [(each.state, each.attempts) for each in sent(site, key)] == [("delivered", 3)]
    asked = {(each.path, each.headers["Authorization"], each.body) for each in web.received}
    assert [each[:2] for each in asked] == [("/dicom-web/studies", "Bearer t0ken")]


def test_a_webhook_may_answer_anything_but_a_page_to_sign_in(web):
    expected = {
        204: "delivered",
        (200, b"<html><body>Thank you</body></html>"): "delivered",
        (200, b'{"login": "<html><form>"}'): "delivered",
        (200, SIGN_IN_PAGE): Unconfirmed,
    }
    assert {each: outcome_of_sending(web, each, secret="hush") for each in expected} == expected


def by_the_first_manual(secret):
    def answer(request):
        headers = request.headers
        signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.".encode() + request.body
        signature = base64.b64encode(hmac.digest(secret.encode(), signed, "sha256")).decode()
        return 200 if headers["Webhook-Signature"] == f"v1,{signature}" else 401

    return answer


@pytest.mark.parametrize(("secret", "requests"), [("hush", 3), ("whsec_", 3), (SECRET, 4)])
def test_a_receiver_that_takes_the_secret_as_text_gets_every_report(site, web, secret, requests):
    web.usual = by_the_first_manual(secret)
    names = ["S1", "S2", "S3"]
    deliver(site, start_couriers(site, webhook(web, secret=secret)), *map(specimen, names))
    assert [states(site, name) for name in names] == [["delivered"]] * 3
    assert len(web.received) == requests
    ledger = site.settings.data_dir.glob("ledger*")
    assert not any(secret.encode() in each.read_bytes() for each in ledger)


@pytest.mark.parametrize("secret", [SECRET, SECRET.rstrip("=")])
def test_the_standard_webhooks_library_verifies_the_first_request(site, web, secret):
    deliver(site, start_couriers(site, webhook(web, secret=secret)), specimen("S1"))
    ((_, path, headers, body),) = web.received
    assert (path, Webhook(secret).verify(body, headers)["key"]) == ("/hook", "S1")


@pytest.mark.parametrize("code", [413, 429, 502, 503])
def test_a_destination_is_sent_nothing_for_as_long_as_it_asks(site, web, code):
    web.answers = [(code, b"", {"Retry-After": "1800"})]
    couriers = start_couriers(site, webhook(web, max_rejections=1))
    deliver(site, couriers, specimen("S1"), specimen("S2"))
    assert "asks to wait 1800 s" in status(site, "hook").last_error
    Dispatcher(site).mind_clock()
    keep_trying(site, couriers, 1, 1799)
    assert len(web.received) == 1
    keep_trying(site, couriers, 1, 1)
    assert sorted(keys(web)[1:]) == ["S1", "S2"]


def test_a_rate_limit_that_keeps_meeting_one_report_does_not_make_it_a_dead_letter(site, web):
    web.usual = lambda request: 429 if json.loads(request.body)["key"] == "S0" else 200
    couriers = start_couriers(site, webhook(web, max_rejections=1))
    for number in range(3):
        deliver(site, couriers, specimen(f"S{number}"))
        keep_trying(site, couriers, 1)
    assert [states(site, f"S{n}") for n in range(3)] == [["pending"], *[["delivered"]] * 2]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": " 120 "}, 120),
        ({"retry-after": "9" * 500}, 3600),
        ({"retry-after": formatdate(1090, usegmt=True), "date": formatdate(1000)}, 90),
        ({"retry-after": "Sunday, 06-Nov-94 08:49:37 GMT"}, 0),
        ({"retry-after": formatdate(time.time() + 10**8, usegmt=True)}, 3600),
        *(
            ({"retry-after": each}, 0)
            for each in ("", "-5", "nan", "soon", "1 Jan 99999999999 0:0")
        ),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_at_most_an_hour(headers, seconds):
    assert wait_asked_for(503, headers) == seconds

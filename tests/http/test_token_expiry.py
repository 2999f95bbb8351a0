"""Tokens that expire: their defaults, the API, sessions, and what the commands say."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient

from fisherline.errors import FisherlineError, NotFound
from fisherline_services.app.access import DAY_SECONDS, describe_expiry, every_token
from fisherline_services.ingest import service as ingest
from tests.support.commands import command
from tests.support.dashboard import client

PAGE = {"Accept": "text/html"}


def create(site, role, *options):
    return command(site, "token", "create", "--role", role, *options).split()[0]


def days_of(site):
    return [
        t.expires_at and round((t.expires_at - t.created_at) / DAY_SECONDS, 2)
        for t in every_token(site)
    ]


def test_a_persons_token_expires_by_default_and_a_senders_does_not(site):
    for role in ("reader", "clinician", "operator", "sender"):
        create(site, role)
    for expires in ("Never", "7", "12h", "2 weeks"):
        create(site, "reader", "--expires", expires)
    assert days_of(site) == [90, 90, 90, None, None, 7, 0.5, 14]

    last_day = datetime.now(UTC).date() + timedelta(days=3)
    create(site, "sender", "--expires", last_day)
    listed = command(site, "token", "list").splitlines()
    assert "never" in listed[4] and f"{last_day} 23:59:59 UTC" in listed[9]


@pytest.mark.parametrize("expires", ["0", "-1", "soon", "", "5mm", "2020-01-01", "1e400", "nan"])
def test_an_expiry_that_is_past_or_unclear_makes_no_token(site, expires):
    with pytest.raises(FisherlineError, match="--expires must be"):
        create(site, "reader", "--expires", expires)
    assert every_token(site) == []


def test_an_expired_token_is_told_so_everywhere_until_it_is_renewed(any_site):
    token, browser = create(any_site, "operator", "--expires", "10min"), client(any_site)
    bearer = {"Authorization": f"Bearer {token}"}
    assert browser.post("/sign-in", data={"token": token}).status_code == 200
    any_site.ledger.clock.advance(15 * 60)  # its session is neither idle nor old

    for answer in (
        browser.get("/worklist", headers=PAGE),
        browser.get("/api/v1/verdicts", headers=bearer),
        client(any_site).post("/sign-in", data={"token": token}),
        TestClient(ingest.create_app(any_site)).post("/api/v1/inputs", headers=bearer),
    ):
        assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert re.search(r"Token 1 expired on \d{4}-", answer.text)
    assert "expired" not in browser.post("/sign-out", headers=PAGE).text

    assert command(any_site, "token", "renew", 1, "--expires", "never") == (
        "Token 1 does not expire.\n"
    )
    assert browser.get("/api/v1/verdicts", headers=bearer).status_code == 200
    assert browser.get("/worklist").status_code == 401
    command(any_site, "token", "revoke", 1)
    with pytest.raises(NotFound):
        command(any_site, "token", "renew", 1)


def test_doctor_names_the_tokens_that_have_expired_or_soon_will(site):
    for name, expires in (("Ada", "1"), ("Bo", "15"), ("Cy", "30"), ("Di", "never"), ("Ed", "1")):
        create(site, "reader", "--name", name, "--expires", expires)
    command(site, "token", "revoke", 5)
    assert re.search(r"note +tokens: 4 valid.*Token 1 \(Ada\) expires", command(site, "doctor"))
    site.ledger.clock.advance(2 * DAY_SECONDS)
    summary, warnings = describe_expiry(site)
    assert summary == "3 valid, 1 of them without an expiry"
    named = [each.partition(" on ")[0] for each in warnings[:-1]]
    assert named == ["Token 1 (Ada) expired", "Token 2 (Bo) expires"]

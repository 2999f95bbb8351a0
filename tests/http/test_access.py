"""Who gets in: roles on every route, sessions, forged forms, TLS, limits and the audit."""

import json
import re
import ssl
import threading

import httpx
import pytest
import trustme
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import delete, select, update
from sqlalchemy.exc import IntegrityError

from fisherline.domain.roles import Role
from fisherline.errors import FisherlineError, NotFound, RetryLater
from fisherline.ledger.access import audit, sessions, tokens
from fisherline.ledger.schema import access, operations
from fisherline.settings.section import Tls
from fisherline_services.http.server import http_server
from fisherline_services.ingest import service as ingest
from fisherline_services.results import service as results
from fisherline_services.results.dashboard.visitors import lifetime
from tests.support.commands import command
from tests.support.dashboard import (
    audited,
    client,
    decide_specimen,
    decide_study,
    fail,
    new_token,
    served,
    signed_in,
    troubled_night,
    with_models,
)
from tests.support.sites import bearer, case_row

OPEN = {"/healthz", "/metrics", "/openapi.json", "/sign-in", "/sign-out", "/static/{name}"}
# These name no patient or file, or, as a picture does, follow from a read that is audited.
NOT_AUDITED = {
    *("/", "/batches", "/models", "/cases/{case_id}/pictures/{name}"),
    *("/api/v1/status", "/api/v1/models", "/api/v1/drift", "/api/v1/outcomes"),
}

ALLOWED = {
    Role.READER: {Role.READER},
    Role.SENDER: {Role.SENDER},
    Role.CLINICIAN: {Role.READER, Role.CLINICIAN},
    Role.OPERATOR: {Role.READER, Role.SENDER, Role.OPERATOR},
}


def routes(app):
    """Each route's method and pattern, and a path that it answers."""
    for route in iter_route_contexts(app.routes):
        for method in route.methods - {"HEAD"}:
            yield method, route.path, re.sub(r"{\w+}", "1", route.path)


def role_needed(service, method, pattern):
    """The policy, stated apart from the code, so that a new route is closed unless listed."""
    if service is ingest:
        return Role.SENDER
    if method == "POST" and pattern.endswith("/readings"):
        return Role.CLINICIAN
    is_reading = method == "GET" and pattern != "/api/v1/audit"
    return Role.READER if is_reading else Role.OPERATOR


@pytest.mark.parametrize("service", [ingest, results])
def test_every_route_admits_just_the_roles_that_it_should(site, tmp_path, service):
    troubled_night(site, tmp_path)
    anyone = TestClient(service.create_app(site), follow_redirects=False)
    nobodies = [{}, {"Authorization": "Bearer fl_wrong"}, {"Cookie": "fisherline-8040=wrong"}]
    holders = {role: bearer(site, role) for role in Role}
    guarded = [each for each in routes(anyone.app) if each[1] not in OPEN]
    assert len(guarded) >= (3 if service is ingest else 40)
    for method, pattern, path in guarded:
        for headers in nobodies:
            assert anyone.request(method, path, headers=headers).status_code == 401, pattern
        for role, headers in holders.items():
            answer = anyone.request(method, path, headers=headers)
            if role_needed(service, method, pattern) in ALLOWED[role]:
                assert answer.status_code not in (401, 403), (pattern, role)
            else:
                assert answer.status_code == 403, (pattern, role)
            assert answer.headers["Cache-Control"] == "no-store"
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_a_session_opens_pages_by_its_role_and_never_the_api(site, tmp_path):
    troubled_night(site, tmp_path)
    reader = signed_in(site, Role.READER)
    for method, pattern, path in routes(reader.app):
        if pattern not in OPEN:
            status = reader.request(method, path, data={"csrf": reader.csrf}).status_code
            expected = (401,) if "/api/" in path else (200, 404) if method == "GET" else (403,)
            assert status in expected, pattern


def test_no_form_works_without_its_sessions_mark_or_from_another_site(site, tmp_path):
    troubled_night(site, tmp_path)
    operator, other = signed_in(site), signed_in(site)
    clinician = signed_in(site, Role.CLINICIAN)
    before = audited(site)
    forms = [path for method, _, path in routes(operator.app) if method == "POST"]
    for path in (each for each in forms if not each.startswith(("/api/", "/sign-"))):
        sender = clinician if path.endswith("/readings") else operator
        for csrf, origin in [
            ("", "none"),
            (other.csrf, "none"),
            ("é", "none"),
            (sender.csrf, "same-site"),
        ]:
            form, headers = {"csrf": csrf, "keep": "first"}, {"Sec-Fetch-Site": origin}
            assert sender.post(path, data=form, headers=headers).status_code == 403, path
    forged = {"data": {"token": new_token(site)}, "headers": {"Sec-Fetch-Site": "cross-site"}}
    assert client(site).post("/sign-in", **forged).status_code == 403
    assert operator.post("/sign-out", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert audited(site) == before


def test_every_read_that_can_name_a_patient_is_audited(site, tmp_path):
    troubled_night(site, tmp_path)
    operator = client(site, Role.OPERATOR)
    for method, pattern, path in routes(operator.app):
        if method == "GET":
            before = len(audited(site))
            answer = operator.get(path)
            if "/outlines/" in pattern:  # these cases have none; the round trip's test has
                assert answer.status_code == 404
            elif pattern in OPEN | NOT_AUDITED:
                assert not re.search("P-666|ACC-M|T-FAILED", answer.text), pattern
            else:
                assert (answer.status_code, len(audited(site))) == (200, before + 1), pattern


def test_the_audit_says_who_saw_a_case(any_site):
    with_models(any_site)
    seen, unseen = (decide_specimen(any_site, key, 0.9) for key in ("A", "B"))
    reader = client(any_site)
    reader.headers["Authorization"] = f"Bearer {new_token(any_site, Role.READER, 'Bo')}"
    for path in (f"/cases/{seen}", "/api/v1/verdicts?key=A", "/worklist?q=A", "/api/v1/audit"):
        reader.get(path)
    lines = command(any_site, "audit", "--case", seen, "--json").splitlines()
    assert [(each["actor"], each["action"]) for each in map(json.loads, lines)] == [
        ("Bo (token 1)", action) for action in ("read worklist", "read verdicts", "read case")
    ]
    assert audited(any_site, case_id=unseen) == []
    assert "GET /api/v1/audit" in command(any_site, "audit", "--token", 1, "--action", "denied")


def test_nothing_is_shown_or_done_that_cannot_be_audited(site, monkeypatch):
    with_models(site)
    case_id, operator = fail(site, "T-SECRET"), client(site, Role.OPERATOR)

    def full_disk(*_, **__):
        raise RetryLater("The disk is full.")

    monkeypatch.setattr(audit, "record", full_disk)
    for path in ("/worklist", "/worklist.csv", "/api/v1/verdicts", f"/cases/{case_id}"):
        answer = operator.get(path, headers={"Accept": "text/html"})
        assert (answer.status_code, "T-SECRET" in answer.text) == (503, False)
    assert operator.post(f"/api/v1/cases/{case_id}/retry").status_code == 503
    assert case_row(site, "T-SECRET").state == "decided"


def test_the_database_refuses_to_change_the_audit(any_site):
    command(any_site, "token", "create", "--role", "reader")
    for change in (update(access.audit).values(actor="nobody"), delete(access.audit)):
        with pytest.raises(IntegrityError, match="append-only"), any_site.ledger.write() as tx:
            tx.execute(change)
    assert [each.action for each in audited(any_site)] == ["create token"]


def test_revoking_a_token_shuts_out_its_api_calls_and_its_browsers(any_site):
    token = command(any_site, "token", "create", "--role", "reader", "--name", "Bo\x1b[2J").split()[
        0
    ]
    browser, headers = client(any_site), {"Authorization": f"Bearer {token}"}
    assert browser.post("/sign-in", data={"token": f" {token}\n"}).status_code == 200
    assert browser.get("/api/v1/verdicts", headers=headers).status_code == 200
    command(any_site, "token", "revoke", 1)
    assert browser.get("/").status_code == 401
    assert browser.get("/api/v1/verdicts", headers=headers).status_code == 401
    assert re.search(r"1 +reader +Bo\\x1b\[2J (.*UTC){3}", command(any_site, "token", "list"))
    with pytest.raises(NotFound, match="token list"):
        command(any_site, "token", "revoke", 1)


def test_the_ledger_holds_no_token_or_cookie(site):
    token, browser = new_token(site), client(site)
    browser.post("/sign-in", data={"token": token})
    with site.ledger.read() as tx:
        tables = (operations.tokens, access.sessions, access.audit)
        stored = str([tx.execute(select(table)).all() for table in tables])
    assert token not in stored
    assert browser.cookies["fisherline-8040"] not in stored


def test_a_session_ends_when_idle_when_old_and_when_signed_out(site):
    def lasts(browser, minutes):
        site.ledger.clock.advance(60 * minutes)
        return browser.get("/batches").status_code == 200

    assert not lasts(signed_in(site), 31)
    busy = signed_in(site)
    assert [lasts(busy, 29) for _ in range(25)] == [True] * 24 + [False]
    leaving = signed_in(site)
    copied = {"Cookie": f"fisherline-8040={leaving.cookies['fisherline-8040']}"}
    assert client(site).get("/", headers=copied).status_code == 200
    leaving.post("/sign-out", data={"csrf": leaving.csrf})
    assert client(site).get("/", headers=copied).status_code == 401


def test_a_sign_in_link_works_once_and_is_no_cookie(site):
    token = new_token(site)
    with site.ledger.write() as tx:
        ticket = sessions.start(tx, tokens.holder(tx, token), lifetime(site), is_ticket=True)
    assert client(site).get("/", headers={"Cookie": f"fisherline-8040={ticket}"}).status_code == 401
    statuses = [client(site).get(f"/sign-in?ticket={ticket}").status_code for _ in range(2)]
    assert statuses == [200, 401]


def test_a_sender_or_a_wrong_token_gets_no_session(site):
    for token, status in (("fl_wrong", 401), ("", 401), (new_token(site, Role.SENDER), 403)):
        answer = client(site).post("/sign-in", data={"token": token})
        assert (answer.status_code, "set-cookie" in answer.headers) == (status, False)


def test_signing_in_leads_back_to_this_site_only(site):
    browser, token = client(site, follow_redirects=False), new_token(site)
    elsewhere = ("//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/x", "x")
    for back, expected in (
        ("/worklist?q=a", "/worklist?q=a"),
        *((each, "/") for each in elsewhere),
    ):
        answer = browser.post("/sign-in", data={"token": token, "back": back})
        assert answer.headers["Location"] == expected


def test_a_link_cannot_put_words_on_a_page(site):
    assert "Call this number" not in signed_in(site).get("/?done=Call this number&mark=0").text


def test_a_picture_is_served_only_through_a_case_whose_verdict_names_it(site, tmp_path):
    with_models(site)
    ours, theirs = (decide_study(site, tmp_path, key, 0.9) for key in "AB")
    reader = client(site, Role.READER)
    verdict = reader.get(f"/api/v1/cases/{ours}").json()["case"]["verdict"]
    name = verdict["images"][0]["picture"]
    assert reader.get(f"/cases/{ours}/pictures/{name}").content == site.blobs.read(name)
    others = [each.name for each in site.blobs.listing()]
    served_names = {n for n in others if reader.get(f"/cases/{ours}/pictures/{n}").is_success}
    assert served_names == {each["picture"] for each in verdict["images"]}
    assert reader.get(f"/cases/{theirs}/pictures/{name}?full=true").status_code == 404
    assert reader.get(f"/cases/{ours}/pictures/{name}?full=true").status_code == 404  # no image
    site.blobs.delete(name)
    assert reader.get(f"/cases/{ours}/pictures/{name}").status_code == 404


@pytest.mark.parametrize("declared", [True, False])
def test_a_large_form_or_json_is_refused(site, declared):
    operator = client(site, Role.OPERATOR)
    for path, media_type, limit in [
        ("/sign-in", "application/x-www-form-urlencoded", results.MAX_BODY_BYTES),
        ("/api/v1/cases/1/resolve", "application/json", results.MAX_BODY_BYTES),
        ("/api/v1/outcomes", "application/json", results.MAX_DIAGNOSES_BYTES),
    ]:
        for size, too_large in ((limit, False), (limit + 1, True)):
            body = b"x" * size if declared else iter([b"x" * size])
            answer = operator.post(path, content=body, headers={"Content-Type": media_type})
            assert (answer.status_code == 413) == too_large, (path, size)


def test_a_breakdown_shows_no_detail(site, monkeypatch):
    monkeypatch.setattr(audit, "record", lambda *_: int("Doe^Jane"))
    answer = client(site, Role.READER, raise_server_exceptions=False).get("/worklist")
    assert (answer.status_code, "Doe" in answer.text) == (500, False)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    ours = authority.issue_cert("127.0.0.1")
    ours.private_key_and_cert_chain_pem.write_to_path(tmp_path / "ours.pem")
    return authority


def trusting(authority, certificate=None):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    if certificate:
        certificate.configure_cert(context)
    return httpx.Client(verify=context, trust_env=False, timeout=60)


def test_over_tls_the_cookie_is_secure_and_plain_http_gets_nothing(site, tmp_path, authority):
    tls = Tls(cert=tmp_path / "ours.pem", key=tmp_path / "ours.pem")
    with served(site, tls) as url, trusting(authority) as browser:
        answer = browser.post(f"{url}/sign-in", data={"token": new_token(site)})
        with pytest.raises(httpx.TransportError):
            browser.get(url.replace("https", "http"))
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    assert "max-age" in answer.headers["Strict-Transport-Security"]


def test_with_an_authority_set_a_client_needs_its_certificate(site, tmp_path, authority):
    tls = Tls(cert=tmp_path / "ours.pem", key=tmp_path / "ours.pem", ca=tmp_path / "ca.pem")
    with served(site, tls) as url:
        with trusting(authority, authority.issue_cert("ward.test")) as known:
            assert known.get(f"{url}/healthz").status_code == 200
        for certificate in (None, trustme.CA().issue_cert("ward.test")):
            with trusting(authority, certificate) as stranger, pytest.raises(httpx.TransportError):
                stranger.get(f"{url}/healthz")


def test_a_key_that_is_not_the_certificates_is_named_as_the_cause(site, tmp_path, authority):
    authority.issue_cert("other.test").private_key_pem.write_to_path(tmp_path / "other.pem")
    tls = Tls(cert=tmp_path / "ours.pem", key=tmp_path / "other.pem")
    with pytest.raises(FisherlineError, match="belong together"):
        http_server(results.create_app(site), "127.0.0.1", 0, tls)(threading.Event())

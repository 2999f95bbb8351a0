"""Signing in with OpenID Connect, against a provider that others wrote."""

import html
import re
import socket
import time
from urllib.parse import parse_qsl

import pytest
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from structlog.testing import capture_logs

from fisherline.domain.roles import Role
from fisherline.errors import FisherlineError
from fisherline.settings import Settings, load_settings
from fisherline_services.app import doctor
from fisherline_services.results import identity_provider
from tests.support.dashboard import audited, client, decide_specimen, signed_in, with_models
from tests.support.identity_provider import ADA, PUBLIC, provider, running_provider
from tests.support.servers import free_port

__all__ = ["provider", "running_provider"]

DISCOVERY = "/.well-known/openid-configuration"


def configure(site, oidc):
    results = Settings(results={"oidc": oidc}).results
    object.__setattr__(site.settings, "results", results)


@pytest.fixture
def connect(site, provider):
    """Gives the site the provider, and returns a browser."""

    def connect(to=site, **settings):
        configure(to, provider.settings | settings)
        return client(to, base_url=PUBLIC, follow_redirects=False)

    return connect


def begin(browser, back="/"):
    return browser.get("/sign-in/provider", params={"back": back}).headers["Location"]


def sign_in(browser, provider, claims=ADA, back="/"):
    return browser.get(provider.answer(begin(browser, back), claims))


def trouble(answer):
    assert "fisherline-8040" not in answer.cookies
    return html.unescape(re.search(r'role="alert">(.*?)</p>', answer.text)[1])


def csrf(browser):
    return re.search(r'name="csrf" value="(\w+)"', browser.get("/batches").text)[1]


def sign_in_with_id_token(browser, provider, key=None, kid=None, also=(), **changed):
    """The provider's ID token is replaced by one with all of Ada's details."""
    url, now, key = begin(browser), int(time.time()), key or provider.key
    claims = {"iss": provider.url, "aud": "dashboard", "iat": now, "exp": now + 600, **ADA}
    claims |= {"nonce": dict(parse_qsl(url))["nonce"], **changed}
    token = jwt.encode({"alg": "RS256", "kid": kid or key.kid}, claims, key)
    provider.change({"/token": {"id_token": token}, **dict(also)})
    return browser.get(provider.answer(url))


def test_a_person_is_named_in_the_audit_and_in_readings(any_site, connect, provider):
    with_models(any_site)
    case, browser = decide_specimen(any_site, "S1", 0.8), connect(to=any_site)
    assert sign_in(browser, provider, back=f"/cases/{case}?q=a%20b").headers["Location"] == (
        f"/cases/{case}?q=a%20b"
    )
    form = {"csrf": csrf(browser), "verdict_id": 1, "recall": "true"}
    assert browser.post(f"/cases/{case}/readings", data=form).status_code == 303
    assert browser.post(f"/cases/{case}/retry", data=form).status_code == 403
    assert browser.get("/api/v1/verdicts").status_code == 401

    first, *later = audited(any_site)
    assert first.detail == "single sign-on, subject ada, as clinician and reader"
    assert {each.actor for each in (first, *later)} == {"Ada Roe (aroe)"}
    readings = client(any_site, Role.READER).get(f"/api/v1/cases/{case}").json()["readings"]
    assert [each["reader"] for each in readings] == ["Ada Roe (aroe)"]


@pytest.mark.parametrize(
    ("claims", "settings", "roles", "person"),
    [
        ({"groups": "staff"}, {}, "reader", "bo"),
        (
            {"groups": ["radiologists", "CN=IT,DC=example"], "name": "Bo\0\nLi", "email": "b@x"},
            {},
            "clinician operator",
            "Bo Li (b@x)",
        ),
        (
            {"realm": {"roles": ["radiologists"]}, "staff_id": 4711},
            {"groups_claim": "realm.roles", "reader_claim": "staff_id"},
            "clinician",
            "4711",
        ),
        (
            {"https://x.example/g": ["staff"]},
            {"groups_claim": "https://x.example/g"},
            "reader",
            "bo",
        ),
    ],
)
def test_claims_give_the_roles_and_the_name(
    site, connect, provider, claims, settings, roles, person
):
    assert sign_in(connect(**settings), provider, {"sub": "bo", **claims}).status_code == 303
    with site.ledger.read() as tx:
        held = tx.connection.exec_driver_sql("SELECT roles, person FROM sessions").all()
    assert held == [(roles, person)]


def test_a_person_in_no_mapped_group_is_told_so_and_may_try_another_account(
    site, connect, provider
):
    browser = connect()
    porter = {"sub": "cy", "name": "<b>Cy</b>", "groups": ["porters", "Staff"]}
    refused = sign_in(browser, provider, porter)
    assert (refused.status_code, "<b>Cy" in refused.text) == (403, False)
    assert "<b>Cy</b> (cy) is in no group that may use Fisherline" in trouble(refused)
    (entry,) = audited(site, action="denied")
    assert entry.detail.endswith("groups: porters, Staff")
    assert "prompt=login" in begin(browser)
    assert "sent no groups" in trouble(sign_in(browser, provider, {"sub": "nobody"}))
    assert "reader_claim" in trouble(sign_in(connect(reader_claim="staff_id"), provider))


def test_userinfo_is_asked_only_when_needed_and_must_be_about_the_same_person(connect, provider):
    browser, another = connect(), {"/me": {"sub": "another"}}
    assert sign_in_with_id_token(browser, provider, also=another).status_code == 303
    provider.change(another)
    assert sign_in(browser, provider).status_code == 502


def test_the_code_is_bound_to_the_browser_that_asked_and_works_once(connect, provider):
    browser = connect()
    other = client(browser.app.state.site, base_url=PUBLIC)
    callback, kept = provider.answer(begin(browser)), dict(browser.cookies)
    begin_elsewhere = other.get("/sign-in/provider", follow_redirects=False)
    assert {"HttpOnly", "Secure"} <= set(begin_elsewhere.headers["Set-Cookie"].split("; "))
    assert "another browser" in trouble(other.get(callback))
    assert browser.get(callback).status_code == 303
    assert browser.get(callback).status_code == 400
    other.cookies.update(kept)
    assert "invalid_grant" in trouble(other.get(callback))


def test_an_id_token_that_fails_a_check_gives_no_session(connect, provider):
    browser = connect()
    for name, change in {
        "'iss'": {"iss": "https://another.example"},
        "'aud'": {"aud": "another"},
        "'nonce'": {"nonce": "another"},
        "expired": {"exp": time.time() - 600},
        "signature": {"key": RSAKey.generate_key(), "kid": provider.key.kid},
    }.items():
        assert name in trouble(sign_in_with_id_token(browser, provider, **change))
    provider.change({"/token": '{"access_token": "a", "token_type": "Bearer"}'})
    assert "no ID token" in trouble(sign_in(browser, provider))


def test_a_new_key_is_trusted_at_once_and_a_withdrawn_one_no_longer(connect, provider):
    browser, new = connect(), RSAKey.generate_key(auto_kid=True)
    assert sign_in(browser, provider).status_code == 303
    rotated = {"/jwks": KeySet([new]).as_dict(private=False)}
    assert sign_in_with_id_token(browser, provider, new, also=rotated).status_code == 303
    assert sign_in_with_id_token(browser, provider, also=rotated).status_code == 502


def test_behind_a_proxy_any_replica_finishes_a_sign_in(site, connect, provider):
    connect(dashboard_url=f"{PUBLIC}/")
    first, second = (client(site, base_url="http://10.0.0.1", follow_redirects=False) for _ in "12")
    assert f'href="{PUBLIC}/sign-in/provider?back=%2F"' in first.get("/sign-in").text
    begun = first.get("/sign-in/provider")
    callback = provider.answer(begun.headers["Location"])
    done = second.get(callback, headers={"Cookie": begun.headers["Set-Cookie"].split(";")[0]})
    cookie = done.headers.get_list("Set-Cookie")[0].split("; ")
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie)
    assert first.get("/batches", headers={"Cookie": cookie[0]}).status_code == 200


def test_tabs_sign_in_side_by_side_and_return_only_to_this_site(connect, provider):
    browser = connect()
    elsewhere = ("//example.invalid", "/\\example.invalid", "https://example.invalid", "/a" * 2000)
    tabs = [begin(browser, back) for back in ("/worklist?q=a:b;c", *elsewhere)]
    reached = [browser.get(provider.answer(url)).headers["Location"] for url in tabs]
    assert reached == ["/worklist?q=a:b;c", "/", "/", "/", "/"]


def test_a_client_may_have_no_secret_or_send_it_in_the_form(connect, provider):
    assert sign_in(connect(client_id="public", client_secret=None), provider).status_code == 303
    provider.change({DISCOVERY: {"token_endpoint_auth_methods_supported": ["client_secret_post"]}})
    assert sign_in(connect(client_id="by-form"), provider).status_code == 303


def test_a_refusal_or_a_wrong_secret_is_explained_without_the_secret(connect, provider):
    browser = connect(client_secret="planted-secret")
    assert "(access_denied)" in trouble(sign_in(browser, provider, {}))
    with capture_logs() as logs:
        failed = sign_in(browser, provider)
    assert "client_secret" in trouble(failed)
    assert "client_secret" in logs[0]["cause"]
    assert "planted" not in f"{logs} {failed.text} {browser.app.state.site.settings!r}"


def test_tokens_still_work_while_the_provider_is_unreachable(site, connect, monkeypatch):
    monkeypatch.setattr(identity_provider, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            failed = connect(issuer=f"https://127.0.0.1:{port}").get("/sign-in/provider")
            assert (failed.status_code, "is unreachable" in trouble(failed)) == (502, True)
    assert signed_in(site).get("/batches").status_code == 200


def test_doctor_tries_the_provider(site, provider):
    def finding(**changed):
        configure(site, provider.settings | changed)
        check = {"provider": doctor._without_ledger(site)["single sign-on"]}
        (found,) = doctor._findings(doctor._started(check))
        return f"{found.grade} {found.words}"

    assert re.match(f"ok .*{PUBLIC}/sign-in/callback", finding(dashboard_url=PUBLIC))
    assert re.match("WRONG .*client_secret", finding(client_secret="wrong"))
    assert re.match("WRONG .*not trusted.*tls.ca", finding(tls={}))
    assert re.match("WRONG .*answered 404", finding(issuer=f"{provider.url}/realms/other"))
    provider.change({DISCOVERY: {"issuer": "https://another.example"}})
    assert re.match("WRONG .*another address", finding())
    provider.change({DISCOVERY: "<h1>Welcome</h1>"})
    assert re.match("WRONG .*not OpenID Connect", finding())


def test_settings_come_from_variables_and_unsafe_ones_are_refused(monkeypatch):
    def load(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"FISHERLINE_RESULTS__OIDC__{name.upper()}", value)
        return load_settings(None).results.oidc

    with pytest.raises(FisherlineError, match="groups"):
        load(issuer=f"https://id.example/x{DISCOVERY}", client_id="123", client_secret="456")
    oidc = load(groups__reader="staff", groups__operator='["CN=IT,DC=example"]')
    assert (oidc.issuer, oidc.groups.reader) == ("https://id.example/x", ("staff",))
    assert (oidc.client_id, oidc.groups.operator) == ("123", ("CN=IT,DC=example",))
    with pytest.raises(FisherlineError, match=r"issuer.*https://"):
        load(issuer="http://localhost.example")

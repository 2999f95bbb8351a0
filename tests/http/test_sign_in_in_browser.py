"""Signing in and out in Chromium, whose rules for cookies and content policy a client lacks."""

import json

from playwright.sync_api import expect

from fisherline.domain.roles import Role
from tests.support.browser import browser, page
from tests.support.dashboard import audited, new_token, served
from tests.support.identity_provider import ADA, provider, running_provider
from tests.support.sites import new_site

__all__ = ["browser", "page", "provider", "running_provider"]

expect.set_options(timeout=60_000)


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()


def give_token(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_an_older_tab_signs_out_and_a_senders_token_gets_a_message_on_the_form(site, page):
    with served(site) as url:
        page.goto(f"{url}/batches")
        give_token(page, new_token(site, Role.SENDER))
        expect(page.get_by_role("alert")).to_contain_text("This is a sender's token")
        give_token(page, new_token(site, name="Ada"))
        assert page.url == f"{url}/batches"

        newer = page.context.new_page()
        newer.goto(f"{url}/sign-in")
        give_token(newer, new_token(site, name="Bo"))
        for tab in (page, newer):  # by the second, there is no session left to end
            press(tab, "Sign out")
            expect(tab.get_by_role("heading")).to_have_text("Sign in")
            assert tab.goto(f"{url}/batches").status == 401
    assert [each.actor for each in audited(site, action="sign out")] == ["Bo (token 3)"]


def test_single_sign_on_returns_to_the_page_and_asks_again_after_signing_out(
    tmp_path, browser, provider
):
    site, port = new_site(tmp_path, results={"oidc": provider.settings}), provider.dashboard_port
    with served(site, port=port) as url, browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{url}/worklist?q=smith")
        press(page, "hospital account", "link")
        page.get_by_role("textbox").fill(json.dumps(ADA))
        press(page, "Continue")
        assert page.url == f"{url}/worklist?q=smith"
        expect(page.get_by_role("banner")).to_contain_text("Ada Roe (aroe)")

        site.ledger.clock.advance(3600)  # our session is over, and the provider's is not
        page.goto(f"{url}/batches")
        press(page, "hospital account", "link")
        assert page.url == f"{url}/batches"

        press(page, "Sign out")
        press(page, "hospital account", "link")
        assert page.url.startswith(provider.url)
    site.ledger.close()

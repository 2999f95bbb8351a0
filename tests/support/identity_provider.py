"""npm's `oidc-provider`, with a private authority. A test module imports both fixtures."""

import json
import ssl
from pathlib import Path

import httpx
import pytest
import trustme
from joserfc.jwk import RSAKey

from tests.support.servers import Server, free_port, is_listening, program

LIBRARY = Path(__file__).parents[2] / ".ci/tools/node/node_modules/oidc-provider/lib/index.js"
PUBLIC = "https://screening.example"  # only ever a name: nothing connects to it
SECRET = "a secret: with +%& in it"
GROUPS = {"reader": ["staff"], "clinician": ["radiologists"], "operator": ["CN=IT,DC=example"]}
ADA = {
    "sub": "ada",
    "name": "Ada Roe",
    "preferred_username": "aroe",
    "groups": ["staff", "radiologists"],
}


class Provider(Server):
    """It insists on PKCE, and gives a person's details only at its UserInfo endpoint."""

    def __init__(self, folder):
        if not LIBRARY.exists():
            pytest.skip("run `npm install --prefix .ci/tools/node oidc-provider@8`")
        self.port, self.dashboard_port = free_port(), free_port()
        self.url, self.key = f"https://localhost:{self.port}", RSAKey.generate_key(auto_kid=True)
        authority, ca, pem = trustme.CA(), folder / "ca.pem", folder / "provider.pem"
        authority.cert_pem.write_to_path(ca)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
        dashboards = (PUBLIC, f"http://127.0.0.1:{self.dashboard_port}")
        client = {"redirect_uris": [f"{each}/sign-in/callback" for each in dashboards]}
        options = {
            "library": str(LIBRARY),
            "port": self.port,
            "pem": str(pem),
            "key": self.key.as_dict(private=True),
            "clients": [
                {"client_id": "dashboard", "client_secret": SECRET, **client},
                {"client_id": "public", "token_endpoint_auth_method": "none", **client},
                {"client_id": "by-form", "client_secret": SECRET, **client}
                | {"token_endpoint_auth_method": "client_secret_post"},
            ],
            "claims": {
                "profile": ["name", "preferred_username", "staff_id"],
                "email": ["email"],
                "groups": ["groups", "realm", "https://x.example/g"],
            },
        }
        script = Path(__file__).with_suffix(".mjs")
        super().__init__([program("node"), script, json.dumps(options)], folder / "provider.log")
        trust = ssl.create_default_context(cafile=ca)
        self.http = httpx.Client(base_url=self.url, verify=trust, trust_env=False, timeout=60)
        self.settings = {"issuer": self.url, "tls": {"ca": ca}, "groups": GROUPS}
        self.settings |= {"client_id": "dashboard", "client_secret": SECRET}

    def is_ready(self):
        return is_listening(self.port)

    def change(self, changes):
        """By path: members to replace in its answer, or a text to send in its place."""
        self.http.post("/changes", json=changes).raise_for_status()

    def answer(self, authorization_url, claims=ADA):
        """Sign in there as somebody, or refuse with no claims. Returns where it sends a browser."""
        self.http.cookies.clear()
        form = self.http.get(authorization_url).headers["Location"]
        onwards = self.http.post(form, data={"claims": json.dumps(claims)}).headers["Location"]
        return self.http.get(onwards).headers["Location"].removeprefix(PUBLIC)


@pytest.fixture(scope="module")
def running_provider(tmp_path_factory):
    provider = Provider(tmp_path_factory.mktemp("provider")).start()
    yield provider
    provider.http.close()
    provider.kill()


@pytest.fixture
def provider(running_provider):
    running_provider.change({})
    return running_provider

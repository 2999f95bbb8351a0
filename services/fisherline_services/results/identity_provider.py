"""The hospital's OpenID Connect provider: the authorization code flow with PKCE, by Authlib.

Its description and keys are fetched for every sign-in, so a change of keys needs no restart. Calls
are asynchronous, so a provider that hangs takes no thread from the holders of tokens.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, MismatchingIssuerError
from authlib.integrations.starlette_client import OAuth, OAuthError, StarletteOAuth2App
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from fisherline.domain.roles import Caller, Role
from fisherline.errors import FisherlineError, disk_errors
from fisherline.settings.oidc import Oidc

CALLBACK_PATH = "/sign-in/callback"
TIMEOUT_SECONDS = 10
MAX_NAME_CHARACTERS = 255
_USER_NAME_CLAIMS = ("preferred_username", "upn", "email")
_WRONG_CLIENT = ("invalid_client", "unauthorized_client")


class ProviderFailed(FisherlineError):
    """Its message has no secret and nothing of a patient, so it is shown and logged."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """What the browser keeps while it is at the provider, so that any replica can take it back."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True, slots=True)
class Identity:
    caller: Caller  # with no role, if no group gives one
    subject: str
    groups: list[str]


class IdentityProvider:
    def __init__(self, settings: Oidc) -> None:
        self.settings = settings
        with disk_errors("A file of results.oidc.tls"):
            self._tls = settings.tls.client_context()

    async def begin(self, redirect_uri: str, *, ask_who: bool) -> tuple[str, Attempt]:
        """Where to send the browser. `ask_who` sets aside a session that the provider has."""
        async with self._client() as client:
            scopes = self.settings.scopes
            if scopes is None:
                offered = client.server_metadata.get("scopes_supported", ())
                scopes = ("profile", "email", *({"groups"} & {*offered}))
            made = await client.create_authorization_url(
                redirect_uri,
                scope=" ".join(dict.fromkeys(["openid", *scopes])),
                **({"prompt": "login"} if ask_who else {}),
            )
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    async def finish(self, redirect_uri: str, attempt: Attempt, code: str) -> Identity:
        async with self._client() as client:
            token = await client.fetch_access_token(
                redirect_uri, code=code, code_verifier=attempt.code_verifier
            )
            claims = await client.parse_id_token(token, attempt.nonce)
            if claims is None:
                raise ProviderFailed("The identity provider sent no ID token.")
            if self._lacks_details(claims) and "userinfo_endpoint" in client.server_metadata:
                details = await client.userinfo(token={**token, "userinfo": claims})
                return self._identity({**details, **claims})
        return self._identity(claims)

    async def probe(self) -> str:
        """Tries all that can be tried without a person, and says what worked."""
        redirect_uri = f"{self.settings.dashboard_url or 'http://localhost'}{CALLBACK_PATH}"
        async with self._client() as client:
            KeySet.import_key_set(await client.fetch_jwk_set())
            try:  # a provider checks the client before it looks at the code
                await client.fetch_access_token(redirect_uri, code="none", code_verifier="x" * 43)
            except OAuthError as error:
                if error.error in _WRONG_CLIENT:
                    raise
        registered = f"{self.settings.dashboard_url or ''}{CALLBACK_PATH}"
        return (
            f"{self.settings.issuer} answers, gives its keys and does not reject the client."
            f" It must allow the dashboard's {registered} as a redirect URI"
        )

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[StarletteOAuth2App]:
        issuer, secret = self.settings.issuer, self.settings.client_secret
        client = OAuth().register(
            "provider",
            client_id=self.settings.client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "code_challenge_method": "S256",
                "timeout": TIMEOUT_SECONDS,
                "verify": self._tls,
            },
        )
        try:
            methods = (await client.load_server_metadata()).get(
                "token_endpoint_auth_methods_supported"
            )
            if secret and methods and "client_secret_basic" not in methods:
                client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield client
        except (httpx2.HTTPError, httpx2.InvalidURL, AuthlibBaseError, JoseError) as error:
            raise ProviderFailed(f"The identity provider {issuer} {_cause(error)}") from error
        except (ValueError, LookupError, AttributeError, RuntimeError) as error:
            raise ProviderFailed(
                f"The answer of {issuer} is not OpenID Connect. Check results.oidc.issuer."
            ) from error

    def _lacks_details(self, claims: Mapping[str, Any]) -> bool:
        """Some providers give them only at their UserInfo endpoint."""
        names = [self.settings.reader_claim] if self.settings.reader_claim else _USER_NAME_CLAIMS
        has_name = any(_claim(claims, each) for each in names)
        return not has_name or _claim(claims, self.settings.groups_claim) is None

    def _identity(self, claims: Mapping[str, Any]) -> Identity:
        listed = _claim(claims, self.settings.groups_claim) or []
        groups = [str(each) for each in (listed if isinstance(listed, list | dict) else [listed])]
        roles = frozenset(
            Role(role) for role, names in self.settings.groups if {*names} & {*groups}
        )
        # Two people may have one full name, and must not correct each other's readings.
        user = next(filter(None, (_text(claims.get(c)) for c in (*_USER_NAME_CLAIMS, "sub"))), "")
        full_name = _text(claims.get("name"))
        name = f"{full_name} ({user})" if full_name and full_name != user else user
        reader_claim = self.settings.reader_claim
        person = _text(_claim(claims, reader_claim)) if reader_claim else name
        if not person and Role.CLINICIAN in roles:
            raise ProviderFailed(
                f'The identity provider sent no claim "{reader_claim}", which names a clinician'
                " in readings. Check results.oidc.reader_claim."
            )
        caller = Caller(name, person or name, roles)
        return Identity(caller, _text(claims["sub"]), list(map(_text, groups)))


def _claim(claims: Any, name: str) -> Any:
    """A claim's own name may have dots too, as a URL does."""
    if not isinstance(claims, Mapping):
        return None
    outer, dot, inner = name.partition(".")
    return _claim(claims.get(outer), inner) if dot and name not in claims else claims.get(name)


def _text(value: object) -> str:
    """On one line, and without control codes."""
    text = str(value)[:MAX_NAME_CHARACTERS] if isinstance(value, str | int) else ""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _cause(error: Exception) -> str:
    """The provider's own descriptions are left out, as they may quote what we sent it."""
    match error:
        case httpx2.HTTPStatusError():
            return f"answered {error.response.status_code} at {error.request.url.path}."
        case httpx2.HTTPError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return f"has a certificate that is not trusted: {error}. Check results.oidc.tls.ca."
        case httpx2.HTTPError() | httpx2.InvalidURL():
            return f"is unreachable ({str(error) or 'no answer in time'})."
        case MismatchingIssuerError():
            return "calls itself by another address. Set results.oidc.issuer to that one."
        case InvalidIDTokenError():
            return f"sent an ID token that is not valid ({_text(str(error))})."
        case OAuthError() if error.error in _WRONG_CLIENT:
            return "rejects results.oidc.client_id or results.oidc.client_secret."
    return f"did not complete the sign-in ({_text(getattr(error, 'error', ''))})."

"""Settings of single sign-on with OpenID Connect."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from fisherline.settings.section import ClientTls, Section, matching

_Issuer = Annotated[
    str,
    matching(
        r"(https://[^\s/?#@]+|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)(/[^\s?#]*)?",
        "an https:// address. Plain http:// is allowed only on this machine",
    ),
    AfterValidator(lambda url: url.removesuffix("/.well-known/openid-configuration")),
]
_Origin = Annotated[
    str,
    matching(r"https?://[^\s/?#@]+/?", "an address with no path, such as https://host.example"),
    AfterValidator(lambda url: url.rstrip("/")),
]


class Groups(Section):
    reader: tuple[str, ...] = ()
    """The groups whose members may see cases, spelt as the provider sends them."""
    clinician: tuple[str, ...] = ()
    """The groups whose members may also record readings."""
    operator: tuple[str, ...] = ()
    """The groups whose members may also act on cases, deliveries and alarms."""

    @model_validator(mode="after")
    def _somebody(self) -> Self:
        if not (self.reader or self.clinician or self.operator):
            raise ValueError("must name a group for reader, clinician or operator")
        return self


class Oidc(Section):
    issuer: _Issuer
    """The address of your OpenID Connect provider. With it, the dashboard offers single sign-on."""
    client_id: str = Field(min_length=1)
    """The id under which the dashboard is registered at the provider."""
    client_secret: SecretStr | None = None
    """The secret that the provider gave for that id. A public client has none."""
    dashboard_url: _Origin | None = None
    """The address at which browsers reach the dashboard. Set it behind a reverse proxy. Register
    it at the provider with `/sign-in/callback` added. The default is the address of the request."""
    groups: Groups
    groups_claim: str = "groups"
    """The claim that lists a person's groups or roles. Dots lead into a nested claim, as in
    `realm_access.roles`."""
    reader_claim: str | None = None
    """A claim that is unique to each person and names them in readings, such as the id that HL7
    messages use. The default is the full name with the user name in brackets."""
    scopes: tuple[str, ...] | None = None
    """The scopes to ask for besides `openid`. The default is `profile` and `email`, and `groups` if
    the provider offers it."""
    tls: ClientTls = ClientTls()

"""What the sections of the settings share."""

import re
import ssl
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fisherline.settings.spelling import as_meant, with_known_names

Port = Annotated[int, Field(ge=1, le=65535)]
Network = Annotated[
    IPv4Network | IPv6Network, BeforeValidator(lambda text: ip_network(str(text), strict=False))
]
"""A setting that is one address, "10.1.2.3", or a network, "10.1.2.0/24"."""


def matching(pattern: str, in_words: str) -> AfterValidator:
    """Requires a pattern of a text, and tells the user of it in words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {in_words}")
        return text

    return AfterValidator(check)


class Section(BaseModel):
    """A misspelt setting is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _names(cls, values: object) -> object:
        return with_known_names(cls, values)

    @field_validator("*", mode="before")
    @classmethod
    def _value(cls, value: object, info: ValidationInfo) -> object:
        name = info.field_name or ""
        return as_meant(name, cls.model_fields[name], value)


class Tls(Section):
    """Our own certificate and key, in PEM; with `ca`, peers must show a certificate it signed."""

    cert: FilePath
    """Our certificate, in PEM. With it, the ports of this service take only TLS."""
    key: FilePath
    """Its private key, in PEM."""
    ca: FilePath | None = None
    """If set, peers must show a certificate that this authority signed."""

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.cert, self.key)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca else ssl.CERT_NONE
        return context


class ClientTls(Section):
    """The authority that signed a peer's certificate, if private; and ours, if it asks for one."""

    ca: FilePath | None = None
    """The authority that signed the peer's certificate, in PEM, if it is a private one."""
    cert: FilePath | None = None
    """Our certificate, in PEM, if the peer asks for one."""
    key: FilePath | None = None
    """Its private key, in PEM."""

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        if self.cert:
            context.load_cert_chain(self.cert, self.key)
        return context

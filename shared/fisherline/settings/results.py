"""Settings of the results service."""

from pydantic import Field

from fisherline.settings.oidc import Oidc
from fisherline.settings.section import Port, Section, Tls


class ResultsSettings(Section):
    host: str = "127.0.0.1"
    """The address on which the dashboard, the API and the metrics listen."""
    http_port: Port = 8040
    """Their port."""
    tls: Tls | None = None
    oidc: Oidc | None = None
    session_idle_minutes: float = Field(default=30, ge=1)
    """A browser is signed out after this long without a request."""
    session_hours: float = Field(default=12, gt=0)
    """A browser is signed out after this long in any case."""

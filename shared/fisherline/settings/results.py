"""Settings of the results service."""

from pydantic import Field

from fisherline.settings.section import Port, Section, Tls


class ResultsSettings(Section):
    host: str = "127.0.0.1"
    http_port: Port = 8040
    tls: Tls | None = None
    session_idle_minutes: float = Field(default=30, ge=1)
    session_hours: float = Field(default=12, gt=0)

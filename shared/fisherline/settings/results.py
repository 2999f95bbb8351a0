"""Settings of the results service."""

from fisherline.settings.section import Port, Section, Tls


class ResultsSettings(Section):
    host: str = "127.0.0.1"
    http_port: Port = 8040
    tls: Tls | None = None

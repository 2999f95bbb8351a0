"""Settings of the ingest service."""

from pydantic import Field

from fisherline.domain.lifecycle import Patience
from fisherline.settings.hl7 import Hl7Settings
from fisherline.settings.section import Port, Section, Tls


class IngestSettings(Section):
    host: str = "127.0.0.1"
    http_port: Port = 8041
    dicom_port: Port = 11112
    hl7_port: Port = 2575
    hl7: Hl7Settings = Hl7Settings()
    ae_title: str = "FISHERLINE"
    tls: Tls | None = None
    quiet_seconds: float = Field(default=60, ge=0)
    deadline_seconds: float = Field(default=1800, gt=0)
    max_upload_mb: int = Field(default=8192, gt=0)

    @property
    def patience(self) -> Patience:
        return Patience(self.quiet_seconds, self.deadline_seconds)

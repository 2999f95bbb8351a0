"""Settings of the ingest service."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import CollectionTimeouts
from fisherline.peers.dicom import checked_ae_title
from fisherline.settings.hl7 import Hl7Settings
from fisherline.settings.section import Network, Port, Section, Tls

AeTitle = Annotated[str, AfterValidator(checked_ae_title)]


class DicomSender(Section):
    address: Network
    """An address or network that may send. With no senders listed anyone may, so beyond loopback
    ingest needs this list or `ingest.tls.ca`."""
    ae_title: AeTitle | None = None
    """The title that it must call with. If not set, any."""
    urgent: bool = False
    """Its cases are screened before routine ones."""


class DicomSettings(Section):
    senders: tuple[DicomSender, ...] = ()
    max_associations: int = Field(default=32, gt=0)
    """The most DICOM connections at once."""
    max_object_mb: int = Field(default=8192, gt=0)
    """The largest DICOM object, also for those that a batch retrieves."""
    idle_seconds: float = Field(default=120, gt=0)
    """A DICOM connection that is silent for this long is closed."""


class WatchedFolder(Section):
    path: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
    """The folder to watch. It is only read."""
    kind: Kind | None = None
    """What PNG, JPEG and TIFF files in it show. This is never guessed."""
    mm_per_px: float | None = Field(default=None, gt=0, le=10)
    """The pixel size of images that state none."""
    specimen_column: str | None = None
    """The column of a table that names the specimen, if its name is unusual."""
    preparation: str = ""
    """The stain of specimens that state none. It chooses their model."""
    urgent: bool = False
    """Its cases are screened before routine ones."""
    settle_seconds: float = Field(default=10, gt=0)
    """Files are taken when the folder has not changed for this long."""


class IngestSettings(Section):
    host: str = "127.0.0.1"
    """The address on which the HTTP, DICOM and HL7 ports listen."""
    http_port: Port = 8041
    """For uploads and STOW-RS."""
    dicom_port: Port = 11112
    """For C-STORE and C-ECHO."""
    dicom: DicomSettings = DicomSettings()
    hl7_port: Port = 2575
    """For HL7 v2 over MLLP."""
    hl7: Hl7Settings = Hl7Settings()
    ae_title: AeTitle = "FISHERLINE"
    """The title that peers call, and that Fisherline calls with."""
    folders: tuple[WatchedFolder, ...] = ()
    tls: Tls | None = None
    quiet_seconds: float = Field(default=60, ge=0)
    """How long an incomplete case waits for its next image."""
    deadline_seconds: float = Field(default=1800, gt=0)
    """The longest that an incomplete case waits in all."""
    close_after_days: float = Field(default=30, gt=0)
    """This long after its last input a case is closed, and new content with its id opens a
    new case."""
    max_upload_mb: int = Field(default=8192, gt=0)
    """The largest HTTP request."""

    @property
    def timeouts(self) -> CollectionTimeouts:
        return CollectionTimeouts(self.quiet_seconds, self.deadline_seconds)

"""What the sections of the settings share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FilePath

Port = Annotated[int, Field(ge=1, le=65535)]


class Section(BaseModel):
    """A misspelt setting is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Tls(Section):
    """Our own certificate and key, in PEM; with `ca`, peers must show a certificate it signed."""

    cert: FilePath
    key: FilePath
    ca: FilePath | None = None

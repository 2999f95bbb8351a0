"""Where blobs are kept, and for how long."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from fisherline.settings.section import Section


class StorageSettings(Section):
    url: str | None = Field(default=None, pattern=r"^s3://[a-zA-Z0-9._-]+(/.*)?$")
    """`s3://bucket/prefix`, to store files in an object store and not in `data_dir`."""
    endpoint: str | None = None
    """The object store, as `https://host:port`, if it is not Amazon's."""
    region: str | None = None
    """The object store's region."""
    access_key: SecretStr | None = None
    """If not set, `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_SESSION_TOKEN` are used."""
    secret_key: SecretStr | None = None
    """The secret that belongs to `access_key`."""
    ca: FilePath | None = None
    """A PEM file, for an object store whose certificate has a private authority."""
    timeout_seconds: float = Field(default=10, gt=0)
    """The longest silence of the object store. Connecting may take 3 seconds at most."""
    retention_days: int | None = Field(default=None, ge=1)
    """The images, cells and pictures of a finished case are deleted after this many days without a
    change. If not set, they are kept."""
    case_retention_days: int | None = Field(default=None, ge=1)
    """A finished case is deleted whole after this many days without a change: also its verdicts,
    history, orders, readings and patient's details. A case that is still open
    (`ingest.close_after_days`), is held, has failed or owes a report stays. If not set, all do."""

    @field_validator("endpoint")
    @classmethod
    def _server(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https://")
        if parts.username:
            raise ValueError("must hold no keys; use storage.access_key and storage.secret_key")
        return url

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.endpoint and not self.url:
            raise ValueError('an endpoint needs a url such as "s3://bucket/prefix"')
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("give both access_key and secret_key, or neither")
        return self

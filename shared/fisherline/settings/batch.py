"""Settings of the nightly batch."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, SecretStr, field_validator, model_validator

from fisherline.peers.dicom import parse_peer
from fisherline.settings.section import ClientTls, Section


class BatchSettings(Section):
    pacs: str | None = None
    """`dicom://AE@host:port`, `dicoms://` for TLS, or the root URL of a DICOMweb service."""
    retrieve: Literal["get", "move"] = "get"
    """C-GET or C-MOVE. DICOMweb always uses WADO-RS."""
    authorization: SecretStr | None = None
    """For DICOMweb, the Authorization header: `Bearer …` or `Basic …`."""
    tls: ClientTls = ClientTls()
    modalities: tuple[Literal["MG", "CR", "DX", "OT"], ...] = Field(default=("MG",), min_length=1)
    """Every study with one of these is retrieved, of any body part."""
    schedule: str | None = None
    """A cron expression, such as `30 1 * * *`. Without it, batches run only on command."""
    time_zone: ZoneInfo | None = None
    """Such as `Europe/London`. A schedule needs it. Pages give times in it, or else in UTC."""
    recheck_days: int = Field(default=2, ge=0, le=31)
    """How many earlier days each run looks at again, for images that reached the PACS late."""
    catch_up_days: int = Field(default=14, ge=1)
    """The most missed days that one run catches up on."""
    requests_per_second: float = Field(default=10, gt=0)
    """The most queries and retrievals a second. They go one at a time."""
    timeout_seconds: float = Field(default=600, gt=0)
    """The longest wait for an answer."""
    retry_seconds: float = Field(default=60, gt=0)
    """The wait before a PACS that is down, or a study that did not come, is tried again."""

    @property
    def is_dicomweb(self) -> bool:
        return self.pacs is not None and self.pacs.startswith("http")

    @property
    def moves(self) -> bool:
        """Whether pulled images arrive at our own C-STORE port."""
        return self.pacs is not None and not self.is_dicomweb and self.retrieve == "move"

    def day_behind(self, moment: float) -> date:
        """A run before noon is for yesterday, and a run in the evening for today."""
        return (datetime.fromtimestamp(moment, self.time_zone) - timedelta(hours=12)).date()

    def next_run_at(self, after: float) -> float:
        assert self.schedule
        runs = CronSim(self.schedule, datetime.fromtimestamp(after, self.time_zone))
        # By timestamp, as datetimes of one zone compare by the wall clock, which repeats an hour.
        return next(at for run in runs if (at := run.timestamp()) > after)

    def first_recent_day(self, now: float, followed_until: float | None) -> date:
        """The earliest day that a nightly run covers, with any nights that it has to catch up."""
        since = min(now, followed_until) if self.schedule and followed_until else now
        since = max(since, now - self.catch_up_days * 86_400)
        return datetime.fromtimestamp(since, self.time_zone).date() - timedelta(
            self.recheck_days + 1
        )

    @field_validator("pacs")
    @classmethod
    def _peer(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme.startswith("dicom"):
            parse_peer(url)
        elif not url.startswith(("http://", "https://")) or not parts.hostname or parts.port == 0:
            raise ValueError("must start with dicom://, dicoms://, http:// or https://")
        elif parts.username:
            raise ValueError("must hold no password; put that in batch.authorization")
        return url

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str | None) -> str | None:
        try:
            if schedule is not None:
                next(CronSim(schedule, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError('must be a cron expression, such as "30 1 * * *"') from error
        return schedule

    @model_validator(mode="after")
    def _schedule_is_whole(self) -> Self:
        if self.schedule and not (self.pacs and self.time_zone):
            raise ValueError('a schedule needs pacs, and a time_zone such as "Europe/London"')
        return self

"""Settings of the canary."""

from pydantic import Field

from fisherline.domain.canary import Schedule
from fisherline.settings.section import Section


class MonitoringSettings(Section):
    canary_every_seconds: float = Field(default=3600, ge=0)  # 0: never
    canary_deadline_seconds: float = Field(default=600, gt=0)
    canary_first_after_seconds: float = Field(default=600, ge=0)  # from start-up

    @property
    def canary(self) -> Schedule | None:
        if not self.canary_every_seconds:
            return None
        return Schedule(self.canary_every_seconds, self.canary_deadline_seconds)

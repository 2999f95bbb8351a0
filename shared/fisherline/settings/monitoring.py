"""Settings of the overview and the canary."""

from pydantic import Field

from fisherline.domain.canary import Schedule
from fisherline.domain.services import Service
from fisherline.settings.section import Section


class MonitoringSettings(Section):
    services: tuple[Service, ...] | None = None
    """The services that this site runs; if not set, any that has run. Without `worker`, no test
    case is sent."""
    silence_seconds: float = Field(default=30, gt=0)
    """A service that is not heard from for this long counts as stopped."""
    grace_seconds: float = Field(default=900, gt=0)
    """How long work may stand still or run late before the overview reports it."""
    canary_every_seconds: float = Field(default=3600, ge=0)
    """How often a simulated test case, the canary, is screened. 0 turns it off."""
    canary_deadline_seconds: float = Field(default=600, gt=0)
    """How long the canary may take. It must cover the longest case that a worker may be busy
    with."""
    canary_first_after_seconds: float = Field(default=600, ge=0)
    """How long after its start a service sends the first canary."""

    def expects(self, service: Service) -> bool:
        return self.services is None or service in self.services

    @property
    def canary(self) -> Schedule | None:
        if not (self.canary_every_seconds and self.expects(Service.WORKER)):
            return None
        return Schedule(self.canary_every_seconds, self.canary_deadline_seconds)

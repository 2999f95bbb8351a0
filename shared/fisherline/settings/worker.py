"""Settings of the workers."""

from pydantic import Field

from fisherline.settings.section import Section


class WorkerSettings(Section):
    processes: int | None = Field(default=None, gt=0)
    """If not set, one for each core."""
    lease_seconds: float = Field(default=30, gt=0)
    """A case goes to another worker when its own has been silent for this long."""
    run_limit_seconds: float = Field(default=1800, gt=0)
    """A process that spends longer on one task is ended, which costs the case an attempt."""
    memory_limit_mb: int = Field(default=4096, gt=0)
    """For each process. A case that needs more fails alone."""

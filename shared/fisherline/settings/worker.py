"""Settings of the workers."""

from pydantic import Field

from fisherline.settings.section import Section


class WorkerSettings(Section):
    processes: int | None = Field(default=None, gt=0)  # None: one a core
    lease_seconds: float = Field(default=30, gt=0)
    run_limit_seconds: float = Field(default=1800, gt=0)
    memory_limit_mb: int = Field(default=4096, gt=0)

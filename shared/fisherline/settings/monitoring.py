"""Settings of the canary and of drift detection."""

from fisherline.settings.section import Section


class MonitoringSettings(Section):
    pass

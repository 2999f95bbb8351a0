"""Settings of the nightly batch."""

from fisherline.settings.section import Section


class BatchSettings(Section):
    pass

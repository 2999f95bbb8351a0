"""Where blobs are kept, and for how long."""

from fisherline.settings.section import Section


class StorageSettings(Section):
    pass

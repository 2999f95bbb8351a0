"""Settings of the HL7 feed."""

from fisherline.settings.section import Section


class Hl7Settings(Section):
    pass

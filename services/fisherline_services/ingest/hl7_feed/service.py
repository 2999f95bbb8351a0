"""The HL7 feed."""

from fisherline.site import Site
from fisherline_services.running import Part


def parts(site: Site) -> dict[str, Part]:
    return {}

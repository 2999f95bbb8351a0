"""Settings of mammography screening."""

from typing import Annotated

from pydantic import AfterValidator

from fisherline.domain.protocols import FOUR_VIEW, parse_protocol
from fisherline.settings.section import Section


class MammographySettings(Section):
    protocol: Annotated[str, AfterValidator(parse_protocol)] = FOUR_VIEW
    """The views that a study needs to be `not_flagged`: `four-view`, `one-breast`, `one-view`, or
    views such as `R MLO, L MLO`."""

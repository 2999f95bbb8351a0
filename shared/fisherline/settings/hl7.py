"""Settings of the HL7 feed."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import NoDecode

from fisherline.domain.readings.categories import plain
from fisherline.domain.readings.results import Topic
from fisherline.settings.section import Network, Section, matching

_PLACE = r"[A-Z][A-Z0-9]{2}-[1-9]\d{0,2}(\.[1-9]\d?)?"
Place = Annotated[str, matching(_PLACE, "a field such as OBR-3, or a component such as SPM-2.2")]


def _one_or_more(value: object) -> object:
    text = " ".join(map(str, value)) if isinstance(value, list) else value
    return re.findall(r"[\w.-]+", text.upper()) if isinstance(text, str) else text


Places = Annotated[tuple[Place, ...], NoDecode, BeforeValidator(_one_or_more)]


class Hl7Settings(Section):
    allow: tuple[Network, ...] = ()
    """The addresses and networks that may connect; if empty, all. Beyond loopback, ingest does not
    start without this or `ingest.tls.ca`."""
    specimen_id: Places = ("SPM-2.1", "SPM-2.2", "SAC-3")
    """The fields or components that may hold a specimen's id. Z segments are allowed."""
    accession: Places = ("OBR-18", "IPC-1", "OBR-3", "ORC-3")
    """The fields or components that may hold an accession number."""
    services: tuple[str, ...] = ()
    """The codes in OBR-4 that are for Fisherline, compared exactly; if empty, all. Other orders are
    acknowledged and ignored."""
    issuer: str = ""
    """The assigning authority in PID-3 whose patient ids the images carry."""
    encoding: Literal["utf-8", "latin-1", "windows-1252"] = "utf-8"
    """Of messages whose MSH-18 is empty or `ASCII`."""
    processing_id: Literal["P", "T", "D"] = "P"
    """MSH-11 of messages in and out: production, training or debugging."""
    overdue_hours: float = Field(default=24, gt=0)
    """How long an order may wait for its images, or a result for its case, before the dashboard
    shows it as overdue."""
    observations: dict[str, Topic] = Field(default_factory=dict)
    """Your own codes in OBX-3, and what each is about, as in `{ "MAM12" = "category" }`."""
    positive: tuple[str, ...] = ()
    """Your own codes or words for a final diagnosis of cancer, such as `["B5a", "B5b"]`."""
    negative: tuple[str, ...] = ()
    """Your own codes or words for a final diagnosis of no cancer."""

    @model_validator(mode="after")
    def _each_diagnosis_has_one_meaning(self) -> Self:
        if both := {*map(plain, self.positive)} & {*map(plain, self.negative)}:
            raise ValueError(f'"{min(both)}" is listed as both positive and negative')
        return self

"""Where reports go."""

from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from fisherline.domain.cases import Kind
from fisherline.domain.deliveries import DICOM_FORMS, Choice, Form, Route
from fisherline.domain.kinds import KINDS
from fisherline.domain.verdicts import Outcome
from fisherline.peers.dicom import parse_peer
from fisherline.settings.section import ClientTls, Section, matching


class Transport(StrEnum):
    C_STORE = "C-STORE"
    MLLP = "MLLP"
    FOLDER = "folder"
    STOW_RS = "STOW-RS"
    FHIR = "FHIR"
    WEBHOOK = "webhook"


_WEB = (Transport.WEBHOOK, Transport.FHIR, Transport.STOW_RS)
_SCHEMES = {
    "dicom": (Transport.C_STORE,),
    "dicoms": (Transport.C_STORE,),
    "mllp": (Transport.MLLP,),
    "mllps": (Transport.MLLP,),
    "file": (Transport.FOLDER,),
    "http": _WEB,
    "https": _WEB,
}
# The first form is sent when a destination names none.
_CARRIES = {
    Transport.C_STORE: DICOM_FORMS,
    Transport.MLLP: (Form.ORU,),
    Transport.FOLDER: (Form.JSON, Form.ORU, Form.FHIR, *DICOM_FORMS),
    Transport.STOW_RS: DICOM_FORMS,
    Transport.FHIR: (Form.FHIR,),
    Transport.WEBHOOK: (Form.JSON,),
}


def _day(value: object) -> date:
    """pydantic would take 20260301 for a number of seconds."""
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("must be a day, as in 2026-03-01") from None


Day = Annotated[date, BeforeValidator(_day)]
Uri = Annotated[str, matching(r"(https?://|urn:)\S+", "a URL, or a URN such as urn:oid:1.2.3")]
DeviceName = Annotated[
    str,
    matching(
        r"(?=.*\w)(?=.{1,200}$)[^*]*(\*[^*]*){0,2}",
        "words of a device's name, in up to 200 characters, with at most two *",
    ),
]


class Destination(Section):
    name: Annotated[str, matching(r"\w[\w .-]{0,63}", "up to 64 letters, digits, spaces and _.-")]
    """Up to 64 letters, digits, spaces and `_.-`. Queued reports follow the name, so the `url` can
    change."""
    url: SecretStr
    """`dicom://AE@host:port`, `mllp://host:port` (`dicoms://` and `mllps://` for TLS),
    `file:///folder`, or an HTTP URL, which may hold `user:password@`."""
    send: tuple[Form, ...] = ()
    """The forms of report to send. By default `cad-sr` over DICOM, `oru` over MLLP, and otherwise
    `json`."""
    kinds: tuple[Kind, ...] = Field(default=tuple(Kind), min_length=1)
    """The kinds of case that it gets."""
    outcomes: tuple[Outcome, ...] | None = Field(default=None, min_length=1)
    """If set, it gets only cases with one of these outcomes, and their amendments."""
    devices: tuple[DeviceName, ...] | None = Field(default=None, min_length=1, max_length=100)
    """If set, it gets only cases whose device has the words of one entry, in a row. `*` stands for
    anything."""
    study_date_from: Day | None = None
    """The first Study Date that it gets, as 2026-03-01."""
    study_date_until: Day | None = None
    """The last Study Date that it gets."""
    tls: ClientTls = ClientTls()
    token: SecretStr | None = None
    """A bearer token, for HTTP."""
    secret: SecretStr | None = None
    """The key with which a webhook is signed. A webhook needs one. Give `whsec_` and a key in
    base64 for the Standard Webhooks libraries."""
    patient_id_systems: dict[str, Uri] = Field(default_factory=dict)
    """For FHIR: the identifier system of each issuer's patient ids, as in
    `{ HOSP = "https://hospital.example.org/mrn" }`. The issuer `""` stands for none."""
    application: str = ""
    """The receiving application of an ORU, MSH-5."""
    facility: str = ""
    """The receiving facility of an ORU, MSH-6."""
    wait_for_order: bool = True
    """An ORU, and a FHIR report that would name no patient, waits until its case has an order."""
    group_readable: bool = False
    """For a folder: lets the folder's group read the reports."""
    timeout_seconds: float = Field(default=30, gt=0, le=3600)
    """The longest wait for an answer."""
    max_rejections: int = Field(default=10, gt=0)
    """How often the peer may reject a report before it becomes a dead letter. Ten tries take about
    9 minutes."""

    @property
    def address(self) -> SplitResult:
        return urlsplit(self.url.get_secret_value().strip())

    @property
    def folder(self) -> Path:
        return Path(unquote(self.url.get_secret_value().strip()[len("file://") :]))

    @property
    def transport(self) -> Transport:
        offered = _SCHEMES.get(self.address.scheme)
        if offered is None:
            raise ValueError(f"url must start with one of {', '.join(f'{s}://' for s in _SCHEMES)}")
        for transport in offered:
            if set(self.send) <= set(_CARRIES[transport]):
                return transport
        choices = "; or ".join(", ".join(_CARRIES[transport]) for transport in offered)
        raise ValueError(f"with this url, send may list: {choices}")

    @property
    def forms(self) -> tuple[Form, ...]:
        return tuple(dict.fromkeys(self.send)) or _CARRIES[self.transport][:1]

    @property
    def routes(self) -> list[Route]:
        return [
            Route(self.name, kind, form)
            for kind in dict.fromkeys(self.kinds)
            for form in self.forms
            if KINDS[kind].has_dicom_reports or form not in DICOM_FORMS
        ]

    @property
    def choice(self) -> Choice:
        return Choice(
            tuple(each.value for each in Outcome if each in (self.outcomes or ())),
            tuple(sorted(set(self.devices or ()))),
            str(self.study_date_from or ""),
            str(self.study_date_until or ""),
        )

    @model_validator(mode="after")
    def _usable(self) -> Self:
        transport = self.transport
        if transport is Transport.C_STORE:
            parse_peer(self.url.get_secret_value())
        elif transport is Transport.FOLDER:
            if not self.folder.is_absolute():
                raise ValueError("a folder's url has three slashes, as in file:///srv/reports")
        elif not _names_a_server(self.address, needs_port=transport is Transport.MLLP):
            raise ValueError("url must name a host and a port, as in mllp://lis.example.org:2575")
        if transport is Transport.WEBHOOK and not self.secret:
            raise ValueError(
                'a webhook needs a secret to sign with. For FHIR set send = ["fhir"], and for'
                ' DICOMweb send = ["cad-sr"]'
            )
        if self.token and not all("!" <= each <= "~" for each in self.token.get_secret_value()):
            raise ValueError("a token is ASCII, with no space or line break")
        if (self.study_date_from or date.min) > (self.study_date_until or date.max):
            raise ValueError("study_date_until is before study_date_from")
        if not self.routes:
            raise ValueError("nothing would be sent, as cytology has no DICOM reports")
        return self


def _names_a_server(address: SplitResult, *, needs_port: bool) -> bool:
    try:
        return bool((address.hostname or "").encode("idna")) and bool(
            address.port or not needs_port
        )
    except ValueError:  # its message may quote a password
        return False


def distinctly_named(destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
    if len({each.name for each in destinations}) < len(destinations):
        raise ValueError("two destinations have the same name")
    return destinations

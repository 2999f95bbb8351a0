"""A FHIR server. A report is PUT under our own id, so that sending it twice leaves one resource."""

from typing import Any

import orjson

from fisherline_services.results.courier.senders.sender import ReportFile
from fisherline_services.results.courier.senders.web import Answer, WebSender

_FHIR_JSON = "application/fhir+json"
_ACCEPT = {"Accept": _FHIR_JSON}
_PUT = {**_ACCEPT, "Content-Type": _FHIR_JSON, "Prefer": "return=representation"}


class FhirSender(WebSender):
    def send(self, part: ReportFile) -> None:
        report = orjson.loads(part.content)
        answer = self._ask("PUT", _path(report), _PUT, part.content)
        if report["id"].isdigit() and answer.status in (400, 422):
            # Earlier releases could give a case such an id. Some servers took it; HAPI never does.
            report["id"] = f"r{report['id']}"
            answer = self._ask("PUT", _path(report), _PUT, orjson.dumps(report))
        self._require_success(answer)
        if {"error", "fatal"} & _stated(answer, "OperationOutcome", "issue", "severity"):
            raise self._rejection(answer)
        if answer.is_web_page or not (_shows_stored(answer, report) or self._has(report)):
            raise self._unconfirmed(answer, "sign that a FHIR server stored the report")

    def probe(self) -> str:
        answer = self._ask("GET", "/metadata", _ACCEPT)
        self._require_success(answer)
        if answer.is_web_page or not (_is_fhir(answer) or b"CapabilityStatement" in answer.body):
            raise self._unconfirmed(answer, "capability statement")
        return f"{self._peer} gives its capability statement"

    def _has(self, report: dict[str, Any]) -> bool:
        """Whether this very report is the resource's current version."""
        answer = self._ask("GET", _path(report), _ACCEPT)
        stored = _stated(answer, "DiagnosticReport", "identifier", "value")
        return answer.status == 200 and report["identifier"][0]["value"] in stored


def _path(report: dict[str, Any]) -> str:
    return f"/DiagnosticReport/{report['id']}"


def _is_fhir(answer: Answer) -> bool:
    return "fhir" in answer.headers.get("content-type", "")


def _shows_stored(answer: Answer, report: dict[str, Any]) -> bool:
    """A server gives the resource, an outcome, or only headers, whatever we prefer."""
    if answer.status == 202:  # it has only queued the request
        return False
    resource, headers = answer.json(), answer.headers
    if isinstance(resource, dict):
        found = resource.get("resourceType")
        is_ours = found == "DiagnosticReport" and resource.get("id") == report["id"]
        return is_ours or found == "OperationOutcome"
    places = (headers.get(each, "").partition("?")[0] for each in ("location", "content-location"))
    is_versioned = "etag" in headers or "last-modified" in headers
    return any(_path(report) in each for each in places) or (
        not answer.body.strip() and (answer.status == 201 or is_versioned or _is_fhir(answer))
    )


def _stated(answer: Answer, resource_type: str, element: str, name: str) -> set[str]:
    """One value of each item of an element, if the answer is a resource of that type."""
    resource = answer.json()
    try:
        is_of_type = resource["resourceType"] == resource_type
        return {each.get(name) for each in resource[element]} if is_of_type else set()
    except (TypeError, AttributeError, LookupError):
        return set()

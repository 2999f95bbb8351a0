"""DICOMweb STOW-RS (PS3.18 10.5)."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from fisherline_services.results.courier.senders.c_store import DUPLICATE, failure_for
from fisherline_services.results.courier.senders.sender import ReportFile
from fisherline_services.results.courier.senders.web import Answer, WebSender

_ALREADY_STORED = {DUPLICATE, 45070}  # the second is Azure's
_WARNINGS = {0xB000, 0xB006, 0xB007}
_PROCESSING_FAILURE = 0x0110
_ALREADY_EXISTS = re.compile(rb"(instance|resource) already exists", re.IGNORECASE)
_REASON_IN_XML = re.compile(rb'tag="00081197"[^<>]*>\s*<Value[^<>]*>\s*(\d{1,5})')


class StowSender(WebSender):
    def send(self, part: ReportFile) -> None:
        boundary = hashlib.sha256(part.content).hexdigest()  # so the content cannot hold it
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
        body = opening.encode() + part.content + f"\r\n--{boundary}--\r\n".encode()
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        studies = "" if self._destination.address.path.endswith("/studies") else "/studies"
        answer = self._ask("POST", studies, headers, body)
        reasons = _failure_reasons(answer)
        if reasons and reasons <= _ALREADY_STORED:
            return
        if answer.status == 409 and _says_only_in_words_that_it_has_it(answer, reasons):
            return
        if (failures := (reasons or set()) - _WARNINGS) and not answer.wait_seconds:
            raise failure_for(min(failures))
        self._require_success(answer)
        # 200 is defined as all stored. 202 and 204 may mean that nothing was.
        if reasons is None and (answer.body.strip() or answer.status not in (200, 201)):
            raise self._unconfirmed(answer, "DICOM response")


def _says_only_in_words_that_it_has_it(answer: Answer, reasons: set[int] | None) -> bool:
    return (reasons or set()) <= {_PROCESSING_FAILURE} and bool(_ALREADY_EXISTS.search(answer.body))


def _failure_reasons(answer: Answer) -> set[int] | None:
    """Those in a STOW-RS response, or None if it is not one."""
    if b"<NativeDicomModel" in answer.body:  # some archives answer in XML whatever is asked
        return set(map(int, _REASON_IN_XML.findall(answer.body)))
    response = answer.json()
    try:
        (response,) = response if isinstance(response, list) else [response]
        if not all(re.fullmatch(r"[0-9A-Fa-f]{8}", tag) for tag in response):
            return None
        failed = [*_values(response, "00081198"), *_values(response, "0008119A")]
        return {int([*_values(each, "00081197"), _PROCESSING_FAILURE][0]) for each in failed}
    except (ValueError, TypeError, AttributeError):
        return None


def _values(dataset: Any, tag: str) -> Iterable[Any]:
    return dataset.get(tag, {}).get("Value") or ()

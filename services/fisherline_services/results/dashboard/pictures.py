"""The pictures of a case: those that its verdicts name, and no other blob."""

import threading
from collections.abc import Iterator

from fisherline.blobs.entries import fetched
from fisherline.blobs.store import MissingBlob
from fisherline.domain.arrivals import Entry
from fisherline.errors import Refused
from fisherline.ledger.browsing import case_details
from fisherline.ledger.screening import inputs
from fisherline.ledger.transaction import Transaction
from fisherline.site import Site
from fisherline.upkeep.ownership import require_store
from fisherline_services.results.presentation import images_of

MAX_FULL_PX = 4096
_decoding = threading.Semaphore(2)  # each may take hundreds of megabytes


def preview(site: Site, case_id: int, name: str) -> bytes | None:
    """The JPEG that a verdict names."""
    with site.ledger.read() as tx:
        verdicts = [each.verdict for each in case_details.verdicts_of(tx, case_id)]
    shown = (each for v in verdicts for each in (*images_of(v), *v.get("gallery", ())))
    try:
        return site.blobs.read(name) if any(e.get("picture") == name for e in shown) else None
    except MissingBlob:
        require_store(site)  # or it is only out of reach
        return None


def original(site: Site, case_id: int, name: str) -> bytes | None:
    """The mammogram that a preview was made of, drawn anew at its own resolution."""
    with site.ledger.read() as tx:
        entry = next(_previewed_as(tx, case_id, name), None)
    try:
        return _in_full(site, entry) if entry else None
    except Refused:
        require_store(site)
        return None


def _previewed_as(tx: Transaction, case_id: int, name: str) -> Iterator[Entry]:
    for _, run_id, verdict in reversed(case_details.verdicts_of(tx, case_id)):
        ids = {each["id"] for each in verdict.get("images", ()) if each.get("picture") == name}
        yield from (each for each in inputs.of_runs(tx, [run_id])[run_id] if each.input.id in ids)


def _in_full(site: Site, entry: Entry) -> bytes:
    import cv2

    from fisherline.formats.mammogram import read_mammogram

    with _decoding, fetched(site.blobs, [entry]) as (content,):
        image = read_mammogram(content)
        longest_mm = max(image.width * image.mm_x, image.height * image.mm_y)
        shown = image.resampled(max(image.mm_x, image.mm_y, longest_mm / MAX_FULL_PX))
        grey = cv2.convertScaleAbs(shown, alpha=255)
        return cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()

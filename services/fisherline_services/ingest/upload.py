"""The HTTP upload: anything that `screen` reads, sent as a body or as multipart files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from fisherline.blobs.hashes import Hashes
from fisherline.domain.arrivals import Disposition
from fisherline.domain.cases import Kind
from fisherline.domain.roles import Role
from fisherline.formats.sources import Options
from fisherline.ledger.screening.arrivals import Receipt
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite, needs
from fisherline_services.ingest.dropped_files import Dropped, take_in_files
from fisherline_services.ingest.filed_images import FiledImages
from fisherline_services.ingest.intake import FileHandling, Intake
from fisherline_services.ingest.late_masks import earlier_fields
from fisherline_services.ingest.request_files import with_files

router = APIRouter(dependencies=[Depends(needs(Role.SENDER))])

_NAMES = {"text/csv": "upload.csv", "text/tab-separated-values": "upload.tsv"}
_UNNAMED = (
    "It has no file name, which a table or an image needs: add one, as in ?name=cells.csv."
    " Parameters go in the query, not in the form."
)
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FILES = {"type": "object", "properties": {"file": {"type": "array", "items": _BINARY["schema"]}}}
_BODY = {
    "content": {"application/octet-stream": _BINARY, "multipart/form-data": {"schema": _FILES}}
}


@router.post(
    "/api/v1/inputs",
    status_code=202,
    openapi_extra={"requestBody": _BODY},
    responses={
        207: {"description": "Some files were refused, and the others are stored."},
        413: {"description": "The request is too large."},
        422: {"description": "Nothing was taken in."},
        503: {"description": "Nothing is wrong with the files. Send them again later."},
    },
)
async def upload(
    request: Request,
    response: Response,
    site: CurrentSite,
    name: Annotated[str, Query(description="The file name of a plain body.")] = "",
    kind: Annotated[Kind | None, Query(description="Needed for bare images.")] = None,
    mm_per_px: Annotated[float | None, Query(gt=0, le=10)] = None,
    specimen_column: str | None = None,
    preparation: Annotated[str, Query(description="The stain of specimens that state none.")] = "",
    urgent: bool = False,
) -> Dropped:
    """Send DICOM files, cell tables, slides, masks, or a manifest together with its images.

    What the answer does not call `refused` or `skipped` is on disk and in the ledger.
    """
    name = name or _NAMES.get(request.headers.get("content-type", "").partition(";")[0], "")
    options = Options(
        kind=kind, mm_per_px=mm_per_px, specimen_column=specimen_column, preparation=preparation
    )
    dropped = await with_files(request, site, partial(_take_in, site, options, urgent), name)
    refused = sum(each.disposition is Disposition.REFUSED for each in dropped.receipts)
    if refused == len(dropped.receipts):
        response.status_code = 422
    elif refused:
        response.status_code = 207
    return dropped


def _take_in(
    site: Site, options: Options, urgent: bool, folder: Path, files: Mapping[Path, Hashes]
) -> Dropped:
    intake = Intake(site, "upload", FileHandling.SPOOLED, files, urgent=urgent)
    # A file sent in a folder is found through it, so that fields are grouped into specimens.
    named = dict.fromkeys(folder / path.relative_to(folder).parts[0] for path in files)
    filed, fields = FiledImages(site.ledger, folder), partial(earlier_fields, site.ledger, folder)
    options = replace(options, earlier=filed, earlier_fields=fields)
    dropped = take_in_files(intake, folder, named, options)
    return replace(dropped, receipts=list(map(_with_remedy, dropped.receipts)))


def _with_remedy(receipt: Receipt) -> Receipt:
    if receipt.case_id is None and re.fullmatch(r"part-\d+", receipt.source):
        return replace(receipt, cause=f"{receipt.cause} {_UNNAMED}")
    return receipt

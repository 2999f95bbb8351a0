"""The orientation of images whose verdict does not record it, so that a page can hang them."""

from fisherline.domain.verdicts import Verdict
from fisherline.errors import RetryLater
from fisherline.ledger.browsing import case_details
from fisherline.site import Site


def with_orientations(site: Site, verdict: Verdict) -> Verdict:
    """From the images' headers, as far as those can be read. The stored verdict is not changed."""
    images = verdict.get("images", [])
    if all("orientation" in each for each in images if each["screened"]):
        return verdict
    # pydicom is slow to load, and `screen` seldom needs it.
    from fisherline_services.results.courier.source_headers import headers_of_run
    from fisherline_services.results.renderers.dicom.study import orientation_in

    try:
        with site.ledger.read() as tx:
            found = case_details.verdicts_of(tx, verdict["case"])
        run_id = next(each.run_id for each in found if each.verdict["id"] == verdict["id"])
        stated = {key: orientation_in(each) for key, each in headers_of_run(site, run_id).items()}
    except RetryLater:
        return verdict
    completed = verdict.copy()
    completed["images"] = [{**each, "orientation": stated.get(each["id"])} for each in images]
    return completed

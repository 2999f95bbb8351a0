"""Erasing a patient from the outputs of `screen`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fisherline.errors import NotFound
from fisherline.ledger.erasure.people import Wanted
from fisherline.ledger.erasure.traces import Place
from fisherline.ledger.reporting import outbox
from fisherline.ledger.screening import one_off
from fisherline.site import Site
from fisherline.upkeep import erasure
from fisherline_services.app.screen import write_results
from fisherline_services.app.screen_account import problems_of
from fisherline_services.app.screen_folder import claimed
from fisherline_services.ingest.named_paths import NamedPaths


@contextmanager
def erasing_outputs(site: Site, out: Path, own_name: str, wanted: Wanted) -> Iterator[None]:
    """For a block that erases a patient: the outputs are then written again from the ledger."""
    with claimed(out, print) as folder:
        with suppress(NotFound):  # the last try may have been cut short
            traces = erasure.preview(site, wanted)[1].traces
            folder.forget(lambda text: traces.occur_in(text, Place.FILE_NAME))
        try:
            yield
        finally:
            with site.ledger.read() as tx:
                left, verdicts_before = one_off.every_case(tx, own_name), outbox.latest_verdict(tx)
            problems = problems_of(site, NamedPaths(site, own_name), folder, left, verdicts_before)
            write_results(site, (), out, left, (), problems)

"""The parts of the ingest service that take HL7."""

import threading

from fisherline.ledger import hl7_messages
from fisherline.peers.allow_list import require_guard
from fisherline.site import Site
from fisherline_services.ingest.hl7_feed.desk import Desk
from fisherline_services.ingest.hl7_feed.listener import Listener
from fisherline_services.running import Part, repeating

FORGET_EVERY_SECONDS = 3600


def parts(site: Site) -> dict[str, Part]:
    settings = site.settings.ingest
    require_guard(settings.host, settings.hl7.allow, settings.tls, "ingest.hl7.allow")

    def listen(stop: threading.Event) -> None:
        Listener(settings, Desk(site, stop).answer, stop).run()

    def forget() -> None:
        with site.ledger.write() as tx:
            hl7_messages.forget_old(tx)

    return {"hl7": listen, "hl7 duplicates": repeating(forget, FORGET_EVERY_SECONDS)}

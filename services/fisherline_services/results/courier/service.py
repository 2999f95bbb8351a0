"""A courier for each destination, each on its own thread, so that none waits for another."""

import secrets
import threading
from contextlib import suppress

from fisherline.errors import RetryLater
from fisherline.ledger import couriers, outbox
from fisherline.ledger.outbox import Route
from fisherline.site import Site
from fisherline_services.results.courier.courier import Courier
from fisherline_services.running import Part, repeating

POLL_SECONDS = 0.25
SECONDS_TO_FINISH = 5


class Office:
    """Tells the ledger this process's routes, and that its couriers are alive."""

    def __init__(self, site: Site) -> None:
        self._ledger = site.ledger
        self._name = secrets.token_hex(8)
        self._started = False
        destinations = site.settings.destinations
        self._routes = [Route(to.name, *each) for to in destinations for each in to.subscriptions]
        self.couriers = {to.name: Courier(site, to, self._name) for to in destinations}

    def report_in(self) -> None:
        """Only a start closes routes, so replicas whose settings differ serve all of both."""
        with self._ledger.write() as tx:
            outbox.open_routes(tx, self._routes, close_others=not self._started)
            couriers.renew(tx, self._name)
        self._started = True

    def run(self, stop: threading.Event) -> None:
        repeating(self.report_in, couriers.LEASE_SECONDS / 4)(stop)
        with suppress(RetryLater):
            self.report_in()


def parts(site: Site) -> dict[str, Part]:
    office = Office(site)
    rounds = {f"courier {name}": _rounds(courier) for name, courier in office.couriers.items()}
    return {"outbox": office.run, **rounds}


def _rounds(courier: Courier) -> Part:
    """A peer that hangs does not keep the service from stopping. Its report is sent again."""

    def part(stop: threading.Event) -> None:
        rounds = repeating(lambda: courier.deliver_due(stop), POLL_SECONDS)
        name = threading.current_thread().name
        thread = threading.Thread(target=rounds, args=[stop], name=name, daemon=True)
        thread.start()
        stop.wait()
        thread.join(SECONDS_TO_FINISH)

    return part

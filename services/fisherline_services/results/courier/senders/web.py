"""What the destinations over HTTP share: one request, and what its status means."""

import re
import time
from codecs import BOM_UTF8
from functools import cached_property
from typing import Any, NamedTuple

import httpx
import orjson

from fisherline.errors import RetryLater
from fisherline.peers.http import Busy, wait_asked_for
from fisherline.settings.destinations import Destination
from fisherline_services.results.courier.senders.sender import Rejected, Unconfirmed, tls_context

MAX_ANSWER_BYTES = 2**16
MAX_QUOTED_BYTES = 300

# These say nothing against the report, so they never make a dead letter of a backlog.
_REMEDIES = {
    **dict.fromkeys(range(300, 400), "Redirects are not followed, so set the final url."),
    **dict.fromkeys((401, 403, 407), "Check the token or password."),
    **dict.fromkeys((404, 405), "Check the url."),
    **dict.fromkeys((408, 425, 429, 503, 507), "It is busy or unavailable."),
}
_HTML = re.compile(rb"<(!doctype\s+html|html|head|body|form|script|meta)\b", re.IGNORECASE)
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL)


class _UnconfirmedAndBusy(Unconfirmed, Busy):
    pass


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def is_web_page(self) -> bool:
        return self.json() is None and bool(_HTML.search(self.body))

    @property
    def wait_seconds(self) -> float:
        return wait_asked_for(self.status, self.headers)

    def json(self) -> Any:
        """None if the body is not JSON."""
        try:
            return orjson.loads(self.body.removeprefix(BOM_UTF8))
        except ValueError:
            return None


class WebSender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._peer = destination.address.netloc.rpartition("@")[2]  # a path may be a secret too

    def finish(self) -> None:
        pass

    def probe(self) -> str:
        answer = self._ask("OPTIONS", "", {})
        if answer.status in (401, 403, 502, 503, 504):  # a sound peer may refuse the method
            self._require_success(answer)
        return f"{self._peer} answers HTTP"

    @cached_property
    def _client(self) -> httpx.Client:
        token = self._destination.token
        authorization = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        return httpx.Client(
            headers={"User-Agent": "Fisherline", "Accept-Encoding": "identity", **authorization},
            verify=tls_context(self._destination.tls),
            timeout=self._destination.timeout_seconds,
            trust_env=False,  # patients' reports never take a proxy by accident
        )

    def _ask(self, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> Answer:
        base = self._destination.address
        url = base._replace(path=base.path.rstrip("/") + path if path else base.path).geturl()
        give_up_at = time.monotonic() + self._destination.timeout_seconds
        try:
            with self._client.stream(method, url, headers=headers, content=body) as response:
                answer = b""
                for chunk in response.iter_raw():
                    answer += chunk
                    if len(answer) > MAX_ANSWER_BYTES or time.monotonic() > give_up_at:
                        break
                return Answer(response.status_code, response.headers, answer)
        except _NEVER_LEFT as error:
            raise RetryLater(f"{self._peer} cannot be reached: {error}.") from error
        except httpx.HTTPError as error:
            raise Unconfirmed(f"{self._peer} did not answer: {type(error).__name__}.") from error

    def _require_success(self, answer: Answer) -> None:
        if answer.status < 300:
            return
        said, wait = f"{self._peer} answered HTTP {answer.status}.", answer.wait_seconds
        if wait:
            may_have_it = answer.status >= 500 and answer.status not in _REMEDIES
            raise (_UnconfirmedAndBusy if may_have_it else Busy)(said, wait)
        if answer.status in _REMEDIES:
            raise RetryLater(f"{said} {_REMEDIES[answer.status]}")
        if answer.status >= 500:
            raise Unconfirmed(f"{said} See its log.")
        raise self._rejection(answer)

    def _rejection(self, answer: Answer) -> Rejected:
        quoted = answer.body[:MAX_QUOTED_BYTES].decode(errors="replace")
        return Rejected(f"{self._peer} answered HTTP {answer.status}. {quoted}")

    def _unconfirmed(self, answer: Answer, expected: str) -> Unconfirmed:
        """For a success that a proxy or a sign-in service may have given in the peer's place."""
        found = "a web page, such as one to sign in" if answer.is_web_page else f"no {expected}"
        return Unconfirmed(
            f"{self._peer} answered HTTP {answer.status} with {found}."
            " Check the url, and the token or password."
        )

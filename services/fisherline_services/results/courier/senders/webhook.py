"""A webhook, signed as the Standard Webhooks specification says."""

import base64
import hmac
import re
import time
from contextlib import suppress

from fisherline.settings.destinations import Destination
from fisherline_services.results.courier.senders.sender import ReportFile
from fisherline_services.results.courier.senders.web import Answer, WebSender

_BASE64_PREFIX = "whsec_"
# A receiver may well answer with a page, but not with one that asks for something or leads on.
_SIGN_IN = re.compile(rb"<form|<input|http-equiv=.?refresh|\b(sign|log).?(in|on)\b", re.IGNORECASE)


class WebhookSender(WebSender):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        assert destination.secret
        self._keys = _keys(destination.secret.get_secret_value())

    def send(self, part: ReportFile) -> None:
        for key in self._keys:
            answer = self._post(part, key)
            if answer.wait_seconds or not 400 <= answer.status <= 500:
                break
        self._require_success(answer)
        if answer.is_web_page and _SIGN_IN.search(answer.body):
            raise self._unconfirmed(answer, "confirmation")
        self._keys.sort(key=lambda each: each != key)

    def _post(self, part: ReportFile, key: bytes) -> Answer:
        """The signature covers the time, so that a receiver can refuse an old request replayed."""
        now = int(time.time())
        signature = hmac.digest(key, f"{part.report_id}.{now}.".encode() + part.content, "sha256")
        headers = {
            "Content-Type": "application/json",
            "Webhook-Id": part.report_id,
            "Webhook-Timestamp": str(now),
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        return self._ask("POST", "", headers, part.content)


def _keys(secret: str) -> list[bytes]:
    """Those to try. Of a `whsec_` secret, the standard decodes the key, while our first manual
    used the text itself. Its receivers compare the whole header, so one cannot carry both.
    """
    keys = [secret.encode()]
    if secret.startswith(_BASE64_PREFIX):
        with suppress(ValueError):
            keys.insert(0, base64.b64decode(secret.removeprefix(_BASE64_PREFIX) + "=="))
    return list(filter(None, keys))

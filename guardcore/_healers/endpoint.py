"""One request to an OpenAI-compatible endpoint, tried again where the protocol allows it.

It uses the standard library: a client's packages would be imported into the crashed program, which may pin others.
"""

from __future__ import annotations

import contextlib
import email.utils
import http.client
import json
import random
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any

from ..sinks.errors import InputError
from .actions import HealerFault

_TRIES = 4
_FIRST_WAIT, _POLL_SECONDS = 0.5, 0.05
_MAX_BODY = 4 << 20
_PASSING = (408, 409, 429)
_LASTING = ("insufficient_quota", "invalid_api_key", "invalid_request_error", "authentication_error")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _TryAgain(Exception):
    def __init__(self, why: str, after: float | None = None) -> None:
        super().__init__(why)
        self.after = after


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """The key and the crash go to the address that the user gave, and to no other."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Endpoint:
    def __init__(self, url: str, key: str) -> None:
        try:
            parts = urllib.parse.urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except (AttributeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError("the healer's address must look like https://HOST/v1, with no password in it")
        if not (key.isascii() and key.isprintable()):
            raise InputError("the healer's key has a character that cannot be sent")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.base = f"{parts.scheme}://{parts.netloc}{path}"
        self._url = f"{self.base}/chat/completions{'?' * bool(parts.query)}{parts.query}"
        self._headers = {"Content-Type": "application/json", "User-Agent": "guardcore"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        proxies = urllib.request.ProxyHandler({} if parts.hostname in _LOOPBACK else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)
        self._random = random.Random()  # the program's own sequence must not move

    def complete(self, request: dict[str, Any], seconds_left: Callable[[], float]) -> dict[str, Any]:
        """An answer that has a choice with a message. Raises `HealerFault`."""
        tries = 0
        while True:
            try:
                return self._post(json.dumps(request).encode(), seconds_left())
            except _TryAgain as fault:
                tries += 1
                wait = _FIRST_WAIT * 2 ** (tries - 1) * self._random.uniform(0.75, 1)
                wait = wait if fault.after is None else fault.after
                if tries == _TRIES:
                    raise HealerFault(f"{fault} ({tries} tries)") from None
                if wait >= seconds_left():
                    raise HealerFault(f"{fault} (no time is left to try again)") from None
            end = time.monotonic() + wait
            while time.monotonic() < end:
                time.sleep(_POLL_SECONDS)
                if not seconds_left():
                    raise HealerFault("no time is left")

    def _post(self, data: bytes, seconds: float) -> dict[str, Any]:
        try:
            try:
                response = self._opener.open(
                    urllib.request.Request(self._url, data, self._headers), None, seconds + 0.3
                )
            except urllib.error.HTTPError as error:
                response = error
            with response:
                status, body = response.status, response.read(_MAX_BODY)
                after = _retry_after(response.headers.get("Retry-After"))
        except (OSError, http.client.HTTPException) as error:
            raise _TryAgain(f"the endpoint {self.base} gave no answer: {getattr(error, 'reason', error)}") from None
        try:
            found: Any = json.loads(body)
        except (ValueError, RecursionError):
            found = None
        with contextlib.suppress(LookupError, TypeError):
            choice = found["choices"][0]
            if status == 200 and isinstance(choice["message"], dict) and not found.get("error"):
                return dict(found)
        problem = found.get("error") if isinstance(found, dict) else None
        details = problem if isinstance(problem, dict) else {"message": problem or body.decode(errors="replace")}
        why = (
            f"the endpoint answered {status}{' with no completion' * (status == 200)}: {details.get('message')!s:.300}"
        )
        code = details["code"] if status == 200 and type(details.get("code")) is int else status
        is_lasting = details.get("code") in _LASTING or (status == 200 and details.get("type") in _LASTING)
        if (code in (200, *_PASSING) or code >= 500) and not is_lasting:
            raise _TryAgain(why, after)
        raise HealerFault(why)


def _retry_after(header: str | None) -> float | None:
    """Seconds, or a date."""
    if header and header.replace(".", "", 1).isdecimal():
        return float(header)
    date = email.utils.parsedate_tz(header) if header else None
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None

"""Tokens for SASL/OAUTHBEARER: fetched from a token server or from the user's function, and renewed before they end."""

import asyncio
import base64
import http.client
import inspect
import json
import logging
import math
import re
import ssl
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

from aiokafka.abc import AbstractTokenProvider

from hedgerow.errors import InputError
from hedgerow.events.base import milliseconds
from hedgerow.runtime.kafka.internals.errors import LoginError, TokenUnavailableError, describe
from hedgerow.runtime.kafka.security import OAuthSettings

log = logging.getLogger(__name__)

FETCH_TIMEOUT = 10.0
RETRY_AFTER = 1.0  # Seconds between attempts, however many connections want a token.
_HUNG_AFTER = 3 * FETCH_TIMEOUT  # An attempt that has not ended by then no longer keeps another from starting.
_RENEW_AT, _GIVE_UP_AT = 0.5, 0.9  # Shares of a token's life.
_ASSUMED_LIFE = 60.0
_LONGEST_REPLY = 1 << 20
_TOKEN = re.compile(r"[!-~]+")


class _Token(NamedTuple):
    value: str = ""
    renew_at: float = -math.inf  # on the monotonic clock
    usable_until: float = -math.inf


class TokenProvider(AbstractTokenProvider):
    """One token for all connections, whichever thread and event loop they are on.

    A login in the second half of a token's life starts its renewal and does not wait for it. So a token server that is
    slow, or briefly away, holds up nothing.
    """

    def __init__(self, settings: OAuthSettings) -> None:
        self._extensions = settings.extensions
        self._source = _Function(settings) if settings.provider else _TokenServer(settings)
        self._token = _Token()
        self._lock = threading.Lock()
        self._renewal: Future[_Token] = Future()
        self._next_attempt = self._quiet_until = -math.inf

    async def token(self) -> str:
        token, now = self._token, time.monotonic()
        if now >= token.renew_at:
            renewal = self._renew()
            if now >= token.usable_until:
                try:
                    token = await asyncio.wait_for(asyncio.wrap_future(renewal), FETCH_TIMEOUT)
                except TimeoutError:
                    raise TokenUnavailableError(f"{self._source.name} gave no token in {FETCH_TIMEOUT:.0f} s") from None
        return token.value

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def renew_early(self) -> None:
        """A broker has refused the token. It may have been revoked, or signed with a key that is no longer in use."""
        self._token = self._token._replace(renew_at=-math.inf)
        self._renew()

    def _renew(self) -> Future[_Token]:
        """The attempt that is under way or has just ended, or else a new one."""
        with self._lock:
            if time.monotonic() >= self._next_attempt:
                self._next_attempt, self._renewal = time.monotonic() + _HUNG_AFTER, Future()
                self._renewal.set_running_or_notify_cancel()  # One who stops waiting cannot cancel it for the others.
                threading.Thread(target=self._fetch, args=[self._renewal], name="token", daemon=True).start()
            return self._renewal

    def _fetch(self, renewal: Future[_Token]) -> None:
        began = time.monotonic()
        try:
            value, life = self._source.fetch()
            if not (isinstance(value, str) and _TOKEN.fullmatch(value)):
                raise LoginError(f"what {self._source.name} gave is not a token")
        except Exception as error:
            if self._token.value and began > self._quiet_until:
                log.warning("cannot renew the token for Kafka: %s", describe(error))
                self._quiet_until = began + 30
            self._next_attempt = time.monotonic() + RETRY_AFTER
            renewal.set_exception(error)
        else:
            self._token = _Token(value, began + _RENEW_AT * life, began + _GIVE_UP_AT * life)
            self._next_attempt = began + min(RETRY_AFTER, _RENEW_AT * life)
            renewal.set_result(self._token)


class _Function:
    def __init__(self, settings: OAuthSettings) -> None:
        self._function: Any = settings.provider
        self._arguments = settings.arguments
        self.name = f"the token provider {getattr(self._function, '__name__', type(self._function).__name__)}"

    def fetch(self) -> tuple[Any, float]:
        """A token and its life in seconds.

        An expiry can only shorten the assumed life. Some releases of MSK's signer are wrong by the host's time zone.
        """
        try:
            given = self._function(**self._arguments)
            given = asyncio.run(given) if inspect.iscoroutine(given) else given
            match given:
                case (token, int() | float() as expiry):
                    left = milliseconds(expiry) / 1000 - time.time()
                    return token, left if 0 < left < _ASSUMED_LIFE else _ASSUMED_LIFE
        except Exception as error:
            raise LoginError(f"{self.name} failed with {type(error).__name__}: {error}") from None
        return given, _ASSUMED_LIFE


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """urllib would send the client's secret on to the other address."""


class _TokenServer:
    """The client credentials grant of RFC 6749, with the client's id and secret in HTTP's basic authentication."""

    def __init__(self, settings: OAuthSettings) -> None:
        assert settings.token_url and settings.client_id and settings.client_secret
        self._url, self.name = settings.token_url, f"the token server at {settings.token_url.partition('?')[0]}"
        secret = settings.client_secret.get_secret_value()
        basic = base64.b64encode(f"{quote_plus(settings.client_id)}:{quote_plus(secret)}".encode()).decode()
        self._secrets = (basic, quote_plus(secret), secret)
        self._headers = {"Authorization": f"Basic {basic}", "Accept": "application/json", "User-Agent": "hedgerow"}
        scope = {"scope": settings.scope} if settings.scope else {}
        self._form = urlencode({"grant_type": "client_credentials"} | scope | settings.arguments).encode()
        try:
            tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"cannot load oauth.ca_file ({settings.ca_file}): {error}") from None
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=tls))

    def fetch(self) -> tuple[Any, float]:
        """A token and its life in seconds."""
        status, reply = self._post()
        if status != 200:
            why = ": ".join(str(reply[field]) for field in ("error", "error_description") if reply.get(field))
            may_pass = status >= 500 or status in (408, 429)
            message = f"{self.name} answered with status {status}" + (f" ({self._quoted(why)})" if why else "")
            raise (TokenUnavailableError if may_pass else LoginError)(message)
        life = 0.0
        with suppress(KeyError, TypeError, ValueError):  # It is optional, and some servers give it as text.
            life = float(reply["expires_in"])
        return reply.get("access_token"), life if 0 < life < math.inf else _ASSUMED_LIFE

    def _post(self) -> tuple[int, dict[str, Any]]:
        try:
            try:
                response = self._opener.open(
                    urllib.request.Request(self._url, self._form, self._headers), None, FETCH_TIMEOUT
                )
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, body = response.status, response.read(_LONGEST_REPLY)
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise LoginError(f"{self.name} is not trusted ({cause.verify_message}): see oauth.ca_file") from None
            raise TokenUnavailableError(f"cannot reach {self.name}: {self._quoted(str(cause))}") from None
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(body), dict):
                return status, reply
        return status, {}

    def _quoted(self, text: str) -> str:
        """The server's own words, in which it may repeat what it was sent."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]

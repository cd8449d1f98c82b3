"""HTTP requests that are sent again until the service has answered them."""

import asyncio
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import IO, Any

import aiohttp
import msgspec
from yarl import URL

from hedgerow.errors import HedgerowError, InputError
from hedgerow.runtime.backend import UnavailableError

KEY_VARIABLE = "HEDGEROW_API_KEY"
_PASSING = {408, 429, 502, 503, 504}


class Transport:
    def __init__(self, url: str, key: str | None, patience: float, timeout: float, tls: ssl.SSLContext | None) -> None:
        try:
            self._url = URL(url if "://" in url else f"http://{url}")
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.user or self._url.password:
            raise InputError("url: give one like http://127.0.0.1:8080, with no user or password in it")
        key = (os.environ.get(KEY_VARIABLE, "") if key is None else key).strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("key: an API key is one line of ASCII characters")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._patience, self._timeout, self._tls = patience, aiohttp.ClientTimeout(timeout), tls
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        query: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[int, Any]:
        """The status and the JSON of a reply that settles the matter: a success, or a refusal of what was sent."""
        url = (self._url / path).with_query(query)
        deadline, pause = time.monotonic() + self._patience, 0.05
        while True:
            try:
                status, content = await self._once(method, url, body, headers)
                if status not in _PASSING:
                    return status, self._settled(status, content)
                trouble = f"status {status}: {_refusal(content).get('detail', 'no detail')}"
            except aiohttp.ClientSSLError as error:
                raise HedgerowError(f"TLS with {self._url} failed: {error}") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                trouble = str(error) or "no reply in time"
            if (left := deadline - time.monotonic()) <= 0:
                raise UnavailableError(f"{self._url} is not answering ({trouble}). Is `hedgerow serve` running there?")
            await asyncio.sleep(min(left, pause * random.uniform(0.5, 1.5)))
            pause = min(2 * pause, 1.0)

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        path: str,
        query: list[tuple[str, str]],
        headers: Mapping[str, str],
        body: IO[bytes] | None = None,
        silence: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A long request, which is sent only once, when the service answers. A refusal raises ``InputError``."""
        await self.call("GET", "healthz")
        url, timeout = (self._url / path).with_query(query), aiohttp.ClientTimeout(sock_connect=60, sock_read=silence)
        try:
            async with self._connected().request(
                method, url, data=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                if response.status in _PASSING:
                    detail = _refusal(await response.read()).get("detail", "Try again")
                    raise UnavailableError(f"{self._url} answered with status {response.status}: {detail}")
                if response.status != 200:
                    refusal = self._settled(response.status, await response.read())
                    raise InputError(refusal["detail"], refusal["reason"])
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            trouble = str(error) or "no reply in time"
            raise UnavailableError(f"the connection to {self._url} was lost ({trouble}). Try again") from None

    async def _once(
        self, method: str, url: URL, body: bytes | None, headers: Mapping[str, str] | None
    ) -> tuple[int, bytes]:
        session = self._connected()
        async with session.request(method, url, data=body, headers=headers, allow_redirects=False) as response:
            return response.status, await response.read()

    def _connected(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.TCPConnector(ssl=self._tls or True)
            self._session = aiohttp.ClientSession(connector=connector, headers=self._headers, timeout=self._timeout)
        return self._session

    def _settled(self, status: int, content: bytes) -> Any:
        if status == 200:
            try:
                return msgspec.json.decode(content)
            except msgspec.DecodeError:
                pass
        elif refusal := _refusal(content):
            if status >= 500:
                raise HedgerowError(f"{self._url} failed: {refusal['detail']}")
            return refusal
        elif status == 413:  # from a proxy
            return {"reason": "too_large", "detail": f"the request is too large for {self._url}"}
        raise HedgerowError(f"{self._url} gave a reply with status {status} that is not Hedgerow's: check the URL")


def _refusal(content: bytes) -> dict[str, Any]:
    try:
        found = msgspec.json.decode(content, type=dict[str, Any])
    except msgspec.DecodeError:
        return {}
    return found if {"reason", "detail"} <= found.keys() else {}

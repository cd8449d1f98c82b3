"""A pool of aiokafka's connections, in which a broker that hangs holds up no request to another.

aiokafka's own client opens all its connections under one lock, gives up on a request only at its timeout, and takes no
notice of quotas or of a SASL session's end.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple

from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.admin import SaslAuthenticateRequest

REQUEST_TIMEOUT = 40.0
_CONNECT_TIMEOUT = 5.0
_MOST_IDLE = 180.0  # Some load balancers drop a connection without a word after four idle minutes.


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Connection(AIOKafkaConnection):
    session_ends = idle_until = math.inf
    muted_until = 0.0  # After a throttled request, the broker reads nothing from the connection for a while.

    def send(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        response = super().send(request, expect_response)
        return self._note_session(response) if isinstance(request, SaslAuthenticateRequest) else response

    async def _note_session(self, pending: Awaitable[Any]) -> Any:
        """A broker with `connections.max.reauth.ms` hangs up on the first request after the session's end."""
        began, response = time.monotonic(), await pending
        if lifetime := getattr(response, "session_lifetime_ms", 0):
            self.session_ends = began + 0.7 * lifetime / 1000
        return response

    @property
    def usable(self) -> bool:
        return self.connected() and time.monotonic() < min(self.session_ends, self.idle_until)


class Connections:
    """A broker serves a connection's requests in turn, so each request in flight has a connection to itself."""

    def __init__(self, security: Mapping[str, Any]) -> None:
        self._security = security
        self._idle: dict[Address, list[_Connection]] = defaultdict(list)
        self._in_flight: dict[asyncio.Timeout, tuple[Address, Address | None]] = {}
        self._throttled_until: dict[tuple[Address, int], float] = defaultdict(float)  # by broker and kind of request

    async def send(
        self, address: Address, request: Any, timeout: float = REQUEST_TIMEOUT, needs: Address | None = None
    ) -> Any:
        """`needs` is a second broker, without which the first cannot answer."""
        await self.wait_for_quota(address, request.API_KEY)
        connection = self._take(address)
        try:
            async with asyncio.timeout(timeout) as limit:
                self._in_flight[limit] = address, needs
                try:
                    if not connection.connected():
                        async with asyncio.timeout(_CONNECT_TIMEOUT):
                            await connection.connect()
                    response = await connection.send(request)
                finally:
                    del self._in_flight[limit]
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                raise KafkaConnectionError(f"no answer from {address}: {str(error) or 'timed out'}") from error
            raise
        if throttle := getattr(response, "throttle_time_ms", 0) / 1000:
            self._throttled_until[address, request.API_KEY] = time.monotonic() + throttle
        connection.muted_until, connection.idle_until = time.monotonic() + throttle, time.monotonic() + _MOST_IDLE
        self._idle[address].append(connection)
        return response

    async def wait_for_quota(self, address: Address, api_key: int) -> None:
        """Wait as long as the broker has asked, before the next request of this kind."""
        while (pause := self._throttled_until[address, api_key] - time.monotonic()) > 0:
            await asyncio.sleep(pause)

    @property
    def throttled(self) -> bool:
        return max(self._throttled_until.values(), default=0) > time.monotonic()

    def abandon(self, address: Address) -> None:
        """Fail every request that waits for a broker which has left the cluster."""
        for limit, brokers in self._in_flight.items():
            if address in brokers and not limit.expired():
                limit.reschedule(0)
        for connection in self._idle.pop(address, ()):
            connection.close()

    def close(self) -> None:
        for address in list(self._idle):
            self.abandon(address)

    def _take(self, address: Address) -> _Connection:
        idle, now = self._idle[address], time.monotonic()
        for index in reversed(range(len(idle))):
            if idle[index].muted_until <= now:
                if (connection := idle.pop(index)).usable:
                    return connection
                connection.close()
        timeout = 1000 * REQUEST_TIMEOUT
        return _Connection(*address, client_id="hedgerow", request_timeout_ms=timeout, **self._security)


def follow_brokers(client: Any, brokers: Mapping[int, Any]) -> None:
    """Tell one of aiokafka's own clients which brokers there are now.

    It would wait out its timeouts on a broker that has frozen, and never finds brokers that have all changed address.
    """
    client.cluster._brokers = dict(brokers)
    for (node, _), connection in list(client._conns.items()):
        if node not in brokers or (connection.host, connection.port) != (brokers[node].host, brokers[node].port):
            connection.close()
    client.force_metadata_update()

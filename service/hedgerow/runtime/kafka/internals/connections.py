"""A pool of aiokafka's connections, in which a broker that hangs holds up no request to another.

aiokafka's own client opens all its connections under one lock, gives up on a request only at its timeout, and takes no
notice of quotas or of a SASL session's end.
"""

import asyncio
import logging
import math
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple

from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError, SaslAuthenticationFailed, UnsupportedSaslMechanismError
from aiokafka.protocol.admin import SaslAuthenticateRequest

from hedgerow.runtime.kafka.internals.errors import LoginError, describe

REQUEST_TIMEOUT = 40.0
_CONNECT_TIMEOUT = 5.0
_MOST_IDLE = 180.0  # Some load balancers drop a connection without a word after four idle minutes.


def _holds_no_login(record: logging.LogRecord) -> bool:
    return not any(getattr(it, "API_KEY", None) == SaslAuthenticateRequest.API_KEY for it in record.args or ())


# At the debug level aiokafka logs every request, and so would show a password or a token.
logging.getLogger("aiokafka.conn").addFilter(_holds_no_login)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Connection(AIOKafkaConnection):
    session_ends = idle_until = math.inf
    muted_until = 0.0  # After a throttled request, the broker reads nothing from the connection for a while.

    async def connect(self) -> None:
        try:
            await super().connect()
        except SaslAuthenticationFailed as error:
            raise LoginError(describe(error)) from None
        except UnsupportedSaslMechanismError:
            raise LoginError(
                f"the broker's listener does not offer the SASL mechanism {self._sasl_mechanism}"
            ) from None
        except ssl.SSLCertVerificationError as error:
            raise LoginError(
                f"certificate verify failed for the broker ({error.verify_message}): see ca_file"
            ) from None
        except (KafkaConnectionError, ssl.SSLError) as error:
            # Under TLS 1.3 the broker's verdict on the client's certificate comes in place of its first response.
            alert = str(getattr(error.__cause__ or error, "reason", None))
            if "ALERT" in alert and ("CERTIFICATE" in alert or "UNKNOWN_CA" in alert):
                raise LoginError(
                    f"the broker wants a client certificate that it trusts ({alert}): see cert_file"
                ) from None
            raise

    def send(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        response = super().send(request, expect_response)
        return self._note_session(response) if isinstance(request, SaslAuthenticateRequest) else response

    async def _note_session(self, pending: Awaitable[Any]) -> Any:
        """A session ends with its token, or after `connections.max.reauth.ms`. A later request is hung up on."""
        began, response = time.monotonic(), await pending
        if self._sasl_mechanism == "OAUTHBEARER" and (response.error_code or response.sasl_auth_bytes):
            self._sasl_oauth_token_provider.renew_early()
            if not response.error_code:  # The refusal comes as a challenge, which aiokafka takes for success.
                reason = response.sasl_auth_bytes.decode(errors="replace")[:200]
                raise LoginError(f"the broker refused the token: {reason}. Its log says why, such as a wrong audience")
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

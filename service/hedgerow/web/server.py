"""Listens for HTTP, and stops cleanly."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hedgerow.errors import HedgerowError
from hedgerow.events.config import Limits
from hedgerow.runtime.backend import Backend
from hedgerow.web.access import is_loopback
from hedgerow.web.app import build_app
from hedgerow.web.settings import ADMIN_VARIABLE, HttpSettings

GRACE = 10  # seconds that a stopping server gives its requests

log = logging.getLogger(__name__)
# aiohttp quotes the bytes of a request that it cannot parse, and they may hold a key.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


def bind(host: str, port: int, settings: HttpSettings) -> socket.socket:
    """Claim the address without listening yet, so that a refusal comes before any slow start."""
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise HedgerowError(f"--host {host} is not an address of this machine: {error}") from None
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not is_loopback(str(address[0])) and not settings.all_keys():
        raise HedgerowError(
            f"{address[0]} can be reached from other machines, so it needs API keys. Set {ADMIN_VARIABLE} to a secret, "
            "such as the output of `openssl rand -hex 24`, or list [[http.keys]] in the settings file."
        )
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise HedgerowError(
            f"cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        ) from None
    return listener


@asynccontextmanager
async def serving(
    backend: Backend, listener: socket.socket, settings: HttpSettings, limits: Limits
) -> AsyncIterator[str]:
    """Serve a running backend, and give the URL. On the way out, requests under way get their replies."""
    app, tls = build_app(backend, settings, limits), settings.tls()
    runner = web.AppRunner(
        app, access_log=None, logger=log, shutdown_timeout=GRACE, auto_decompress=False, keepalive_timeout=620
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener, ssl_context=tls, backlog=1024).start()
        host, port = listener.getsockname()[:2]
        yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        await runner.cleanup()


def until_stopped(backend: Backend) -> Awaitable[None]:
    """From this call on, SIGTERM or SIGINT ends the result. So does the backend's failure, with its error."""
    loop, waiting = asyncio.get_running_loop(), asyncio.ensure_future(backend.wait())
    signals = signal.SIGTERM, signal.SIGINT
    for number in signals:
        loop.add_signal_handler(number, waiting.cancel)

    async def wait() -> None:
        try:
            await asyncio.wait([waiting])
        finally:
            waiting.cancel()
            for number in signals:  # A second signal ends the process at once.
                loop.remove_signal_handler(number)
        if not waiting.cancelled():
            waiting.result()

    return wait()

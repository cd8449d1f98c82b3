"""The routes that take a backup and restore one. Both need an admin key."""

import asyncio
import logging
import shutil
import tempfile
from contextlib import aclosing
from pathlib import Path
from typing import IO

from aiohttp import web

from hedgerow.engine.backup.file import CHECKED_HEADER, MEDIA_TYPE
from hedgerow.engine.backup.transfers import READ_PATIENCE
from hedgerow.errors import HedgerowError, InputError
from hedgerow.events.base import explained
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.runtime.backend import Backend
from hedgerow.runtime.backups import backup
from hedgerow.runtime.restores import Options, restore
from hedgerow.web.access import CALLER
from hedgerow.web.bodies import chunks_of
from hedgerow.web.parameters import flag_in
from hedgerow.web.replies import reply_with

log = logging.getLogger(__name__)

BACKUPS_AT_ONCE = 2  # in one process. Further ones wait, as does a second restore.
_HEADERS = {"Content-Type": MEDIA_TYPE, "Cache-Control": "no-store", "Content-Disposition": "attachment"}


class Backups:
    def __init__(self, backend: Backend, read_timeout: float, limits: Limits) -> None:
        self._backend, self._read_timeout, self._limits = backend, read_timeout, limits
        self._backing_up, self._restoring = asyncio.Semaphore(BACKUPS_AT_ONCE), asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/backup", self.take, allow_head=False), web.post("/v1/restore", self.restore)]

    async def take(self, request: web.Request) -> web.StreamResponse:
        """Download every tenant, whole. It needs an admin key."""
        response, name = web.StreamResponse(headers=_HEADERS), {"key": request[CALLER].name}
        async with self._backing_up, aclosing(backup(self._backend, flag_in(request, "final"))) as parts:
            try:
                async for part in parts:
                    await response.prepare(request)
                    await asyncio.wait_for(response.write(part), READ_PATIENCE / 1e9)
            except Exception as error:
                if not response.prepared:
                    raise
                is_expected = isinstance(error, HedgerowError | ConnectionError | TimeoutError)
                log.warning("a backup failed: %r", error, exc_info=not is_expected, extra=name)
                if request.transport and CHECKED_HEADER not in request.headers:  # or `curl` would report success
                    request.transport.close()
            else:
                log.info("took a backup", extra=name)
        return response

    async def restore(self, request: web.Request) -> web.Response:
        """Restore the tenants of a backup. It needs an admin key that is not read-only."""
        scope = tuple(request.query.getall("tenant", ["*"]))
        options = Options(flag_in(request, "force"), scope, _label_timeout(request))
        folder = self._backend.layout.folder
        with tempfile.TemporaryFile(dir=folder) as file:
            await self._receive(request, file, folder)
            async with self._restoring:
                restored = (await restore(self._backend, file, options, self._limits)).model_dump()
        log.info("restored a backup: %s", restored, extra={"key": request[CALLER].name})
        return reply_with(restored)

    async def _receive(self, request: web.Request, file: IO[bytes], folder: Path) -> None:
        """The state needs at least as much disk again, and the service must not run out meanwhile."""
        async for chunk in chunks_of(request, self._read_timeout):
            size = max(request.content_length or 0, file.tell() + len(chunk))
            if 2 * size - file.tell() > shutil.disk_usage(folder).free:
                raise InputError("the data folder's disk has no room for the backup and its state", "too_large")
            await asyncio.to_thread(file.write, chunk)


def _label_timeout(request: web.Request) -> float | None:
    if (text := request.query.get("label_timeout")) is None:
        return None
    with explained():
        return TenantSettings.model_validate({"label_timeout": text}).label_timeout

"""The handlers that give the browser its screens. They read what the API reads, with the same keys."""

import asyncio
from typing import Any

from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.runtime.backend import Backend
from hedgerow.runtime.queries import Query
from hedgerow.web.access import CALLER, scoped
from hedgerow.web.dashboard import health
from hedgerow.web.dashboard.overview import DEFAULT_SORT, overview
from hedgerow.web.dashboard.parts import Content, flattened
from hedgerow.web.dashboard.subject import Subject
from hedgerow.web.dashboard.tenant import quarantined_screen, rejected_screen, tenant_screen
from hedgerow.web.listing import rejections_of, tenants_of
from hedgerow.web.parameters import checked
from hedgerow.web.replies import reply_with

TENANTS, REJECTIONS = 25, 12  # on one screen
PARAMETERS = ("search", "task", "health", "sort", "order", "after", "tenant", "expert", "axis", "span")


class Views:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @scoped
    async def overview(self, request: web.Request) -> web.Response:
        place = _place(request)
        listing, rejected = await asyncio.gather(
            tenants_of(self._backend, _asking(request, {"sort": DEFAULT_SORT, **place, "limit": TENANTS})),
            rejections_of(self._backend, _asking(request, {**place, "limit": REJECTIONS})),
        )
        return _screen(overview(listing, rejected["reasons"], place))

    @scoped
    async def tenant(self, request: web.Request) -> web.Response:
        place = _place(request)
        tenant = checked("tenant", place.get("tenant", ""), 1)
        request[CALLER].require(tenant)
        record, rejected = await asyncio.gather(
            self._read("record", tenant), rejections_of(self._backend, _asking(request, {"limit": REJECTIONS}), tenant)
        )
        if record is None and rejected["reasons"]:
            return _screen(rejected_screen(rejected, place))
        if record and health.has(record, "quarantined"):
            return _screen(quarantined_screen(record, rejected, place))
        parts = ("settings", "details", "history", "policy")
        settings, details, history, policy = await asyncio.gather(*(self._read(part, tenant) for part in parts))
        if None in (record, settings, details, history):  # It may have been deleted between the reads.
            raise InputError("tenant: there is none with this name", "unknown_tenant")
        points = [{"period": 0, **point} for point in history["history"]]
        subject = Subject(record, settings, details, points, history["marks"], place)
        return _screen(tenant_screen(subject, rejected, policy))

    async def _read(self, what: Any, tenant: str) -> Any:
        (answer,) = await self._backend.query(Query(what, tenant))
        return answer


def _place(request: web.Request) -> dict[str, str]:
    """Any of them may come back in a link, so each must be text that JSON can hold."""
    given = {field: text for field in PARAMETERS if (text := request.query.get(field))}
    return {field: text.encode(errors="replace").decode() for field, text in given.items()}


def _asking(request: web.Request, query: dict[str, Any]) -> web.Request:
    """The same caller's request, with other parameters."""
    return request.clone(rel_url=request.rel_url.with_query(query))


def _screen(content: Content) -> web.Response:
    return reply_with(list(flattened(content)))

"""Puts the web application together."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.runtime.backend import Backend, UnavailableError
from hedgerow.web import dashboard
from hedgerow.web.access import CALLER, Gate, public
from hedgerow.web.api import Api
from hedgerow.web.backups import Backups
from hedgerow.web.metrics import Metrics
from hedgerow.web.replies import refuse, reply_with
from hedgerow.web.routes import ROUTES
from hedgerow.web.schemas import openapi
from hedgerow.web.settings import HttpSettings

log = logging.getLogger(__name__)


def build_app(backend: Backend, settings: HttpSettings, limits: Limits) -> web.Application:
    gate = Gate(settings.all_keys())

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            gate.admit(request)
            response = await handler(request)
        except Exception as error:
            response = _explain(request, error)
        if log.isEnabledFor(level := _level(request, response.status)):
            key = request[CALLER].name if CALLER in request else None
            fields = {"method": request.method, "path": request.rel_url.raw_path[:1000], "status": response.status}
            log.log(level, "request", extra=fields | {"key": key, "peer": request.remote})
        return response

    app, api = web.Application(middlewares=[guard]), Api(backend, settings, limits)
    for route in ROUTES:
        app.add_routes([web.route(route.method, route.path.replace("}", ":[^/]+}"), getattr(api, route.handler))])
    app.add_routes([web.get("/metrics", Metrics(backend, settings.metric_tenants).handle)])
    app.add_routes(Backups(backend, settings.read_timeout, limits).routes())
    app.add_routes([web.get("/openapi.json", _describe)])
    app.add_routes(dashboard.routes(backend))
    return app


@public
async def _describe(_: web.Request) -> web.Response:
    return reply_with(openapi.document())


def _level(request: web.Request, status: int) -> int:
    """Changes to tenants and denied requests leave a trace. The stream of events does not."""
    changes_tenant = request.method != "GET" and "tenant" in request.match_info
    return logging.INFO if changes_tenant or status in (401, 403) else logging.DEBUG


def _explain(request: web.Request, error: Exception) -> web.StreamResponse:
    match error:
        case InputError():
            return refuse(error)
        case UnavailableError():
            return refuse(InputError(f"{error}. Sending the request again is safe.", "unavailable"))
        case web.HTTPNotFound():
            return refuse(InputError("there is no such route; a slash in a name is written %2F", "not_found"))
        case web.HTTPMethodNotAllowed():
            response = refuse(InputError(f"this route takes {error.headers['Allow']}", "method_not_allowed"))
            response.headers["Allow"] = error.headers["Allow"]
            return response
        case web.HTTPException():
            raise error
    log.error("a request failed", exc_info=error, extra={"path": request.rel_url.raw_path[:1000]})
    return refuse(InputError("the request failed; the service's log says why", "internal"))

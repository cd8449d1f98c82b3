"""The dashboard.

The files in ``static`` hold no tenant data. In the browser they ask ``views`` for a screen, with the user's key, and
lay it out. Screens are worded here, in Python, so that they share ``hedgerow.display`` with the reports.
"""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from hedgerow.runtime.backend import Backend
from hedgerow.web.access import public
from hedgerow.web.dashboard.views import Views

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    # Nothing inline and nothing from elsewhere. Trusted Types make the browser refuse any text as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(backend: Backend) -> list[web.RouteDef]:
    views = Views(backend)
    return [
        web.get("/", _file),
        web.get("/static/{name}", _file),
        web.get("/view/overview", views.overview),
        web.get("/view/tenant", views.tenant),
    ]


@cache
def _files() -> dict[str, bytes]:
    found = [*(files(__name__) / "static").iterdir(), files("hedgerow.display") / "theme.css"]
    return {file.name: file.read_bytes() for file in found if PurePath(file.name).suffix in _TYPES}


@public
async def _file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    if name not in _files():
        raise web.HTTPNotFound()
    kind = _TYPES[PurePath(name).suffix]
    return web.Response(body=_files()[name], content_type=kind, charset="utf-8", headers=HEADERS)

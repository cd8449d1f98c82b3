"""The dashboard: static files that hold no tenant data. In the browser they read the HTTP API, with the user's key."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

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


@cache
def _files() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files(__name__).iterdir() if PurePath(file.name).suffix in _TYPES}


async def handle(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    if name not in _files():
        raise web.HTTPNotFound()
    kind = _TYPES[PurePath(name).suffix]
    return web.Response(body=_files()[name], content_type=kind, charset="utf-8", headers=HEADERS)


ROUTES = [web.get("/", handle), web.get("/static/{name}", handle)]

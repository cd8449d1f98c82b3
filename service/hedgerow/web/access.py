"""Who may call what.

A route needs an admin key unless its handler is marked ``public`` or ``scoped``. With no keys at all the server is on
loopback, where the danger is a web page in the user's browser: requests from other origins are refused.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlsplit

from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.runtime.queries import in_scope
from hedgerow.web.settings import Key

_Handler = TypeVar("_Handler", bound=Callable[..., Any])


def public(handler: _Handler) -> _Handler:
    """Mark a handler that shows no tenant data, and so needs no key."""
    vars(handler)["access"] = "public"
    return handler


def scoped(handler: _Handler) -> _Handler:
    """Mark a handler that takes any key, and itself keeps to the tenants of ``request[CALLER]``."""
    vars(handler)["access"] = "scoped"
    return handler


@dataclass(frozen=True, eq=False)
class Caller:
    name: str
    scope: tuple[str, ...] = ("*",)
    read_only: bool = False

    @property
    def admin(self) -> bool:
        return "*" in self.scope

    def require(self, tenant: str) -> None:
        """The refusal is the same whether or not the tenant exists."""
        if not (self.admin or in_scope(self.scope, tenant)):
            raise InputError(f"tenant: the key {self.name!r} does not reach {tenant!r}", "forbidden")

    def scope_under(self, prefix: str) -> tuple[str, ...]:
        """
        >>> Caller("shops", ("shop-*", "acme")).scope_under("shop-1")
        ('shop-1*',)
        """
        if any(entry.endswith("*") and prefix.startswith(entry[:-1]) for entry in self.scope):
            return (prefix + "*",)
        return tuple(entry for entry in self.scope if entry.removesuffix("*").startswith(prefix))


CALLER = web.RequestKey("caller", Caller)
_LOCAL = Caller("local")


class Gate:
    def __init__(self, keys: Iterable[Key]) -> None:
        self._callers: dict[bytes, Caller] = {}
        for key in keys:
            caller = Caller(key.name, key.tenants or ("*",), key.read_only)
            if (other := self._callers.setdefault(_digest(key.secret()), caller)) is not caller:
                raise InputError(f"the keys {other.name!r} and {key.name!r} have the same secret")

    def admit(self, request: web.Request) -> None:
        """Set ``request[CALLER]``, or raise ``InputError``."""
        access = getattr(request.match_info.handler, "access", "admin")
        if not self._callers:
            if access != "public":
                _require_same_origin(request)
            request[CALLER] = _LOCAL
        elif access != "public":
            caller = request[CALLER] = self._identify(request)
            if access == "admin" and not caller.admin and request.match_info.http_exception is None:
                raise InputError("this route shows every tenant, so it needs an admin key", "forbidden")
            if caller.read_only and request.method not in ("GET", "HEAD"):
                raise InputError(f"the key {caller.name!r} is read-only", "forbidden")

    def _identify(self, request: web.Request) -> Caller:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise InputError("send an API key in the header `Authorization: Bearer KEY`", "unauthorized")
        if caller := self._callers.get(_digest(secret.strip())):
            return caller
        raise InputError("this server does not know the API key", "unauthorized")


def _digest(secret: str) -> bytes:
    """Keys are looked up by digest, so that the time taken says nothing about them."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "localhost.example.com")]
    [True, True, False, False]
    """
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_loopback(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname or "")
    except ValueError:
        return False


def _require_same_origin(request: web.Request) -> None:
    """Browsers say where a request comes from, and a page cannot change that. Other clients say nothing."""
    headers = request.headers
    host = headers.get("Host", "localhost")
    if not _names_loopback(host):  # A page's own name may have been pointed at this machine.
        raise InputError("Host: with no API keys, this server answers only as localhost or 127.0.0.1", "forbidden")
    own = f"{request.scheme}://{host}"
    if (
        headers.get("Origin", own) != own
        or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        or not f"{headers.get('Referer', own)}/".startswith(f"{own}/")
    ):
        raise InputError("Origin: this server takes no requests from other sites' pages", "forbidden")

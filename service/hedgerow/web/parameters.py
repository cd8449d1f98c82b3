"""Reads the parameters of a request's path and query."""

from typing import Any, get_args

from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.web.access import CALLER

LISTED, MOST_LISTED = 100, 1000


def tenant_in(request: web.Request) -> str:
    tenant = name_in(request, "tenant")
    request[CALLER].require(tenant)
    return tenant


def name_in(request: web.Request, field: str) -> str:
    """Clients drop "." and ".." from paths however they are escaped, so "-" defers to the query: ``/-?tenant=..``."""
    name = request.match_info[field]
    return checked(field, request.query.get(field, name) if name == "-" else name, 1)


def text_in(request: web.Request, field: str) -> str:
    return checked(field, request.query.get(field, ""), 0)


def checked(field: str, text: str, shortest: int) -> str:
    if not shortest <= len(text) <= NAME_LENGTH or text.encode(errors="replace").decode() != text:
        raise InputError(f"{field}: give {shortest} to {NAME_LENGTH} characters, in UTF-8")
    return text


def choice_in(request: web.Request, field: str, choices: Any) -> Any:
    """One of the values of the ``Literal`` type ``choices``, or None if the parameter is missing or empty."""
    if (text := request.query.get(field)) and text not in get_args(choices):
        raise InputError(f"{field}: give one of {', '.join(get_args(choices))}")
    return text or None


def flag_in(request: web.Request, name: str) -> bool:
    """A parameter of the query that is false unless it is given."""
    text = request.query.get(name, "false")
    if text not in ("true", "false"):
        raise InputError(f"{name}: give true or false")
    return text == "true"


def force_in(request: web.Request) -> dict[str, bool]:
    return {"force": True} if flag_in(request, "force") else {}


def limit_in(request: web.Request) -> int:
    text = request.query.get("limit", str(LISTED))
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MOST_LISTED):
        raise InputError(f"limit: give a whole number from 1 to {MOST_LISTED}")
    return int(text)

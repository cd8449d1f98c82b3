"""JSON replies, and the status of each reason for a refusal."""

from typing import Any

import msgspec
from aiohttp import web

from hedgerow.errors import InputError

STATUSES = {
    "malformed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_tenant": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "conflicting_question": 409,
    "conflicting_label": 409,
    "orphan": 409,
    "superseded": 409,
    "needs_force": 409,
    "quarantined": 409,
    "not_drained": 409,
    "too_large": 413,
    "unsupported_encoding": 415,
    "invalid": 422,
    "invalid_state": 422,
    "limit": 422,
    "busy": 429,
    "internal": 500,
    "unavailable": 503,
}

_HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def reply(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_HEADERS | _ADVICE[status] if status in _ADVICE else _HEADERS)


def reply_with(value: Any) -> web.Response:
    return reply(msgspec.json.encode(value))


def refusal(error: InputError) -> bytes:
    return msgspec.json.encode({"reason": error.reason, "detail": str(error)})


def refuse(error: InputError) -> web.Response:
    return reply(refusal(error), STATUSES.get(error.reason, 422))

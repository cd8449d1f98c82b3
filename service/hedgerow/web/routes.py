"""The routes of the HTTP API."""

from typing import NamedTuple


class Route(NamedTuple):
    method: str
    path: str
    handler: str  # a method of ``Api``


_TENANT = "/v1/tenants/{tenant}"
ROUTES = (
    Route("POST", "/v1/questions", "ask"),
    Route("POST", "/v1/labels", "label"),
    Route("POST", "/v1/accesses", "access"),
    Route("POST", "/v1/control", "control"),
    Route("GET", "/v1/rejections", "rejections"),
    Route("GET", "/v1/tenants", "tenants"),
    Route("GET", _TENANT, "record"),
    Route("PUT", _TENANT, "configure"),
    Route("DELETE", _TENANT, "delete"),
    Route("GET", _TENANT + "/settings", "settings"),
    Route("GET", _TENANT + "/policy", "policy"),
    Route("GET", _TENANT + "/history", "history"),
    Route("GET", _TENANT + "/rejections", "rejections"),
    Route("GET", _TENANT + "/questions/{id}", "question"),
    Route("GET", _TENANT + "/export", "export"),
    Route("POST", _TENANT + "/import", "restore"),
    Route("POST", _TENANT + "/reset", "reset"),
    Route("GET", "/healthz", "health"),
    Route("GET", "/readyz", "readiness"),
)

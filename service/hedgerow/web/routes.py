"""The routes of the HTTP API, from which both the server and its OpenAPI document are made."""

from typing import NamedTuple

from pydantic import BaseModel

from hedgerow.events.inputs import MODELS, Accesses, Control, Label, Question
from hedgerow.events.outputs import Prediction, Regret
from hedgerow.events.paging import PolicyRecord
from hedgerow.events.replies import (
    Configured,
    Details,
    Health,
    History,
    QuestionState,
    Receipt,
    Rejections,
    Retirement,
    TenantList,
)
from hedgerow.events.settings import Snapshot, TenantSettings

Models = type[BaseModel] | tuple[type[BaseModel], ...]


class Route(NamedTuple):
    method: str
    path: str
    handler: str  # a method of ``Api``
    gives: Models
    takes: Models = ()
    query: tuple[str, ...] = ()

    @property
    def takes_lists(self) -> bool:
        return bool(self.takes) and "{" not in self.path


_TENANT = "/v1/tenants/{tenant}"
_LISTING = ("search", "prefix", "health", "task", "sort", "order", "after", "limit")
ROUTES = (
    Route("POST", "/v1/questions", "ask", (Prediction, Receipt), Question),
    Route("POST", "/v1/labels", "label", Receipt, Label),
    Route("POST", "/v1/accesses", "access", PolicyRecord, Accesses),
    Route("POST", "/v1/control", "control", Configured, Control),
    Route("POST", "/v1/events", "events", (Prediction, Receipt, PolicyRecord, Configured), tuple(MODELS.values())),
    Route("GET", "/v1/rejections", "rejections", Rejections, query=("search", "limit")),
    Route("GET", "/v1/tenants", "tenants", TenantList, query=_LISTING),
    Route("GET", _TENANT, "record", Regret),
    Route("PUT", _TENANT, "configure", Configured, TenantSettings, query=("force",)),
    Route("DELETE", _TENANT, "delete", Configured),
    Route("GET", _TENANT + "/settings", "settings", TenantSettings),
    Route("GET", _TENANT + "/policy", "policy", PolicyRecord),
    Route("GET", _TENANT + "/history", "history", History),
    Route("GET", _TENANT + "/details", "details", Details),
    Route("GET", _TENANT + "/rejections", "tenant_rejections", Rejections, query=("limit",)),
    Route("GET", _TENANT + "/questions/{id}", "question", QuestionState),
    Route("GET", _TENANT + "/export", "export", Snapshot),
    Route("POST", _TENANT + "/import", "restore", Configured, Snapshot, query=("force",)),
    Route("POST", _TENANT + "/retire", "retire", Configured, Retirement),
    Route("POST", _TENANT + "/reset", "reset", Configured),
    Route("GET", "/healthz", "health", Health),
    Route("GET", "/readyz", "readiness", Health),
)

"""The HTTP API as OpenAPI."""

from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from hedgerow.engine.backup.file import MEDIA_TYPE
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.listing import HealthFilter, Order, Sort
from hedgerow.events.replies import Refusal, Restored
from hedgerow.events.settings import TaskName
from hedgerow.web.api import Api
from hedgerow.web.backups import Backups
from hedgerow.web.parameters import LISTED, MOST_LISTED
from hedgerow.web.replies import STATUSES
from hedgerow.web.routes import ROUTES, Models, Route
from hedgerow.web.schemas.models import Document, components, reference


def _choice(choices: Any) -> Document:
    return {"type": "string", "enum": list(get_args(choices))}


_TEXT = {"type": "string", "maxLength": NAME_LENGTH}
_NAME = _TEXT | {"minLength": 1}
_PARAMETERS = {
    "tenant": (
        "path",
        _NAME | {"examples": ["acme", "db1"]},
        'Percent-encoded. For the names "." and "..", write "-" and add ?tenant=NAME.',
    ),
    "id": (
        "path",
        _NAME | {"examples": ["q1"]},
        'Percent-encoded. For the ids "." and "..", write "-" and add ?id=ID.',
    ),
    "prefix": ("query", _TEXT, "Only the names that start with this."),
    "search": ("query", _TEXT, "Only the names that contain this, in any case."),
    "health": ("query", _choice(HealthFilter), "Only the tenants with this finding, with `any`, or that are `ok`."),
    "task": ("query", _choice(TaskName), "Only the tenants with this task."),
    "sort": ("query", _choice(Sort) | {"default": "name"}, "Tenants that tie are in order of name."),
    "order": ("query", _choice(Order), "By default `asc` for names, and `desc` for all else."),
    "after": ("query", {"type": "string"}, "The `next` of the reply before, which had the same sort."),
    "limit": (
        "query",
        {"type": "integer", "minimum": 1, "maximum": MOST_LISTED, "default": LISTED},
        "The most to list.",
    ),
    "force": (
        "query",
        {"type": "boolean", "default": False},
        "Go ahead even if pending questions, or what was learned, must be discarded.",
    ),
    "final": (
        "query",
        {"type": "boolean", "default": False},
        "First wait until every event so far has been answered, and fail if any more arrives.",
    ),
    "label_timeout": (
        "query",
        {"type": "string", "examples": ["7d"]},
        "The least for the restored tenants that have pending questions. It applies before any deadline does.",
    ),
    "Idempotency-Key": (
        "header",
        {"type": "string"},
        "Within the dedupe window, the same request with the same key changes nothing.",
    ),
}
_KEY = {"type": "http", "scheme": "bearer", "description": "Not needed by a server that has no keys, on loopback."}


@cache
def document() -> Document:
    paths: dict[str, Document] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    paths["/metrics"] = {
        "get": {
            "operationId": "metrics",
            "summary": "Show the Prometheus metrics. It needs an admin key.",
            "responses": {"200": {"description": "OK", "content": {"text/plain": {}}}} | _refusals(401, 403),
        }
    }
    paths |= _backup_paths()
    models = [model for route in ROUTES for model in (*_each(route.takes), *_each(route.gives))]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Hedgerow",
            "version": "1",
            "description": "Online prediction with expert advice. An event is durable once it has a reply of 200.",
        },
        "servers": [{"url": "/"}],
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": components([*models, Refusal, Restored]),
            "parameters": {
                name: {"name": name, "in": place, "required": place == "path", "schema": schema, "description": text}
                for name, (place, schema, text) in _PARAMETERS.items()
            },
            "responses": {str(status): _refusal(status) for status in sorted(set(STATUSES.values()) - {405})},
            "securitySchemes": {"key": _KEY},
        },
    }


def _operation(route: Route) -> Document:
    handler = getattr(Api, route.handler)
    operation: Document = {"operationId": route.handler, "summary": handler.__doc__}
    success = {"description": "OK", "content": _json(_one_of(route.gives))}
    if handler.access == "public":
        return operation | {"security": [], "responses": {"200": success} | _refusals(503)}
    names = [name for name in ("tenant", "id") if f"{{{name}}}" in route.path]
    statuses = [401, 403, 404, 409, 422, 500, 503]
    if route.method != "GET":
        statuses += [400, 429]
        names += [] if route.takes_lists else ["Idempotency-Key"]
    if route.takes:
        statuses += [408, 413, 415]
        body = _one_of(route.takes)
        if route.takes_lists:
            body = {"oneOf": [body, {"type": "array", "items": body}]}
            members = {"anyOf": [_one_of(route.gives), reference(Refusal)]}
            success = {
                "description": "For one event its result. For a list, each event's result or refusal, in order.",
                "content": _json({"oneOf": [_one_of(route.gives), {"type": "array", "items": members}]}),
                "headers": {
                    "Hedgerow-Rejected": {"description": "For a list: its refusals.", "schema": {"type": "integer"}},
                    "Hedgerow-Duplicates": {"description": "For a list: its repeats.", "schema": {"type": "integer"}},
                    "Hedgerow-Status": {"description": "For one event: what became of it.", "schema": _NAME},
                },
            }
        operation["requestBody"] = {"required": True, "content": _json(body)}
    parameters = _parameters(*names, *route.query)
    return operation | {"parameters": parameters, "responses": {"200": success} | _refusals(*statuses)}


def _backup_paths() -> dict[str, Document]:
    file, refusals = {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}, (401, 403, 409, 422, 500, 503)
    only = {"name": "tenant", "in": "query", "schema": {"type": "array", "items": _NAME}}
    take = {
        "operationId": "backup",
        "summary": Backups.take.__doc__,
        "parameters": _parameters("final"),
        "responses": {"200": {"description": "If it fails midway, the reply breaks off.", "content": file}}
        | _refusals(*refusals),
    }
    restore = {
        "operationId": "restore_backup",
        "summary": Backups.restore.__doc__,
        "parameters": [
            *_parameters("force", "label_timeout"),
            only | {"description": "Only these tenants: whole names, or prefixes that end in a star."},
        ],
        "requestBody": {"required": True, "content": file},
        "responses": {"200": {"description": "OK", "content": _json(reference(Restored))}}
        | _refusals(*refusals, 400, 404, 408, 413, 415),
    }
    return {"/v1/backup": {"get": take}, "/v1/restore": {"post": restore}}


def _parameters(*names: str) -> list[Document]:
    return [{"$ref": f"#/components/parameters/{name}"} for name in names]


def _each(models: Models) -> tuple[type[BaseModel], ...]:
    return models if isinstance(models, tuple) else (models,)


def _one_of(models: Models) -> Document:
    return {"anyOf": list(map(reference, models))} if isinstance(models, tuple) else reference(models)


def _json(schema: Document) -> Document:
    return {"application/json": {"schema": schema}}


def _refusals(*statuses: int) -> Document:
    return {str(status): {"$ref": f"#/components/responses/{status}"} for status in sorted(statuses)}


def _refusal(status: int) -> Document:
    reasons = ", ".join(reason for reason, its in STATUSES.items() if its == status)
    return {"description": f"Refused, with one of these reasons: {reasons}.", "content": _json(reference(Refusal))}

"""Lists of tenants and of rejections, merged from every partition."""

import math
from collections import Counter
from itertools import takewhile
from typing import Any

from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.events.listing import HealthFilter, Order, Rank, Selection, Sort
from hedgerow.events.settings import TaskName
from hedgerow.runtime.backend import Backend, UnavailableError
from hedgerow.runtime.queries import Query
from hedgerow.web.access import CALLER
from hedgerow.web.parameters import checked, choice_in, limit_in, text_in


async def tenants_of(backend: Backend, request: web.Request) -> dict[str, Any]:
    """A ``TenantList``. Each partition first names its leading tenants, and only those that are listed are read."""
    selection, most = _selection(request), limit_in(request)
    scope = request[CALLER].scope_under(text_in(request, "prefix"))
    answers = await backend.query(Query("tenants", most=most + 1, scope=scope, selection=selection))
    if any(isinstance(answer, list) for answer in answers):
        return await _during_upgrade(backend, selection, scope, most)
    ranks = sorted((tuple(rank) for answer in answers for rank in answer["ranks"]), reverse=selection.reverses_names)
    names, records = tuple(name for _, name in ranks[:most]), dict[str, Any]()
    for answer in await backend.query(Query("records", names=names)) if names else ():
        records |= answer
    end = next((place for place, name in enumerate(names) if name in records and not records[name]), len(names))
    counts = Counter({"all": 0, "attention": 0})
    for answer in answers:
        counts.update(answer["counts"])
    return {
        "tenants": [records[name] for name in names[:end] if name in records],  # One may just have been deleted.
        "next": _cursor(ranks[end - 1], selection.sort) if len(ranks) > end else None,
        "counts": dict(counts),
        **{field: sum(answer[field] for answer in answers) for field in ("total", "offset", "unindexed")},
    }


async def rejections_of(backend: Backend, request: web.Request, tenant: str | None = None) -> dict[str, Any]:
    """``Rejections``, of one tenant or of all that the caller reaches."""
    most, selection = limit_in(request), Selection(search=text_in(request, "search"))
    query = Query("rejections", tenant, most=most, scope=request[CALLER].scope, selection=selection)
    answers = [
        {"rejections": list(enumerate(answer)), "reasons": []} if isinstance(answer, list) else answer
        for answer in await backend.query(query)  # See ``Query.after`` for the lists.
    ]
    return {field: _fairly([it for answer in answers for it in answer[field]], most) for field in answers[0]}


async def _during_upgrade(backend: Backend, selection: Selection, scope: tuple[str, ...], most: int) -> dict[str, Any]:
    """Some workers have no index yet, and list their tenants only by name; see ``Query.after``."""
    if selection != Selection(after=selection.after):
        raise UnavailableError("sort, filters and search need every worker to be upgraded; until then, sort by name")
    query = Query("tenants", most=most + 1, scope=scope, after=selection.after[1] if selection.after else "")
    found = sorted((it for answer in await backend.query(query) for it in answer), key=lambda record: record["tenant"])
    listed = list(takewhile(lambda record: "rounds" in record, found[:most]))
    return {"tenants": listed, "next": listed[-1]["tenant"] if len(found) > len(listed) else None}


def _fairly(aged: list[tuple[int, dict[str, Any]]], most: int) -> list[dict[str, Any]]:
    """Every tenant's newest is chosen before any tenant's second. They are listed newest first."""
    chosen = sorted(aged, key=lambda pair: (pair[0], -pair[1]["time"]))[:most]
    return sorted((entry for _, entry in chosen), key=lambda entry: -entry["time"])


def _selection(request: web.Request) -> Selection:
    sort: Sort = choice_in(request, "sort", Sort) or "name"
    order = choice_in(request, "order", Order) or ("asc" if sort == "name" else "desc")
    health, task = choice_in(request, "health", HealthFilter), choice_in(request, "task", TaskName)
    after = _rank(request.query.get("after", ""), sort)
    return Selection(text_in(request, "search"), health, task, sort, order == "desc", after)


def _cursor(rank: tuple[Any, ...], sort: str) -> str:
    return rank[1] if sort == "name" else f"{rank[0]!r}:{rank[1]}"


def _rank(cursor: str, sort: str) -> Rank | None:
    if not cursor:
        return None
    value, _, name = ("0", "", cursor) if sort == "name" else cursor.partition(":")
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not (name and math.isfinite(number)):
        raise InputError("after: give the `next` of a reply that has the same sort")
    return number, checked("after", name, 1)

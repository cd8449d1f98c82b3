"""The handlers of the HTTP API."""

import hashlib
from collections import Counter
from itertools import takewhile
from typing import Any

import msgspec
from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH, explained
from hedgerow.events.batches import Reply
from hedgerow.events.config import Limits
from hedgerow.events.decoding import address_of
from hedgerow.events.inputs import Kind
from hedgerow.events.replies import Retirement
from hedgerow.runtime.backend import Backend, UnavailableError
from hedgerow.runtime.queries import Query
from hedgerow.web.access import CALLER, Caller, public, scoped
from hedgerow.web.bodies import SMALL, BodyReader, is_list, kind_in, one_value, split
from hedgerow.web.queueing import Queue
from hedgerow.web.replies import STATUSES, refusal, reply, reply_with
from hedgerow.web.settings import HttpSettings

LISTED, MOST_LISTED = 100, 1000
MOST_CONTROLS = 100  # in one request, as each may take as long as thousands of other events


class Api:
    def __init__(self, backend: Backend, settings: HttpSettings, limits: Limits) -> None:
        self._backend, self._settings, self._limits = backend, settings, limits
        self._bodies, self._queue = BodyReader(settings.read_timeout), Queue(backend, settings.queue_bytes)

    @scoped
    async def ask(self, request: web.Request) -> web.Response:
        """Answer a question, or a list of them. One that waits for other experts gets a receipt."""
        return await self._take(request, Kind.QUESTION)

    @scoped
    async def label(self, request: web.Request) -> web.Response:
        """Learn from a label, or a list of them. A label that comes before its question waits for it."""
        return await self._take(request, Kind.LABEL)

    @scoped
    async def access(self, request: web.Request) -> web.Response:
        """Take a batch of page accesses, or a list of them, and return the policy to use now."""
        return await self._take(request, Kind.ACCESSES)

    @scoped
    async def control(self, request: web.Request) -> web.Response:
        """Carry out a control event, or a list of them, as the control topic does."""
        return await self._take(request, Kind.CONTROL)

    @scoped
    async def events(self, request: web.Request) -> web.Response:
        """Take a list of events of any kinds, in order. Their fields tell them apart."""
        return await self._take(request, None)

    @scoped
    async def tenants(self, request: web.Request) -> web.Response:
        """List the regret records of the tenants that the key reaches, in order of name."""
        most, scope = _limit(request), request[CALLER].scope_under(_text(request, "prefix"))
        query = Query("tenants", after=_text(request, "after"), most=most + 1, scope=scope)
        found = sorted(await self._gather(query), key=lambda record: record["tenant"])
        listed = list(takewhile(lambda record: "rounds" in record, found[:most]))
        return reply_with({"tenants": listed, "next": listed[-1]["tenant"] if len(found) > len(listed) else None})

    @scoped
    async def record(self, request: web.Request) -> web.Response:
        """Show a tenant's regret record."""
        return reply_with(await self._read(Query("record", _tenant(request))))

    @scoped
    async def settings(self, request: web.Request) -> web.Response:
        """Show the settings that a tenant has been given."""
        return reply_with(await self._read(Query("settings", _tenant(request))))

    @scoped
    async def policy(self, request: web.Request) -> web.Response:
        """Show a paging tenant's policy record."""
        missing = InputError("tenant: there is no paging tenant with this name", "not_found")
        return reply_with(await self._read(Query("policy", _tenant(request)), missing))

    @scoped
    async def history(self, request: web.Request) -> web.Response:
        """Show a tenant's regret records over time, oldest first."""
        return reply_with({"history": await self._read(Query("history", _tenant(request)))})

    @scoped
    async def question(self, request: web.Request) -> web.Response:
        """Show what has become of a question."""
        missing = InputError("id: the tenant has no such question, or its dedupe_window has passed", "not_found")
        return reply_with(await self._read(Query("question", _tenant(request), _name(request, "id")), missing))

    @scoped
    async def rejections(self, request: web.Request) -> web.Response:
        """List the recent rejections of the tenants that the key reaches, newest first."""
        query = Query("rejections", most=_limit(request), scope=request[CALLER].scope)
        found = sorted(await self._gather(query), key=lambda record: -record["time"])
        return reply_with({"rejections": found[: query.most]})

    @scoped
    async def tenant_rejections(self, request: web.Request) -> web.Response:
        """List a tenant's recent rejections, newest first."""
        query = Query("rejections", _tenant(request), most=_limit(request))
        return reply_with({"rejections": await self._read(query)})

    @scoped
    async def export(self, request: web.Request) -> web.Response:
        """Export what a tenant has learned."""
        return reply_with(await self._read(Query("export", _tenant(request))))

    @scoped
    async def configure(self, request: web.Request) -> web.Response:
        """Create a tenant, or change the settings that the body names."""
        return await self._control(request, "configure", settings=await self._argument(request), **_force(request))

    @scoped
    async def reset(self, request: web.Request) -> web.Response:
        """Make a tenant forget what it has learned. It keeps its settings."""
        return await self._control(request, "reset")

    @scoped
    async def restore(self, request: web.Request) -> web.Response:
        """Import an exported state, in place of what the tenant has learned."""
        return await self._control(request, "import", snapshot=await self._argument(request), **_force(request))

    @scoped
    async def retire(self, request: web.Request) -> web.Response:
        """Remove experts from a tenant. The others keep their weights."""
        with explained():
            experts = Retirement.model_validate_json(bytes(await self._argument(request))).experts
        return await self._control(request, "retire", experts=experts)

    @scoped
    async def delete(self, request: web.Request) -> web.Response:
        """Delete a tenant, with its pending questions, history and rejections."""
        return await self._control(request, "delete")

    @public
    async def health(self, request: web.Request) -> web.Response:
        """Say that the process is alive."""
        return reply_with({"status": "ok"})

    @public
    async def readiness(self, request: web.Request) -> web.Response:
        """Say whether the service takes events."""
        if trouble := self._backend.trouble:
            raise UnavailableError(trouble)
        return reply_with({"status": "ok"})

    async def _take(self, request: web.Request, kind: Kind | None) -> web.Response:
        caller, limit = request[CALLER], "control_bytes" if kind in (Kind.CONTROL, None) else "event_bytes"
        event_bytes = getattr(self._limits, limit)
        most = max((self._settings.request_bytes, "http.request_bytes"), (event_bytes, f"limits.{limit}"))
        body = await self._bodies.read(request, *most)
        many = is_list(body)
        if not many and len(body) > event_bytes:
            raise InputError(f"the event has {len(body)} bytes, and limits.{limit} is {event_bytes}", "too_large")
        values = split(body, self._settings.request_events) if many else [body]
        events = [(address_of(value)[0] or "", value) for value in values]
        if not caller.admin:
            _require_all(caller, events)
        if kind is None:
            replies = await self._submit_mixed(caller, events)
        else:
            _require_few_controls([kind] * len(events))
            replies = await self._queue.submit(caller, kind, events)
        if not many:
            return _reply_to_one(replies[0])
        response, statuses = reply(b"[%b]" % b",".join(map(_body, replies))), Counter(it.status for it in replies)
        response.headers["Hedgerow-Rejected"] = str(statuses["rejected"])
        response.headers["Hedgerow-Duplicates"] = str(statuses["duplicate"])
        return response

    async def _submit_mixed(self, caller: Caller, events: list[tuple[str, bytes]]) -> list[Reply]:
        kinds, refused = [], {}
        for place, (_, value) in enumerate(events):
            try:
                kinds.append(kind_in(value))
            except InputError as error:
                refused[place] = Reply("rejected", refusal(error))
        _require_few_controls(kinds)
        taken = [event for place, event in enumerate(events) if place not in refused]
        replies = iter(await self._queue.submit(caller, kinds, taken))
        return [refused.get(place) or next(replies) for place in range(len(events))]

    async def _argument(self, request: web.Request) -> msgspec.Raw:
        _tenant(request)  # A key that does not reach the tenant is refused before the body is read.
        return one_value(await self._bodies.read(request, self._limits.control_bytes, "limits.control_bytes"))

    async def _control(self, request: web.Request, action: str, **arguments: Any) -> web.Response:
        tenant = _tenant(request)
        event = {"tenant": tenant, "action": action, **arguments}
        if key := request.headers.get("Idempotency-Key"):  # Another change under the same key is not a repeat.
            event["id"] = hashlib.sha256(key.encode(errors="surrogateescape") + msgspec.json.encode(event)).hexdigest()
        (answer,) = await self._queue.submit(request[CALLER], Kind.CONTROL, [(tenant, msgspec.json.encode(event))])
        return _reply_to_one(answer)

    async def _read(self, query: Query, missing: InputError | None = None) -> Any:
        (answer,) = await self._backend.query(query)
        if answer is None:
            raise missing or InputError("tenant: there is none with this name", "unknown_tenant")
        return answer

    async def _gather(self, query: Query) -> list[Any]:
        return [member for answer in await self._backend.query(query) for member in answer]


def _require_all(caller: Caller, events: list[tuple[str, bytes]]) -> None:
    for tenant in {tenant for tenant, _ in events if tenant}:
        caller.require(tenant)
    # The engine rejects an event that names no tenant. But in a large one that is not strict JSON, it may yet find one.
    if any(not tenant and len(value) >= SMALL for tenant, value in events):
        raise InputError("tenant: it cannot be read in an event, so the key cannot be checked", "malformed")


def _require_few_controls(kinds: list[Kind]) -> None:
    if kinds.count(Kind.CONTROL) > MOST_CONTROLS:
        raise InputError(f"the list has more than {MOST_CONTROLS} control events: split it", "too_large")


def _body(answer: Reply) -> bytes:
    return b'{"status":"rejected",' + answer.body[1:] if answer.status == "rejected" else answer.body


def _reply_to_one(answer: Reply) -> web.Response:
    status = STATUSES.get(msgspec.json.decode(answer.body)["reason"], 422) if answer.status == "rejected" else 200
    response = reply(_body(answer), status)
    response.headers["Hedgerow-Status"] = answer.status
    return response


def _tenant(request: web.Request) -> str:
    tenant = _name(request, "tenant")
    request[CALLER].require(tenant)
    return tenant


def _name(request: web.Request, field: str) -> str:
    """Clients drop "." and ".." from paths however they are escaped, so "-" defers to the query: ``/-?tenant=..``."""
    name = request.match_info[field]
    return _checked(field, request.query.get(field, name) if name == "-" else name, 1)


def _text(request: web.Request, field: str) -> str:
    return _checked(field, request.query.get(field, ""), 0)


def _checked(field: str, text: str, shortest: int) -> str:
    if not shortest <= len(text) <= NAME_LENGTH or text.encode(errors="replace").decode() != text:
        raise InputError(f"{field}: give {shortest} to {NAME_LENGTH} characters, in UTF-8")
    return text


def _force(request: web.Request) -> dict[str, bool]:
    text = request.query.get("force", "false")
    if text not in ("true", "false"):
        raise InputError("force: give true or false")
    return {"force": True} if text == "true" else {}


def _limit(request: web.Request) -> int:
    text = request.query.get("limit", str(LISTED))
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MOST_LISTED):
        raise InputError(f"limit: give a whole number from 1 to {MOST_LISTED}")
    return int(text)

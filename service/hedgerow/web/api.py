"""The handlers of the HTTP API."""

import hashlib
from collections import Counter
from typing import Any

import msgspec
from aiohttp import web

from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.batches import Reply
from hedgerow.events.config import Limits
from hedgerow.events.decoding import tenant_of
from hedgerow.events.inputs import Kind
from hedgerow.events.replies import Retirement
from hedgerow.runtime.backend import Backend, UnavailableError
from hedgerow.runtime.queries import Query
from hedgerow.web.access import CALLER, Caller, public, scoped
from hedgerow.web.bodies import SMALL, BodyReader, is_list, kind_in, one_value, split
from hedgerow.web.listing import rejections_of, tenants_of
from hedgerow.web.parameters import force_in, name_in, tenant_in
from hedgerow.web.queueing import Queue
from hedgerow.web.replies import STATUSES, refusal, reply, reply_with
from hedgerow.web.settings import HttpSettings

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
        """List the regret records of the tenants that the key reaches: filtered, searched and sorted."""
        return reply_with(await tenants_of(self._backend, request))

    @scoped
    async def record(self, request: web.Request) -> web.Response:
        """Show a tenant's regret record."""
        return reply_with(await self._read(Query("record", tenant_in(request))))

    @scoped
    async def settings(self, request: web.Request) -> web.Response:
        """Show the settings that a tenant has been given."""
        return reply_with(await self._read(Query("settings", tenant_in(request))))

    @scoped
    async def policy(self, request: web.Request) -> web.Response:
        """Show a paging tenant's policy record."""
        missing = InputError("tenant: there is no paging tenant with this name", "not_found")
        return reply_with(await self._read(Query("policy", tenant_in(request)), missing))

    @scoped
    async def history(self, request: web.Request) -> web.Response:
        """Show a tenant's regret records over time, oldest first, and when it was reset or changed."""
        found = await self._read(Query("history", tenant_in(request)))  # See ``Query.after`` for a list.
        return reply_with({"history": found, "marks": []} if isinstance(found, list) else found)

    @scoped
    async def details(self, request: web.Request) -> web.Response:
        """Show each of a tenant's experts against its learner, and a panel's series and horizons."""
        return reply_with(await self._read(Query("details", tenant_in(request))))

    @scoped
    async def question(self, request: web.Request) -> web.Response:
        """Show what has become of a question."""
        missing = InputError("id: the tenant has no such question, or its dedupe_window has passed", "not_found")
        return reply_with(await self._read(Query("question", tenant_in(request), name_in(request, "id")), missing))

    @scoped
    async def rejections(self, request: web.Request) -> web.Response:
        """List the recent rejections of the tenants that the key reaches, newest first."""
        return reply_with(await rejections_of(self._backend, request))

    @scoped
    async def tenant_rejections(self, request: web.Request) -> web.Response:
        """List a tenant's recent rejections, newest first."""
        return reply_with(await rejections_of(self._backend, request, tenant_in(request)))

    @scoped
    async def export(self, request: web.Request) -> web.Response:
        """Export what a tenant has learned."""
        return reply_with(await self._read(Query("export", tenant_in(request))))

    @scoped
    async def configure(self, request: web.Request) -> web.Response:
        """Create a tenant, or change the settings that the body names."""
        return await self._control(request, "configure", settings=await self._argument(request), **force_in(request))

    @scoped
    async def reset(self, request: web.Request) -> web.Response:
        """Make a tenant forget what it has learned. It keeps its settings."""
        return await self._control(request, "reset")

    @scoped
    async def restore(self, request: web.Request) -> web.Response:
        """Import an exported state, in place of what the tenant has learned."""
        return await self._control(request, "import", snapshot=await self._argument(request), **force_in(request))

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
        if many := is_list(body):
            events = [(tenant_of(value), value) for value in split(body, self._settings.request_events)]
        elif len(body) > event_bytes:
            raise InputError(f"the event has {len(body)} bytes, and limits.{limit} is {event_bytes}", "too_large")
        else:
            events = [(tenant_of(body), body)]
        if not caller.admin:
            _require_all(caller, events)
        if kind is None:
            replies = await self._submit_mixed(caller, events)
        else:
            if many:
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
        tenant_in(request)  # A key that does not reach the tenant is refused before the body is read.
        return one_value(await self._bodies.read(request, self._limits.control_bytes, "limits.control_bytes"))

    async def _control(self, request: web.Request, action: str, **arguments: Any) -> web.Response:
        tenant = tenant_in(request)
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

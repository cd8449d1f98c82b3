"""The clients of the HTTP API."""

import ssl
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from hedgerow.client import backups
from hedgerow.client.blocking import Blocking, iterates, waits
from hedgerow.client.transport import Transport
from hedgerow.client.writing import AnyEvent, Id, StreamClient, encode, event, names, new_id, repeatable
from hedgerow.errors import InputError
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import TOPICS, Kind
from hedgerow.events.listing import HealthFilter, Order, Sort
from hedgerow.events.outputs import Prediction, Regret, Rejection
from hedgerow.events.paging import PolicyRecord
from hedgerow.events.replies import (
    Details,
    History,
    Mark,
    QuestionState,
    Receipt,
    Refusal,
    Rejections,
    Restored,
    TenantList,
)
from hedgerow.events.settings import Snapshot, TaskName

LOCAL = "http://127.0.0.1:8080"
LIST_EVENTS, LIST_BYTES = 2000, 900_000  # in one request


class ConflictError(InputError):
    """The id was asked before, with other advice. ``prediction`` is what was predicted then, if anything yet."""

    def __init__(self, detail: str, prediction: float | str | list[str] | None = None) -> None:
        super().__init__(detail, "conflicting_question")
        self.prediction = prediction


class AsyncClient(StreamClient[Prediction | Receipt, Receipt, PolicyRecord]):
    """Every call is safe to repeat, and is repeated for ``patience`` seconds while the service is away or busy.

    After that it raises ``UnavailableError``. A refusal raises ``InputError``, whose ``reason`` is a stable code.
    ``key`` is by default $HEDGEROW_API_KEY. ``timeout`` is for each attempt, in seconds.
    """

    def __init__(
        self,
        url: str = LOCAL,
        key: str | None = None,
        *,
        patience: float = 60,
        timeout: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._transport = Transport(url, key, patience, timeout, tls)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def ask_many(self, questions: Iterable[AnyEvent]) -> list[Prediction | Receipt | Refusal]:
        """One result for each question, in order."""
        replies = await self.send(Kind.QUESTION, questions)
        return [Refusal(**reply) if "reason" in reply else _answer(reply) for reply in replies]

    async def label_many(self, labels: Iterable[AnyEvent]) -> list[Receipt | Refusal]:
        """One result for each label, in order."""
        replies = await self.send(Kind.LABEL, labels)
        return [Refusal(**reply) if "reason" in reply else Receipt(**reply) for reply in replies]

    async def send(self, kind: int, events: Iterable[AnyEvent]) -> list[dict[str, Any]]:
        """Send any number of events of one ``Kind``, in order. Each gets a reply, with a ``reason`` if refused."""
        lists = _lists(repeatable(kind, given) for given in events)
        return [reply for values in lists for reply in await self._send(f"v1/{TOPICS[kind]}", values)]

    async def send_in_order(self, events: Iterable[tuple[int, AnyEvent]]) -> list[dict[str, Any]]:
        """``send`` for (kind, event) pairs of several kinds."""
        lists = _lists(repeatable(kind, given) for kind, given in events)
        return [reply for values in lists for reply in await self._send("v1/events", values)]

    async def overview(
        self,
        prefix: str = "",
        *,
        search: str = "",
        health: HealthFilter | None = None,
        task: TaskName | None = None,
        sort: Sort = "attention",
        order: Order | None = None,
        after: str = "",
        limit: int = 100,
    ) -> TenantList:
        """Some of the tenants that the key reaches, and their ``total``. Pass ``next`` as ``after`` for more."""
        given = {"prefix": prefix, "search": search, "health": health, "task": task, "order": order, "after": after}
        query = {name: value for name, value in given.items() if value}
        return TenantList(**await self._call("GET", "v1/tenants", None, sort=sort, limit=limit, **query))

    async def tenants(
        self, /, prefix: str = "", *, sort: Sort = "name", **filters: Any
    ) -> AsyncGenerator[Regret, None]:
        """The regret records of all the tenants that ``overview`` finds, each once."""
        after: str | None = ""
        seen = set[str]()  # A tenant that changes meanwhile may move to a later part of the list.
        while after is not None:
            listed = await self.overview(prefix, sort=sort, after=after, limit=500, **filters)
            for record in listed.tenants:
                if record.tenant not in seen:
                    seen.add(record.tenant)
                    yield record
            after = listed.next

    async def record(self, tenant: str) -> Regret:
        """How the tenant does against its best expert."""
        return Regret.model_validate(await self._read(tenant))

    async def history(self, tenant: str) -> list[Regret]:
        """The tenant's regret records over time, oldest first."""
        return list(map(Regret.model_validate, (await self._read(tenant, "/history"))["history"]))

    async def marks(self, tenant: str) -> list[Mark]:
        """When the tenant was reset or changed, oldest first."""
        return History(**await self._read(tenant, "/history")).marks

    async def details(self, tenant: str) -> Details:
        """Each expert against the tenant's learner, and a panel's series and horizons."""
        return Details(**await self._read(tenant, "/details"))

    async def settings(self, tenant: str) -> dict[str, Any]:
        return await self._read(tenant, "/settings")

    async def policy(self, tenant: str) -> PolicyRecord:
        return PolicyRecord.model_validate(await self._read(tenant, "/policy"))

    async def question(self, tenant: str, id: Id) -> QuestionState:
        """What has become of a question."""
        return QuestionState.model_validate(await self._read(tenant, "/questions/-", id=str(id)))

    async def rejections(self, tenant: str | None = None, limit: int = 100) -> list[Rejection]:
        """The latest, of one tenant or of all that the key reaches."""
        if tenant is None:
            return Rejections(**await self._call("GET", "v1/rejections", limit=limit)).rejections
        return Rejections(**await self._read(tenant, "/rejections", limit=limit)).rejections

    async def export(self, tenant: str) -> Snapshot:
        """What the tenant has learned, for ``restore``."""
        return Snapshot.model_validate(await self._read(tenant, "/export"))

    async def configure(self, tenant: str, /, *, force: bool = False, **settings: Any) -> dict[str, Any]:
        """Create a tenant or change these of its settings, and return them all. None clears an optional one.

        A change that would discard something is refused as ``needs_force``, unless ``force`` is given.
        """
        return await self._control("PUT", tenant, body=encode(settings), force=force)

    async def restore(
        self, tenant: str, snapshot: Snapshot | Mapping[str, Any] | bytes, *, force: bool = False
    ) -> None:
        """Import an exported state, in place of what the tenant has learned. ``force`` is as for ``configure``."""
        await self._control("POST", tenant, "/import", encode(snapshot), force)

    async def retire(self, tenant: str, experts: str | Iterable[str]) -> None:
        """Remove experts from the tenant."""
        await self._control("POST", tenant, "/retire", encode({"experts": names(experts)}))

    async def reset(self, tenant: str) -> None:
        """Forget what the tenant has learned, and keep its settings."""
        await self._control("POST", tenant, "/reset")

    async def delete(self, tenant: str) -> None:
        await self._control("DELETE", tenant)

    async def backup(self, path: str | Path, *, final: bool = False) -> backups.Backup:
        """Write every tenant, whole, to a file. If this fails, a file that was there is left as it is.

        A ``final`` backup first waits until every event so far has been answered, and fails if any more arrives.
        """
        return await backups.download(self._transport, Path(path), final)

    async def restore_backup(
        self,
        path: str | Path,
        *,
        force: bool = False,
        tenants: str | Iterable[str] = (),
        label_timeout: float | str | None = None,
    ) -> Restored:
        """Restore a backup's tenants, or only those named. Replacing any that exists needs ``force``.

        With ``label_timeout``, those that have pending questions get at least that, before any of them can expire.
        """
        return await backups.upload(self._transport, Path(path), force, names(tenants), label_timeout)

    async def _write(self, kind: Kind, **fields: Any) -> Any:
        reply = await self._call("POST", f"v1/{TOPICS[kind]}", event(**fields))
        if kind == Kind.QUESTION:
            return _answer(reply)
        return (Receipt if kind == Kind.LABEL else PolicyRecord).model_validate(reply)

    async def _call(self, method: str, path: str, body: bytes | None = None, **query: str | int) -> Any:
        return _accepted(*await self._transport.call(method, path, body, query))

    async def _read(self, tenant: str, part: str = "", **query: str | int) -> Any:
        """Names go in the query, where any of them is safe."""
        return await self._call("GET", f"v1/tenants/-{part}", None, tenant=tenant, **query)

    async def _control(
        self, method: str, tenant: str, part: str = "", body: bytes | None = None, force: bool = False
    ) -> Any:
        query, once = {"tenant": tenant} | ({"force": "true"} if force else {}), {"Idempotency-Key": new_id()}
        reply = await self._transport.call(method, f"v1/tenants/-{part}", body, query, once)
        return _accepted(*reply)["settings"]

    async def _send(self, path: str, values: list[bytes]) -> list[dict[str, Any]]:
        alone = len(values) == 1 and not values[0].lstrip().startswith(b"[")
        status, reply = await self._transport.call("POST", path, values[0] if alone else b"[%b]" % b",".join(values))
        if status in (400, 413) and (half := len(values) // 2):  # The list as a whole is past a limit.
            return await self._send(path, values[:half]) + await self._send(path, values[half:])
        if status in (400, 413) or "status" in reply:
            return [reply]
        return [_accepted(status, reply)] if alone else _accepted(status, reply)


def _accepted(status: int, reply: Any) -> Any:
    if status == 200:
        return reply
    if reply["reason"] == "conflicting_question":
        raise ConflictError(reply["detail"], reply.get("prediction"))
    raise InputError(reply["detail"], reply["reason"])


def _answer(reply: dict[str, Any]) -> Prediction | Receipt:
    return Prediction.model_validate(reply) if "prediction" in reply else Receipt.model_validate(reply)


def _lists(values: Iterable[bytes]) -> Iterator[list[bytes]]:
    """What is not JSON would spoil its list, so it goes alone.

    >>> list(_lists([b"1", b"2", b"{", b"3"]))
    [[b'1', b'2'], [b'{'], [b'3']]
    """
    gathered: list[bytes] = []
    size = 0
    for value in values:
        weight = len(value) if _is_json(value) else LIST_BYTES + 1
        if gathered and (size + weight > LIST_BYTES or len(gathered) == LIST_EVENTS):
            yield gathered
            gathered, size = [], 0
        gathered.append(value)
        size += weight
    if gathered:
        yield gathered


def _is_json(value: bytes) -> bool:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except DECLINED:
        return False
    return True


class Client(Blocking[AsyncClient]):
    """``AsyncClient`` for code that is not async."""

    def __init__(
        self,
        url: str = LOCAL,
        key: str | None = None,
        *,
        patience: float = 60,
        timeout: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(lambda: AsyncClient(url, key, patience=patience, timeout=timeout, tls=tls))

    ask = waits(AsyncClient.ask)
    label = waits(AsyncClient.label)
    access = waits(AsyncClient.access)
    ask_many = waits(AsyncClient.ask_many)
    label_many = waits(AsyncClient.label_many)
    send = waits(AsyncClient.send)
    send_in_order = waits(AsyncClient.send_in_order)
    tenants = iterates(AsyncClient.tenants)
    record = waits(AsyncClient.record)
    overview = waits(AsyncClient.overview)
    history = waits(AsyncClient.history)
    marks = waits(AsyncClient.marks)
    details = waits(AsyncClient.details)
    settings = waits(AsyncClient.settings)
    policy = waits(AsyncClient.policy)
    question = waits(AsyncClient.question)
    rejections = waits(AsyncClient.rejections)
    export = waits(AsyncClient.export)
    configure = waits(AsyncClient.configure)
    restore = waits(AsyncClient.restore)
    retire = waits(AsyncClient.retire)
    reset = waits(AsyncClient.reset)
    delete = waits(AsyncClient.delete)
    backup = waits(AsyncClient.backup)
    restore_backup = waits(AsyncClient.restore_backup)

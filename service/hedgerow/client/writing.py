"""Events as the clients write them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Generic, TypeVar
from uuid import uuid4

import msgspec
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from hedgerow.errors import InputError
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import Kind
from hedgerow.events.settings import Snapshot

AnyEvent = bytes | Mapping[str, Any] | BaseModel
Id = str | int
Answered = TypeVar("Answered")
Labelled = TypeVar("Labelled")
Accessed = TypeVar("Accessed")


def encode(value: Any) -> bytes:
    """JSON, from plain values, models, NumPy and pandas. NaN is written as it is, so that the service rejects it.

    >>> import numpy as np
    >>> encode({"a": np.float32(0.5), "b": np.arange(2), "c": float("nan"), "d": range(1)})
    b'{"a":0.5,"b":[0,1],"c":NaN,"d":[0]}'
    """
    if isinstance(value, bytes):
        return value
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_unset=True)
    try:
        return to_json(value, inf_nan_mode="constants", fallback=_plain)
    except PydanticSerializationError as error:
        raise InputError(f"the event cannot be written as JSON: {error}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "items"):
        return dict(value.items())
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return list(value)
    raise InputError(f"the event holds a {type(value).__name__}, which cannot be written as JSON")


def event(**fields: Any) -> bytes:
    return encode({name: value for name, value in fields.items() if value is not None})


def names(experts: str | Iterable[str]) -> list[str]:
    """
    >>> names("gbm"), names(("gbm", "rules"))
    (['gbm'], ['gbm', 'rules'])
    """
    return [experts] if isinstance(experts, str) else list(experts)


def new_id() -> str:
    return uuid4().hex


def repeatable(kind: int, given: AnyEvent) -> bytes:
    """An event that is safe to send twice. Only a control event can lack the id which that takes."""
    value = encode(given)
    if kind != Kind.CONTROL:
        return value
    try:
        fields = msgspec.json.decode(value, type=dict[str, msgspec.Raw])
    except DECLINED:
        return value
    return value if bytes(fields.get("id", b"null")) != b"null" else msgspec.json.encode(fields | {"id": new_id()})


class StreamClient(ABC, Generic[Answered, Labelled, Accessed]):
    """The questions, labels and accesses of every client. The type's parameters are what these three return."""

    @abstractmethod
    async def _write(self, kind: Kind, **fields: Any) -> Any:
        """Send one event."""

    async def ask(
        self,
        tenant: str,
        id: Id | None = None,
        advice: Mapping[str, Any] | None = None,
        *,
        features: Mapping[str, float | str] | None = None,
        instance: str | float | None = None,
        weight: float | None = None,
        meta: Any = None,
        series: Id | None = None,
        horizon: int | None = None,
        target_time: date | str | float | None = None,
    ) -> Answered:
        """Ask a question. Over Kafka, its answer comes in ``predictions``.

        Over HTTP, a repeat gets its first answer, and one with other advice raises ``ConflictError``. Only a tenant
        with the setting ``experts`` gives a ``Receipt``: the question waits for other experts' advice.
        """
        given = {"features": features, "instance": instance, "weight": weight, "meta": meta}
        given |= {"series": series, "horizon": horizon, "target_time": target_time}
        return await self._write(Kind.QUESTION, tenant=tenant, id=id, advice=advice, **given)

    async def label(
        self,
        tenant: str,
        id: Id | None = None,
        label: float | str | None = None,
        *,
        losses: Mapping[str, float] | None = None,
        loss: float | None = None,
        reward: float | None = None,
        action: str | int | None = None,
        propensity: float | None = None,
        revision: int | None = None,
        series: Id | None = None,
        target_time: date | str | float | None = None,
    ) -> Labelled:
        """Tell the truth about a question, or about all those with this ``series`` and ``target_time``."""
        about = {"id": id, "series": series, "target_time": target_time}
        chosen = {"loss": loss, "reward": reward, "action": action, "propensity": propensity}
        return await self._write(
            Kind.LABEL, tenant=tenant, **about, label=label, losses=losses, revision=revision, **chosen
        )

    async def access(
        self,
        tenant: str,
        pages: Iterable[int | str],
        id: Id | None = None,
        *,
        sizes: Iterable[int] | None = None,
        access_time: float | str | None = None,
    ) -> Accessed:
        """Report page accesses. The replacement policy to use is returned over HTTP, and is in Kafka's ``policies``."""
        id = new_id() if id is None else id
        return await self._write(Kind.ACCESSES, tenant=tenant, id=id, pages=pages, sizes=sizes, access_time=access_time)


class EventWriter(StreamClient[None, None, None]):
    """A method for each kind of event, for writers that get no reply. The results come on the output topics."""

    @abstractmethod
    async def send(self, kind: int, events: Iterable[AnyEvent]) -> None:
        """Write any number of events of one ``Kind``. Each tenant's stay in order."""

    async def configure(self, tenant: str, /, *, force: bool = False, **settings: Any) -> None:
        """Create a tenant or change these of its settings. A change that discards something needs ``force``."""
        await self._write(Kind.CONTROL, tenant=tenant, action="configure", settings=settings, force=force or None)

    async def restore(self, tenant: str, snapshot: Snapshot | Mapping[str, Any], *, force: bool = False) -> None:
        """Import an exported state, in place of what the tenant has learned."""
        await self._write(Kind.CONTROL, tenant=tenant, action="import", snapshot=snapshot, force=force or None)

    async def retire(self, tenant: str, experts: str | Iterable[str]) -> None:
        """Remove experts from the tenant."""
        await self._write(Kind.CONTROL, tenant=tenant, action="retire", experts=names(experts))

    async def reset(self, tenant: str) -> None:
        """Forget what the tenant has learned, and keep its settings."""
        await self._write(Kind.CONTROL, tenant=tenant, action="reset")

    async def delete(self, tenant: str) -> None:
        await self._write(Kind.CONTROL, tenant=tenant, action="delete")

    async def _write(self, kind: Kind, **fields: Any) -> None:
        await self.send(kind, [event(**fields)])

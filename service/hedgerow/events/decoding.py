"""The JSON of one event, as an object.

The pydantic models define the events and word every error. The commonest shapes are first tried with msgspec, which
is several times as fast, through narrower twins of the models: whatever a twin accepts, its model accepts.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from pydantic import ValidationError
from pydantic_core import from_json

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH, Event, explained, milliseconds
from hedgerow.events.batches import UNPACKED_BYTES, UNREAD
from hedgerow.events.columns import ABSENT
from hedgerow.events.config import Limits
from hedgerow.events.inputs import LEAST_PROPENSITY, META_BYTES, MODELS, Kind, check_outcome, forecast_id
from hedgerow.events.paging import QUICK_ACCESSES
from hedgerow.events.refused import as_refused

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=NAME_LENGTH)]
_Number = Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]
_Advice = Annotated[dict[str, float | None], msgspec.Meta(min_length=1)]
_Id = _Name | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]

_CONTROL, _, _LABEL, _ACCESSES = map(int, Kind)  # An enum is slow to look up.
MOST_VALUES = 300_000  # in an event that pydantic reads, where each takes a few hundred bytes
MOST_IGNORED = 32  # unknown fields that are named for one event
SURE_DEPTH = 100  # of nesting, which pydantic is sure to read
Decoder = Callable[[bytes], Any]
DECLINED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def _twin(kind: int, types: Mapping[str, Any], required: Container[str] = (), ignored: Sequence[str] = ()) -> Decoder:
    """A decoder of the model's fields with these types, and of exactly these ``ignored`` fields beside them.

    A field of the model that is given no type must be absent or null. The id is required unless it is given one.
    """
    model, needed, types = MODELS[kind], {"id"} - types.keys(), {"tenant": _Name, "id": _Id, **types}
    members: list[Any] = [
        (name, types[name])
        if field.is_required() or name in needed or name in required
        else (name, types.get(name), None)
        for name, field in model.model_fields.items()
    ]
    names = {f"ignored_{number}": name for number, name in enumerate(ignored)}
    members += [(member, msgspec.Raw) for member in names]
    twin = msgspec.defstruct(model.__name__, members, kw_only=True, gc=False, forbid_unknown_fields=True, rename=names)
    return msgspec.json.Decoder(twin).decode


@lru_cache(maxsize=64)
def plain_decoder(
    kind: int, ignored: tuple[str, ...], experts: tuple[str, ...] | None
) -> tuple[Decoder, tuple[str, ...]]:
    """A decoder of questions with only numeric advice, or labels with only a number, and the fields that it ignores.

    With ``experts`` the advice may have only those names, and is a struct of their numbers in that order.
    """
    narrow: Any
    field, narrow = ("advice", _Advice) if kind == Kind.QUESTION else ("label", _Number)
    try:
        if experts:
            names = {f"expert_{number}": name for number, name in enumerate(experts)}
            members = [(member, float | None, memoryview(ABSENT).cast("d")[0]) for member in names]
            narrow = msgspec.defstruct("Advice", members, gc=False, forbid_unknown_fields=True, rename=names)
        return _twin(kind, {field: narrow}, [field], ignored), ignored
    except ValueError:  # msgspec takes no name that JSON must escape.
        return (_decline, ignored) if experts else plain_decoder(kind, (), None)


def _decline(_: bytes) -> None:
    raise msgspec.ValidationError


# The range of advice is checked by the kernels, the names of experts and features when they get their columns, and
# page ids when they are packed.
_ABOUT = {"id": _Id, "series": _Id | None, "target_time": _Id | None}
_QUESTION_TYPES = _ABOUT | {
    "advice": dict[str, float | dict[_Name, float] | None] | None,
    "features": dict[str, _Number | _Name] | None,
    "instance": _Name | _Number | None,
    "weight": Annotated[float, msgspec.Meta(ge=0, le=LARGEST)] | None,
    "horizon": Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)] | None,
    "meta": Any,
}
_LABEL_TYPES = _ABOUT | {
    "label": _Number | bool | _Name | None,
    "losses": dict[_Name, _Number] | None,
    "loss": _Number | None,
    "reward": _Number | None,
    "action": _Name | None,
    "propensity": Annotated[float, msgspec.Meta(ge=LEAST_PROPENSITY, le=1)] | None,
    "revision": Annotated[int, msgspec.Meta(ge=0, lt=2**53)] | None,
}
TWINS: dict[int, Decoder] = {
    Kind.QUESTION: _twin(Kind.QUESTION, _QUESTION_TYPES),
    Kind.LABEL: _twin(Kind.LABEL, _LABEL_TYPES),
    Kind.ACCESSES: _twin(Kind.ACCESSES, QUICK_ACCESSES),
}
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def decode(kind: int, value: bytes | None, limits: Limits) -> tuple[Any, bool]:
    """An event with the fields of its model, and whether it surely had no others. Its id may still be an integer."""
    if not value:
        raise InputError("the record has no value", "malformed")
    if value == UNREAD:
        detail = f"the compressed batch that ends here unpacks to over {UNPACKED_BYTES} bytes, so none of it was read"
        raise InputError(detail, "limit")
    if refused := as_refused(value):
        raise InputError(refused.detail, refused.reason)
    limit = "control_bytes" if kind == _CONTROL else "event_bytes"
    if len(value) > getattr(limits, limit):
        raise InputError(f"the event has {len(value)} bytes, and limits.{limit} is {getattr(limits, limit)}", "limit")
    if kind in TWINS and (event := _by_twin(kind, value)):
        return event, True
    if len(value) > MOST_VALUES and sum(map(value.count, b",[{")) > MOST_VALUES:
        raise InputError(f"the event holds more than {MOST_VALUES} values", "limit")
    with explained():
        return MODELS[kind].model_validate_json(value), False


def _by_twin(kind: int, value: bytes) -> Any:
    """The event, or None if it is left to the model."""
    try:
        event = TWINS[kind](value)
        if kind == _ACCESSES:
            return event
        if type(event.series) is int:
            event.series = str(event.series)
        if event.target_time is not None:
            milliseconds(event.target_time)
        if kind == _LABEL:
            return check_outcome(event)
        if event.id is None:
            event.id = forecast_id(event.series, event.target_time, event.horizon)
        if event.meta is not None:
            meta = msgspec.json.encode(event.meta)
            if len(meta) > META_BYTES or meta.count(b"[") + meta.count(b"{") > SURE_DEPTH:
                return None
    except (*DECLINED, ValueError):
        return None
    return event


def unknown_fields(kind: int, value: bytes) -> tuple[str, ...]:
    """The first few fields of a valid event that its model ignores."""
    try:
        names = _decode_fields(value).keys()
    except DECLINED:  # It has NaN or Infinity, which only pydantic reads.
        names = from_json(value).keys()
    return tuple(name[:NAME_LENGTH] for name in sorted(names - MODELS[kind].model_fields.keys())[:MOST_IGNORED])


class _Address(msgspec.Struct):
    tenant: _Name
    id: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)


_decode_address = msgspec.json.Decoder(_Address).decode
_decode_id = msgspec.json.Decoder(str | int).decode


def tenant_of(value: bytes) -> str:
    """The tenant of an event, or "" if it cannot be read."""
    try:
        return _decode_address(value).tenant
    except DECLINED:
        return address_of(value)[0] or ""


def address_of(value: bytes | None) -> tuple[str | None, str | None]:
    """The tenant and the id of an event, as far as they can be read."""
    try:
        found = _decode_address(value or b"")
    except DECLINED:
        if refused := as_refused(value):
            return refused.tenant, refused.id
        try:  # pydantic also reads NaN and Infinity, which Python's json module writes.
            return Event.model_validate_json(value if value and len(value) < 2**20 else b"").tenant, None
        except ValidationError:
            return None, None
    try:
        return found.tenant, str(_decode_id(found.id))[:NAME_LENGTH]
    except DECLINED:
        return found.tenant, None

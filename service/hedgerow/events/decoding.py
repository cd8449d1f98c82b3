"""Bytes to events.

The pydantic models define the events and word every error. The commonest shapes are first tried with msgspec, which
is several times as fast, through narrower twins of the models: whatever a twin accepts, its model accepts.
"""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, ValidationError

from hedgerow.errors import InputError
from hedgerow.events.base import LARGEST, NAME_LENGTH, Event, explained
from hedgerow.events.batches import UNPACKED_BYTES, UNREAD, Inputs
from hedgerow.events.config import Limits
from hedgerow.events.inputs import MODELS, Accesses, Kind, Label, Question
from hedgerow.events.paging import QUICK_ACCESSES

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=NAME_LENGTH)]
_Number = Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]
_Id = _Name | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]

MOST_VALUES = 300_000  # in an event that pydantic reads, where each takes a few hundred bytes
DECLINED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def _twin(model: type[BaseModel], required: tuple[str, ...] = (), **narrow: Any) -> Callable[[bytes], Any]:
    """A decoder of the model's fields with these types. A field that is given none must be absent or null."""
    types = {"tenant": _Name, "id": _Id} | narrow
    members = [
        (name, types[name]) if field.is_required() or name in required else (name, types.get(name), None)
        for name, field in model.model_fields.items()
    ]
    return msgspec.json.Decoder(msgspec.defstruct(model.__name__, members, kw_only=True, gc=False)).decode


# The range of advice is checked by the kernels, the names of experts and features when they get their columns, and
# page ids when they are packed.
quick_question = _twin(
    Question, advice=dict[str, float | None] | None, features=dict[str, _Number] | None, instance=_Name | _Number | None
)
quick_label = _twin(Label, required=("label",), label=_Number)
_QUICK: dict[int, Callable[[bytes], Any]] = {
    Kind.QUESTION: quick_question,
    Kind.LABEL: quick_label,
    Kind.ACCESSES: _twin(Accesses, **QUICK_ACCESSES),
}


def decode_batch(inputs: Inputs, limits: Limits) -> Inputs:
    """A batch as the engine takes it."""
    return inputs


def decode(kind: int, value: bytes | None, limits: Limits) -> Any:
    """An event with the fields of its model. Its id may still be an integer."""
    if not value:
        raise InputError("the record has no value", "malformed")
    if value == UNREAD:
        detail = f"the compressed batch that ends here unpacks to over {UNPACKED_BYTES} bytes, so none of it was read"
        raise InputError(detail, "limit")
    limit = "control_bytes" if kind == Kind.CONTROL else "event_bytes"
    if len(value) > getattr(limits, limit):
        raise InputError(f"the event has {len(value)} bytes, and limits.{limit} is {getattr(limits, limit)}", "limit")
    if kind in _QUICK:
        try:
            return _QUICK[kind](value)
        except DECLINED:
            pass
    if len(value) > MOST_VALUES and sum(map(value.count, b",[{")) > MOST_VALUES:
        raise InputError(f"the event holds more than {MOST_VALUES} values", "limit")
    with explained():
        return MODELS[kind].model_validate_json(value)


class _Address(msgspec.Struct):
    tenant: _Name
    id: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)


_decode_address = msgspec.json.Decoder(_Address).decode
_decode_id = msgspec.json.Decoder(str | int).decode


def address_of(value: bytes | None) -> tuple[str | None, str | None]:
    """The tenant and the id of an event, as far as they can be read."""
    try:
        found = _decode_address(value or b"")
    except DECLINED:
        try:  # pydantic also reads NaN and Infinity, which Python's json module writes.
            return Event.model_validate_json(value if value and len(value) < 2**20 else b"").tenant, None
        except ValidationError:
            return None, None
    try:
        return found.tenant, str(_decode_id(found.id))[:NAME_LENGTH]
    except DECLINED:
        return found.tenant, None

"""Events as the clients write them."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import uuid4

import msgspec
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from hedgerow.errors import InputError
from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import Kind

AnyEvent = bytes | Mapping[str, Any] | BaseModel
Id = str | int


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

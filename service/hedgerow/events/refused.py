"""A record that a driver could not turn into an event.

It takes the event's place in the stream, so that it is rejected in order, once, and on its tenant's shard.
"""

from typing import Any, Literal, Self

import msgspec

from hedgerow.events.base import NAME_LENGTH

ORIGINAL_BYTES = 600_000  # of a rejected input. In base64 it still fits the default size of a Kafka record.
_MARK = b"\0refused"


class Refused(msgspec.Struct, array_like=True):
    reason: Literal["malformed", "invalid"]
    detail: str
    tenant: str | None
    id: str | None
    original: bytes

    @classmethod
    def of(cls, reason: Any, detail: str, tenant: Any, id: Any, original: bytes) -> Self:
        """One byte more than a rejection holds of the original shows that it was cut."""
        return cls(reason, detail, _name(tenant), _name(id), original[: ORIGINAL_BYTES + 1])

    def encode(self) -> bytes:
        return _MARK + msgspec.msgpack.encode(self)


def _name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and 0 < len(str(value)) <= NAME_LENGTH else None


def as_refused(value: bytes | None) -> Refused | None:
    """What an input stands for, if it is a refused record."""
    if not (value and value.startswith(_MARK)):
        return None
    try:
        found = msgspec.msgpack.decode(value[len(_MARK) :], type=Refused)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return Refused.of(*msgspec.structs.astuple(found))

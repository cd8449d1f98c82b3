"""Plain events that a driver has read from another format, so that they need not be written as JSON and read again.

An event is *plain* if it has only a tenant, an id and numbers. Its JSON is made when something asks for it: to forward,
defer or reject the event.
"""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import msgspec

from hedgerow.events.base import LARGEST, NAME_LENGTH
from hedgerow.events.columns import NUMERIC_LABEL, Experts


class Parsed(msgspec.Struct, gc=False):
    tenant: str
    id: str | int
    experts: Experts  # NUMERIC_LABEL for a label
    numbers: bytes


Value = bytes | Parsed | None
"""An input: its JSON, or the same already parsed, or a tombstone."""


def parse_all(
    tenants: Sequence[Any], ids: Sequence[Any], experts: Experts, columns: Sequence[Sequence[Any]]
) -> list[Parsed] | None:
    """The events with these cells, or None unless all are valid and plain. There is a column for each expert."""
    if set(map(type, tenants)) != {str} or not set(map(type, ids)) <= {str, int}:
        return None
    lengths, types = set(map(len, chain(tenants, map(str, ids)))), set(map(type, chain(*columns)))
    if min(lengths) < 1 or max(lengths) > NAME_LENGTH or not types <= {float, int}:
        return None
    if (int in types or experts is NUMERIC_LABEL) and not all(map(LARGEST.__ge__, map(abs, chain(*columns)))):
        return None
    return list(map(Parsed, tenants, ids, repeat(experts), map(experts.pack, *columns)))


def as_json(value: Value) -> bytes | None:
    if not isinstance(value, Parsed):
        return value
    numbers = dict(zip(value.experts.names, memoryview(value.numbers).cast("d"), strict=True))
    given = numbers if value.experts is NUMERIC_LABEL else {"advice": numbers}
    return msgspec.json.encode({"tenant": value.tenant, "id": value.id, **given})


class JsonValues(Sequence[bytes | None]):
    """Some inputs as JSON. The codec reads ``values`` itself."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, position: Any) -> Any:
        return as_json(self.values[position])

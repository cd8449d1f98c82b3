"""A file's events as a running service should get them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from hedgerow.events.decoding import DECLINED
from hedgerow.events.inputs import Kind
from hedgerow.replay.batches import Source
from hedgerow.tables.files import read_start

MARKED_BYTES = 2**16
PARCEL = 5000  # events


class Parcel(NamedTuple):
    events: list[tuple[int, bytes]]  # a kind and the JSON
    lines: list[int]
    tenants: list[str]  # those that no earlier events named


def mark_of(path: Path) -> str:
    """A prefix for the ids that a file lacks, from its first bytes: the same on a rerun, and not for another file."""
    return xxh3_64_hexdigest(read_start(path, MARKED_BYTES))[:10] + "-"


def parcels(source: Source, mark: str, advance: Callable[[float], None]) -> Iterator[Parcel]:
    """The events in order.

    A control event with no id gets one, so that a rerun does not reset a tenant whose other events are then passed
    over as repeats. Where a repeat does no harm it is left as it is: in a file of nothing else, and for a tenant's
    opening ``configure``.
    """
    seen: set[str] = set()
    mixed = False
    for batch in source.batches(advance):
        inputs, parcel = batch.inputs(), Parcel([], [], [])
        mixed = mixed or bool((batch.kinds != Kind.CONTROL).any())
        for at, (kind, tenant, line) in enumerate(
            zip(batch.kinds.tolist(), batch.tenants, batch.lines.tolist(), strict=True)
        ):
            value = inputs.values[at] or b""
            if kind == Kind.CONTROL and mixed:
                value = _with_id(value, f"{mark}{line}", opening=tenant not in seen)
            if tenant not in seen:
                seen.add(tenant)
                parcel.tenants.append(tenant)
            parcel.events.append((kind, value))
            parcel.lines.append(line)
            if len(parcel.lines) >= PARCEL:
                yield parcel
                parcel = Parcel([], [], [])
        if parcel.events:
            yield parcel


def _with_id(value: bytes, id: str, opening: bool) -> bytes:
    try:
        fields = msgspec.json.decode(value)
    except DECLINED:
        return value
    harmless = opening and fields.get("action") == "configure"
    return value if harmless or fields.get("id") is not None else msgspec.json.encode(fields | {"id": id})

"""What a driver gives the engine, and what it gets back."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec

Origin = tuple[str, int, int]
"""A topic, a partition and an offset. Other drivers give the name of a route or file, 0, and a count."""

UNPACKED_BYTES = 64_000_000
UNREAD = b"\0unread batch"
"""The value that stands for a compressed batch of records which would unpack to more than ``UNPACKED_BYTES``."""

Status = Literal["answered", "applied", "held", "waiting", "duplicate", "rejected"]
Keyed = tuple[bytes, bytes]
Headers = tuple[tuple[str, bytes], ...]
"""Those of a question's record that pass to its prediction."""
HEADER_BYTES = 8192


def join_headers(first: Headers, later: Headers) -> Headers:
    """Of each name the first stands. One that would take them past ``HEADER_BYTES`` is left out.

    >>> join_headers((("a", b"1"),), (("a", b"2"), ("long", bytes(9000)), ("b", b"3")))
    (('a', b'1'), ('b', b'3'))
    """
    joined, room = dict[str, bytes](), HEADER_BYTES
    for name, value in first + later:
        if name not in joined and (size := len(name) + len(value)) <= room:
            joined[name], room = value, room - size
    return tuple(joined.items())


class Inputs(NamedTuple):
    """Events in order, as parallel lists."""

    kinds: Sequence[int] = ()  # events.inputs.Kind
    values: Sequence[bytes | None] = ()
    times: Sequence[int] = ()  # milliseconds since 1970
    origin: Callable[[int], Origin] = lambda position: ("input", 0, position)
    replies: Mapping[int, Any] = {}  # by position: the token of a caller who waits for the outcome
    headers: Mapping[int, Headers] = {}  # by position


class Reply(NamedTuple):
    """What became of one input."""

    status: Status
    body: bytes
    """JSON: for a question its prediction, the first if it is a duplicate; for a rejection its record without the
    original; for accesses the policy record; for a control event the tenant's settings; else the tenant, the id and
    the status."""


class Learned(NamedTuple):
    """Rounds that a tenant has learned from, in order."""

    tenant: str
    experts: Sequence[str]
    rounds: Any  # an array with a row for each, as ``model.scoring`` lays it out
    plan: Any = None  # the tenant's at the time
    before: int = 0  # its rounds before these, which a reset, an import or a deletion changes


class Result(msgspec.Struct):
    """The outputs are (key, value) pairs. All of them and ``changes`` must be committed together."""

    predictions: list[Keyed] = []
    headers: dict[int, Headers] = {}  # by place in ``predictions``
    regret: list[tuple[bytes, bytes | None]] = []
    policies: list[tuple[bytes, bytes | None]] = []
    rejected: list[tuple[bytes | None, bytes]] = []
    forwards: list[tuple[int, str, int]] = []  # a position, its tenant and their partition
    changes: dict[bytes, bytes | None] = {}
    replies: dict[Any, Reply] = {}  # by token; a deferred event's comes in a later result
    learned: list[Learned] = []  # only of the tenants that the engine was told to trace
    # Inputs by what became of them, and rejections by their reasons.
    statuses: dict[str, int] = msgspec.field(default_factory=partial(defaultdict, int))
    reasons: dict[str, int] = msgspec.field(default_factory=partial(defaultdict, int))

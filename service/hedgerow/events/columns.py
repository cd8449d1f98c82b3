"""A batch of decoded events, as the columns that the engine takes.

A codec builds them from the bytes of records (``events.decoding``), or from a table's numbers (``events.rounds``).
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from hedgerow.events.batches import Inputs

SHARED_NAMES = 200_000  # in all the lists of experts that are kept for use again
ABSENT = struct.pack("=Q", 0x7FF8_0000_0AB5_E000)
"""The NaN of an expert whom a question does not name. Any other is a null, which a tenant that gathers has heard."""


class Experts:
    """The names that go with a run of numbers in ``Events.numbers``. Equal lists share one object."""

    __slots__ = ("address", "hashes", "names", "pack")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names, self.pack = names, struct.Struct(f"{len(names)}d").pack
        self.hashes = np.frombuffer(bytearray().join(map(xxh3_64_digest, map(str.encode, names))), np.int64)
        self.address = self.hashes.ctypes.data


class _SharedExperts(dict[tuple[str, ...], Experts]):
    size = 0

    def __missing__(self, names: tuple[str, ...]) -> Experts:
        if self.size > SHARED_NAMES:
            self.clear()
            self.size = 0
        self.size += len(names) + 10
        return self.setdefault(names, Experts(names))


EXPERTS = _SharedExperts()
"""``EXPERTS[names]`` is the shared object for those names."""

NUMERIC_LABEL = Experts(("label",))


class Group(NamedTuple):
    """What some events of a batch have in common, so that the engine looks it up once."""

    tenant: str | None  # None if it cannot be read
    experts: Experts | None  # for questions with only numbers as advice, or NUMERIC_LABEL, or None for any other event
    ignored: tuple[str, ...] = ()  # the fields that Hedgerow does not know


class NumericQuestion(NamedTuple):
    advice: dict[str, float | None]
    features: None = None
    instance: None = None
    series: None = None
    horizon: None = None


class Events(NamedTuple):
    """Columns have an entry for each event, in order. Mappings are by position, and leave most events out."""

    inputs: Inputs  # the records as they came, for rejections and replies
    groups: Sequence[tuple[str | None, Experts | None, tuple[str, ...]]]  # distinct, with the fields of ``Group``
    group: NDArray[np.int64]  # a place in ``groups``
    kinds: NDArray[np.int64]
    times: NDArray[np.int64]
    ids: Sequence[str]
    starts: NDArray[np.int64]  # where its numbers start, if its group has ``experts``
    numbers: NDArray[np.float64]  # advice, with NaN for a sleeper, and labels
    optional: Mapping[str, NDArray[Any]] = {}  # the columns weight, revision and target, where any event has one
    objects: Mapping[int, Any] = {}  # an event that is not just numbers, or the InputError that refuses it
    echoes: Mapping[int, dict[str, Any]] = {}  # the fields that a question hands on to its prediction

    def question(self, position: int) -> Any:
        """The question at a position, with ``advice``, ``features``, ``instance``, ``series`` and ``horizon``."""
        if position in self.objects:
            return self.objects[position]
        experts, start = self.groups[self.group[position]][1], self.starts[position]
        assert experts
        numbers = self.numbers[start : start + len(experts.names)]
        advice = dict(zip(experts.names, numbers.tolist(), strict=True))
        for place in np.isnan(numbers).nonzero()[0].tolist():
            if numbers[place].tobytes() == ABSENT:
                del advice[experts.names[place]]
            else:
                advice[experts.names[place]] = None
        return NumericQuestion(advice)

"""One simulated cache's memory: how it is laid out, how it grows, and how it is stored by name."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.jit import address_of, words
from hedgerow.paging import cache as c
from hedgerow.paging.pages import in_sample
from hedgerow.paging.policy import Policy, Shape, runner

LARGEST = 100_000_000  # Nodes are numbered in 32 bits.
FIRST_SLOTS = 1024  # The room that a cache with sizes starts with.
NO_LOG = np.empty(0, c.CHANGE)
Fields = dict[str, NDArray[Any]]  # Plain arrays, by names such as "nodes.page".

_STORED_HEAD = c.HEAD.names[: c.HEAD.names.index("sized")]  # type: ignore[index, union-attr]
_SIZE = np.dtype([("size", np.int64)])
# No result depends on the buckets, so each process picks its own hash, and no client can aim pages at one chain.
_SCRAMBLE = secrets.randbits(64) | 1


def checked(pages: int) -> int:
    if not 1 <= pages <= LARGEST:
        raise InputError(f"a cache that is simulated in full holds 1 to {LARGEST:,} pages, not {pages:,}", "limit")
    return pages


def layout(shape: Shape, pages: int, sized: bool) -> tuple[dict[str, int], int]:
    """For a cache with room for so many pages: the header's fields that lay it out, and its length in words."""
    nodes = c.RESIDENT + shape.queues + pages + int(shape.ghosts * pages) + 2
    by_node_at = c.HEAD_WORDS + words(shape.own)
    by_slot_at = by_node_at + nodes * words(shape.by_node)
    sizes_at = by_slot_at + (nodes if sized else pages + 2) * words(shape.by_slot)
    nodes_at = sizes_at + nodes * sized
    # With sizes, most nodes are in reserve. A small table can afford to be sparser.
    bucket_bits = max(nodes if sized else 3 * nodes, min(8 * nodes, 2**13)).bit_length()
    places = {"by_node_at": by_node_at, "by_slot_at": by_slot_at, "sizes_at": sizes_at, "nodes_at": nodes_at}
    return places | {"nodes": nodes, "bucket_bits": bucket_bits}, nodes_at + nodes * c.NODE_WORDS + 2**bucket_bits // 2


def fill(target: NDArray[Any], stored: NDArray[Any]) -> None:
    """Copy as much as fits, so that a stored array may have been shorter or longer."""
    common: Any = tuple(map(slice, map(min, target.shape, stored.shape)))
    target[(*common, ...)] = stored[common]


class CacheState:
    """A cache that one policy runs. With sizes, the number of its pages is not known ahead, so ``reserve`` grows it."""

    def __init__(self, policy: Policy, capacity: int, sized: bool = False, saves_bytes: bool = False) -> None:
        self.policy, self.sized, self._saves_bytes = policy, sized, saves_bytes
        self._allocate(FIRST_SLOTS if sized else capacity)
        self.head["capacity"], self.head["used"] = capacity, self.head["first_page"]
        rings = self._tables()["nodes"][: self.head["used"]]
        rings["older"] = rings["newer"] = np.arange(len(rings))

    def _allocate(self, pages: int) -> None:
        places, length = layout(self.policy.shape, pages, self.sized)
        self.words = np.zeros(length)
        self.head: Any = self.words[: c.HEAD_WORDS].view(c.HEAD)[0]  # Assigning to its members writes through.
        constants = {"sized": self.sized, "saves_bytes": self._saves_bytes, "scramble": _SCRAMBLE}
        for name, value in (places | constants | {"first_page": c.RESIDENT + self.policy.shape.queues}).items():
            self.head[name] = value

    def _tables(self) -> dict[str, NDArray[Any]]:
        head, shape = self.head, self.policy.shape
        extents = {
            "head": (c.HEAD, 0, c.HEAD_WORDS),
            "own": (shape.own, c.HEAD_WORDS, head["by_node_at"]),
            "by_node": (shape.by_node, head["by_node_at"], head["by_slot_at"]),
            "by_slot": (shape.by_slot, head["by_slot_at"], head["sizes_at"]),
            "sizes": (_SIZE, head["sizes_at"], head["nodes_at"]),
            "nodes": (c.NODE, head["nodes_at"], head["nodes_at"] + head["nodes"] * c.NODE_WORDS),
        }
        return {name: self.words[start:end].view(kind) for name, (kind, start, end) in extents.items() if end > start}

    def _fields(self) -> Iterator[tuple[str, NDArray[Any]]]:
        for name, table in self._tables().items():
            for field in _STORED_HEAD if name == "head" else table.dtype.names or ():
                if (name, field) != ("nodes", "chain"):
                    yield f"{name}.{field}", table[field]

    def save(self) -> Fields:
        """All that decides its future. Equal histories give equal arrays, in any process and however it has grown."""
        saved = {}
        for name, values in self._fields():
            if len(filled := np.flatnonzero(values.reshape(len(values), -1).any(axis=1))):
                saved[name] = values[: filled[-1] + 1].copy()
        return saved

    def load(self, saved: Mapping[str, NDArray[Any]], spare: int = 0) -> None:
        """Become the cache that was saved. Fields that it lacks start at 0, and those no longer known are dropped."""
        pages = int(saved["head.capacity"][0])
        if self.sized:
            pages = max(FIRST_SLOTS, int((saved["head.used"][0] + spare) / (1 + self.policy.shape.ghosts)) + 1)
        self._allocate(pages)
        for name, values in self._fields():
            if name in saved:
                fill(values, saved[name])
        c.index_all(self.words)

    @property
    def spare(self) -> int:
        """How many more accesses it can certainly serve."""
        return c.spare(self.words) if self.sized else LARGEST

    def reserve(self, accesses: int) -> None:
        """Make room for so many more accesses. That may move ``words`` and ``head``."""
        if self.spare < accesses:
            checked(int(self.head["resident"]) + accesses)
            logged = self.head["logged"]  # Its log may not have been read yet.
            self.load(dict(self._fields()), accesses + int(self.head["known"]) // 4)
            self.head["logged"] = logged

    @property
    def place(self) -> tuple[int, int]:
        """The address and the length of ``words``, for ``words_at``."""
        return address_of(self.words), len(self.words)

    def run(self, accesses: c.Accesses) -> int:
        """Serve accesses, with no log. Returns the misses."""
        misses, start = 0, 0
        while start < len(accesses):
            self.reserve(min(len(accesses) - start, FIRST_SLOTS))
            stop = min(start + self.spare, len(accesses))
            runner(self.policy, self.sized)(self.words, accesses, start, stop, NO_LOG)
            misses, start = misses + int(self.head["misses"]), stop
        return misses

    def contents(self, ghosts: bool = False) -> c.Accesses:
        """An access to each resident page, and if asked to each ghost."""
        tables, taken = self._tables(), slice(self.head["first_page"], self.head["used"])
        nodes = tables["nodes"][taken]
        accesses = np.zeros(len(nodes), c.ACCESS)
        accesses["page"], accesses["size"] = nodes["page"], tables["sizes"]["size"][taken] if self.sized else 1
        return accesses[nodes["queue"] >= (c.GHOST if ghosts else c.RESIDENT)]

    def halve(self, rate: float) -> None:
        """Halve the capacity, and keep only the pages of the sample at the new ``rate``."""
        known = self.contents(ghosts=True)
        known["size"] = 0
        self.run(known[~np.isin(known["page"], in_sample(known, rate)["page"])])
        self.head["capacity"] = max(1, self.head["capacity"] // 2)

"""The names of a model's columns. Tenants with the same experts share one ``Columns``."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np

from hedgerow.jit import Ints

T = TypeVar("T")
MOST_LOOKUPS = 2**14  # names, over all the remembered look-ups of one ``Columns``


class Columns:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.lookups: dict[tuple[str, ...], Ints] = {}
        self.arms: dict[tuple[str, ...], bytes] = {}  # the inputs of choices among just these experts
        self.schemas: dict[tuple[bytes, bool], bytes] = {}  # what ``schema.describe`` has written for them
        self._looked_up = 0

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.names, count()))

    def look_up(self, names: tuple[str, ...]) -> Ints:
        """Their columns, with -1 for a name that has none. They are remembered in ``lookups``."""
        columns = np.array([self.index.get(name, -1) for name in names], np.int64)
        return self.remember(self.lookups, names, columns)

    def remember(self, memo: dict[tuple[str, ...], T], names: tuple[str, ...], value: T) -> T:
        """Put a value in ``lookups`` or ``arms``."""
        if self._looked_up > MOST_LOOKUPS:
            self.lookups.clear()
            self.arms.clear()
            self._looked_up = 0
        memo[names], self._looked_up = value, self._looked_up + len(names)
        return value


_shared: WeakValueDictionary[tuple[str, ...], Columns] = WeakValueDictionary()


def shared_columns(names: Sequence[str]) -> Columns:
    key = tuple(names)
    return _shared.setdefault(key, Columns(key))

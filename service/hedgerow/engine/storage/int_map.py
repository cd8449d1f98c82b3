"""A hash table of whole numbers that kernels can use. With many tenants, a dict costs several cache misses for each."""

import secrets

import numpy as np

from hedgerow.jit import Ints, inner, lean

# A table has these words, and then a key and a value for each slot. A slot whose value is 0 is free.
_COUNT, _SALT, _SHIFT, _SLOTS = 0, 1, 2, 4


class IntMap:
    """Every key has the value 0 until it is given another.

    >>> found = IntMap()
    >>> found.put(7, 1), found.put(7, 2), found.get(7), found.put(7, 0), len(found)
    (0, 1, 2, 2, 0)
    """

    def __init__(self) -> None:
        self.table, self._room = _new_table(4), 0

    def get(self, key: int) -> int:
        return look_up(self.table, key)

    def put(self, key: int, value: int) -> int:
        """Returns the value that the key had."""
        return swap(self.with_room(1), key, value)

    def with_room(self, more: int) -> Ints:
        """The table, for a kernel that adds up to so many keys."""
        if more > self._room:
            if 4 * (needed := len(self) + more) > len(self.table) - _SLOTS:
                old, self.table = self.table, _new_table((2 * needed).bit_length())
                put_all(self.table, old[_SLOTS::2].copy(), old[_SLOTS + 1 :: 2].copy())
            self._room = (len(self.table) - _SLOTS) // 4 - len(self)
        self._room -= more
        return self.table

    def __len__(self) -> int:
        return self.table.item(_COUNT)


def _new_table(bits: int) -> Ints:
    table = np.zeros(_SLOTS + 2 * 2**bits, np.int64)
    table[_SALT], table[_SHIFT] = secrets.randbits(63) | 1, 64 - bits
    return table


@inner
def _home(table: Ints, key: int) -> int:
    mixed = key * table[_SALT]
    return _SLOTS + 2 * ((mixed ^ mixed >> 32) * table[_SALT] >> table[_SHIFT] & (len(table) - _SLOTS) // 2 - 1)


@inner
def _after(table: Ints, at: int) -> int:
    return at + 2 if at + 2 < len(table) else _SLOTS


@inner
def _slot(table: Ints, key: int) -> int:
    """The key's own, or the free one that it would get."""
    at = _home(table, key)
    while table[at + 1] and table[at] != key:
        at = _after(table, at)
    return at


@lean
def look_up(table: Ints, key: int) -> int:
    return table[_slot(table, key) + 1]


@lean
def swap(table: Ints, key: int, value: int) -> int:
    """Give a key a value, and return the one that it had."""
    at = _slot(table, key)
    old, table[at], table[at + 1] = table[at + 1], key, value
    table[_COUNT] += (value != 0) - (old != 0)
    at = _after(table, at)
    while old and not value and table[at + 1]:  # The keys after a freed slot are put in anew.
        moved, table[at + 1] = table[at + 1], 0
        free = _slot(table, table[at])
        table[free], table[free + 1], at = table[at], moved, _after(table, at)
    return old


@lean
def put_all(table: Ints, keys: Ints, values: Ints) -> None:
    """Values of 0 are passed over."""
    for i in range(len(keys)):
        if values[i]:
            swap(table, keys[i], values[i])

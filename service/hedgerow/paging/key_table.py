"""How a ``FollowerCache``'s keys, which are any hashable objects, become pages, and how victims are deleted.

The cache appends what its users do to a Python list, which needs no lock. The kernels here read that list through
CPython's stable interface. They hold the interpreter's lock, and they count no references: every key is kept alive by
one of the lists. An item of the list is a key that was used, or it is ``SIZED``, and then the next two are a size and
a key. The size 0 deletes.

The *table* has a node for each key that the follower holds, and the list ``keys`` has that key at the node's number.
A key's page is its spread hash. If another key has that page, it takes the next one that is free.
"""

import ctypes
from typing import Any

import numpy as np
from numba import types

from hedgerow.jit import Words, compiled, record, words_at
from hedgerow.paging import cache as c
from hedgerow.paging.named_follower import PLACE
from hedgerow.paging.pages import spread
from hedgerow.paging.policies import fifo

SIZED = object()
# The errors that are expected come from a key that another thread has deleted, or that its user failed to delete.
CONSTANTS = {"sized": SIZED, "none": None, "expected": (KeyError, TypeError)}
TABLE = fifo.POLICY  # Only its layout is used.
KEYS = record(
    table=PLACE,
    waiting=int,  # This and the next seven are the addresses of Python objects.
    keys=int,
    values=int,  # The cache's dict.
    expiries=int,  # Another with the same keys, or None.
    evicted=int,  # A list, to which each victim's key and value are added while `reports` is set.
    sized=int,
    none=int,
    expected=int,
    reports=int,
    error=(int, 3),  # An exception that was set aside, as `PyErr_Restore` takes it.
    probes=int,  # The most pages that any key has had to try, beyond its first.
    uses=int,
    admissions=int,
)

brief = compiled(_nrt=False, nogil=False, forceinline=True)

_word, _status = types.intp, types.intc
_length = types.ExternalFunction("PyList_Size", _word(_word))
_item = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
_append = types.ExternalFunction("PyList_Append", _status(_word, _word))
_set_item = types.ExternalFunction("PySequence_SetItem", _status(_word, _word, _word))
_set_slice = types.ExternalFunction("PyList_SetSlice", _status(_word, _word, _word, _word))
_look_up = types.ExternalFunction("PyDict_GetItemWithError", _word(_word, _word))
_delete_item = types.ExternalFunction("PyObject_DelItem", _status(_word, _word))
_integer = types.ExternalFunction("PyLong_AsSsize_t", _word(_word))
_hash = types.ExternalFunction("PyObject_Hash", _word(_word))
_compare = types.ExternalFunction("PyObject_RichCompareBool", _status(_word, _word, _status))
_error_matches = types.ExternalFunction("PyErr_ExceptionMatches", _status(_word))
_fetch_error = types.ExternalFunction("PyErr_Fetch", types.void(_word, _word, _word))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_EQUAL, _FAILED = 2, -1
_UNCHANGED = -1  # The size of a key that comes alone.


@c.inlined
def _checked(status: int) -> None:
    if status:
        raise MemoryError


@c.inlined
def _sets_aside(shared: Any) -> bool:
    """After a call has failed: keep its exception for later, unless that was expected or one is kept already.

    A key's ``__hash__`` or ``__eq__`` may be Python code, in which Ctrl-C lands. The call is then worth repeating.
    """
    if shared.error[0] or _error_matches(shared.expected):
        _clear_error()
        return False
    place = shared.error.ctypes.data
    _fetch_error(place, place + 8, place + 16)
    return shared.error[0] != 0


def raise_error(shared: Any) -> None:
    """Raise the exception that was set aside."""
    parts, shared["error"] = shared["error"].tolist(), 0
    ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, parts))


@c.inlined
def _is_same(shared: Any, key: int, other: int) -> bool:
    answer = 1 if key == other else _compare(key, other, _EQUAL)
    while answer == _FAILED and _sets_aside(shared):
        answer = _compare(key, other, _EQUAL)
    return answer == 1


@c.inlined
def _locate(shared: Any, table: c.Cache, key: int, first: int) -> tuple[Any, int]:
    """The key's node and page, or else node 0 and a page that is free."""
    free = shared.probes + 1
    for probe in range(shared.probes + 1):
        node = c.find(table, first + probe)
        if not node:
            free = min(free, probe)
        elif _is_same(shared, _item(shared.keys, node), key):
            return node, first + probe
    shared.probes = max(shared.probes, free)
    return np.uint32(c.ABSENT), first + free


@c.inlined
def _remove(shared: Any, table: c.Cache, node: Any) -> None:
    c.remove(table, node)
    _set_item(shared.keys, node, shared.none)


@c.inlined
def _admit(shared: Any, table: c.Cache, access: Any, key: int) -> None:
    node = c.admit(table, access, c.RESIDENT)
    _checked(_set_item(shared.keys, node, key) if node < _length(shared.keys) else _append(shared.keys, key))


@c.inlined
def _take(shared: Any, table: c.Cache, key: int, size: int, access: Any) -> bool:
    """Write the access to a key, and keep the table in step. Returns False if there is nothing to tell the policy."""
    hashed = _hash(key)
    while hashed == _FAILED and _sets_aside(shared):
        hashed = _hash(key)
    if hashed == _FAILED:
        return False
    node, page = _locate(shared, table, key, spread(hashed))
    if not node and (size == 0 or (size == _UNCHANGED and table.sized)):  # It is not cached, or no longer.
        return False
    access.page, access.size = page, c.size_of(table, node) if size == _UNCHANGED else size
    shared.uses += size != 0
    shared.admissions += node == 0
    if node and size == _UNCHANGED:
        return True
    if node:
        _remove(shared, table, node)
    if size:
        _admit(shared, table, access, key)
    return True


@brief
def take_waiting(shared: Any, accesses: c.Accesses) -> int:
    """Move as many items as fit from the waiting list to ``accesses``. Returns how many accesses they are."""
    table = c.unlogged(words_at(shared.table[0], shared.table[1]))
    waiting, length, taken, count = shared.waiting, _length(shared.waiting), 0, 0
    while taken < length and count < len(accesses):
        key, size = _item(waiting, taken), _UNCHANGED
        if key == shared.sized:
            size, key = _integer(_item(waiting, taken + 1)), _item(waiting, taken + 2)
        count += _take(shared, table, key, size, accesses[count])
        taken += 1 if size == _UNCHANGED else 3
    _checked(_set_slice(waiting, 0, taken, 0))
    return count


@c.inlined
def _delete(shared: Any, mapping: int, key: int) -> None:
    while _delete_item(mapping, key) and _sets_aside(shared):
        pass


@c.inlined
def _report(shared: Any, key: int) -> None:
    value = _look_up(shared.values, key)
    while not value and _sets_aside(shared):
        value = _look_up(shared.values, key)
    if value:
        _checked(_append(shared.evicted, key) or _append(shared.evicted, value))


@brief
def drop_victims(shared: Any, follower_state: Words, log: c.Log) -> None:
    """Delete the keys that the follower has evicted, and has not admitted again since."""
    table, follower = c.unlogged(words_at(shared.table[0], shared.table[1])), c.unlogged(follower_state)
    for place in range(follower.head.logged):
        change = log[place]
        node = c.find(table, change.victim)
        if change.evicts and node and not c.find(follower, change.victim):
            key = _item(shared.keys, node)
            if shared.reports:
                _report(shared, key)
            if shared.expiries != shared.none:
                _delete(shared, shared.expiries, key)
            _delete(shared, shared.values, key)
            _remove(shared, table, node)
    follower.head.logged = 0

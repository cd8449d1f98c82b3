"""Ending Arrow's background reads before the interpreter ends.

Arrow's CSV reader reads ahead on threads of its own, and those hold Python objects: the handler of ragged rows, and a
file that Python decompresses. A thread that uses or frees one while the interpreter shuts down aborts the process, or
hangs it. That would happen whenever a program stops soon after a read, as it does on an error in the file.
"""

import atexit
import time
import weakref
from collections.abc import Generator
from contextlib import suppress
from typing import Any, TypeVar

LONGEST_WAIT = 5.0  # seconds

T = TypeVar("T")
_readers: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
_shared: list[weakref.ref[Any]] = []  # not a WeakSet, whose callback would itself run Python on Arrow's thread


def closed_at_exit(reader: Generator[T, None, None]) -> Generator[T, None, None]:
    """For a generator that holds one of Arrow's readers."""
    _readers.add(reader)
    return reader


def shared_with_arrow(value: T) -> T:
    """The process does not end until this is freed. The caller must keep no other reference to it."""
    _shared[:] = [reference for reference in _shared if reference() is not None]
    _shared.append(weakref.ref(value))
    return value


@atexit.register
def _wait_for_arrow() -> None:
    for reader in list(_readers):
        with suppress(ValueError):  # Another thread is in it.
            reader.close()
    deadline = time.monotonic() + LONGEST_WAIT
    while any(reference() is not None for reference in _shared) and time.monotonic() < deadline:
        time.sleep(0.001)

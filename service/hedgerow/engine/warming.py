"""Loads every kernel that the engine calls from Python.

A kernel's first call takes the compiler's lock, and so would wait for any learner that is compiling in the background.
"""

from typing import Any

import numpy as np

from hedgerow.engine.backup.rows import insert
from hedgerow.engine.batch import ROUTE, Batch, recall_routes, route_plain, sum_up
from hedgerow.engine.head import codes_at
from hedgerow.engine.history import sampling
from hedgerow.engine.join import kernels, turns
from hedgerow.engine.join.operations import OPERATION
from hedgerow.engine.join.timers import find_stored
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage import arena, journal, log, rows, schemas
from hedgerow.engine.storage.int_map import IntMap, put_all
from hedgerow.engine.storage.store import MemoryStore
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig
from hedgerow.jit import address_of
from hedgerow.model.calls import label_fault_packed


def load_kernels(partition: Partition) -> None:
    rowset, work = partition.blocks.rowset, partition.runner.work
    none, words, operations, routes = np.empty(0, np.int64), np.empty(0), np.empty(0, OPERATION), np.empty(0, ROUTE)
    Batch(decode_batch(Inputs(), partition.limits), {}).fill(routes, 0, 0)
    recall_routes(none, none, routes)
    route_plain(operations, routes, 0)
    sum_up(operations, none, np.empty((6, 0), np.int64))
    partition.runner.peek(operations)
    kernels.join(work, rowset, operations, 0)
    kernels.sweep(work, rowset, none, 0, 0, kernels.owners(rowset, none, 0, none), none)
    find_stored(rowset, none, none, none)
    journal.collect(np.zeros(1), none, words, none, none)
    codes_at(none)
    journal.add_counters(none, words)
    log.link(words, 0, none, np.empty((0, 2), np.int64), none)
    IntMap().get(0), IntMap().put(0, 0), put_all(none, none, none)
    log.record_starts(words)
    log.blank(words, none)
    _load(arena.list_changes, rowset, np.zeros(0, bool), np.empty((0, 3), np.int64))
    _load(arena.compact, rowset, none)
    rows.erase(rowset, none, none)
    rows.enter_blocks(rowset, none)
    rows.rehash(none, none)
    insert(rowset, words, words, none, none, 0)
    turns.is_over(0, 0, 0)
    sampling.is_due(0, 0, sampling.with_point(0, 0), 0, 1, 1)
    for array in (none, words, np.frombuffer(b"", np.int64), np.frombuffer(b"")):
        address_of(array)
    # These have no arguments with which they would do nothing.
    _load(label_fault_packed, words, b"")
    _load(journal.replay, 0, words)
    _load(journal.restart, 0)
    _load(schemas.convert, words, 0, none, False, words, 0)
    _load(rows.stored_ticket, rowset, 0)
    _load(kernels.replace_ticket, rowset, 0, 0, words)


def _load(kernel: Any, *examples: Any) -> None:
    kernel.compile(tuple(map(kernel.typeof_pyval, examples)))


if __name__ == "__main__":  # It leaves them in the cache.
    load_kernels(Partition(MemoryStore(), EngineConfig(), lambda _: None, False, False, 0, None, False))

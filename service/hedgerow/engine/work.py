"""What crosses into the join kernel and back: tenants' heads, operations and their outcomes."""

from typing import NamedTuple

import numpy as np

from hedgerow.jit import Ints, Words, record, words

COUNTS = ("questions", "pending", "early_labels", "expired", "orphaned", "duplicates")
STORED_FIELDS = (*COUNTS, "labels", "delays", "epoch", "time")  # ``delays`` sums the labels' delays, in ms

# A tenant as kernels see it. ``plan`` and ``state`` are the addresses of its model's arrays, or 0 if it has none.
HEAD = record(
    **dict.fromkeys(STORED_FIELDS, int),
    **dict.fromkeys(("touched", "code", "timeout", "window", "plan", "plan_size", "state", "state_size"), int),
)
HEAD_WORDS = words(HEAD)

# ASK a question; PROBE whether an id would be new; TELL a label; REMEMBER an id that takes no label.
ASK, PROBE, TELL, REMEMBER = range(4)

# The statuses up to SUPERSEDED change their tenant.
ANSWERED, APPLIED, WAITING, DUPLICATE, ORPHAN, SUPERSEDED, CONFLICT, FULL, REFUSED, FRESH = range(10)

# ``answer`` is where the answer starts in the arena, or the serial number of an early label.
OUT = record(prediction=float, mean=float, rounds=int, answer=int, status=np.int16, plain=np.int16, fault=np.int32)


class Ops(NamedTuple):
    """Operations in order, as columns."""

    kinds: Ints
    heads: Ints  # addresses
    times: Ints
    keys: Ints  # two words each
    starts: Ints  # in ``data``, with one more for the end
    data: Words  # a question's inputs, or a label's outcome

"""Turns: how long one tenant may keep the others waiting.

The time of each operation is charged to its tenant. When a tenant has had its turn, the rest of its events in this
run are deferred; see ``engine.backlog``. That changes when they are carried out, and never their results.
"""

# mypy: allow-untyped-decorators

import time
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hedgerow.jit import inner, kernel

TURN = 50_000_000  # nanoseconds
FIRST_TURNS = 3  # A tenant's new events get this many at once, as deferring them has a cost of its own.
MONOTONIC = time.CLOCK_MONOTONIC


def nanoseconds() -> int:
    return time.clock_gettime_ns(MONOTONIC)


@intrinsic
def _nanoseconds(_: Any) -> Any:
    """In kernels: ``nanoseconds()``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, small = ir.IntType(64), ir.IntType(32)
        reading = cgutils.alloca_once(builder, word, 2)
        shape = ir.FunctionType(small, [small, word.as_pointer()])
        builder.call(
            cgutils.get_or_insert_function(builder.module, shape, "clock_gettime"), [small(MONOTONIC), reading]
        )
        seconds, fraction = builder.load(reading), builder.load(builder.gep(reading, [word(1)]))
        return builder.add(builder.mul(seconds, word(10**9)), fraction)

    return types.int64(), build


@kernel
def is_over(total: int, own: int, turn: int) -> bool:
    """Whether a tenant has had its turn, given the time of the whole run and its own share.

    Once a run has taken two turns, the others get only a moment each, and after three they get none.
    """
    return total > 3 * turn or own > (turn if total < 2 * turn else turn // 100)


@inner
def has_turn(tally: Any, head: Any) -> bool:
    if head.run != tally.run:
        head.run, head.spent, head.deferred = tally.run, 0, 0
    if tally.turn and is_over(tally.spent, head.spent, tally.turn):
        head.deferred = 1
    return not (tally.turn and head.deferred)


@inner
def charge(tally: Any, head: Any) -> int:
    """Charge a tenant for the time since the last charge, and return that time."""
    if not tally.turn:
        return 0
    last, tally.last = tally.last, _nanoseconds()
    tally.spent += tally.last - last
    head.spent += tally.last - last
    return tally.last - last

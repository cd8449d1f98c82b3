"""What a set of shadows simulates."""

from collections.abc import Iterable
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.events.paging import LARGEST_SIZE
from hedgerow.paging import curve
from hedgerow.paging.follower import FOLLOWER
from hedgerow.paging.policies import candidates, named
from hedgerow.paging.policy import Policy
from hedgerow.paging.selector import BYTES, MISSES, SELECTOR
from hedgerow.paging.state import LARGEST, checked, layout

OBJECTIVES = {"misses": MISSES, "bytes": BYTES}


class Plan(NamedTuple):
    """What is simulated. Make one with ``plan_for``."""

    capacity: int  # In pages, or in bytes if `sized`.
    sized: bool
    objective: str
    shadow_size: int  # The most pages that a shadow holds.
    candidates: tuple[Policy, ...]
    with_curve: bool

    @property
    def shadowed(self) -> tuple[Policy, ...]:
        """The candidates, and LRU, against which gains are measured."""
        return tuple(dict.fromkeys((*self.candidates, named("LRU"))))

    @property
    def caches(self) -> list[tuple[Policy, int]]:
        """Every cache, with its capacity as a multiple of a shadow's."""
        stack = [(curve.STACK, curve.LARGEST_SCALE)] if self.with_curve else []
        return [*((policy, 1) for policy in (*self.shadowed, FOLLOWER)), *stack]

    @property
    def nbytes(self) -> int:
        """The memory that the shadows need. With sizes, they grow to about this at the most."""
        lengths = (layout(policy.shape, scale * self.shadow_size, self.sized)[1] for policy, scale in self.caches)
        return 8 * sum(lengths) + SELECTOR.itemsize


def plan_for(
    capacity: int,
    shadow_size: int | None = None,
    *,
    sized: bool = False,
    objective: str = "misses",
    policies: Iterable[str] | None = None,
    with_curve: bool = True,
) -> Plan:
    if objective not in OBJECTIVES:
        raise InputError(f"objective: it is 'misses' or 'bytes', not {str(objective)[:40]!r}")
    if objective == "bytes" and not sized:
        raise InputError("objective: missed bytes can be counted only for a cache with a budget in bytes")
    if sized and not 1 <= capacity <= LARGEST_SIZE:
        raise InputError(f"a cache holds 1 to {LARGEST_SIZE:,} bytes, not {capacity:,}", "limit")
    pages = checked(min(capacity, shadow_size or (LARGEST if sized else capacity)))
    return Plan(capacity, sized, objective, pages, candidates(policies, sized), with_curve)

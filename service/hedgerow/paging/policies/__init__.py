"""The replacement policies. To add one, write its module and give it a place here. Stored tenants take it on."""

from collections.abc import Iterable

from hedgerow.errors import InputError
from hedgerow.paging.policies import (
    arc,
    clock,
    fifo,
    gdsf,
    lfu,
    lhd,
    lirs,
    lru,
    mru,
    nru,
    redis,
    s3_fifo,
    sieve,
    two_q,
    w_tinylfu,
)
from hedgerow.paging.policy import Policy

_GENERAL = (fifo, lru, nru, clock, lfu, mru, two_q, arc, lirs, sieve, s3_fifo, w_tinylfu, lhd)
USUAL = [module.POLICY for module in _GENERAL]  # The candidates of a cache that names none.
FOR_SIZES = [gdsf.POLICY]  # And these too, if it has a budget in bytes.
REDIS = [redis.LRU, redis.LFU, redis.RANDOM]


def every() -> list[Policy]:
    return USUAL + FOR_SIZES + REDIS


def named(name: str) -> Policy:
    """A policy by its name, in any case."""
    for policy in every():
        if policy.name.lower() == str(name).lower():
            return policy
    known = ", ".join(policy.name for policy in every())
    raise InputError(f"there is no policy {str(name)[:40]!r}: choose from {known}")


def candidates(names: Iterable[str] | None, sized: bool) -> tuple[Policy, ...]:
    """The policies to choose from, each once and always in one order."""
    if names is None:
        return tuple(USUAL + FOR_SIZES if sized else USUAL)
    if not (chosen := {named(name).name for name in names}):
        raise InputError("name at least one policy")
    return tuple(policy for policy in every() if policy.name in chosen)

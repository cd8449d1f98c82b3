"""A tenant in memory."""

import struct
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.feeds import Feed
from hedgerow.engine.head import AT, HEAD_WORDS, WIRING
from hedgerow.events.columns import Experts
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints, address_of
from hedgerow.learners.draws import tenant_code
from hedgerow.model.details import traffic_word
from hedgerow.model.model import Model
from hedgerow.model.packing import pack_truth
from hedgerow.model.plan import Plan

_WIRING, _WIRING_AT = struct.Struct(f"={len(WIRING)}q"), 8 * AT[WIRING[0]]
_WHOLE, _EXISTS, _ADDRESS = AT["whole"], AT["exists"], AT["address"]


class Troubles(msgspec.Struct, omit_defaults=True):
    """What ``engine.health`` remembers of a tenant's events, besides its counters."""

    rejections: dict[str, tuple[int, int]] = {}  # by reason: how many, and the time of the last
    ignored: dict[str, int] = {}  # by unknown field: the hour in which it last came


class Tenant:
    """A tenant of the paging task has a ``feed``, any other has a ``model``, and one in quarantine has neither."""

    __slots__ = (
        "address",
        "code",
        "columns",
        "described",
        "description",
        "experts",
        "feed",
        "head",
        "key",
        "model",
        "name",
        "quarantine",
        "settings",
        "size",
        "troubles",
    )

    model: Model | None
    feed: Feed | None
    settings: TenantSettings
    described: bool  # whether ``description`` is up to date

    def __init__(self, name: str) -> None:
        self.name, self.key, self.code = name, name.encode(), tenant_code(name)
        self.head = np.zeros(HEAD_WORDS, np.int64)
        self.address = self.head[_ADDRESS] = address_of(self.head)
        self.description: bytes | None = None  # the digest of its stored description; None until it has one
        self.experts: Experts | None = None  # This and the next are what the route in its head points to.
        self.columns: Ints | None = None
        self.troubles: Troubles | None = None
        self.quarantine: str | None = None  # why its state cannot be loaded
        self.size = 0  # its bytes, as the partition's total has them

    def equip(self, settings: TenantSettings, model: Model | None, feed: Feed | None = None) -> None:
        """Show the kernels these settings and this model. Call it again whenever ``model.version`` has changed."""
        self.settings, self.model, self.feed = settings, model, feed
        self.described, self.head[_WHOLE] = False, 1
        wiring = _wiring_of(model.plan) if model else _wiring(settings, 0, 0, 0)
        state = (address_of(model.state), len(model.state)) if model else (0, 0)
        _WIRING.pack_into(self.head.data, _WIRING_AT, self.code, *wiring, *state, 0, 0)

    @property
    def exists(self) -> bool:
        """False while all its events have been refused."""
        return bool(self.head[_EXISTS])

    def __getitem__(self, field: str) -> int:
        return self.head.item(AT[field])

    def __setitem__(self, field: str, value: int) -> None:
        self.head[AT[field]] = value

    def policy(self) -> dict[str, Any]:
        assert self.feed
        return {"tenant": self.name, "time": self["time"], **self.feed.policy()}


@lru_cache(maxsize=256)
def _wiring_of(plan: Plan) -> tuple[int, ...]:
    word = traffic_word(plan) if plan.learner.contextual else None
    return _wiring(plan.settings, 0 if word is None else word + 1, plan.address, len(plan.words))


def _wiring(settings: TenantSettings, shares_at: int, plan: int, plan_size: int) -> tuple[int, ...]:
    """The fields of ``head.WIRING`` that tenants set alike share."""
    waits = (round(1000 * wait) for wait in (settings.label_timeout, settings.dedupe_window, settings.label_hold))
    label = settings.default_label if plan else None
    default = (0, 0, 0) if label is None else (1, *struct.unpack("=qq", pack_truth(label)))
    return (*waits, *default, shares_at, plan, plan_size)

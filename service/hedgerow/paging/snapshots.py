"""Shadows as they are stored: plain arrays, by the names of policies and fields.

So a release may add or remove a policy, or a field of one, and what earlier releases stored still opens.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hedgerow.paging import cache as c
from hedgerow.paging import curve, selector
from hedgerow.paging.follower import FOLLOWER, change_guide
from hedgerow.paging.plan import Plan
from hedgerow.paging.selector import BY_COLUMN, OVERALL
from hedgerow.paging.shadows import Shadows
from hedgerow.paging.state import NO_LOG, Fields, fill

Saved = Mapping[str, NDArray[Any]]
_OWN = ("rate", "accesses", "bytes", "until_review")
_decode = msgspec.msgpack.Decoder(dict[str, tuple[str, list[int], memoryview]]).decode


def encode(fields: Saved) -> bytes:
    return msgspec.msgpack.encode({name: (it.dtype.str, it.shape, it.tobytes()) for name, it in fields.items()})


def decode(stored: bytes | memoryview) -> Fields:
    return {name: np.frombuffer(data, kind).reshape(shape) for name, (kind, shape, data) in _decode(stored).items()}


def encode_accesses(accesses: c.Accesses) -> bytes:
    """A field is left out if it has its usual value throughout."""
    usual = {"size": 1, "time": 0}
    return encode({"page": accesses["page"]} | {it: accesses[it] for it in usual if (accesses[it] != usual[it]).any()})


def accesses_from(fields: Saved) -> c.Accesses:
    accesses = np.empty(len(fields["page"]), c.ACCESS)
    accesses["page"], accesses["size"], accesses["time"] = fields["page"], fields.get("size", 1), fields.get("time", 0)
    return accesses


def _columns(shadows: Shadows) -> dict[str, int]:
    """The selector's columns, by name."""
    others = {
        FOLLOWER.name: selector.FOLLOWER,
        "requests": selector.REQUESTS,
        "curve requests": selector.CURVE_REQUESTS,
    }
    others |= {f"curve {scale}": selector.CURVE + point for point, scale in enumerate(curve.SCALES)}
    return {name: place for place, name in enumerate(shadows.names)} | others


def _under(prefix: str, saved: Saved) -> Fields:
    return {name.removeprefix(prefix): values for name, values in saved.items() if name.startswith(prefix)}


def save(shadows: Shadows) -> Fields:
    """The whole state. Equal histories give equal arrays."""
    saved = {name: np.array(getattr(shadows, name)) for name in _OWN} | {"leader": np.array(shadows.policy)}
    saved |= {f"selector/{field}": np.array(shadows.selector[field]) for field in OVERALL}
    for name, place in _columns(shadows).items():
        saved |= {f"selector/{name}/{field}": np.array(shadows.selector[field][place]) for field in BY_COLUMN}
    for name, state in shadows.caches.items():
        saved |= {f"caches/{name}/{field}": values for field, values in state.save().items()}
    return saved


def load(plan: Plan, saved: Saved) -> Shadows:
    """Go on from what ``save`` gave for the same capacity, and for any policies.

    A policy that is new starts with the follower's pages, and with the follower's misses as its past.
    """
    shadows = Shadows(plan)
    choice, follower = shadows.selector, shadows.follower
    for name in _OWN & saved.keys():
        setattr(shadows, name, saved[name].item())
    for field in OVERALL:
        choice[field] = saved.get(f"selector/{field}", choice[field])
    follower.load(_under(f"caches/{FOLLOWER.name}/", saved))
    for policy, scale in plan.caches:
        state, fields = shadows.caches[policy.name], _under(f"caches/{policy.name}/", saved)
        if not fields:
            state.head["capacity"] = scale * follower.head["capacity"]
            state.run(follower.contents())
        elif state is not follower:
            state.load(fields)
    for name, place in _columns(shadows).items():
        fields = _under(f"selector/{name}/", saved)
        if not fields and name in shadows.names:
            fields = _under(f"selector/{FOLLOWER.name}/", saved) | {"long_run": choice["followed"]}
        for field in BY_COLUMN.keys() & fields.keys():
            fill(choice[field][place, ...], fields[field])
    shadows.link()
    _share_out_weights(choice, len(plan.candidates))
    if (leader := saved["leader"].item()) in shadows.weights:
        choice["leader"] = shadows.names.index(leader)
    else:
        choice["switches"] += 1
        _hand_over(shadows, shadows.names[choice["weights"].argmax()])
    return shadows


def _share_out_weights(choice: Any, candidates: int) -> None:
    """If the candidates have changed, make their weights positive, with a sum of 1."""
    weights, choice["weights"][candidates:] = choice["weights"][:candidates], 0
    if not weights.all() or abs(weights.sum() - 1) > 1e-9:
        weights += selector.ALPHA * choice["prior"][:candidates]
        weights /= weights.sum()


def _hand_over(shadows: Shadows, leader: str) -> None:
    shadows.selector["leader"] = shadows.names.index(leader)
    change_guide(shadows.follower.words, shadows.caches[leader].words, np.empty(0, c.ACCESS), NO_LOG)


def agree_with(shadows: Shadows, leader: str, switches: int, missed: int, policies: Mapping[str, int]) -> bool:
    """Take on what was published for the same accesses. Returns whether it differs, as under other rules."""
    choice, own, places = shadows.selector, shadows.total(), _columns(shadows)
    if (leader, switches, missed, policies) == (shadows.policy, shadows.switches, own.missed, own.policies):
        return False
    gaps = {name: policies[name] - own.policies[name] for name in shadows.names if name in policies}
    for name, gap in (gaps | {FOLLOWER.name: missed - own.missed}).items():
        choice["earlier"][places[name], choice["objective"]] += gap * shadows.rate
    choice["switches"] = switches + (leader not in shadows.weights)
    if leader != shadows.policy and leader in shadows.weights:
        _hand_over(shadows, leader)
    return True

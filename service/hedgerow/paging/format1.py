"""Reading a snapshot of format 1, which was unlabelled memory, into the names that ``snapshots.py`` loads."""

from typing import Any

import numpy as np

from hedgerow.errors import StateError
from hedgerow.jit import record
from hedgerow.paging.state import Fields

_CACHES = "FIFO LRU NRU CLOCK LFU MRU 2Q ARC LIRS SIEVE S3-FIFO W-TinyLFU LHD follower".split()  # noqa: SIM905
_POLICIES = len(_CACHES) - 1
_EPOCHS = 32

_START = record(
    **dict.fromkeys(
        ["accesses", "sampled", "round_length", "epoch_rounds", "eta", "rounds", "leader", "switches"], int
    ),
    weights=(float, _POLICIES),
    prior=(float, _POLICIES),
    losses=(float, _POLICIES + 1),
    rounds_ahead=(float, _POLICIES),
    epochs=(float, (_EPOCHS, _POLICIES + 1)),
)
_HEAD = record(
    **dict.fromkeys(["size", "resident", "misses", "evictions", "victim", "own_words", "first_page", "used"], int),
    **dict.fromkeys(["free", "nodes", "bucket_bits", "scramble"], int),
)
_NODE = record(page=int, older=np.uint32, newer=np.uint32, chain=np.uint32, queue=np.uint16, mark=np.uint16)
_TABLE = (float, (8, 64))
_LHD = record(now=int, ranked_at=int, hand=int, hits=_TABLE, exposure=_TABLE, density=_TABLE, scratch=(float, 3 * 64))
_OWN = {"NRU": record(flipped=int), "ARC": record(target=float), "SIEVE": record(hand=int), "LHD": _LHD}
_OWN["W-TinyLFU"] = record(counted=int)


class _Reader:
    def __init__(self, stored: bytes | memoryview) -> None:
        self._stored, self.offset = stored, 0

    def take(self, kind: Any, count: int = 1) -> Any:
        values = np.frombuffer(self._stored, kind, count, self.offset)
        self.offset += values.nbytes
        return values

    def named(self, table: str, kind: Any, count: int = 1) -> Fields:
        values = self.take(kind, count)
        return {f"{table}.{field}": values[field] for field in kind.names}


def _policy_fields(reader: _Reader, name: str, size: int, nodes: int) -> Fields:
    fields = reader.named("own", _OWN[name]) if name in _OWN else {}
    if name == "LIRS":  # Node 0 held the clock.
        used_at = reader.take(float, nodes)
        fields = {"own.now": used_at[:1], "by_node.used_at": np.concatenate([[0], used_at[1:]])}
    elif name == "W-TinyLFU":
        fields["by_slot.counters"] = reader.take(np.uint64, 8 * (size // 2 + 1)).reshape(-1, 4)
    elif name == "LHD":  # Each of its classes is now a group of four.
        fields["own.density"] = np.tile(fields["own.density"], (1, 4, 1))
        fields |= reader.named("by_slot", record(used_at=int, kind=np.uint32, node=np.uint32), size)
        fields |= reader.named("by_node", record(used_at=int, uses=np.uint32, slot=np.uint32), nodes)
    return fields


def _column(start: Any, recent: Any, current: float, total: float) -> Fields:
    """One of the selector's columns, given its finished rounds by epoch and its count in this round."""
    epochs = np.array(recent, float)
    epochs[start["rounds"] // start["epoch_rounds"] % _EPOCHS] += current
    counts = {"epochs": epochs, "earlier": total - epochs.sum(), "losses": current, "long_run": np.sum(recent)}
    return {field: np.stack([count, count], axis=-1) for field, count in counts.items()}  # Every size was 1.


def _requests(start: Any) -> Fields:
    epoch, rounds = divmod(int(start["rounds"]), int(start["epoch_rounds"]))
    recent = np.where(np.arange(_EPOCHS) < epoch, start["epoch_rounds"], 0)
    recent[epoch % _EPOCHS] = rounds
    return _column(start, recent * start["round_length"], start["sampled"] % start["round_length"], start["sampled"])


def read_snapshot(stored: bytes | memoryview) -> Fields:
    reader = _Reader(stored)
    start = reader.take(_START)[0]
    overall = {
        "served": start["sampled"],
        "switches": start["switches"],
        "followed": [start["epochs"][:, -1].sum()] * 2,
    }
    overall["round_left"] = start["round_length"] - start["sampled"] % start["round_length"]
    overall["epoch"], overall["epoch_round"] = divmod(start["rounds"], start["epoch_rounds"])
    saved = {"accesses": start["accesses"], "bytes": float(start["accesses"]), "leader": _CACHES[start["leader"]]}
    saved |= {f"selector/{field}": value for field, value in overall.items()}
    saved |= {f"selector/requests/{field}": values for field, values in _requests(start).items()}
    for place, name in enumerate(_CACHES):
        head = reader.take(_HEAD)[0]
        fields = _policy_fields(reader, name, int(head["size"]), int(head["nodes"]))
        fields |= reader.named("nodes", _NODE, int(head["used"]))
        counts = {"capacity": head["size"], "held": head["resident"]}
        counts |= {field: head[field] for field in ("resident", "evictions", "used", "free")}
        fields |= {f"head.{field}": np.array([count]) for field, count in counts.items()}
        saved |= {f"caches/{name}/{field}": values for field, values in fields.items()}
        column = _column(start, start["epochs"][:, place], start["losses"][place], head["misses"])
        if place < _POLICIES:
            column |= {field: start[field][place] for field in ("weights", "rounds_ahead")}
        saved |= {f"selector/{name}/{field}": values for field, values in column.items()}
    if reader.offset != len(stored):
        raise StateError("the stored shadows of format 1 were made with other policies than that release had")
    return {name: np.asarray(values) for name, values in saved.items()}


def read_entry(stored: bytes | memoryview) -> Fields:
    """An entry of the journal."""
    return {"page": np.frombuffer(stored, np.int64)}

"""The `health` lists of regret records, as notes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

NAMED = 3  # tenants for each code


def health_notes(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """
    >>> finding = {"code": "bad_advice", "detail": "b sleeps"}
    >>> health_notes({"tenant": name, "health": [finding]} for name in "stuvw")[2:]
    ["tenant 'u' has bad_advice: b sleeps", '2 more tenant(s) have bad_advice']
    """
    notes, counts = [], Counter[str]()
    for record in records:
        for finding in record.get("health", ()):
            counts[code := finding["code"]] += 1
            if counts[code] <= NAMED:
                notes.append(f"tenant {record['tenant']!r} has {code}: {finding['detail']}")
    return notes + [f"{count - NAMED:,} more tenant(s) have {code}" for code, count in counts.items() if count > NAMED]

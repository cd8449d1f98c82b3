"""The `health` lists of regret records, as notes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

NAMED = 3  # tenants for each code


def health_notes(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Advice that could not be used is named even if it stopped long before the end.

    >>> finding = {"code": "bad_advice", "detail": "b sleeps"}
    >>> health_notes({"tenant": name, "health": [finding]} for name in "stuvw")[2:]
    ["tenant 'u' has bad_advice: b sleeps", '2 more tenant(s) have bad_advice']
    """
    notes, counts = [], Counter[str]()
    for record in records:
        findings = list(record.get("health", ()))
        if (unusable := record.get("unusable_advice")) and all(it["code"] != "bad_advice" for it in findings):
            named = ", ".join(f"{name!r} on {count:,}" for name, count in list(unusable.items())[:NAMED])
            findings.append({"code": "bad_advice", "detail": f"Earlier on, experts slept for it: {named}."})
        for finding in findings:
            counts[code := finding["code"]] += 1
            if counts[code] <= NAMED:
                notes.append(f"tenant {record['tenant']!r} has {code}: {finding['detail']}")
    return notes + [f"{count - NAMED:,} more tenant(s) have {code}" for code, count in counts.items() if count > NAMED]

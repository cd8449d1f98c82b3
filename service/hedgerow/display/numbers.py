"""Numbers, lengths of time and lists, as people read them."""

import math
from collections.abc import Sequence

NONE = "–"
_LARGE = ((1e12, "T"), (1e9, "B"), (1e6, "M"))
_SPANS = (("days", 86400), ("h", 3600), ("min", 60))


def count(value: float) -> str:
    return f"{round(value):,}"


def counted(value: float, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "label"), counted(2500, "label"), counted(2, "access", "accesses")
    ('1 label', '2,500 labels', '2 accesses')
    """
    return f"{count(value)} {noun if value == 1 else plural or noun + 's'}"


def number(value: float | None, digits: int = 3) -> str:
    """With so many significant digits, but for numbers below a million, which keep all of their whole part.

    >>> [number(value) for value in (0, 0.012345, -12.345, 123456.7, 999_999.9, 4.56e9, 1.234e-7, None)]
    ['0', '0.0123', '−12.3', '123,457', '1M', '4.56B', '1.23e-7', '–']
    """
    if value is None or not math.isfinite(value):
        return NONE
    size, sign = float(f"{abs(value):.{digits}g}"), "−" if value < 0 else ""
    if size and not 1e-4 <= size < 1e15:
        mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
        return f"{sign}{float(mantissa):.{digits}g}e{int(exponent)}"
    for unit, letter in _LARGE:
        if size >= unit:
            return f"{sign}{size / unit:.{max(digits, 3)}g}{letter}"
    return sign + (count(abs(value)) if size >= 10 ** (digits - 1) else f"{size:,.{digits}g}")


def percent(share: float | None) -> str:
    """Only 0 is 0%, and only 1 is 100%.

    >>> [percent(share) for share in (0, 0.0001, 0.0234, -0.456, 0.996, 0.99999, 12.5)]
    ['0%', '<0.1%', '2.3%', '−46%', '99.6%', '>99.9%', '1,250%']
    """
    if share is None or not math.isfinite(share):
        return NONE
    size = abs(100 * share)
    if 1e-9 < size < 0.05:
        return "<0.1%"
    if 99.95 <= 100 * share < 100 - 1e-9:
        return ">99.9%"
    return f"{number(round(100 * share, 1 if size < 10 or 90 < size < 100 else 0))}%"


def duration(seconds: float | None) -> str:
    """
    >>> [duration(seconds) for seconds in (0.25, 90, 150, 86400, 3e6)]
    ['250 ms', '90 s', '2.5 min', '24 h', '35 days']
    """
    if seconds is None or not math.isfinite(seconds):
        return NONE
    if seconds < 1:
        return f"{round(1000 * seconds)} ms"
    unit, size = next((span for span in _SPANS if seconds >= 2 * span[1]), ("s", 1))
    return f"{number(round(seconds / size, 1 if seconds < 10 * size else 0))} {unit}"


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a", "b"]), listed("abcdefg")
    ('a and b', 'a, b, c and 4 more')
    """
    *others, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3:,} more"]
    return f"{', '.join(others)} and {last}" if others else last

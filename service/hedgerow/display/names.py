"""Users' names on a screen: short enough to fit, never alike, and each with one colour."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os.path import commonprefix

WIDTH = 28
COLOURS = 7  # the classes c0 to c6 of the style sheet
REST = "rest"  # the class of all names that have no colour of their own
_AROUND = 3  # characters that are kept on each side of a difference


def shortened(names: Iterable[str], width: int = WIDTH) -> dict[str, str]:
    """Each name in about ``width`` characters. A longer one keeps its ends, and what tells it from the others.

    >>> list(shortened([f"forecasting/production/{region}/gradient-boosting" for region in ("eu", "us")]).values())
    ['forecas…on/eu/g…oosting', 'forecas…on/us/g…oosting']
    """
    short = {name: _keeping(name, width, width // 2, ()) for name in names}
    alike = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for group in (sorted(group) for group in alike.values() if len(group) > 1):
        places = {len(commonprefix(pair)) for pair in pairwise(group)}  # noqa: RUF071 (Names are not paths.)
        apart = {name: _keeping(name, width, width // 4, places) for name in group}
        short |= apart if len(set(apart.values())) == len(group) else {name: name for name in group}
    return short


def _keeping(name: str, width: int, ends: int, places: Iterable[int]) -> str:
    if len(name) <= width + 1:
        return name
    kept = {*range(ends), *range(len(name) - ends, len(name))}
    kept.update(at for place in places for at in range(max(place - _AROUND, 0), min(place + _AROUND + 1, len(name))))
    return "".join(name[at] if at - 1 in kept or not at else f"…{name[at]}" for at in sorted(kept))


def colours(importance: Mapping[str, float]) -> dict[str, str]:
    """A class of the style sheet for each of the most important names. They go by name, so that they seldom change.

    >>> colours({"rules": 0.9, "gbm": 0.1})
    {'gbm': 'c0', 'rules': 'c1'}
    """
    chosen = sorted(importance, key=lambda name: (-importance[name], name))[:COLOURS]
    return {name: f"c{place}" for place, name in enumerate(sorted(chosen))}

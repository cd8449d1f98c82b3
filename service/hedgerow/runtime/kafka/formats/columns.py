"""What every format does: read some fields of many records, as a column for each field.

A cell holds a value that msgspec can write as JSON, or `ABSENT`, or the `InputError` that says why its record cannot be
read. So a bad record costs no other its place.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeVar

from hedgerow.errors import InputError

Path = tuple[str, ...]
"""The names that lead to a nested field. The empty path is the whole record."""
Columns = dict[Path, Sequence[Any]]
Group = TypeVar("Group", bound=Hashable)

ABSENT: Any = object()
"""The cell of a record that has no such field. None is that of a field which is null."""
TYPE_NAME: Path = ("\0type",)
"""It leads to no field, but to the full name of the record's own type in Avro or Protobuf."""


class Selection(NamedTuple):
    paths: frozenset[Path]
    verbatim: frozenset[Path] = frozenset()
    """Those of the paths whose values are only copied, so that they may stay as unparsed JSON."""


class Format(Protocol):
    def read(self, payloads: Sequence[bytes], selection: Selection) -> Columns: ...


class Unreadable(NamedTuple):
    """The format of records that are all refused for one cause."""

    error: InputError

    def read(self, payloads: Sequence[bytes], selection: Selection) -> Columns:
        return dict.fromkeys(selection.paths, [self.error] * len(payloads))


def branches(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """What remains of the paths, by their first name."""
    found = defaultdict(list)
    for path in filter(None, paths):
        found[path[0]].append(path[1:])
    return found


def under(name: str, columns: Columns) -> Columns:
    return {(name, *path): column for path, column in columns.items()}


def walk(values: Sequence[Any], paths: Iterable[Path]) -> Columns:
    """The columns of records that are dicts and lists.

    >>> walk([{"a": [5, 6]}, {"a": None}], [("a", "1")])
    {('a', '1'): [6, None]}
    """
    columns: Columns = {(): values} if () in paths else {}
    for name, rest in branches(paths).items():
        try:
            members = list(map(itemgetter(name), values))
        except (KeyError, TypeError):
            members = [_member(value, name) for value in values]
        columns |= under(name, walk(members, rest))
    return columns


def _member(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name, ABSENT)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return value if value is None or isinstance(value, InputError) else ABSENT


def places_by_group(groups: Sequence[Group]) -> dict[Group, Sequence[int]]:
    if len(distinct := set(groups)) <= 1:
        return dict.fromkeys(distinct, range(len(groups)))
    places = defaultdict(list)
    for place, group in enumerate(groups):
        places[group].append(place)
    return dict(places)


def pick(cells: Sequence[Any], places: Sequence[int]) -> Sequence[Any]:
    """The cells at these rising places."""
    return cells if len(places) == len(cells) else [cells[place] for place in places]


def read_by_group(
    groups: Sequence[Group], payloads: Sequence[bytes], read: Callable[[Group, Sequence[bytes]], Columns]
) -> Columns:
    """Read the payloads of each group together, and put the cells back in the order of the payloads."""
    columns: dict[Path, list[Any]] = defaultdict(lambda: [ABSENT] * len(payloads))
    for group, places in places_by_group(groups).items():
        found = read(group, pick(payloads, places))
        if len(places) == len(payloads):
            return found
        for path, cells in found.items():
            column = columns[path]
            for place, cell in zip(places, cells, strict=True):
                column[place] = cell
    return dict(columns)

"""Which columns say what is forecast, by whom and when. The names of statsforecast and the hubverse need no option."""

import re
from dataclasses import dataclass, field

from hedgerow.errors import InputError
from hedgerow.replay.batches import Reading
from hedgerow.replay.roles import PANEL_ROLES, place_of
from hedgerow.tables import Table

NAMES = {
    "target_time": ("target_time", "target_end_date", "target_date", "ds"),
    "time": ("cutoff", "origin_date", "reference_date", "forecast_date", "time"),
    "series": ("series", "unique_id", "location"),
    "horizon": ("horizon",),
    "expert": ("expert", "model_id", "model"),
    "value": ("value",),
    "quantile": ("quantile", "output_type_id", "quantile_level"),
    "output_type": ("output_type",),
    "label": ("label", "observation", "oracle_value", "y"),
    "label_time": ("label_time",),
    "tenant": ("tenant",),
    "id": ("id",),
}
"""By role: the names that give a column that role, in order of preference."""

SUBSERIES = ("target", "age_group", "scenario_id")  # In the hubverse they divide a location into several series.


@dataclass
class Columns:
    """Places in the table."""

    places: dict[str, int] = field(default_factory=dict)  # by role, but for ``series``
    series: list[int] = field(default_factory=list)  # together they name the series

    @property
    def is_long(self) -> bool:
        return "expert" in self.places

    @property
    def is_panel(self) -> bool:
        return bool(self.series or self.places.keys() & PANEL_ROLES)

    @property
    def of_questions(self) -> list[int]:
        """Those that tell one question from another."""
        roles = "tenant", "id", "time", "target_time", "horizon"
        return sorted({*self.series, *(self.places[role] for role in roles if role in self.places)})


def find_panel_columns(table: Table, reading: Reading, by_name: bool) -> Columns:
    """Without ``by_name``, only the user can give a column one of the ``PANEL_ROLES``."""
    given = {role: name for role, name in reading.columns.items() if role in NAMES}
    if reading.labels is not None:  # These are columns of the truths.
        given = {role: name for role, name in given.items() if role not in ("label", "label_time")}
    series = _series(table, given.pop("series")) if "series" in given else []
    places = {role: place_of(table, name) for role, name in given.items()}
    withheld = {table.find(name) for name in (*reading.ignore, *reading.use)}
    spoken_for = withheld | {table.find(name) for name in reading.columns.values()} | {*series}
    found = {role: find_any(table, names, spoken_for) for role, names in NAMES.items() if role not in places}
    if by_name:
        _settle_times(table, places, found, withheld)
    else:
        found = {role: at for role, at in found.items() if role not in PANEL_ROLES}
    every = {role: at for role, at in found.items() if at is not None} | places
    _settle_long(table, every, places)
    if "target_time" not in every and "expert" not in every:  # Such names as `y` and `location` may be anything here.
        every = {role: at for role, at in every.items() if role in places or at == table.find(role)}
        if "label" not in every and (series or every.keys() & PANEL_ROLES) and found.get("label") is not None:
            every["label"] = found["label"]  # type: ignore[assignment]
    if "series" in every:
        series = [every.pop("series")]
    if "expert" in every and "series" not in reading.columns:
        series += [at for at in map(table.find, SUBSERIES) if at is not None and at not in spoken_for]
    if reading.labels is not None:
        every.pop("label_time", None)
    return Columns(every, series)


def find_any(table: Table, names: tuple[str, ...], but: set[int | None]) -> int | None:
    return next((at for at in map(table.find, names) if at is not None and at not in but), None)


def _series(table: Table, name: str) -> list[int]:
    return [place_of(table, part) for part in ([name] if table.find(name) is not None else name.split(","))]


def _settle_times(
    table: Table, places: dict[str, int], found: dict[str, int | None], withheld: set[int | None]
) -> None:
    """A table that says when a forecast was made must not be read as if it had been made when it came true."""
    origin = find_any(table, NAMES["time"][:-1], withheld)
    target = places.get("target_time", find_any(table, NAMES["target_time"], withheld))
    if "target_time" not in places and target == table.find("ds") and origin is table.find("unique_id") is None:
        target = None  # Alone, `ds` is any date.
    taken = {*places.values(), *withheld, origin, target, table.find("label_time")}
    dates = [at for at, kind in enumerate(table.kinds) if kind == "date" and at not in taken and _is_dated(table, at)]
    if target is None and origin is not None and _is_dated(table, origin):
        others = [places["time"]] if places.get("time", origin) != origin else dates
        target = others[0] if len(others) == 1 else None
    elif target is not None and found.get("time", 0) is None and len(dates) == 1:
        found["time"] = dates[0]
    if origin is not None and target is not None and places.get("time") == target:
        raise InputError(
            f"--column time: {table.sample.title(target)} says when the truth is due, and the forecast was made at "
            f"{table.sample.title(origin)}; leave the option out, or give --ignore {table.names[origin]}"
        )
    found["target_time"] = target


def _is_dated(table: Table, place: int) -> bool:
    """Whether it holds whole dates, and not a year or a weekday."""
    return any(len(text) >= 7 and not re.fullmatch(r"-?[0-9]*\.[0-9]+", text) for text in table.sample.texts(place))


def _settle_long(table: Table, every: dict[str, int], given: dict[str, int]) -> None:
    """A table is long if it has both ``expert`` and ``value``."""
    asked = given.keys() & {"expert", "value", "quantile"}
    keyed = every.keys() & {"id", "time", "target_time", "series", "horizon"}
    if every.keys() >= {"expert", "value"} and (asked or (keyed and table.kinds[every["expert"]] != "number")):
        return
    if asked or every.keys() >= {"value", "quantile"}:
        missing = "value" if "expert" in every else "expert"
        raise InputError(f"{table.path} is a long table with no column `{missing}`: give --column {missing}=NAME")
    for role in ("expert", "value", "quantile", "output_type"):
        every.pop(role, None)

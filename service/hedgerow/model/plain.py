"""Python's many kinds of values and tables, as the events and the kernels have them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from hedgerow.errors import InputError
from hedgerow.events.base import explain
from hedgerow.events.inputs import Label, Question
from hedgerow.jit import Words

_ASKED = "advice", "features", "instance", "weight", "meta", "series", "horizon", "target_time"
_TOLD = "label", "losses", "loss", "reward", "action", "propensity", "revision", "series", "target_time"
E = TypeVar("E", Question, Label)


def read_question(tenant: str, id: Any, *given: Any) -> Question:
    """The event of these arguments of ``Predictor.predict``, in their order."""
    return _read(Question, tenant, id, zip(_ASKED, given, strict=True))


def read_label(tenant: str, id: Any, *given: Any) -> Label:
    """The same for ``Predictor.learn``."""
    return _read(Label, tenant, id, zip(_TOLD, given, strict=True))


def _read(model: type[E], tenant: str, id: Any, given: Iterable[tuple[str, Any]]) -> E:
    fields = {"tenant": tenant} if id is None else {"tenant": tenant, "id": str(id)}
    for name, value in given:
        if value is not None:
            fields[name] = value if type(value) is str else _READERS.get(name, plain)(value)
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _weight(value: Any) -> Any:
    """NaN is refused, where ``plain`` would make it the default."""
    return value.item() if isinstance(value, np.generic) else value


def _time(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[ms]"))
    return value.isoformat() if isinstance(value, date) else plain(value)


_READERS: dict[str, Callable[[Any], Any]] = {"weight": _weight, "target_time": _time, "meta": lambda meta: meta}


def plain(value: Any, depth: int = 2) -> Any:
    """NumPy values and other containers as JSON has them. NaN, a sleeper, becomes None."""
    if value is None or type(value) in (float, str):
        return None if value != value else value
    if type(value) is int:
        return value if value.bit_length() < 1000 else math.inf
    if isinstance(value, Mapping) and depth:  # Anything deeper is refused as it stands.
        read = plain if depth > 1 else _chance
        return {name if type(name) is str else str(name): read(item, depth - 1) for name, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and value != value else value


def _chance(value: Any, depth: int) -> Any:
    """NaN among an expert's probabilities spoils them all, so it stays."""
    return math.nan if (read := plain(value, depth)) is None else read


def read_advice_table(advice: Any, experts: Sequence[str] | None) -> tuple[Words, list[str]]:
    """The numbers of an array or a data frame, and the names of its columns.

    >>> read_advice_table({"a": [1, 2], "b": [3, None]}, None)
    (array([[ 1.,  3.],
           [ 2., nan]]), ['a', 'b'])
    """
    own = _column_names(advice)
    if hasattr(advice, "isna"):  # pandas, whose missing values NumPy cannot read
        advice = advice.astype(object).mask(advice.isna()) if advice.isna().to_numpy().any() else advice
    elif own is not None:
        advice = np.column_stack([read_numbers(advice[name], f"advice.{name}") for name in own]) if own else []
    table = read_numbers(advice, "advice")
    names = list(map(str, range(table.shape[-1] if table.ndim else 0) if own is None else own))
    renamed = experts is not None and (own is None or sorted(map(str, experts)) != sorted(names))
    return table, list(map(str, experts or ())) if renamed else names


def _column_names(table: Any) -> list[Any] | None:
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return table.dtype.names and list(table.dtype.names)
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)  # Arrow's, or pandas' and polars'
    return None if names is None else list(names)


def read_numbers(values: Any, what: str) -> Words:
    try:
        return np.require(np.asarray(values, np.float64), requirements=["C", "W"])
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what}: run takes only numbers, in columns of one length") from None

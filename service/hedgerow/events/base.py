"""Field types that events and settings share, and the wording of validation errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    TypeAdapter,
    ValidationError,
)

from hedgerow.errors import InputError

NAME_LENGTH = 256
LARGEST = 1e50  # Learners sum squares of squared errors, which must stay finite.

Name = Annotated[str, Field(min_length=1, max_length=NAME_LENGTH, strict=True)]
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST, allow_inf_nan=False, strict=True)]
Id = Annotated[
    Name,
    BeforeValidator(lambda id: str(id) if type(id) is int else id, json_schema_input_type=Name | StrictInt),
]

# They stop at their first bad member: an error for each of a million would take a gigabyte.
_T = TypeVar("_T")
ListOf = Annotated[list[_T], Field(fail_fast=True)]
ByName = Annotated[dict[Name, _T], Field(fail_fast=True)]
MOST_FAULTS = 10_000

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = rf"^ *([0-9]+(?:\.[0-9]+)?) *({'|'.join(_SECONDS)}) *$"


def _seconds(value: Any) -> Any:
    """
    >>> _seconds("1.5 h"), _seconds(20)
    (5400.0, 20)
    """
    match = re.match(_DURATION, value.lower()) if isinstance(value, str) else None
    return float(match[1]) * _SECONDS[match[2]] if match else value


Duration = Annotated[
    float,
    Field(ge=0, le=100 * 365 * 86400),
    BeforeValidator(
        _seconds, json_schema_input_type=Annotated[float, Field(ge=0)] | Annotated[str, Field(pattern=_DURATION)]
    ),
]


@cache
def _times() -> TypeAdapter[datetime]:
    return TypeAdapter(datetime)


@lru_cache(maxsize=4096)
def milliseconds(time: str | float) -> int:
    """A time since 1970. One with no zone is in UTC, and a number is in seconds or, from 2e10 on, in milliseconds.

    >>> milliseconds("1970-01-02"), milliseconds("1970-01-01T01:00:01+01:00"), milliseconds(2e9), milliseconds(2e12)
    (86400000, 1000, 2000000000000, 2000000000000)
    """
    try:
        moment = _times().validate_python(time)
    except ValidationError:
        raise ValueError("must be a time such as 2026-03-01T12:00Z, or seconds or milliseconds since 1970") from None
    return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _is_a_time(time: str | float) -> str | float:
    milliseconds(time)
    return time


Time = Annotated[Name | StrictInt | Number, AfterValidator(_is_a_time)]


class Settings(BaseModel):
    """Base of all settings. A misspelt name is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Event(BaseModel):
    """Base of all events. Fields that Hedgerow does not know are ignored."""

    model_config = ConfigDict(defer_build=True)

    tenant: Name


def explain(error: ValidationError) -> str:
    """The first few faults, each after the name of its field. Values are left out, as they may be secret."""
    if error.error_count() > MOST_FAULTS:
        return f"it has {error.error_count()} unknown or invalid fields"
    faults: dict[str, list[str]] = {}
    for fault in error.errors(include_url=False, include_input=False)[:20]:
        path = (str(part)[:60] for part in fault["loc"] if not _UNION_MEMBER.match(str(part)))
        faults.setdefault(".".join(path), []).append(fault["msg"].removeprefix("Value error, "))
    return "; ".join(f"{path}: {texts[0]}" if path else texts[0] for path, texts in list(faults.items())[:3])


_UNION_MEMBER = re.compile(r"(constrained-|function-)|(dict|list|nullable)\[|(str|int|float|bool)$")


@contextmanager
def explained(reason: str = "invalid") -> Iterator[None]:
    """Turn pydantic's errors into an ``InputError``."""
    try:
        yield
    except ValidationError as error:
        malformed = error.error_count() == 1 and error.errors(include_input=False)[0]["type"] == "json_invalid"
        raise InputError(explain(error), "malformed" if malformed else reason) from None

"""How records with one id, each with some experts' advice, become one question."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from hedgerow.errors import InputError

_SINGLE = "instance", "series", "horizon"  # Any record may give these, and all that do must agree.


class Merged(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The question so far. ``Model.pack`` takes it as one."""

    advice: dict[str, Any] = {}
    features: dict[str, Any] | None = None
    instance: Any = None
    series: str | None = None
    horizon: int | None = None
    weight: float | None = None
    echo: dict[str, bytes] = {}  # the fields that are copied to the prediction, as JSON

    def check(self, question: Any) -> None:
        """Raises ``InputError`` if a record contradicts those before it."""
        advice, features, weight = question.advice or {}, question.features or {}, getattr(question, "weight", None)
        clashes = [f"advice.{name}" for name in advice if _differ(self.advice.get(name), advice[name])]
        clashes += [f"features.{name}" for name in features if _differ((self.features or {}).get(name), features[name])]
        clashes += ["weight"] * _differ(self.weight, weight)
        clashes += [name for name in _SINGLE if _differ(getattr(self, name), getattr(question, name))]
        if clashes:
            raise InputError(f"{clashes[0][:300]}: an earlier record with this id gave another", "conflicting_question")

    def merge(self, question: Any, echo: Mapping[str, Any]) -> None:
        """Take in a record that has been checked. Of the echoed fields, the first given stands."""
        advice, weight = question.advice or {}, getattr(question, "weight", None)
        self.advice = self.advice | {name: value for name, value in advice.items() if self.advice.get(name) is None}
        if question.features is not None:
            self.features = (self.features or {}) | question.features
        for name in _SINGLE:
            if (value := getattr(question, name)) is not None:
                setattr(self, name, value)
        self.weight = self.weight if weight is None else weight
        self.echo = {name: msgspec.json.encode(value) for name, value in echo.items()} | self.echo

    def has_heard(self, experts: Iterable[str] | None) -> bool:
        """Whether all of them have spoken, if only to give null."""
        return self.advice.keys() >= set(experts or ())


def _differ(first: Any, second: Any) -> bool:
    return first is not None and second is not None and first != second and first == first

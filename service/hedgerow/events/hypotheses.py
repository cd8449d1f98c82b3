"""Hypothesis classes that a tenant can declare."""

from typing import Literal

from hedgerow.events.base import Settings


class Thresholds(Settings):
    kind: Literal["thresholds"]
    points: list[float]


Hypotheses = Thresholds

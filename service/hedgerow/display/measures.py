"""What each task is called, and what its loss means to a person."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hedgerow.display.numbers import counted, number, percent

TASKS = {
    "number": "predicts a number",
    "classes": "predicts a class",
    "ranking": "ranks items",
    "choice": "chooses an action",
    "paging": "chooses a page-replacement policy",
}


class Measure(NamedTuple):
    """A loss, in words.

    >>> rank = measure_for("ranking", "reciprocal-rank")
    >>> rank.title, rank.figure(0.25), measure_for("number", "zero-one").figure(0.077)
    ('mean reciprocal rank', '0.75', '92.3%')
    """

    noun: str  # as in "12% less square loss"
    title: str  # of the figure that people are shown, as in "mean square loss"
    better: str = "less"
    worse: str = "more"
    top: float | None = None  # If given, the figure is this less the mean loss, so a higher one is better.
    as_share: bool = False  # whether the figure is a percentage
    relative: bool = True  # whether 0 is a perfect loss, so that the ratio of two losses has a meaning
    unit: tuple[str, str] = ("label", "labels")  # a round

    def value(self, mean_loss: Any) -> Any:
        """The figure for a mean loss, or for an array of them."""
        return mean_loss if self.top is None else self.top - mean_loss

    def figure(self, mean_loss: float | None, digits: int = 3) -> str:
        if mean_loss is None:
            return number(None)
        if self.as_share:
            return percent(self.value(mean_loss)) if digits <= 3 else f"{self.value(mean_loss):.{digits - 2}%}"
        return number(self.value(mean_loss), digits)

    def rounds(self, rounds: float) -> str:
        return counted(rounds, *self.unit)


_ACCESSES = "access", "accesses"
_MEASURES = {
    "brier": Measure("Brier score", "mean Brier score", "lower", "higher"),
    "zero-one": Measure("mistakes", "accuracy", "fewer", top=1, as_share=True),
    "reciprocal-rank": Measure("mean reciprocal rank", "mean reciprocal rank", "higher", "lower", 1, relative=False),
    "cost": Measure("mean cost", "mean cost", "lower", "higher", relative=False),
    "reward": Measure("mean reward", "mean reward", "higher", "lower", 0, relative=False),
    "misses": Measure("misses", "miss ratio", "fewer", as_share=True, unit=_ACCESSES),
    "missed bytes": Measure("missed bytes", "missed bytes per access", "fewer", unit=_ACCESSES),
}


def measure_for(task: str, loss_name: str | None) -> Measure:
    """``loss_name`` is that of a regret record, or "reward" for a cost that was sent as one."""
    if task == "classes" and loss_name == "square":
        return _MEASURES["brier"]
    noun = f"{loss_name} loss" if loss_name else "loss"
    return _MEASURES.get(loss_name or "") or Measure(noun, f"mean {noun}")


def measure_of(record: Mapping[str, Any]) -> Measure:
    """For a regret record."""
    return measure_for(record["task"], record.get("loss_name"))


def total_weight(record: Mapping[str, Any]) -> float:
    """Of a regret record's rounds. It has the field only if some weight is not 1."""
    return record.get("total_weight") or record["rounds"]


def accuracy(record: Mapping[str, Any]) -> float | None:
    """The share of a regret record's predictions that were right, if its task has right answers."""
    mistakes = record.get("mistakes")
    return 1 - mistakes / record["rounds"] if mistakes is not None and record["rounds"] else None

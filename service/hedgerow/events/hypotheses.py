"""Hypothesis classes that a tenant can declare. Their hypotheses answer 0 or 1, and serve as its experts."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator, model_validator

from hedgerow.events.base import Id, Name, Number, Settings

MOST_HYPOTHESES = 65_536
MOST_INSTANCES = 262_144
MOST_CELLS = 1 << 24
MOST_TREE_DEPTH = 12


def _distinct(values: list[Any]) -> list[Any]:
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{value!r} is there {count} times")
    return values


class Grid(Settings):
    """Evenly spaced cuts, both ends included."""

    low: Number
    high: Number
    count: int = Field(ge=2, le=MOST_HYPOTHESES)

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self


def _form(value: Any) -> str:
    """Which member of a union a value is meant as, so that an error speaks of that one alone."""
    return "dict[]" if isinstance(value, dict | Settings) else "list[]"


_OBJECT, _OTHER = Tag("dict[]"), Tag("list[]")  # Error messages leave out tags of this form.
Cuts = Annotated[
    Annotated[
        list[Number], Field(fail_fast=True, min_length=1, max_length=MOST_HYPOTHESES), AfterValidator(_distinct), _OTHER
    ]
    | Annotated[Grid, _OBJECT],
    Discriminator(_form),
]


class HypothesisTable(Settings):
    """Any finite class, spelt out. A question names a row as its `instance`."""

    kind: Literal["table"]
    names: Annotated[
        list[Name], Field(fail_fast=True, min_length=1, max_length=MOST_HYPOTHESES), AfterValidator(_distinct)
    ]
    rows: dict[Id, Annotated[str, Field(pattern="^[01]+$")]] = Field(
        fail_fast=True,
        min_length=1,
        max_length=MOST_INSTANCES,
        description='For each instance, the answers in the order of `names`, such as "0110".',
    )

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if len(self.names) * len(self.rows) > MOST_CELLS:
            raise ValueError(f"a table may have at most {MOST_CELLS} cells")
        for instance, answers in self.rows.items():
            if len(answers) != len(self.names):
                raise ValueError(f"the row {instance!r} has {len(answers)} answers for {len(self.names)} names")
        return self


class _OnALine(Settings):
    cuts: Cuts
    feature: Name | None = Field(None, description="The feature that holds x. By default x is the `instance`.")


class Thresholds(_OnALine):
    """For each cut c, the hypothesis `x >= c`."""

    kind: Literal["thresholds"]


class Intervals(_OnALine):
    """For each two cuts a < b, the hypothesis `a <= x < b`; and `never`."""

    kind: Literal["intervals"]


class Stumps(Settings):
    """For each feature f and each of its cuts c, the hypotheses `f >= c` and `f < c`."""

    kind: Literal["stumps"]
    cuts: dict[Name, Cuts] = Field(fail_fast=True, min_length=1, max_length=MOST_HYPOTHESES // 2)


class Split(Settings):
    """A node of a decision tree. A leaf is 0 or 1."""

    feature: Name
    threshold: Number
    low: "Node" = Field(description="Taken if the feature is at most the threshold.")
    high: "Node"
    missing: Literal["low", "high"] | None = Field(
        None, description="Taken if the feature is absent. By default an absent feature is 0."
    )


Node = Annotated[Annotated[Literal[0, 1], _OTHER] | Annotated[Split, _OBJECT], Discriminator(_form)]


class Trees(Settings):
    """Decision trees over named features, as `hedgerow boost` writes them."""

    kind: Literal["trees"]
    trees: dict[Name, Node] = Field(fail_fast=True, min_length=1, max_length=MOST_HYPOTHESES)

    @field_validator("trees")
    @classmethod
    def _are_shallow(cls, trees: dict[str, int | Split]) -> dict[str, int | Split]:
        nodes = list(trees.values())
        for _ in range(MOST_TREE_DEPTH + 1):
            nodes = [child for node in nodes if isinstance(node, Split) for child in (node.low, node.high)]
        if nodes:
            raise ValueError(f"a tree may be at most {MOST_TREE_DEPTH} splits deep")
        return trees


Hypotheses = Annotated[HypothesisTable | Thresholds | Intervals | Stumps | Trees, Field(discriminator="kind")]

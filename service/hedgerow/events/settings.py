"""A tenant's settings, and its exported state."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, StrictBool, field_validator

from hedgerow.events.base import LARGEST, ByName, Duration, ListOf, Name, Number, Settings, explained
from hedgerow.events.hypotheses import Hypotheses
from hedgerow.events.paging import PagingSettings

STATE_FORMAT = 2  # of exports and saved predictors
MOST_LEVELS = 99  # of the setting ``quantiles``

TaskName = Literal["number", "classes", "ranking", "choice", "paging"]
LossName = Literal["square", "absolute", "log", "pinball", "zero-one"]


class TenantSettings(PagingSettings):
    """How a tenant learns. Any further key is a parameter of its learner, such as `eta` or `horizon`."""

    model_config = ConfigDict(extra="allow")

    task: TaskName | None = Field(None, description="What is predicted. By default `number`, or the learner's task.")
    learner: Name = "auto"
    loss: LossName | None = Field(None, description="By default `square`, or the only loss that the learner has.")
    quantile: float = Field(0.5, gt=0, lt=1, description="The quantile of the pinball loss.")
    quantiles: list[Annotated[float, Field(ge=1e-6, le=1 - 1e-6)]] | None = Field(
        None, min_length=1, max_length=MOST_LEVELS, description="Levels for each prediction, such as [0.05, 0.5, 0.95]."
    )
    quantile_advice: StrictBool | None = Field(
        None, description="Whether experts give quantiles, and not numbers. By default the first question decides."
    )
    prior: ByName[Annotated[float, Field(ge=0, le=LARGEST)]] | None = Field(
        None, description="Initial trust by expert, on any scale. An expert not named gets the smallest share."
    )
    hypotheses: Hypotheses | None = Field(None, description="A class whose hypotheses serve as the experts.")
    seed: int = Field(0, ge=0, lt=2**63, description="With the tenant and the id, it fixes every random draw.")
    window: int = Field(500, ge=1, le=10**12, description="The least number of rounds that count as recent.")
    label_timeout: Duration = Field(86400.0, description='How long a question waits, in seconds or like "24h".')
    dedupe_window: Duration = Field(3600.0, description="How long an id is remembered once it no longer waits.")
    default_label: Number | StrictBool | Name | None = Field(
        None, description="What silence means. Every question is then learned at its timeout, with its label or this."
    )
    label_hold: Duration = Field(0.0, description="How long a label waits for a revision before it is learned.")
    experts: Annotated[ListOf[Name], Field(min_length=1)] | None = Field(
        None, description="Questions with one id are merged until all these have spoken, or `advice_wait` is over."
    )
    advice_wait: Duration = Field(1.0, description="How long a question waits for the rest of `experts`.")
    shadow: ListOf[Name] | None = Field(None, description="Experts that are scored, and have no say.")
    inherit: ByName[Name] | None = Field(None, description="For a newcomer, the expert whose trust it starts with.")

    @field_validator("quantiles")
    @classmethod
    def _in_order(cls, levels: list[float] | None) -> list[float] | None:
        return levels and sorted({round(level, 12) for level in levels})

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def given(self) -> dict[str, Any]:
        """The settings that were given, as JSON values."""
        return self.model_dump(mode="json", include=self.model_fields_set | set(self.parameters))

    def changed_by(self, change: "TenantSettings") -> Self:
        """These settings with those of ``change`` on top. Another learner starts from its own default parameters.

        >>> old = TenantSettings(learner="hedge", eta=2, label_timeout="5m")
        >>> old.changed_by(TenantSettings(learner="boa")).given()
        {'learner': 'boa', 'label_timeout': 300.0}
        """
        kept, given = self.given(), change.given()
        if given.get("learner", self.learner) != self.learner:
            kept = {name: value for name, value in kept.items() if name not in self.parameters}
        with explained():
            return self.model_validate({name: value for name, value in (kept | given).items() if value is not None})

    def learns_like(self, other: "TenantSettings") -> bool:
        """Whether state learned under ``other`` still means the same under these settings."""
        timing = {"label_timeout", "dedupe_window", "window", "default_label", "label_hold", "experts", "advice_wait"}
        return self.model_dump(exclude=timing) == other.model_dump(exclude=timing)


class Snapshot(Settings):
    """What a tenant has learned, as `export` writes it and `import` reads it. It holds no pending questions."""

    format: int = Field(STATE_FORMAT, description="The version of the state's layout.")
    settings: TenantSettings
    columns: ListOf[Name] = Field(description="The experts or features, in the order of the state.")
    fields: dict[str, JsonValue] | None = Field(None, description="The names and types of what `state` holds.")
    state: str = Field(description="The learner's memory in base64, with a checksum.")

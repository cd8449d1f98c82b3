"""The events that Hedgerow publishes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from hedgerow.events.base import Event

Reason = Literal[
    "malformed",
    "invalid",
    "limit",
    "conflicting_question",
    "conflicting_label",
    "orphan",
    "superseded",
    "unknown_tenant",
    "invalid_state",
    "needs_force",
    "quarantined",
    "internal",
]
HealthCode = Literal[
    "labels_stalled",
    "unmatched_labels",
    "one_sided_labels",
    "bad_advice",
    "rejections",
    "unknown_fields",
    "quarantined",
]


class Finding(BaseModel):
    """Something about a tenant that needs attention."""

    model_config = ConfigDict(defer_build=True)

    code: HealthCode = Field(description="A stable code.")
    detail: str = Field(description="What was seen, and the fix.")


class Prediction(Event):
    """The answer to a question. Some learners add fields, such as an interval."""

    model_config = ConfigDict(extra="allow")

    id: str
    prediction: float | str | list[str] = Field(description="A number, a class, an action or a ranking.")
    rounds: int = Field(description="The number of labels that the learner had seen.")
    probability: float | None = Field(None, description="With the zero-one loss: the chance of predicting 1.")
    probabilities: dict[str, float] | None = Field(None, description="For each class or action.")
    quantiles: dict[str, float] | None = Field(None, description="With that setting: by level, and never crossing.")
    series: str | None = Field(None, description="That of the question, if it had one.")
    horizon: int | None = Field(None, description="That of the question, if it had one.")
    target_time: str | int | float | None = Field(None, description="That of the question, if it had one.")
    meta: JsonValue = Field(None, description="That of the question, if it had one.")


class Regret(Event):
    """How a tenant does against its best expert. Some learners add fields, such as their phase."""

    model_config = ConfigDict(extra="allow")

    learner: str
    task: str
    time: int = Field(description="When the tenant last changed, in milliseconds since 1970.")
    rounds: int = Field(description="Labels learned from.")
    loss: float = Field(description="The total loss of the published predictions.")
    best_expert: str | None = Field(description="The expert against which the regret is largest.")
    best_loss: float | None = Field(description="Its total loss, on the rounds where it gave advice.")
    regret: float | None = Field(description="Our loss minus its loss, on those rounds.")
    bound: float | None = Field(description="The guarantee: regret never exceeds it. Null where no theorem applies.")
    delay_cost: float = Field(description="The part of the loss that is due to labels coming late.")
    weights: dict[str, float]
    expert_losses: dict[str, float]
    expert_rounds: dict[str, int] | None = Field(None, description="For experts that missed rounds: those they had.")
    expert_regrets: dict[str, float] | None = Field(None, description="For the same experts: our regret against each.")
    recent_rounds: int = Field(description="The length of the recent window: one to two times the `window` setting.")
    recent_loss: float
    recent_regret: float | None
    mistakes: int | None = Field(None, description="With the zero-one loss: the wrong predictions, as drawn.")
    estimated: bool = Field(False, description="True if experts' losses, and so the regret, are estimates.")
    questions: int = Field(description="Questions answered.")
    pending: int = Field(description="Questions that wait for their label.")
    held: int = Field(0, description="Those of the pending questions whose label has come, and is not yet learned.")
    defaulted: int = Field(0, description="Questions that were learned with `default_label`.")
    gathering: int = Field(0, description="Questions that wait for more of `experts` to speak.")
    early_labels: int = Field(description="Labels that wait for their question.")
    expired: int = Field(description="Questions that got no label in time, or before a reset.")
    orphaned: int = Field(description="Labels that met no open question.")
    duplicates: int = Field(description="Repeated events, which were not counted again.")
    label_delay: float | None = Field(description="The mean time from a question to its label, in seconds.")
    total_weight: float | None = Field(None, description="The sum of the rounds' weights, if that is not `rounds`.")
    on_trial: list[str] | None = Field(None, description="Newcomers that have little say until labels support them.")
    shadow: dict[str, dict[str, float]] | None = Field(
        None, description="The rounds, loss and regret of each in shadow."
    )
    absent_experts: int | None = Field(None, description="How many are left out, for having long given no advice.")
    unusable_advice: dict[str, int] | None = Field(
        None, description="By expert: how often its advice could not be used."
    )
    coverage: dict[str, float] | None = Field(
        None, description="With `quantiles`, by level: the share of the labels that were at or below that quantile."
    )
    loss_name: str | None = Field(None, description="The loss that the sums are in.")
    last_question_time: int | None = Field(None, description="When the last question was answered.")
    last_label_time: int | None = Field(None, description="When the last label came that met its question.")
    health: list[Finding] = Field(default_factory=list, description="What needs attention. Empty when all is well.")
    truncated: bool = Field(False, description="True if experts or fields were left out, to fit the topic.")


class Rejection(BaseModel):
    """An input that was refused."""

    model_config = ConfigDict(defer_build=True)

    reason: Reason = Field(description="A stable code.")
    detail: str = Field(description="What is wrong, for people.")
    tenant: str | None = Field(description="Null if the input named none.")
    id: str | None
    topic: str
    partition: int
    offset: int
    time: int = Field(description="When it was refused, in milliseconds since 1970.")
    original: str | None = Field(description="The input's bytes in base64. Null for a tombstone.")
    truncated: bool = Field(description="True if `original` holds only the start of a very large input.")

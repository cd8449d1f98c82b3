"""What the HTTP API takes and returns, besides the events of the topics."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from hedgerow.events.base import Event, ListOf, Name
from hedgerow.events.outputs import Reason, Regret, Rejection
from hedgerow.events.settings import TenantSettings


class _Reply(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Receipt(Event):
    """A label has been taken, or a question waits for the advice of other experts."""

    id: str
    status: Literal["applied", "held", "waiting", "duplicate"] = Field(
        description="A label is held if it is to be learned later, and waiting if its question is to come. "
        "A question is waiting if advice is to come."
    )


class Refusal(_Reply):
    """A request, or one event of a list, was not carried out."""

    model_config = ConfigDict(extra="allow")

    reason: str = Field(description="A stable code.")
    detail: str = Field(description="What is wrong, for people. It starts with the field at fault, if there is one.")
    status: Literal["rejected"] | None = Field(
        None, description="Given for a rejected event, along with the fields of its rejection record."
    )
    prediction: float | str | list[str] | None = Field(
        None, description="With `conflicting_question`: the prediction that the id was first given."
    )


class Retirement(_Reply):
    """Experts to remove from a tenant."""

    model_config = ConfigDict(extra="forbid")

    experts: ListOf[Name] = Field(min_length=1)


class Configured(Event):
    """A control event has been carried out."""

    settings: TenantSettings | None = Field(description="The tenant's settings now. Null once it is deleted.")


class QuestionState(Event):
    """What has become of a question. It has the further fields of its prediction."""

    model_config = ConfigDict(extra="allow")

    id: str
    state: Literal["gathering", "pending", "held", "labelled", "defaulted", "expired", "early_label", "answered"] = (
        Field(description="It is early_label if only its label has come, and answered if its learner takes no labels.")
    )
    time: int = Field(description="When it came, in milliseconds since 1970.")
    until: int = Field(description="When it expires, or else when its id is forgotten.")
    prediction: float | str | list[str] | None = None
    rounds: int | None = None


class TenantList(_Reply):
    """Some tenants' regret records, in the order that was asked for. During an upgrade, the counts may be left out."""

    tenants: list[Regret]
    next: str | None = Field(description="Pass it as `after` to list the tenants that follow. Null if none do.")
    total: int | None = Field(None, description="How many tenants match.")
    offset: int | None = Field(None, description="How many of those come before this list.")
    counts: dict[str, int] | None = Field(
        None,
        description="Of the tenants that match, but for the filter `health`: `all`, those that need `attention`, and "
        "those with each health code.",
    )
    unindexed: int = Field(0, description="Tenants that can so far be found and sorted only by their names.")


class HistoryPoint(Regret):
    """A regret record of the past, with the most trusted experts only. Only the last has `health`."""

    period: int = Field(0, description="It goes up whenever the totals begin again, as at a reset.")


class Mark(_Reply):
    """A change that was made to a tenant."""

    time: int = Field(description="In milliseconds since 1970.")
    what: Literal["reset", "learner", "configure", "import", "retire"]
    rounds: int = Field(description="The tenant's rounds just before.")
    period: int = Field(description="The period just after.")
    learner: str
    former_learner: str
    settings: list[str] = Field(description="The names of the settings that changed.")
    experts: list[str] = Field(description="The experts that retired.")


class History(_Reply):
    """A tenant's regret records over time."""

    history: list[HistoryPoint] = Field(description="Oldest first, thinned with age. The last is the present record.")
    marks: list[Mark] = Field([], description="Oldest first.")


class ExpertDetails(_Reply):
    """An expert against the tenant's learner, on the rounds that the expert answered."""

    name: str
    status: Literal["active", "on_trial", "shadow", "absent", "retired"]
    weight: float | None = Field(description="Null once it is absent or retired.")
    rounds: int
    loss: float = Field(description="Its total loss on those rounds.")
    learner_loss: float = Field(description="That of the published predictions, on the same rounds.")
    share: float | None = Field(description="For an arm of a router: its share of the recent traffic.")
    retired_time: int | None


class Details(_Reply):
    """What a tenant's regret record leaves out."""

    experts: list[ExpertDetails] = Field(description="The most trusted first, and the retired last.")
    more_experts: int = Field(description="How many are left out of a very long list.")
    panel: dict[str, JsonValue] | None = Field(description="A panel's number of `series`, and its `horizons`.")


class RejectionCount(_Reply):
    """How many events of one tenant were rejected for one reason."""

    tenant: str | None = Field(description="Null for the events that named none.")
    exists: bool = Field(description="False if there is no such tenant, as when all its events were rejected.")
    reason: Reason
    count: int
    time: int = Field(description="That of the last, like `detail`.")
    detail: str


class Rejections(_Reply):
    """The latest rejections. Every tenant's newest is listed before any tenant's second is."""

    rejections: list[Rejection] = Field(description="Newest first.")
    reasons: list[RejectionCount] = Field([], description="Newest first.")


class Restored(_Reply):
    """A backup has been restored."""

    time: int = Field(description="When the backup was taken, in milliseconds since 1970.")
    tenants: int = Field(0, description="How many were restored.")
    pending: int = Field(0, description="Their pending questions, as the backup has them.")
    replaced: int = Field(0, description="How many of the tenants took the place of one with the same name.")
    kept: int = Field(
        0, description="Other tenants, which were restored from this backup before, and are left as they are."
    )


class Health(_Reply):
    """All is well."""

    status: Literal["ok"]

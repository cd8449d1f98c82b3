"""What the HTTP API takes and returns, besides the events of the topics."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from hedgerow.events.base import Event, ListOf, Name
from hedgerow.events.outputs import Regret, Rejection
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
    """Some tenants' regret records, in order of name."""

    tenants: list[Regret]
    next: str | None = Field(description="Pass it as `after` to list the tenants that follow. Null if none do.")


class History(_Reply):
    """A tenant's regret records since its learner or its worker started."""

    history: list[Regret] = Field(description="Oldest first, thinned evenly, with the most trusted experts only.")


class Rejections(_Reply):
    """Rejections since the worker started."""

    rejections: list[Rejection] = Field(description="Newest first.")


class Health(_Reply):
    """All is well."""

    status: Literal["ok"]

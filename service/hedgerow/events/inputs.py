"""The events that Hedgerow reads."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import IntEnum
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StrictBool, field_validator, model_validator
from pydantic_core import to_json
from xxhash import xxh3_128_hexdigest

from hedgerow.errors import InputError
from hedgerow.events.base import ByName, Event, Id, ListOf, Name, Number, Time, milliseconds
from hedgerow.events.paging import Accesses as Accesses
from hedgerow.events.settings import Snapshot, TenantSettings

_AnyNumber = Annotated[float, Field(strict=True)]  # An expert whose number cannot be used sleeps.
Advice = _AnyNumber | StrictBool | Name | ListOf[Id] | ByName[_AnyNumber] | None
Horizon = Annotated[int, Field(gt=-(2**31), lt=2**31, strict=True)]
META_BYTES = 4096
LEAST_PROPENSITY = 1e-12
_FIRST, _LAST = -62_135_596_800_000, 253_402_300_799_999  # the milliseconds that a datetime can hold
_NO_ID = "id: give it, or else both series and target_time"


def forecast_id(series: str | None, target_time: str | float | None, horizon: int | None = None) -> str:
    """The id of a question that has none. However its time is written, the id is the same.

    >>> forecast_id("north", "2024-05-02", 3), forecast_id("north", "2024-05-02T10:30+02:00")
    ('north@2024-05-02T00:00:00Z@3', 'north@2024-05-02T08:30:00Z')
    """
    if series is None or target_time is None:
        raise ValueError(_NO_ID)
    name = series if len(series) <= 200 else series[:160] + xxh3_128_hexdigest(series.encode(errors="replace"))
    return f"{name}@{_in_utc(target_time)}" + ("" if horizon is None else f"@{horizon}")


@lru_cache(maxsize=4096)
def _in_utc(time: str | float) -> str:
    since = timedelta(milliseconds=min(max(milliseconds(time), _FIRST), _LAST))
    return f"{(datetime(1970, 1, 1) + since).isoformat()}Z"


class Question(Event):
    """A request for a prediction."""

    id: Id = Field(
        default_factory=str,
        description='Unique within the tenant. 7 and "7" are one id. Optional with `series` and `target_time`.',
    )
    advice: ByName[Advice] | None = Field(
        None,
        description="Each expert's answer: a number, a class or action, a probability for each of those, a "
        "ranking, or quantiles by level. An expert that is absent or null skips the round.",
    )
    features: ByName[Number | StrictBool | Name] | None = Field(
        None,
        description="Beside advice: numbers or text, from which `auto` learns whom to trust where. Also the numbers of "
        "learners that hold their own hypotheses. An absent feature is 0.",
    )
    instance: Name | Number | None = Field(None, description="A point or row of the tenant's hypothesis class.")
    weight: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Scales the round's loss, in learning and in every account. By default 1."
    )
    series: Id | None = Field(None, description="What is forecast, such as a shop. It is copied to the prediction.")
    horizon: Horizon | None = Field(None, description="How many steps ahead. It is copied to the prediction.")
    target_time: Time | None = Field(
        None, description="When the truth is due. `label_timeout` counts from it, and it is copied to the prediction."
    )
    meta: JsonValue = Field(
        None,
        description=f"Any JSON of up to {META_BYTES} bytes. It is copied to the prediction, and never learned from.",
    )

    @field_validator("meta")
    @classmethod
    def _is_small(cls, meta: JsonValue) -> JsonValue:
        if meta is not None and (size := len(to_json(meta))) > META_BYTES:
            raise ValueError(f"it has {size} bytes, and may have {META_BYTES}")
        return meta

    @model_validator(mode="after")
    def _has_an_id(self) -> Self:
        self.id = self.id or forecast_id(self.series, self.target_time, self.horizon)
        return self


class Label(Event):
    """The truth about a question. It carries one of `label`, `losses`, `loss` and `reward`."""

    id: Id | None = Field(None, description="The id of the question.")
    series: Id | None = Field(None, description="With `target_time`, in place of `id`: for every question about them.")
    target_time: Time | None = Field(None, description="With `series`, in place of `id`.")
    label: Number | StrictBool | Name | None = Field(None, description="The true number, class or chosen item.")
    losses: ByName[Number] | None = Field(None, description="Choice task: the loss of each expert or action.")
    loss: Number | None = Field(None, description="Choice task: the loss of the chosen action alone.")
    reward: Number | None = Field(None, description="In place of `loss`, where more is better. Its loss is -reward.")
    action: Id | None = Field(None, description="With `loss` or `reward`: the action that another policy took.")
    propensity: Annotated[Number, Field(ge=LEAST_PROPENSITY, le=1)] | None = Field(
        None, description="The chance with which that policy took `action`."
    )
    revision: Annotated[int, Field(ge=0, lt=2**53, strict=True)] | None = Field(
        None, description="A higher one replaces a label that is still held. By default 0."
    )

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        return check_outcome(self)


def check_outcome(label: Any) -> Any:
    """Returns a ``Label``, or its twin, if its fields go together."""
    if [label.label, label.losses, label.loss, label.reward].count(None) != 3:
        raise ValueError("label: give exactly one of label, losses, loss and reward")
    if label.propensity is not None and (label.action is None or (label.loss is None and label.reward is None)):
        raise ValueError("propensity: give it with `action`, and with `loss` or `reward`")
    if label.id is None and (label.series is None or label.target_time is None):
        raise ValueError(_NO_ID)
    return label


class Control(Event):
    """A change to a tenant."""

    action: Literal["configure", "reset", "import", "retire", "delete"]
    id: Id | None = Field(None, description="If given, a repeat within the dedupe window is not carried out again.")
    settings: TenantSettings | None = Field(None, description="For configure: the settings to change.")
    snapshot: Snapshot | None = Field(None, description="For import: an exported state.")
    experts: Annotated[ListOf[Name], Field(min_length=1)] | None = Field(None, description="For retire: their names.")
    force: StrictBool = Field(False, description="For configure and import: go ahead even if something is discarded.")

    @model_validator(mode="after")
    def _has_its_argument(self) -> Self:
        for action, argument in (("configure", "settings"), ("import", "snapshot"), ("retire", "experts")):
            if (self.action == action) != (getattr(self, argument) is not None):
                raise ValueError(f"{argument}: give it with the action {action}, and with no other")
        return self


class Kind(IntEnum):
    """The input streams, in the order in which events of the same millisecond are merged."""

    CONTROL = 0
    QUESTION = 1
    LABEL = 2
    ACCESSES = 3


MODELS: dict[int, type[Control | Question | Label | Accesses]] = dict(
    zip(Kind, (Control, Question, Label, Accesses), strict=True)
)
TOPICS: dict[int, str] = dict(zip(Kind, ("control", "questions", "labels", "accesses"), strict=True))


def kind_of(event: Mapping[str, Any]) -> Kind:
    """Tell an event's stream from its fields, for files that mix them.

    >>> kind_of({"tenant": "acme", "id": "q1", "label": 1}).name
    'LABEL'
    """
    kinds = {kind for field, kind in TELLING_FIELDS.items() if field in event}
    if Kind.LABEL in kinds:  # A label's action is the one that was taken.
        kinds.discard(Kind.CONTROL)
    if len(kinds) > 1:
        raise InputError("an event has fields of two kinds: give the question and its label a line each")
    return kinds.pop() if kinds else Kind.QUESTION


TELLING_FIELDS = {
    "action": Kind.CONTROL,
    "pages": Kind.ACCESSES,
    **dict.fromkeys(("advice", "features", "instance"), Kind.QUESTION),
    **dict.fromkeys(("label", "losses", "loss", "reward"), Kind.LABEL),
}

"""What each column of a table is for."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from hedgerow.errors import InputError
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import plan_for
from hedgerow.replay.batches import Reading
from hedgerow.replay.forecasts import follows, not_forecasts
from hedgerow.tables import Table
from hedgerow.tables.layout import plain_name
from hedgerow.tables.numbers import is_missing

Form = Literal["numbers", "features", "instance", "classes", "ranking", "choice", "losses"]
"""What the input columns hold. With ``losses`` each is an expert's loss, so a row is its own label."""


class Role(NamedTuple):
    """A use of a column. With an ``event`` it needs no code: its number fills that event's field of the same name."""

    forms: Container[str] = get_args(Form)  # those in which a column has the role by its name alone
    event: Literal["question", "label"] | None = None


ROLES = {
    "tenant": Role(),
    "id": Role(),
    "time": Role(),
    "label": Role(),
    "label_time": Role(),
    "weight": Role(set(get_args(Form)) - {"features"}, "question"),  # Among features, it is more often a mass.
    "revision": Role(set(get_args(Form)) - {"features"}, "label"),
    "loss": Role({"choice"}),
    "reward": Role({"choice"}),
    "action": Role({"choice"}),
    "propensity": Role({"choice"}, "label"),
    "instance": Role({"instance"}),
}

PANEL_ROLES = ("series", "target_time", "horizon", "expert", "quantile", "value")  # See ``replay.panels``.
LOSSES = "losses."  # starts the name of a column with the loss of one expert or action
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_INTERVAL = re.compile(r".+_((lo|hi)_|ql)[0-9.]+|yhat_(lower|upper)")  # Nixtla's libraries' and Prophet's
_WHY = {
    "date": "holds dates",
    "index": "is an index",
    "counter": "counts the rows",
    "text": "holds text, not numbers",
}


@dataclass
class Roles:
    """Places in the table."""

    form: Form
    places: dict[str, int]  # by role, for those of ``ROLES`` that the table has
    inputs: dict[str, int]  # experts or features by name
    losses: dict[str, int]  # by action
    context: dict[str, int] = field(default_factory=dict)  # features beside the advice, by name
    texts: set[int] = field(default_factory=set)  # those of them that hold text
    arms: list[str] | None = None  # what a choice is among, if no column advises; empty for the tenant's ``prior``


def find_roles(table: Table, reading: Reading, settings: Sequence[TenantSettings]) -> Roles:
    """What is not plain from the command line is added to the table's notes."""
    form, places, losses = _form(settings, reading.features), find_columns(table, reading), {}
    if form == "features" and "instance" in places and settings[0].hypotheses:
        form = "instance"
    for role in [role for role in places if form not in ROLES[role].forms]:
        if role not in reading.columns:
            del places[role]
        elif role in ("loss", "reward", "action", "propensity", "instance"):
            raise InputError(f"--column {role}: with these settings a table has no {role}")
    if form == "choice":
        losses = {name[len(LOSSES) :]: at for at, name in enumerate(table.names) if name.lower().startswith(LOSSES)}
        if "label" in places:
            raise InputError(
                f"{table.path}: the choice task takes no label; give a column of losses for each expert, "
                f"or the experts' actions with `loss` or with a column `{LOSSES}ACTION` for each action"
            )
        form = form if losses or "loss" in places or "reward" in places else "losses"
    elif "label" not in places and any(plan_for(each).learner.labelled for each in settings):
        raise InputError(f"{_lacks(table, 'label')}: name it with --label")
    roles = Roles(form, places, {}, losses)
    context = [place_of(table, name) for name in dict.fromkeys(reading.context)]
    if places.get("label") in context or {*losses.values(), places.get("loss"), places.get("reward")} & {*context}:
        raise InputError("--column feature: what is to be predicted cannot also be a feature")
    taken = {*places.values(), *losses.values(), *context, *(place_of(table, name) for name in reading.ignore)}
    free = [place for place in range(len(table.names)) if place not in taken]
    if "label_time" in places and "time" not in places and reading.delay is None:
        places["time"] = _only_date(table, free)
        free.remove(places["time"])
        table.notes.add(f"{table.sample.title(places['time'])} serves as `time`")
    if "weight" in places and "weight" not in reading.columns:
        table.notes.add(f"{table.sample.title(places['weight'])} weighs each round; --ignore leaves it out")
    if form == "choice" and reading.features:
        context += [place_of(table, name) for name in reading.use] or _likely_inputs(table, roles, free)
    elif form == "choice" and "action" in places and not reading.use:
        for place in free:
            table.notes.add(f"{table.sample.title(place)} is left out; --column feature=NAME or --use NAME takes it")
    elif form != "instance":
        chosen = [place_of(table, name) for name in reading.use] or _likely_inputs(table, roles, free)
        roles.inputs = _by_name(table, chosen, places)
    if form == "features":
        roles.inputs |= _by_name(table, context, places)
    elif context:
        if not any(each.learner == "auto" for each in settings):
            raise InputError("--column feature: only the learner auto learns from features beside advice")
        roles.context = _by_name(table, context, places)
        roles.texts = {place for place in context if table.kinds[place] in ("text", "date")}
    if form == "choice" and not roles.inputs:
        roles.arms = list(losses) or _arms(table, places, settings[0])
    return roles


def _arms(table: Table, places: dict[str, int], settings: TenantSettings) -> list[str] | None:
    """The arms of a log: those in the tenant's ``prior``, or else every action that the log took."""
    if settings.prior or "action" not in places:
        return [] if settings.prior else None
    taken = {text for chunk in table.chunks(lenient=True) for text in chunk.codes(places["action"])[0]}
    return sorted({option_name(text) for text in taken if text and (text.isalpha() or not is_missing(text))})


def option_name(text: str) -> str:
    """A column of whole numbers with gaps is often saved as 1.0, 2.0."""
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def find_columns(table: Table, reading: Reading) -> dict[str, int]:
    """By role: the column that the user named for it, or else the one with the role's own name."""
    places: dict[str, int] = {}
    for role, name in reading.columns.items():
        if role not in ROLES:
            raise InputError(
                f"--column {role}: there is no such role, only {', '.join([*ROLES, *PANEL_ROLES])}, feature"
            )
        places[role] = place_of(table, name)
    spoken_for = {*places.values(), *(place_of(table, name) for name in reading.ignore)}
    experts = {place_of(table, name) for name in reading.use}
    for role in ROLES:
        found = None if role in places else table.find(role)
        if found is not None and found not in spoken_for and not (ROLES[role].event and found in experts):
            places[role] = found
    return places


def _form(settings: Sequence[TenantSettings], features: bool) -> Form:
    if any(each.task == "paging" for each in settings):
        raise InputError("a paging tenant takes accesses, not a table: use `hedgerow paging`, or JSON Lines")
    plans = [plan_for(each) for each in settings]
    if len(tasks := {plan.task for plan in plans}) > 1:
        raise InputError(
            f"these learners have different tasks ({', '.join(sorted(tasks))}): choose one with --set task="
        )
    if plans[0].task != "number":
        return plans[0].task  # type: ignore[return-value]
    if not features and all((it.plain or it.forecasts) and "advice" in it.learner.takes for it in plans):
        return "numbers"
    if unable := [plan for plan in plans if not plan.hypotheses and "features" not in plan.learner.takes]:
        raise InputError(f"the table is read as features, and the learner {unable[0].settings.learner} takes advice")
    return "features"


def place_of(table: Table, name: str) -> int:
    place = table.names.index(name) if name in table.names else table.find(name)
    if place is None:
        raise InputError(_lacks(table, name))
    return place


def _lacks(table: Table, name: str) -> str:
    return f"{table.path} has no column named {name!r}, only {', '.join(repr(own[:40]) for own in table.names[:12])}"


def _only_date(table: Table, free: list[int]) -> int:
    dates = [place for place in free if table.kinds[place] == "date"]
    if len(dates) != 1:
        raise InputError(
            f"{table.path} has `label_time` but no `time`: name it with --column time=NAME, or give --delay"
        )
    return dates[0]


def _likely_inputs(table: Table, roles: Roles, free: list[int]) -> list[int]:
    """The free columns, less those that are plainly something else."""
    allowed = {"number", "empty"} | (set() if roles.form in ("numbers", "features", "losses") else {"text"})
    label = roles.places.get("label") if roles.form == "numbers" else None
    chosen, left_out = [], {}
    for place in free:
        kind = table.kinds[place]
        doubtful = kind in ("date", "counter") and label is not None and follows(table, place, label)
        if table.names[place] and (kind in allowed or doubtful):
            chosen.append(place)
        elif kind != "empty":
            left_out[place] = _WHY.get(kind, "has no name")
    if roles.form == "numbers" and (
        bounds := [at for at in chosen if _INTERVAL.fullmatch(plain_name(table.names[at]))]
    ):
        table.notes.add(f"{len(bounds)} column(s) such as {table.names[bounds[0]]!r} bound intervals, and are left out")
        chosen = [place for place in chosen if place not in bounds]
    if label is not None and len(chosen) > 1:
        left_out |= {
            place: f"{why}; --use names the experts" for place, why in not_forecasts(table, chosen, label).items()
        }
    for place, why in sorted(left_out.items()):
        table.notes.add(f"{table.sample.title(place)} is left out, as it {why}")
    return [place for place in chosen if place not in left_out]


def _by_name(table: Table, places: list[int], roles: dict[str, int]) -> dict[str, int]:
    names = [table.names[place] for place in places]
    if roles.get("label") in places:
        raise InputError(f"{table.path}: the label cannot also be an expert")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has two columns named {twice[0]!r}: rename one")
    return dict(zip(names, places, strict=True))

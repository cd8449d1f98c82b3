"""What each column of a table is for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import plan_for
from hedgerow.replay.batches import Reading
from hedgerow.tables import Table
from hedgerow.tables.numbers import to_numbers

Form = Literal["numbers", "features", "instance", "classes", "ranking", "choice", "losses"]
"""What the input columns hold. With ``losses`` each is an expert's loss, so a row is its own label."""

LOSSES = "losses."  # starts the name of a column with the loss of one expert or action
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
    inputs: dict[str, int]  # experts or features by name
    label: int | None
    loss: int | None
    losses: dict[str, int]
    tenant: int | None
    id: int | None
    time: int | None
    label_time: int | None
    instance: int | None
    notes: list[str]


def find_roles(table: Table, reading: Reading, settings: Sequence[TenantSettings]) -> Roles:
    ignored = {_named(table, name) for name in reading.ignore}

    def find(name: str) -> int | None:
        return None if (place := table.find(name)) in ignored else place

    form, instance = _form(settings, reading.features), find("instance")
    label, loss, losses = find(reading.label), None, {}
    if form == "features" and instance is not None and settings[0].hypotheses:
        form = "instance"
    if form == "choice":
        loss = find("loss")
        losses = {name[len(LOSSES) :]: at for at, name in enumerate(table.names) if name.lower().startswith(LOSSES)}
        if label is not None:
            raise InputError(
                f"{table.path}: the choice task takes no label; give a column of losses for each expert, "
                f"or the experts' actions with `loss` or with a column `{LOSSES}ACTION` for each action"
            )
        form = form if losses or loss is not None else "losses"
    elif label is None and any(plan_for(each).learner.labelled for each in settings):
        found = ", ".join(repr(name[:40]) for name in table.names[:12])
        raise InputError(f"{table.path} has no column named {reading.label!r}, only {found}: name it with --label")
    tenant, id, time, label_time = map(find, ("tenant", "id", "time", "label_time"))
    roles = Roles(form, {}, label, loss, losses, tenant, id, time, label_time, instance, [])
    taken = {label, loss, *losses.values(), tenant, id, time, label_time, *ignored}
    free = [place for place in range(len(table.names)) if place not in taken]
    if roles.label_time is not None and roles.time is None and reading.delay is None:
        roles.time = _only_date(table, free)
        free.remove(roles.time)
        roles.notes.append(f"{table.sample.title(roles.time)} serves as `time`")
    if form != "instance":
        chosen = [_named(table, name) for name in reading.use] or _likely_inputs(table, roles, free)
        roles.inputs = _by_name(table, chosen, label)
    return roles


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
    if not features and all(plan.plain and "advice" in plan.learner.takes for plan in plans):
        return "numbers"
    if unable := [plan for plan in plans if not plan.hypotheses and "features" not in plan.learner.takes]:
        raise InputError(f"the table is read as features, and the learner {unable[0].settings.learner} takes advice")
    return "features"


def _named(table: Table, name: str) -> int:
    place = table.names.index(name) if name in table.names else table.find(name)
    if place is None:
        raise InputError(f"{table.path} has no column named {name!r}")
    return place


def _only_date(table: Table, free: list[int]) -> int:
    dates = [place for place in free if table.kinds[place] == "date"]
    if len(dates) != 1:
        raise InputError(f"{table.path} has `label_time` but no `time`: add when each question came, or give --delay")
    return dates[0]


def _likely_inputs(table: Table, roles: Roles, free: list[int]) -> list[int]:
    """The free columns, less those that are plainly something else."""
    allowed = {"number", "empty"} | (set() if roles.form in ("numbers", "features", "losses") else {"text"})
    chosen = []
    for place in free:
        kind = table.kinds[place]
        doubtful = kind in ("date", "counter") and roles.form == "numbers" and roles.label is not None
        if table.names[place] and (kind in allowed or (doubtful and _follows(table, place, roles.label or 0))):
            chosen.append(place)
        elif kind != "empty":
            roles.notes.append(f"{table.sample.title(place)} is left out, as it {_WHY[kind]}")
    return chosen


def _follows(table: Table, place: int, label: int) -> bool:
    """Whether a column stays so close to the label that it must be a forecast, whatever else it looks like."""
    values, _ = to_numbers([table.sample.column(place), table.sample.column(label)], table.sample.marks)
    column, labels = values[np.isfinite(values).all(axis=1)].T
    return len(labels) > 1 and bool(np.abs(column - labels).mean() < labels.std() / 2)


def _by_name(table: Table, places: list[int], label: int | None) -> dict[str, int]:
    names = [table.names[place] for place in places]
    if label in places:
        raise InputError(f"{table.path}: the label cannot also be an expert")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has two columns named {twice[0]!r}: rename one")
    return dict(zip(names, places, strict=True))

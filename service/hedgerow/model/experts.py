"""An expert's life: it joins, may inherit another's trust, and retires or makes room after a long absence."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from hedgerow.errors import InputError
from hedgerow.events.base import NAME_LENGTH
from hedgerow.events.config import Limits
from hedgerow.model.parts import Parts
from hedgerow.model.plan import Plan

ABSENT_AT_LIMIT = 100  # questions without its advice, after which an expert gives way in a tenant that is full


def join(parts: Parts, usable: Iterable[str], unusable: Iterable[str], keep: Collection[str], limits: Limits) -> None:
    """Give columns to new experts, by whether their first advice can be used. Those in ``keep`` never make room."""
    new = [*in_natural_order(tuple(usable)), *in_natural_order(tuple(unusable))]
    check_names(new)
    _make_room(parts, len(new), keep, limits)
    parts.append(new)
    parts.put_shadows_last()
    inherit(parts, [name for name in new if name not in parts.plan.shadow])


def inherit(parts: Parts, heirs: Iterable[str]) -> None:
    """Give each of these experts the trust of its source in the ``inherit`` setting, unless it has earned its own."""
    plan = parts.plan
    for heir in heirs:
        if heir in plan.inherit and plan.inherit[heir] in parts.names[: parts.met]:
            column, source = parts.names.index(heir), parts.names.index(plan.inherit[heir])
            if not parts.accounts["rounds"][column]:
                parts.ledger["columns"] = max(parts.met, column + 1)
                parts.add_to_bound(plan.learner.inherit(plan.setup, parts.memory(), column, source))


def retire(parts: Parts, names: Collection[str]) -> None:
    """Remove experts. An heir of theirs that has yet to be heard takes its inheritance now."""
    heirs = [heir for heir, source in parts.plan.inherit.items() if source in names and heir not in names]
    waiting = [heir for heir in heirs if heir not in parts.names or heir in parts.plan.shadow]
    parts.append([heir for heir in waiting if heir not in parts.names])
    parts.put_shadows_last()
    inherit(parts, waiting)
    for column in reversed([column for column, name in enumerate(parts.names) if name in names]):
        parts.remove(column)


def _make_room(parts: Parts, count: int, keep: Collection[str], limits: Limits) -> None:
    """If so many more do not fit, remove the longest absent: up to a quarter of all, so that this is seldom needed."""
    plan, known = parts.plan, len(parts.names)
    if fits(plan, known + count, False, limits):
        return
    absences = (parts.ledger["questions"] - parts.profiles["advised_at"].clip(parts.ledger["all_advised_at"])).tolist()
    spared = {*keep, *(source for heir, source in plan.inherit.items() if heir in keep)}
    absent = [i for i in range(known) if absences[i] >= ABSENT_AT_LIMIT and parts.names[i] not in spared]
    absent.sort(key=lambda column: -absences[column])
    leaving = absent[: max(count, known // 4)]
    if not fits(plan, known - len(leaving) + count, False, limits):
        leaving = absent
        check_size(plan, known - len(leaving) + count, False, limits)
    for column in sorted(leaving, reverse=True):
        parts.remove(column)


def fits(plan: Plan, columns: int, by_features: bool, limits: Limits) -> bool:
    most = limits.features if by_features else limits.experts
    return columns <= most and 8 * plan.state_words(columns, by_features) <= limits.state_bytes


def check_size(plan: Plan, columns: int, by_features: bool, limits: Limits) -> None:
    what, limit = ("features", limits.features) if by_features else ("experts", limits.experts)
    if columns > limit:
        raise InputError(f"the tenant would have {columns} {what}, and limits.{what} is {limit}", "limit")
    if not fits(plan, columns, by_features, limits):
        size = 8 * plan.state_words(columns, by_features)
        raise InputError(
            f"the learner would need {size} bytes, and limits.state_bytes is {limits.state_bytes}", "limit"
        )


def check_names(names: Sequence[str]) -> None:
    lengths = list(map(str.__len__, names))
    if names and not (min(lengths) > 0 and max(lengths) <= NAME_LENGTH):
        raise InputError(f"the name of an expert or a feature must have 1 to {NAME_LENGTH} characters")


@lru_cache(maxsize=64)
def in_natural_order(names: tuple[str, ...]) -> list[str]:
    """New columns are sorted, so that the order of an event's keys changes nothing.

    >>> in_natural_order(("m10", "m9", "a"))
    ['a', 'm9', 'm10']
    """
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name))

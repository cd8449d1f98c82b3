"""A tenant's health: what needs attention, and the fix. It is worked out here alone, from stored state.

The model adds what only it can see, such as one-sided labels. A finding goes once its cause has stopped for a while.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hedgerow.display.numbers import duration
from hedgerow.engine.head import AT
from hedgerow.engine.join.rules import WHOLE
from hedgerow.engine.tenant import Tenant, Troubles

HOUR = 3_600_000
ENOUGH = 20  # events, before anything is concluded from them
MOST_FIELDS = 8
_LABELS, _SILENT, _UNMATCHED, _TIME = (AT[name] for name in ("labels", "silent_questions", "unmatched", "time"))


def note_rejection(tenant: Tenant, reason: str, time: int) -> None:
    tenant.troubles = troubles = tenant.troubles or Troubles()
    count, last = troubles.rejections.get(reason, (0, time))
    troubles.rejections[reason], tenant["whole"] = (count + 1, max(last, time)), 1


def note_ignored(tenant: Tenant, fields: Sequence[str], time: int) -> None:
    tenant.troubles = troubles = tenant.troubles or Troubles()
    hours = troubles.ignored | {name: max(troubles.ignored.get(name, 0), time // HOUR) for name in fields}
    latest = dict(sorted(hours.items(), key=lambda item: (-item[1], item[0]))[:MOST_FIELDS])
    if latest != troubles.ignored:
        troubles.ignored, tenant["whole"] = latest, 1


class Timing(NamedTuple):
    """When those findings hold that come or go with time alone, if the tenant does not change. 0 is for never.

    The fields are times, or arrays of times for many tenants.
    """

    stalled_after: Any = 0
    rejections_before: Any = 0
    unknown_fields_before: Any = 0

    def holds_at(self, now: Any) -> dict[str, Any]:
        return {
            "labels_stalled": (self.stalled_after != 0) & (now > self.stalled_after),
            "rejections": (self.rejections_before != 0) & (now < self.rejections_before),
            "unknown_fields": (self.unknown_fields_before != 0) & (now < self.unknown_fields_before),
        }


NO_TIMING = Timing()


def timing(tenant: Tenant) -> Timing:
    if tenant.quarantine or not (tenant.troubles or tenant.head.item(_SILENT) >= ENOUGH):
        return NO_TIMING
    troubles = tenant.troubles or Troubles()
    return Timing(
        _stalled_after(tenant),
        max((last + HOUR for _, last in troubles.rejections.values()), default=0),
        max((_end_of(hour) for hour in troubles.ignored.values()), default=0),
    )


def findings(tenant: Tenant, head: list[int], now: int | None = None) -> list[dict[str, Any]]:
    """At ``now``, or else at the tenant's last change. ``head`` is the tenant's, as a list."""
    if tenant.quarantine or tenant.troubles or head[_SILENT] >= ENOUGH or head[_UNMATCHED] > WHOLE // 6:
        now = head[_TIME] if now is None else max(now, head[_TIME])
        return [{"code": code, "detail": detail} for code, detail in _find(tenant, head, now)]
    return []


def _find(tenant: Tenant, head: list[int], now: int) -> Iterator[tuple[str, str]]:
    if tenant.quarantine:
        yield "quarantined", quarantine_detail(tenant)
        return
    if (after := _stalled_after(tenant)) and now > after:
        since = "since the last label" if tenant["labels"] else "and no label has met one"
        silence = duration((now - tenant["silent_since"]) / 1000)
        delay = tenant["delays"] / max(tenant["labels"], 1) / 1000
        usual = f", where labels usually take {duration(delay)}" if tenant["labels"] else ""
        fix = "Check the job that sends the labels, and that label_timeout is long enough"
        yield "labels_stalled", f"{tenant['silent_questions']} questions have come in {silence} {since}{usual}. {fix}."
    if tenant["unmatched"] > WHOLE // 6 and head[AT["early_labels"]] + tenant["orphaned"] >= ENOUGH:
        seen = f"{head[AT['early_labels']]} wait for one, and {tenant['orphaned']} were orphaned"
        fix = "Check that labels spell ids or series as questions do, and raise label_timeout if they come later"
        yield "unmatched_labels", f"Many recent labels met no open question: {seen}. {fix}."
    troubles = tenant.troubles or Troubles()
    if reasons := [
        f"{n} as {reason}" for reason, (n, last) in sorted(troubles.rejections.items()) if now - last < HOUR
    ]:
        fix = "The tenant's rejections name the field and the fix for each"
        yield "rejections", f"Events were rejected within the last hour; so far {', '.join(reasons)}. {fix}."
    if fields := sorted(name for name, hour in troubles.ignored.items() if now < _end_of(hour)):
        fix = "Check their spelling, or put them under `meta`"
        yield "unknown_fields", f"Events carry fields that are ignored: {', '.join(fields)}. {fix}."


def quarantine_detail(tenant: Tenant) -> str:
    fix = "Its state is kept. Put right what it lacks and restart, or else reset or delete the tenant"
    return f"The tenant cannot be loaded: {tenant.quarantine}. {fix}."


def _stalled_after(tenant: Tenant) -> int:
    """When the questions since the last label should have brought several, at the usual rate and delay. Or else 0."""
    silent, labels = tenant["silent_questions"], tenant["labels"]
    if not (tenant.model and tenant.model.plan.learner.labelled) or silent < ENOUGH:
        return 0
    if labels < ENOUGH // 2:  # Too few to tell what is usual, so only the timeout can.
        enough, wait = tenant["expired"] >= ENOUGH or tenant["defaulted"] >= 500 * ENOUGH, tenant["timeout"]
    else:
        enough, wait = silent >= 10 * (tenant["questions"] - silent) / labels, max(4 * tenant["delays"] // labels, 1000)
    return tenant["silent_since"] + wait if enough else 0


def _end_of(hour: int) -> int:
    """When a field that last came in this hour is no longer reported."""
    return (hour + 2) * HOUR

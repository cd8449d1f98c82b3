"""A tenant's health: what needs attention, and the fix. It is worked out here alone, from stored state.

The model adds what only it can see, such as one-sided labels. A finding goes once its cause has stopped for a while.
"""

from collections.abc import Iterator, Sequence
from typing import Any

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


def findings(tenant: Tenant, head: list[int]) -> list[dict[str, Any]]:
    """``head`` is the tenant's, as a list."""
    if tenant.quarantine or tenant.troubles or head[_SILENT] >= ENOUGH or head[_UNMATCHED] > WHOLE // 6:
        return [{"code": code, "detail": detail} for code, detail in _find(tenant, head)]
    return []


def _find(tenant: Tenant, head: list[int]) -> Iterator[tuple[str, str]]:
    if tenant.quarantine:
        yield "quarantined", quarantine_detail(tenant)
        return
    if _is_stalled(tenant):
        since = "since the last label" if tenant["labels"] else "and no label has met one"
        silence = _duration(tenant["last_question"] - tenant["silent_since"])
        usual = (
            f", where labels usually take {_duration(tenant['delays'] / tenant['labels'])}" if tenant["labels"] else ""
        )
        fix = "Check the job that sends the labels, and that label_timeout is long enough"
        yield "labels_stalled", f"{tenant['silent_questions']} questions have come in {silence} {since}{usual}. {fix}."
    if tenant["unmatched"] > WHOLE // 6 and head[AT["early_labels"]] + tenant["orphaned"] >= ENOUGH:
        seen = f"{head[AT['early_labels']]} wait for one, and {tenant['orphaned']} were orphaned"
        fix = "Check that labels spell ids or series as questions do, and raise label_timeout if they come later"
        yield "unmatched_labels", f"Many recent labels met no open question: {seen}. {fix}."
    troubles, now = tenant.troubles or Troubles(), tenant["time"]
    if reasons := [
        f"{n} as {reason}" for reason, (n, last) in sorted(troubles.rejections.items()) if now - last < HOUR
    ]:
        fix = "The tenant's rejections name the field and the fix for each"
        yield "rejections", f"Events were rejected within the last hour; so far {', '.join(reasons)}. {fix}."
    if fields := sorted(name for name, hour in troubles.ignored.items() if now // HOUR - hour <= 1):
        fix = "Check their spelling, or put them under `meta`"
        yield "unknown_fields", f"Events carry fields that are ignored: {', '.join(fields)}. {fix}."


def quarantine_detail(tenant: Tenant) -> str:
    fix = "Its state is kept. Put right what it lacks and restart, or else reset or delete the tenant"
    return f"The tenant cannot be loaded: {tenant.quarantine}. {fix}."


def _is_stalled(tenant: Tenant) -> bool:
    """Whether the questions since the last label should by now have brought several, at the usual rate and delay."""
    if not (tenant.model and tenant.model.plan.learner.labelled) or tenant["silent_questions"] < ENOUGH:
        return False
    if tenant["labels"] < ENOUGH // 2:  # Too few to tell what is usual, so only the timeout can.
        waited = tenant["last_question"] - tenant["silent_since"] > tenant["timeout"]
        return waited and (tenant["expired"] >= ENOUGH or tenant["defaulted"] >= 500 * ENOUGH)
    per_label = (tenant["questions"] - tenant["silent_questions"]) / tenant["labels"]
    overdue = tenant["last_question"] - tenant["silent_since"] > max(4 * tenant["delays"] / tenant["labels"], 1000)
    return overdue and tenant["silent_questions"] >= 10 * per_label


def _duration(milliseconds: float) -> str:
    """
    >>> _duration(1500), _duration(3 * HOUR), _duration(72 * HOUR)
    ('1.5 s', '3 h', '3 d')
    """
    unit, size = next(
        it for it in (("d", 24 * HOUR), ("h", HOUR), ("min", 60_000), ("s", 0)) if milliseconds >= 2 * it[1]
    )
    return f"{milliseconds / (size or 1000):.3g} {unit}"

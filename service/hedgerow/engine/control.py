"""Control events: configure, import, retire, reset and delete.

Configuring and importing keep the pending questions, and all that can be kept of what was learned. Where that cannot
be done they need ``force``, and then discard the learner as a reset does. The questions that were pending then count as
expired and their labels are rejected as ``superseded``.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from hedgerow.engine import health
from hedgerow.engine.feeds import Feed
from hedgerow.engine.join import turns
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.partition import Partition
from hedgerow.engine.storage.rows import NEVER
from hedgerow.engine.tenant import Tenant
from hedgerow.errors import InputError
from hedgerow.events.inputs import Control
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.model.model import Model
from hedgerow.model.snapshots import from_snapshot

T = TypeVar("T")
_TIMINGS = ("timeout", "hold", "default")


class Controller:
    """If an event is refused, or raises ``CompilingError``, nothing has changed."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._tenants = partition, partition.tenants
        self._erasing: dict[int, Iterator[list[int]]] = {}  # by tenant code: the steps that are left of a deletion

    def carry_out(self, event: Control, time: int, outbox: Outbox) -> bool:
        """Returns False if the event has had its turn, and must be given again."""
        creates = bool(event.settings or event.snapshot)
        tenant = self._tenants.open(event.tenant) if creates else self._tenants.find(event.tenant)
        if tenant is None or not (tenant.exists or creates):
            raise InputError("tenant: there is none with this name", "unknown_tenant")
        if event.action == "delete":
            return self._delete(tenant, outbox)
        if tenant.quarantine:
            return self._replace_quarantined(tenant, event, time, outbox)
        former = self._partition.curves.before(tenant, event)
        had_feed, before = tenant.feed is not None, [tenant[name] for name in _TIMINGS]
        if event.snapshot:
            self._import(tenant, event.snapshot, event.force)
        elif event.settings:
            self._configure(tenant, tenant.settings.changed_by(event.settings), event.force)
        elif event.experts:
            self._retire(tenant, event.experts)
        else:
            self._restart(tenant, tenant.settings)
        if had_feed and tenant.feed is None:
            outbox.result.policies.append((tenant.key, None))
        timeout, hold, default = (tenant[name] - old for name, old in zip(_TIMINGS, before, strict=True))
        if (timeout < 0 or hold < 0 or default) and (tenant["pending"] or tenant["early_labels"]):
            self._partition.deadlines.retime(tenant)
        self._partition.gatherings.reconsider(tenant.code)
        self._partition.truths.look_at(tenant.code, -NEVER)  # Their lifetime may have changed.
        if former:
            self._partition.curves.mark(tenant, former, event, time)
        tenant["configured"] = time
        self._tenants.touch(tenant, time)
        return True

    def turn_to_paging(self, tenant: Tenant) -> None:
        """Accesses decide the task of a tenant that has none set, and has had no question or label."""
        used = tenant["questions"] or tenant["early_labels"] or tenant["orphaned"] or self._has_history(tenant)
        if tenant.settings.task is not None or used or self._partition.truths.waiting(tenant.code):
            raise InputError("tenant: it takes questions, not accesses; use another tenant, or set its task to paging")
        self._restart(tenant, tenant.settings.changed_by(TenantSettings(task="paging")))
        self._tenants.touch(tenant)

    def _configure(self, tenant: Tenant, settings: TenantSettings, force: bool) -> None:
        plan, limits, model, feed = self._tenants.prepare(settings), self._partition.limits, tenant.model, tenant.feed
        if feed:
            if kept_feed := self._keep(tenant, force, lambda: feed.reconfigured(settings)):
                self._tenants.equip(tenant, settings, None, kept_feed)
                return
        elif model and plan:
            if kept := self._keep(tenant, force, lambda: model.reconfigured(plan, limits)):
                self._tenants.equip(tenant, plan.settings, kept)
                return
        else:
            self._keep(tenant, force, lambda: _lose("task: paging cannot go on from what the tenant has learned"))
        self._restart(tenant, settings)

    def _import(self, tenant: Tenant, snapshot: Snapshot, force: bool) -> None:
        limits, model = self._partition.limits, tenant.model
        self._tenants.prepare(snapshot.settings)
        imported, kept = from_snapshot(snapshot, limits), None
        if model is None:
            self._keep(tenant, force, lambda: _lose("snapshot: it would replace the tenant's paging feed"))
        elif tenant["pending"]:
            kept = self._keep(tenant, force, lambda: model.importing(imported, limits))
        if kept:
            self._tenants.equip(tenant, kept.plan.settings, kept)
        else:
            self._restart(tenant, imported.plan.settings, imported)

    def _retire(self, tenant: Tenant, experts: list[str]) -> None:
        """Nothing waits for a retired expert's advice either."""
        if tenant.model is None:
            raise InputError("experts: a paging tenant has none; choose its candidates with the setting policies")
        model = tenant.model.without(experts, self._partition.limits, self._tenants.prepare)
        self._tenants.equip(tenant, model.plan.settings, model)

    def _keep(self, tenant: Tenant, force: bool, keeping: Callable[[], T]) -> T | None:
        """What ``keeping`` gives, or None if the learner may be discarded instead."""
        try:
            return keeping()
        except InputError as error:
            if error.reason != "needs_force" or (self._has_history(tenant) and not force):
                raise
        return None

    def _has_history(self, tenant: Tenant) -> bool:
        """Whether discarding its learner would lose anything."""
        source = tenant.model or tenant.feed
        learned = source and source.report()["rounds"]
        return bool(learned or tenant["pending"] or self._partition.gatherings.count(tenant.code))

    def _restart(self, tenant: Tenant, settings: TenantSettings, model: Model | None = None) -> None:
        """Give a tenant a new learner, or this one."""
        feed: Feed | None = None
        if plan := self._tenants.prepare(settings):
            model, settings = model or Model.new(plan, self._partition.limits), plan.settings
        else:
            feed = self._tenants.new_feed(tenant, settings)
        if tenant.feed:
            tenant.feed.drop()
        self._tenants.equip(tenant, settings, model, feed)
        tenant["expired"] += tenant["pending"]
        tenant["pending"] = tenant["held"] = tenant["silent_questions"] = tenant["unmatched"] = 0
        tenant["epoch"], tenant.troubles = (tenant["epoch"] + 1) % 2**31, None

    def _replace_quarantined(self, tenant: Tenant, event: Control, time: int, outbox: Outbox) -> bool:
        """Nothing of it can be trusted, so it is deleted and made anew, with its settings if those can be run."""
        if event.action == "retire":
            raise InputError(f"tenant: {health.quarantine_detail(tenant)}", "quarantined")
        if not (event.force or event.action == "reset"):
            _lose("tenant: it is quarantined, and this would discard the state that is kept for it")
        model, settings = None, tenant.settings.changed_by(event.settings or TenantSettings())
        if event.snapshot:
            self._tenants.prepare(settings := event.snapshot.settings)
            model = from_snapshot(event.snapshot, self._partition.limits)
        try:
            self._tenants.prepare(settings)
        except InputError:
            if event.action != "reset":
                raise
            defaults = self._tenants.defaults_for(tenant.name)
            waits = tenant.settings.model_dump(include={"label_timeout", "dedupe_window"})
            settings = defaults.changed_by(TenantSettings.model_validate(waits))
        self._tenants.prepare(self._tenants.defaults_for(tenant.name))
        if not self._delete(tenant, outbox):
            return False
        self._restart(tenant := self._tenants.open(tenant.name), settings, model)
        self._tenants.touch(tenant, time)
        return True

    def _delete(self, tenant: Tenant, outbox: Outbox) -> bool:
        partition, code, stop = self._partition, tenant.code, turns.nanoseconds() + turns.TURN
        for origins in self._erasing.setdefault(code, partition.erase(np.array([code]))):
            for origin in origins:
                outbox.forget_origin(origin)
            if partition.take_turns and turns.nanoseconds() > stop:
                return False
        self.discard(tenant, outbox)
        return True

    def discard(self, tenant: Tenant, outbox: Outbox) -> None:
        """Delete all of a tenant but its rows and its deferred events."""
        partition, code = self._partition, tenant.code
        self._erasing.pop(code, None)
        partition.gatherings.delete(code)
        partition.truths.delete(code)
        partition.deadlines.forget(code)
        partition.rejections.forget(tenant.name)
        partition.overview.remove(code)
        self._tenants.delete(tenant)
        outbox.result.regret.append((tenant.key, None))
        if tenant.settings.task == "paging":
            outbox.result.policies.append((tenant.key, None))


def _lose(what: str) -> None:
    raise InputError(f"{what}. Add force to go ahead", "needs_force")

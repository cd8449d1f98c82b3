"""Control events: configure, reset, import and delete.

Changing a timeout or the window keeps the learner. Any other change of settings, a reset or an import replaces it.
The questions then pending count as expired and their labels are rejected as ``superseded``, so that no label is
scored by a learner that did not answer its question.
"""

from hedgerow.engine import work
from hedgerow.engine.outbox import Outbox
from hedgerow.engine.pages import Pages
from hedgerow.engine.tenants import Tenant, Tenants
from hedgerow.errors import InputError
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import Control
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import plan_for
from hedgerow.model.snapshots import from_snapshot


class Controller:
    def __init__(self, tenants: Tenants, pages: Pages, config: EngineConfig) -> None:
        self._tenants, self._pages, self._limits = tenants, pages, config.limits
        self.nobody = Tenant("")
        self.nobody.equip(config.defaults, None)

    def carry_out(self, event: Control, time: int, outbox: Outbox) -> None:
        tenants = self._tenants
        tenant = tenants.open(event.tenant) if event.settings or event.snapshot else tenants.find(event.tenant)
        if tenant is None or not (tenant.exists or event.settings or event.snapshot):
            raise InputError("tenant: there is none with this name", "unknown_tenant")
        if event.action == "delete":
            self._delete(tenant, outbox)
            return
        had_feed = tenant.feed is not None
        if event.snapshot:
            tenants.restart(tenant, event.snapshot.settings, from_snapshot(event.snapshot, self._limits))
        elif event.settings:
            self._configure(tenant, tenant.settings.changed_by(event.settings))
        else:
            tenants.restart(tenant, tenant.settings)
        if had_feed and tenant.feed is None:
            outbox.result.policies.append((tenant.key, None))
        tenants.touch(tenant, time)

    def turn_to_paging(self, tenant: Tenant) -> None:
        """Accesses decide the task of a tenant that has none set, and has had no question or label."""
        if tenant.settings.task is not None or tenant.counts()["questions"] or tenant.counts()["early_labels"]:
            raise InputError("tenant: it takes questions, not accesses; use another tenant, or set its task to paging")
        self._tenants.restart(tenant, tenant.settings.changed_by(TenantSettings(task="paging")))

    def _configure(self, tenant: Tenant, settings: TenantSettings) -> None:
        if not settings.learns_like(tenant.settings):
            self._tenants.restart(tenant, settings)
            return
        if tenant.model:
            tenant.model.plan = plan_for(settings)
            settings = tenant.model.plan.settings
        tenant.equip(settings, tenant.model, tenant.feed)

    def _delete(self, tenant: Tenant, outbox: Outbox) -> None:
        for serial in self._pages.erase(tenant.code):
            outbox.end_early_label(serial, work.APPLIED, 0, 0)
        self._tenants.delete(tenant)
        outbox.result.regret.append((tenant.key, None))
        if tenant.feed:
            outbox.result.policies.append((tenant.key, None))
